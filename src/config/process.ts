import type { Environment } from "../core/settings.js";

/** For commands that run without a configuration. */
export function processEnvironment(): Environment {
  return process.env;
}
