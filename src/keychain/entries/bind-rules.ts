import { KeywardError } from "../../core/errors.js";
import type { Backend, Location } from "../../providers/backend.js";
import type { Policy } from "../../residency/decide.js";
import { type DeclaredPolicy, type MatchedRule, agreedHome, combine } from "../../residency/rules.js";
import type { Binding, KeyedReference, RoutedReferences } from "./compiled-entry.js";
import { type Inherits, inheritedByReading, inheritedByStored } from "./inherited-policy.js";
import type { OperatorPolicy } from "./operator-policy.js";
import { locate, routeTo, sourceOf, tryToLocate } from "./routing.js";

/** Providers that each region commonly runs for itself, at an address that does not say where it is. */
const SELF_HOSTED_TYPES = ["vault", "k8s"];

/** What a secret takes from the configured entries that name it. */
export interface EntryBounds {
  /** The operator did not pick the secret, so all that they say binds it. */
  readonly boundByEntries: boolean;
  /** What binds it otherwise. */
  readonly inherits: Inherits;
}

/** An entry that reads a provider. */
export interface ProviderEntry extends EntryBounds {
  readonly entry: DeclaredPolicy;
  readonly backend: Backend;
  readonly references: readonly KeyedReference[];
}

/** For an entry that reads no secret itself. One with no region of its own shares the home of its sources. */
export function bindLocally(
  entry: DeclaredPolicy,
  clauses: readonly MatchedRule[],
  inheritedHome: string | undefined,
  operator: OperatorPolicy,
): Binding {
  const policy = combine(entry, clauses, agreedHome(entry, clauses, []) ?? inheritedHome, operator);
  return { reading: undefined, replicas: [], subjects: [], clauses, policy };
}

export function bindStored(name: string, bounds: EntryBounds, operator: OperatorPolicy): Binding {
  const subjects = [{ type: "local", names: [name] }];
  const clauses = [
    ...operator.matching({ provider: "local" }, subjects, bounds.boundByEntries),
    ...(bounds.boundByEntries ? [] : inheritedByStored(subjects, bounds.inherits, operator)),
  ];
  const policy = combine({}, clauses, agreedHome({}, clauses, []), operator);
  return { reading: undefined, replicas: [], subjects, clauses, policy };
}

export function bindToProvider(source: ProviderEntry, operator: OperatorPolicy): Binding {
  const binding = bindWith([], source, operator);
  if (source.boundByEntries || !binding.reading) return binding;
  const inherited = inheritedByReading(binding.reading, source.inherits, operator);
  return inherited.length > 0 ? bindWith(inherited, source, operator) : binding;
}

/**
 * Rules can name the home, the home picks the provider's regional settings, and those can change the
 * canonical reference. So rules are matched again after each routing, until nothing new applies.
 */
function bindWith(inherited: readonly MatchedRule[], source: ProviderEntry, operator: OperatorPolicy): Binding {
  const { entry, backend, boundByEntries } = source;
  const forms = operator.formsOf(backend);
  const matched = new Map(inherited.map((clause) => [clause.id, clause]));
  const located = new Set<string>();
  for (;;) {
    const clauses = withoutNamesakes([...matched.values()], [...located], source, operator);
    const home = agreedHome(entry, clauses, [...located]);
    const policy = combine(entry, clauses, home, operator);
    const reading = route(source, home, policy, operator);
    const twins = boundByEntries ? configuredTwins(reading, operator) : [];
    if ([backend, ...twins].some((each) => operator.watches(each, boundByEntries))) refuseAmbiguity(reading);

    const known = matched.size + located.size;
    const found = [
      ...operator.matching(sourceOf(reading), reading.subjects, boundByEntries),
      ...twins.flatMap(({ name }) => operator.matching({ provider: name }, reading.subjects, false)),
    ];
    for (const clause of found) matched.set(clause.id, clause);
    for (const { location } of reading.parts) {
      const region = home === undefined ? forms.regionOf(location) : location.region;
      if (region !== undefined) located.add(region);
    }
    if (matched.size + located.size > known) continue;

    const stray = home === undefined ? undefined : reading.parts.find(({ location }) => forms.leaves(home, location));
    if (stray) {
      throw new KeywardError(
        "invalid_reference",
        `\`${stray.location.canonical}\` is at another endpoint than the one that \`${backend.name}\` has for its home, '${String(home)}'.`,
        "Leave the vault or location out of the reference, or give that vault a provider of its own.",
      );
    }
    const replicas = replicasOf(source, reading, clauses, operator);
    return { reading, replicas, subjects: reading.subjects, clauses, policy, located: [...located][0] };
  }
}

/** A type's built-in name works unconfigured, and must not be a way round the rules of a provider at the same address. */
export function configuredTwins({ backend, parts, region }: RoutedReferences, { backends }: OperatorPolicy): Backend[] {
  if (backends.configured.includes(backend)) return [];
  const reachesIt = (twin: Backend, home: string | undefined): boolean =>
    tryToLocate(twin, parts, routeTo(undefined, home))?.parts.some(
      ({ location }, index) => location.endpoint === parts[index]?.location.endpoint,
    ) ?? false;
  return backends.configured.filter(
    (twin) => twin.type === backend.type && [region, ...twin.regions].some((home) => reachesIt(twin, home)),
  );
}

/** The default settings serve the server's region. They serve another home only if they give its own endpoint. */
function route(
  { backend, references }: ProviderEntry,
  home: string | undefined,
  { mode }: Policy,
  { serverRegion, brokers }: OperatorPolicy,
): RoutedReferences {
  const reading = locate(backend, references, routeTo(home, serverRegion, mode === "strict"));
  if (home === undefined || home === serverRegion) return reading;
  const isElsewhere = serverRegion !== undefined || brokers.includes(home);
  if (backend.regions.length === 0 && isElsewhere && usesDefaultAddress(reading)) {
    return withUnknownAddress(reading, home);
  }
  if (mode === "strict") return reading;
  const isAtHome = reading.parts.every(({ location }) => location.endpoint.includes(`.${home}.`));
  return isAtHome ? reading : locate(backend, references, routeTo(home, serverRegion, true));
}

function usesDefaultAddress({ backend, parts }: RoutedReferences): boolean {
  return SELF_HOSTED_TYPES.includes(backend.type) || parts.some(({ location }) => location.isInDefaultVault);
}

/** Another region may have a Vault of its own, and the same path here is then another secret. */
function withUnknownAddress(reading: RoutedReferences, home: string): RoutedReferences {
  const { name } = reading.backend;
  const fault = new KeywardError(
    "invalid_config",
    `\`${name}\` has no settings for ${home}, and this server's may hold another secret at that path.`,
    `List ${home} and this server's region under \`providers.${name}.regions\`. An empty mapping there means the default settings.`,
  );
  const read = (): Promise<never> => Promise.reject(fault);
  const failing = <Part extends { location: Location }>(part: Part): Part => ({
    ...part,
    location: { ...part.location, fault, read, mount: read },
  });
  return { ...reading, parts: reading.parts.map(failing), reads: reading.reads.map(failing) };
}

/**
 * Two configured entries can have one reference and two homes, each with its own endpoint. They name two secrets,
 * so only the entries of the home that is asked for apply. With none asked for, that is the server's region.
 */
function withoutNamesakes(
  clauses: MatchedRule[],
  located: readonly string[],
  { entry, backend, references }: ProviderEntry,
  { serverRegion }: OperatorPolicy,
): MatchedRule[] {
  const homeOf = (clause: MatchedRule): string | undefined =>
    clause.entry === undefined ? undefined : (clause.rule.region ?? clause.defaultHome);
  const rules = clauses.filter((clause) => clause.entry === undefined);
  const wanted = agreedHome(entry, rules, located) ?? serverRegion;
  if (wanted === undefined || !clauses.some((clause) => homeOf(clause) === wanted)) return clauses;
  const addressesIn = (region: string): string[] =>
    (tryToLocate(backend, references, routeTo(region, serverRegion))?.parts ?? []).map(
      ({ location }) => `${location.endpoint} ${location.canonical}`,
    );
  const addresses = new Set(addressesIn(wanted));
  return clauses.filter((clause) => {
    const home = homeOf(clause) ?? wanted;
    return (
      home === wanted || clause.rule.replicas?.includes(wanted) || addressesIn(home).some((one) => addresses.has(one))
    );
  });
}

function refuseAmbiguity({ parts }: RoutedReferences): void {
  for (const { location } of parts) {
    if (location.ambiguity === undefined) continue;
    throw new KeywardError(
      "invalid_reference",
      `\`${location.canonical}\` cannot be checked against the operator's rules: ${location.ambiguity}.`,
      "Write it in its canonical form, as docs/providers.md gives it.",
    );
  }
}

/** A replica counts when the provider has settings for it, and no rule that was not judged binds the secret there. */
function replicasOf(
  { entry, backend, references, boundByEntries }: ProviderEntry,
  home: RoutedReferences,
  clauses: readonly MatchedRule[],
  operator: OperatorPolicy,
): RoutedReferences[] {
  // Only the operator can say where the copies of the operator's secrets are.
  const own = boundByEntries && clauses.length > 0 ? [] : (entry.replicas ?? []);
  const regions = new Set([...own, ...clauses.flatMap(({ rule }) => rule.replicas ?? [])]);
  const isJudged = ({ id }: MatchedRule): boolean => clauses.some((clause) => clause.id === id);
  return [...regions]
    .filter((region) => region !== home.region && backend.regions.includes(region))
    .flatMap((region) => tryToLocate(backend, references, routeTo(region, undefined, true)) ?? [])
    .filter((replica) => operator.matching(sourceOf(replica), replica.subjects, boundByEntries).every(isJudged));
}
