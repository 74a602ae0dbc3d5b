import type { Command } from "commander";
import { loadConfigOnThread } from "../app/config-thread/index.js";
import type { Service } from "../app/service.js";
import { asKeywardError } from "../core/errors.js";
import type { Log } from "../core/log.js";
import { configOption } from "./open.js";
import { onSignals } from "./signals.js";

export async function jsonLog(): Promise<Log> {
  const { default: pino } = await import("pino");
  const log: Log = pino(
    { base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    pino.destination({ fd: process.stderr.fd, sync: true }),
  );
  return log;
}

/** A second signal ends the process at once. */
export function untilAskedToStop(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const stopListening = onSignals(["SIGINT", "SIGTERM"], (signal) => {
      stopListening();
      resolve(signal);
    });
  });
}

/**
 * Call it first, since SIGHUP would otherwise end a process that is starting. Reloads run one at a time, and
 * wait until the returned function has been given the service.
 */
export function reloadOnHangUp(self: Command): (service: Pick<Service, "reload">, log: Log) => void {
  let started!: (reload: () => Promise<void>) => void;
  const ready = new Promise<() => Promise<void>>((resolve) => (started = resolve));
  let last = Promise.resolve();
  onSignals(["SIGHUP"], () => void (last = last.then(async () => (await ready)())));
  return (service, log) =>
    started(async () => {
      try {
        await service.reload(() => loadConfigOnThread({ file: configOption(self) }));
        log.info({}, "Reloaded the configuration.");
      } catch (thrown) {
        const { code, message, hint } = asKeywardError(thrown);
        log.error({ code, hint }, `The old configuration stays in force. ${message}`);
      }
    });
}
