import type { Command } from "commander";
import type { Config } from "../config/index.js";
import { asKeywardError } from "../core/errors.js";
import type { Log } from "../core/log.js";
import { configOf } from "./open.js";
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

export function reloadOnHangUp(service: { reload(config: Config): Promise<void> }, self: Command, log: Log): void {
  async function reload(): Promise<void> {
    try {
      await service.reload(configOf(self));
      log.info({}, "Reloaded the configuration.");
    } catch (thrown) {
      const { code, message, hint } = asKeywardError(thrown);
      log.error({ code, hint }, `The old configuration stays in force. ${message}`);
    }
  }
  onSignals(["SIGHUP"], () => void reload());
}
