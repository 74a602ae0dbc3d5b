import type { Command } from "commander";
import { keepTicksFast } from "../api/server/tick-shape.js";
import { EngineThread } from "../app/engine-thread/index.js";
import { createKeyward } from "../app/keyward.js";
import { startService } from "../app/service.js";
import { command } from "./command.js";
import { jsonLog, reloadOnHangUp, untilAskedToStop } from "./daemon.js";
import { configOf } from "./open.js";
import { remark } from "./terminal.js";

export function serveCommand(): Command {
  return command(
    "serve",
    "Run the HTTP API. SIGHUP reloads the configuration",
    "keyward serve --config keyward.yaml",
  ).action(async (_: unknown, self: Command) => {
    keepTicksFast();
    const startReloading = reloadOnHangUp(self);
    const log = await jsonLog();
    const keyward = await createKeyward(configOf(self), { log });
    const thread = new EngineThread(keyward);
    try {
      const service = await startService(keyward, thread);
      const stopped = untilAskedToStop();
      startReloading(service, log);
      remark(`keyward is listening on ${service.url}`);
      log.info({ signal: await stopped }, "Stopping once the requests in progress have finished.");
      await service.close();
    } finally {
      await thread.engine.close().finally(() => keyward.close());
    }
  });
}
