import type { Command } from "commander";
import { createKeyward } from "../app/keyward.js";
import { startWorker } from "../app/service.js";
import { command } from "./command.js";
import { jsonLog, reloadOnHangUp, untilAskedToStop } from "./daemon.js";
import { configOf } from "./open.js";
import { remark } from "./terminal.js";

export function workerCommand(): Command {
  return command(
    "worker",
    "Run this region's tasks for Temporal. SIGHUP reloads the configuration",
    "keyward worker --config keyward.yaml",
    "KEYWARD_REGION=eu-west-1 keyward worker",
  ).action(async (_: unknown, self: Command) => {
    const startReloading = reloadOnHangUp(self);
    const log = await jsonLog();
    const keyward = await createKeyward(configOf(self), { log });
    try {
      const worker = await startWorker(keyward);
      const stopped = untilAskedToStop();
      startReloading(worker, log);
      remark(`keyward is working on ${worker.queue}`);
      const cause = await Promise.race([stopped, worker.failed]);
      if (typeof cause === "string") log.info({ signal: cause }, "Stopping once the calls in progress have finished.");
      await worker.close();
      if (typeof cause !== "string") throw cause;
    } finally {
      await keyward.close();
    }
  });
}
