import * as z from "zod";
import type { Json } from "../core/json.js";
import { type SecretSetting, type SettingsContext, duration, complain } from "../core/settings.js";
import { type ResidencySettings, allowFreeCode } from "../residency/settings.js";
import { type Entry, type EntryForm, checkForm, entryShape, formOf, kinds } from "./entries/schema.js";

/** An entry of the configuration, which alone may reach keyward's variables, files and ambient login. */
export interface ConfiguredEntry extends Omit<Entry, "kind"> {
  readonly kind?: Entry["kind"] | "setting" | "gcp_adc";
  readonly value?: SecretSetting | undefined;
  readonly values?: Readonly<Record<string, SecretSetting>> | undefined;
  readonly allow_free_code?: boolean | undefined;
}

/** The keys that say where each form gets its value. */
const SOURCE_KEYS: Readonly<Record<EntryForm, readonly (keyof Entry)[]>> = {
  provider: ["provider", "map", "ref", "auth"],
  credential: ["credential", "ref"],
  static: ["map"],
  bearer: ["token", "credential", "ref"],
  oauth2: ["endpoint", "method", "headers", "data"],
  google_id_token: ["target_audience", "service_account_secret", "service_account_credential", "provider", "auth"],
  setting: [],
  gcp_adc: [],
};

const cacheSchema = z.strictObject({
  ttl: duration.prefault("5m").describe("How long a value is served before it is read again."),
  stale: duration.prefault("10m").describe("How much longer it is served while its provider is unavailable."),
  failure_ttl: duration.prefault("2s").describe("How long a failed read is remembered."),
  max_entries: z.int().min(1).default(10_000).describe("The most secrets resolved at once."),
});

/** Durations are in milliseconds. */
export type CacheSettings = z.output<typeof cacheSchema>;

export interface KeychainSettings extends ResidencySettings {
  /** The server's region, in lower case. */
  readonly region?: string | undefined;
  readonly keychain: readonly ConfiguredEntry[];
  readonly cache: CacheSettings;
  /** What clients are granted, without their tokens. It becomes part of the policy document. */
  readonly grants?: Json;
}

/** The configuration's top-level keys `keychain` and `cache`. Run `checkEntries` on the parsed entries too. */
export function keychainShape(context: SettingsContext): {
  keychain: z.ZodType<readonly ConfiguredEntry[]>;
  cache: z.ZodType<CacheSettings>;
} {
  return {
    keychain: z.array(configuredEntry(context)).default([]).describe("Entries offered to workers and playbooks."),
    cache: cacheSchema.prefault({}).describe("How long values read from providers stay in memory."),
  };
}

export function configuredEntry({ secret }: SettingsContext): z.ZodType<ConfiguredEntry> {
  return z
    .strictObject({
      ...entryShape,
      kind: z
        .enum([...kinds, "setting", "gcp_adc"])
        .optional()
        .describe("How it gets its value."),
      value: secret.optional().describe("A variable or file of keyward's, as a single value."),
      values: z.record(z.string(), secret).optional().describe("Output keys, each with a variable or file."),
      allow_free_code: allowFreeCode,
    })
    .overwrite((entry) => ((entry.value ?? entry.values) ? { ...entry, kind: entry.kind ?? "setting" } : entry))
    .superRefine((entry, context) => {
      checkForm(entry, context);
      const given = [entry.value, entry.values].filter(Boolean).length;
      if (entry.kind === "setting" && (given !== 1 || entry.provider !== undefined)) {
        complain(context, [], "needs either `value` or `values`, and no `provider`", "Keep one source for the entry.");
      } else if (entry.kind !== "setting" && given > 0) {
        complain(context, ["kind"], "cannot go with `value` or `values`", "Remove `kind`.");
      } else checkIdleKeys(entry, context);
    });
}

/** A playbook may keep keys that NoETL ignores. Here one would mislead, as a `provider` beside `kind: static` does. */
function checkIdleKeys(entry: ConfiguredEntry, context: z.RefinementCtx): void {
  const form = formOf(entry);
  for (const key of new Set(Object.values(SOURCE_KEYS).flat())) {
    // `checkForm` has spoken of a stray `map`.
    if (entry[key] === undefined || SOURCE_KEYS[form].includes(key) || key === "map") continue;
    complain(context, [key], `has no effect on a \`${form}\` entry`, "Remove it, or change `kind`.");
  }
}
