// The program of the thread that checks a configuration for a reload.
import { type MessagePort, parentPort } from "node:worker_threads";
import { configFrom } from "../../config/index.js";
import { packChecked } from "../../config/settings.js";
import { atOnce } from "../../core/slices.js";
import { Channel } from "../engine-thread/channel.js";
import { readOffline } from "../offline.js";
import type { ConfigChecker } from "./index.js";

new Channel<object, ConfigChecker>(parentPort as MessagePort, {
  async check(source) {
    const { config, written } = atOnce(configFrom(source));
    return packChecked(written, [...config.warnings, ...(await readOffline(config)).entryWarnings()]);
  },
});
