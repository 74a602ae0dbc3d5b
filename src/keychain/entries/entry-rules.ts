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

/** The type in a pattern that names a configured entry which reads no secret. No provider's type has a space. */
export const COMPUTED = "computed entry";

interface EntrySources {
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
    const { residency, allowed_regions, no_broker_fallback, replicas, destinations, allow_free_code } = entry;
    const policy = { residency, allowed_regions, no_broker_fallback, replicas, destinations, allow_free_code };
    const patterns = patternsByField(entry, sources, 0);
    const fields = patterns.map(({ field = [] }) => field);
    for (const { match, provider, endpoint, region: located } of distinct(patterns)) {
      const region = entry.region ?? located;
      yield {
        match,
        endpoint,
        label: `keychain:${entry.name}`,
        entry: entry.name,
        fields,
        defaultHome: region === undefined && hasPolicy(entry) ? sources.serverRegion : undefined,
        rule: { provider, region, ...policy },
      };
    }
  }
}

/** What the entry reads, or else what the entry or stored credential that it stands for does. */
export function secretPatterns(entry: ConfiguredEntry, sources: EntrySources): SecretPattern[] {
  return distinct(patternsByField(entry, sources, 0)).filter(({ match }) => !match.startsWith(COMPUTED));
}

function distinct(patterns: readonly SecretPattern[]): SecretPattern[] {
  return [...new Map(patterns.map((pattern) => [pattern.match, pattern])).values()];
}

function patternsByField(entry: ConfiguredEntry, sources: EntrySources, depth: number): SecretPattern[] {
  const form = formOf(entry);
  const references = templatesOf(entry).flatMap(({ role, source }) => (role === "reference" ? source : []));
  if (form === "provider" || references.length > 0) {
    const backend = sources.backends.get(entry.provider ?? "gcp");
    return (references.length > 0 ? references : [entry.name]).flatMap((source) =>
      patternsOf(source, backend, entry.region, sources.serverRegion),
    );
  }
  const name = form === "credential" ? (entry.ref ?? entry.credential ?? entry.name) : undefined;
  const base = name ?? (form === "bearer" ? (entry.ref ?? entry.credential) : undefined);
  if (depth > MAX_CHAIN) return [];
  if (base === undefined) return depth === 0 ? [] : [{ match: `${COMPUTED}:${entry.name}` }];
  const next = sources.configured.get(base);
  if (next && next !== entry) return patternsByField(next, sources, depth + 1);
  return [{ match: `local:${base.replace(TEMPLATE_PART, "**")}` }];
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
