import type { Path } from "../../core/problems.js";
import { Budget } from "../../template/budget.js";
import { needsOf } from "../../template/index.js";
import type { RenderOptions } from "../../template/types.js";
import type { ConfiguredEntry } from "../settings.js";
import { formOf } from "./schema.js";

/** Entries are rendered on the thread that answers every resolve, so they get far less than a playbook's steps. */
const MAX_ENTRY_STEPS = 500_000;

export interface EntryTemplate {
  readonly path: Path;
  readonly source: string;
  /**
   * A `name` or `reference` ends up in the audit log, so it may not read the keychain.
   * A `value` is or carries a secret. An `address` says where or for whom a token is minted.
   */
  readonly role: "name" | "reference" | "value" | "address";
}

/** One budget for the templates of an entry and of all that it is built on. */
export function entryRendering(): RenderOptions {
  return { strict: true, budget: new Budget({ maxSteps: MAX_ENTRY_STEPS }) };
}

/** The templates that an entry's form uses. */
export function templatesOf(entry: ConfiguredEntry): EntryTemplate[] {
  const one = (role: EntryTemplate["role"], ...keys: (keyof ConfiguredEntry)[]): EntryTemplate[] =>
    keys.flatMap((key) => (typeof entry[key] === "string" ? [{ path: [key], source: entry[key], role }] : []));
  const each = (role: EntryTemplate["role"], key: "map" | "headers" | "data"): EntryTemplate[] =>
    Object.entries(entry[key] ?? {}).map(([field, value]) => ({ path: [key, field], source: String(value), role }));

  switch (formOf(entry)) {
    case "provider":
      return [...each("reference", "map"), ...one("reference", "ref"), ...one("name", "auth")];
    case "credential":
      return one("name", "ref", "credential");
    case "static":
      return each("value", "map");
    case "bearer":
      return [...one("value", "token"), ...one("name", "ref", "credential")];
    case "oauth2":
      return [...one("address", "endpoint"), ...each("value", "headers"), ...each("value", "data")];
    case "google_id_token":
      return [
        ...one("address", "target_audience"),
        ...one("reference", "service_account_secret"),
        ...one("name", "service_account_credential", "auth"),
      ];
    default:
      return [];
  }
}

/** The entries that a template reads under `keychain`. One that it does not name outright is undefined. */
export function keychainReads(source: string): (string | undefined)[] {
  return needsOf(source)
    .paths.filter(([root]) => root === "keychain")
    .map(([, name]) => name);
}

/** What a template reads of the workload, whose keys it sees both bare and under `workload`. */
export function workloadReads(source: string): string[][] {
  const paths = needsOf(source).paths.filter(([root]) => root !== "keychain");
  return paths.map((path) => path.slice(path[0] === "workload" ? 1 : 0));
}

/** The first key of each. Undefined stands for the whole workload. */
export function workloadKeysIn(source: string): (string | undefined)[] {
  return workloadReads(source).map(([key]) => key);
}

/** The workload keys that go into an entry's own references. Undefined stands for all of them. */
export function referenceKeys(entry: ConfiguredEntry): (string | undefined)[] {
  const references = templatesOf(entry).filter(({ role }) => role === "reference");
  return references.flatMap(({ source }) => workloadKeysIn(source));
}

/** The workload keys that a configured entry reads, with those of the entries that it names outright. */
export function workloadKeysOf(name: string, entries: ReadonlyMap<string, ConfiguredEntry>): Set<string | undefined> {
  const keys = new Set<string | undefined>();
  const names = new Set<string | undefined>([name]);
  for (const each of names) {
    const entry = entries.get(each ?? "");
    for (const { source, role } of entry ? templatesOf(entry) : []) {
      for (const key of workloadKeysIn(source)) keys.add(key);
      for (const next of role === "name" ? [source] : keychainReads(source)) names.add(next);
    }
  }
  return keys;
}

/** The paths below the workload that become part of a secret, and not just of a reference to one. */
export function secretWorkloadPaths(entries: readonly ConfiguredEntry[]): string[][] {
  return entries.flatMap((entry) =>
    templatesOf(entry)
      .filter(({ role, path }) => role === "value" && !entry.public?.includes(String(path.at(-1))))
      .flatMap(({ source }) => workloadReads(source)),
  );
}
