import { KeywardError, asKeywardError } from "../../core/errors.js";
import { refOf } from "../../core/glob.js";
import type { JsonObject } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import type { Invalidation } from "../../store/invalidations.js";
import type { LeaseFacts } from "../../store/secret-leases.js";
import { sourceNames } from "../entries/check.js";
import { type CompiledEntry, sourcesOf } from "../entries/compiled-entry.js";
import type { EntryCache } from "../entries/entry-cache.js";
import { belongsTo } from "../fetch/secret-cache.js";

/** What a revocation covers: the client's part, if one is named, of what has one of the names or references. */
export interface Selection {
  readonly client?: string | undefined;
  /** Only the leases that were taken for this execution. */
  readonly executionId?: string | undefined;
  /** The entry and, unless a workload narrows it, its sources. Undefined for every entry. */
  readonly names?: readonly string[] | undefined;
  /** The entries whose secrets are known without a request's workload. */
  readonly compiled: readonly CompiledEntry[];
  /** Only the secrets of `compiled` are meant, and not all that the names have read. */
  readonly narrowed: boolean;
}

export function selectEntry(entryCache: EntryCache, name: string, workload: Readonly<JsonObject>): Selection {
  const declared = entryCache.find(name, undefined);
  const keys = Object.keys(workload);
  if (keys.length === 0) {
    const names = new Set([name]);
    for (const each of names)
      for (const source of sourceNames(entryCache.find(each, undefined).entry)) names.add(source);
    return {
      names: [...names],
      compiled: ifCompiles(() => entryCache.compile(declared, undefined, {})),
      narrowed: false,
    };
  }
  const compiled = entryCache.compile(declared, undefined, workload);
  const read = compiled.workloadKeys.filter((key) => key !== undefined);
  const unread = compiled.workloadKeys.includes(undefined) ? undefined : keys.find((key) => !read.includes(key));
  if (unread !== undefined) {
    const hint = didYouMean(unread, read) ?? "Leave it out to revoke the whole entry.";
    throw new KeywardError("invalid_request", `No configured entry \`${name}\` reads \`workload.${unread}\`.`, hint);
  }
  return { names: [name], compiled: dependingOn(keys, compiled), narrowed: true };
}

export function refsOf({ compiled }: Selection): string[] {
  return compiled.flatMap(({ subjects }) => subjects.map(refOf));
}

export function coversLease(selection: Selection, facts: LeaseFacts): boolean {
  const { client, names, narrowed } = selection;
  if (client !== undefined && !belongsTo(facts.client, client)) return false;
  return (
    refsOf(selection).includes(facts.ref) || (!narrowed && (names?.some((name) => facts.names.includes(name)) ?? true))
  );
}

export function invalidationsOf(selection: Selection): Invalidation[] {
  const { client, names, narrowed } = selection;
  // Revoking a lease drops its cached copies, and nothing else is an execution's to drop.
  if (selection.executionId !== undefined) return [];
  if (!names) return [{ client }];
  // A client shares the cached values of an entry with the other clients.
  const refs = refsOf(selection);
  const byReference = refs.length > 0 || narrowed ? [{ name: names[0] ?? "", refs }] : [];
  return narrowed ? byReference : [...names.map((name) => ({ name })), ...byReference];
}

/** An entry that needs a workload has no one secret, and is found by its name. */
function ifCompiles(compile: () => CompiledEntry): CompiledEntry[] {
  try {
    return withSources(compile());
  } catch (error) {
    if (asKeywardError(error).code === "internal") throw error;
    return [];
  }
}

function withSources(compiled: CompiledEntry): CompiledEntry[] {
  return [compiled, ...sourcesOf(compiled).flatMap(withSources)];
}

/** Leaves out what all tenants share, such as the login of a tenant's entry. */
function dependingOn(keys: readonly string[], compiled: CompiledEntry): CompiledEntry[] {
  const fixedNames = [compiled.entry.name, ...sourceNames(compiled.entry)];
  return [
    ...(keys.some((key) => Object.hasOwn(compiled.scope, key)) ? [compiled] : []),
    ...sourcesOf(compiled).flatMap((source) =>
      fixedNames.includes(source.entry.name) ? dependingOn(keys, source) : [source, ...dependingOn(keys, source)],
    ),
  ];
}
