import { isDeepStrictEqual } from "node:util";
import { orUndefined } from "../../core/errors.js";
import type { SecretSetting } from "../../core/settings.js";
import type { ProviderSettings } from "../settings.js";

/** Whether a reload has left a provider as it was. A setting in a file is read at each use, so its path is compared. */
export function isSameSettings(before: ProviderSettings, after: ProviderSettings): boolean {
  const plain = ({ type, base, regions }: ProviderSettings): unknown => comparable([type.type, base, [...regions]]);
  return isDeepStrictEqual(plain(before), plain(after));
}

function comparable(value: unknown): unknown {
  // Each reading of the configuration makes its functions anew.
  if (typeof value === "function") return "function";
  if (typeof value !== "object" || value === null) return value;
  // An unset variable fails only the reads that need it.
  if (isSecretSetting(value)) return value.file ?? orUndefined(() => value.read().reveal());
  return Object.entries(value).map(([key, each]) => [key, comparable(each)]);
}

function isSecretSetting(value: object): value is SecretSetting {
  return "read" in value && typeof value.read === "function";
}
