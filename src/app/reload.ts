import { existsSync, readFileSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Config } from "../config/index.js";
import { KeywardError } from "../core/errors.js";
import { parseJson } from "../core/json.js";
import { parseYaml } from "../core/yaml.js";

/** What the open store and the running executions were built on. */
const FIXED_SETTINGS = ["region", "data", "engine"] as const;

/** In the data directory, from a refused reload until one succeeds. `doctor` is another process, and reads it there. */
const FAILURE_FILE = "reload-failure.json";

export type ReloadFailure = Readonly<Record<"time" | "message", string>>;

/** Throws `invalid_config` if a running service must not take up `next`. */
export function checkReload(current: Config, next: Config): void {
  // A file that is still being written, or a volume that is not mounted yet, reads as a valid configuration.
  if (isEmpty(next) && !isEmpty(current)) {
    throw new KeywardError("invalid_config", "The configuration is empty or gone.", "Restore it, and reload again.");
  }
  if (next.api.adminTokenFile && !current.api.adminTokenFile) {
    const hint = "Restore `clients`. To serve with a generated admin token instead, restart keyward.";
    throw new KeywardError("invalid_config", "The configuration no longer has any client.", hint);
  }
  // As JSON, since a secret setting is a function, and a new one at each reading.
  const changed = FIXED_SETTINGS.find((key) => JSON.stringify(current[key]) !== JSON.stringify(next[key]));
  if (changed === undefined) return;
  throw new KeywardError(
    "invalid_config",
    `\`${changed}\` cannot change while serving.`,
    "Restart keyward to apply it.",
  );
}

export function isEmpty(config: Config): boolean {
  const { input } = config.source();
  // Parsing a large file again would hold resolves up.
  if (config.keychain.length + config.rules.length > 0) return false;
  return Object.keys((typeof input === "string" ? parseYaml(input, "configuration").value : input) ?? {}).length === 0;
}

/** Without `error`, clears it. The data directory may be read-only, and the log and the metric still tell. */
export async function saveReloadFailure({ data }: Config, error?: KeywardError): Promise<void> {
  const file = join(data, FAILURE_FILE);
  const failure = error && JSON.stringify({ time: new Date().toISOString(), message: error.message });
  await (failure ? writeFile(file, failure, { mode: 0o600 }) : rm(file, { force: true })).catch(() => undefined);
}

export function lastReloadFailure({ data }: Config): ReloadFailure | undefined {
  const file = join(data, FAILURE_FILE);
  return existsSync(file) ? (parseJson(readFileSync(file, "utf8")) as ReloadFailure | undefined) : undefined;
}
