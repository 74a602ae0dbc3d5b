import { Worker } from "node:worker_threads";
import { type Config, type ConfigSource, configFrom, findConfig } from "../../config/index.js";
import type { CheckedConfig } from "../../config/settings.js";
import { KeywardError } from "../../core/errors.js";
import { programPath } from "../../core/programs.js";
import { inSlices } from "../../core/slices.js";
import { Channel } from "../engine-thread/channel.js";

export interface ConfigChecker {
  check(source: ConfigSource): Promise<CheckedConfig>;
}

/** Like `loadConfig`, but parses and checks on another thread: for a large file that takes seconds, and resolves must go on. */
export async function loadConfigOnThread({ file }: { readonly file: string | undefined }): Promise<Config> {
  const source = findConfig({ file });
  const worker = new Worker(programPath("config.cjs"));
  const channel = new Channel<ConfigChecker, object>(worker, {});
  worker.on("error", () => {
    channel.abandon(new KeywardError("internal", "The thread that reads the configuration stopped."));
  });
  const checked = await channel.call("check", source).finally(() => worker.terminate());
  const { config } = await inSlices(configFrom({ ...source, checked }));
  return config;
}
