import type { Backend, Backends } from "../../providers/backend.js";
import type { RuleClause } from "../../residency/rule-set.js";
import { hasPolicy } from "../../residency/rules.js";
import type { ConfiguredEntry } from "../settings.js";
import { choosesWholeName, hasPathNames } from "./references.js";
import { STAND_IN, routeTo, tryToLocate } from "./routing.js";
import { formOf } from "./schema.js";
import { templatesOf } from "./templates.js";

/** An expression or comment, or all from the first statement to the last. */
const TEMPLATE_PART = /\{%.*%\}|\{\{.*?\}\}|\{#.*?#\}/gs;
const MAX_CHAIN = 32;

export interface EntrySources {
  readonly configured: ReadonlyMap<string, ConfiguredEntry>;
  readonly backends: Backends;
  readonly serverRegion: string | undefined;
}

/** The secrets that one template can name. */
export interface SecretPattern {
  /** A `type:reference` glob. */
  readonly match: string;
  readonly provider?: string;
  readonly endpoint?: string | undefined;
  /** The region inside the reference. */
  readonly region?: string | undefined;
  /** The keys that lead to what it reads, as far as they are fixed. */
  readonly field?: readonly string[];
  /** Its key in the entry's `map`. */
  readonly key?: string | undefined;
}

export function restrictsSecrets(entry: ConfiguredEntry): boolean {
  return (
    hasPolicy(entry) || Boolean(entry.region ?? entry.destinations ?? entry.replicas) || !!entry.no_broker_fallback
  );
}

/** Each configured entry's policy as a rule over the secrets that the entry can name, for any workload. */
export function* rulesOfEntries(sources: EntrySources): Generator<RuleClause> {
  for (const entry of sources.configured.values()) {
    if (!restrictsSecrets(entry)) continue;
    for (const pattern of secretPatterns(entry, sources)) yield clauseOf(entry, pattern, sources);
  }
}

export function clauseOf(entry: ConfiguredEntry, pattern: SecretPattern, { serverRegion }: EntrySources): RuleClause {
  const { residency, allowed_regions, no_broker_fallback, replicas, destinations, allow_free_code } = entry;
  const policy = { residency, allowed_regions, no_broker_fallback, replicas, destinations, allow_free_code };
  const region = entry.region ?? pattern.region;
  return {
    match: pattern.match,
    endpoint: pattern.endpoint,
    label: `keychain:${entry.name}`,
    entry: entry.name,
    defaultHome: region === undefined && hasPolicy(entry) ? serverRegion : undefined,
    rule: { provider: pattern.provider, region, ...policy },
  };
}

/** What the entry reads, or else what the entry or stored credential that it stands for does. */
export function secretPatterns(entry: ConfiguredEntry, sources: EntrySources): SecretPattern[] {
  const patterns = patternsByField(underlying(entry, sources), sources);
  return [...new Map(patterns.map((pattern) => [pattern.match, pattern])).values()];
}

/** The last of the configured entries that stand for one another. */
export function underlying(first: ConfiguredEntry, { configured }: EntrySources): ConfiguredEntry {
  let entry = first;
  for (let depth = 0; depth <= MAX_CHAIN; depth++) {
    const name = baseName(entry);
    const next = name === undefined ? undefined : configured.get(name);
    if (!next || next === entry) break;
    entry = next;
  }
  return entry;
}

function baseName(entry: ConfiguredEntry): string | undefined {
  const form = formOf(entry);
  if (form === "credential") return entry.ref ?? entry.credential ?? entry.name;
  return form === "bearer" ? (entry.ref ?? entry.credential) : undefined;
}

/** For an `underlying` entry. There are none if its value is made here, as a setting's or a token's is. */
export function patternsByField(entry: ConfiguredEntry, sources: EntrySources): SecretPattern[] {
  const references = templatesOf(entry).filter(({ role }) => role === "reference");
  if (formOf(entry) === "provider" || references.length > 0) {
    const backend = sources.backends.get(entry.provider ?? "gcp");
    return (references.length > 0 ? references : [{ source: entry.name, path: [] }]).flatMap(({ source, path }) =>
      patternsOf(source, backend, entry.region, sources.serverRegion).map((pattern) => ({
        key: path[0] === "map" ? String(path[1]) : undefined,
        ...pattern,
      })),
    );
  }
  const base = baseName(entry);
  return base === undefined ? [] : [{ match: `local:${base.replace(TEMPLATE_PART, "**")}` }];
}

/** Where a template's secrets cannot be told exactly, the pattern matches more and never less. */
function patternsOf(
  source: string,
  backend: Backend,
  home: string | undefined,
  serverRegion: string | undefined,
): SecretPattern[] {
  const { name: provider, type } = backend;
  const reference = source.replace(TEMPLATE_PART, STAND_IN);
  const [name = ""] = reference.split(/[#?]/);
  const locationsOf = (text: string): SecretPattern[] =>
    [undefined, home].flatMap((region) => {
      const reading = tryToLocate(backend, [{ key: undefined, reference: text }], routeTo(region, serverRegion));
      const location = reading?.parts[0]?.location;
      if (!location) return [];
      const names = [...(reading.subjects[0]?.names ?? [])];
      if (location.ambiguity !== undefined) names.push(`**/${String(location.canonical.split("/").at(-1))}`);
      // A value with a slash can supply the mount too.
      if (hasPathNames(type) && name.includes(STAND_IN) && !name.includes("/")) names.push(name);
      const wildcard = hasPathNames(type) || source.includes("{%") ? "**" : "*";
      const field = location.field.some((key) => key.includes(STAND_IN)) ? [] : location.field;
      return names.map((each) => ({
        field,
        match: `${type}:${each.replaceAll(STAND_IN, wildcard)}`,
        provider,
        endpoint: location.endpoint,
        region: location.region?.includes(STAND_IN) ? undefined : location.region,
      }));
    });
  const isOpen = choosesWholeName(source) || (name === STAND_IN && source.includes("{%"));
  // A template can also fill a version, a region or an account, where the stand-in is not valid.
  for (const text of isOpen ? [] : [reference, name, name.slice(name.lastIndexOf(":") + 1)]) {
    const patterns = locationsOf(text);
    if (patterns.length > 0) return patterns;
  }
  return reference === source ? [] : [{ match: `${type}:**`, provider }];
}
