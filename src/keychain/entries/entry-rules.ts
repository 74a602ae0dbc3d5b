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
    for (const { match, provider, endpoint, region: located } of secretPatterns(entry, sources)) {
      const region = entry.region ?? located;
      yield {
        match,
        endpoint,
        label: `keychain:${entry.name}`,
        entry: entry.name,
        defaultHome: region === undefined && hasPolicy(entry) ? sources.serverRegion : undefined,
        rule: { provider, region, ...policy },
      };
    }
  }
}

/** What the entry reads, or else the entry or stored credential that it stands for. */
export function secretPatterns(entry: ConfiguredEntry, sources: EntrySources, depth = 0): SecretPattern[] {
  const form = formOf(entry);
  const references = templatesOf(entry).flatMap(({ role, source }) => (role === "reference" ? source : []));
  if (form === "provider" || references.length > 0) {
    const backend = sources.backends.get(entry.provider ?? "gcp");
    const patterns = (references.length > 0 ? references : [entry.name]).flatMap((source) =>
      patternsOf(source, backend, entry.region, sources.serverRegion),
    );
    return [...new Map(patterns.map((pattern) => [pattern.match, pattern])).values()];
  }
  const name = form === "credential" ? (entry.ref ?? entry.credential ?? entry.name) : undefined;
  const base = name ?? (form === "bearer" ? (entry.ref ?? entry.credential) : undefined);
  if (base === undefined || depth > MAX_CHAIN) return [];
  const next = sources.configured.get(base);
  if (next && next !== entry) return secretPatterns(next, sources, depth + 1);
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
      return names.map((each) => ({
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
