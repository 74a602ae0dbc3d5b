import { isDeepStrictEqual } from "node:util";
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
  if (isSecretSetting(value)) return value.file ?? revealed(value);
  return Object.entries(value).map(([key, each]) => [key, comparable(each)]);
}

function isSecretSetting(value: object): value is SecretSetting {
  return "read" in value && typeof value.read === "function";
}

function revealed(setting: SecretSetting): Buffer | undefined {
  try {
    return setting.read().reveal();
  } catch {
    // Its variable is unset, which fails the reads that need it.
    return undefined;
  }
}
