import { KeywardError } from "../../core/errors.js";
import type { Backend, RegionRoute } from "../../providers/backend.js";
import type { Policy } from "../../residency/decide.js";
import { type MatchedRule, type DeclaredPolicy, type RuleSet, agreedHome, combine } from "../../residency/rules.js";
import type { Binding, LocatedReference, RoutedReferences } from "./compiled-entry.js";

/** What the operator has set that bears on every entry. */
export interface RuleContext {
  readonly rules: RuleSet;
  readonly serverRegion: string | undefined;
}

export type KeyedReference = Omit<LocatedReference, "location">;

/** For an entry that reads no secret itself. One with no region of its own shares the home of its sources. */
export function bindLocally(
  entry: DeclaredPolicy,
  inheritedHome: string | undefined,
  ruleContext: RuleContext,
): Binding {
  const policy = combine(entry, [], entry.region ?? inheritedHome, ruleContext.serverRegion);
  return { reading: undefined, replicas: [], subjects: [], clauses: [], policy };
}

export function bindStored(name: string, { rules, serverRegion }: RuleContext): Binding {
  const subjects = [{ type: "local", names: [name] }];
  const clauses = rules.matching("local", subjects);
  const policy = combine({}, clauses, agreedHome({}, clauses, []), serverRegion);
  return { reading: undefined, replicas: [], subjects, clauses, policy };
}

/**
 * Rules can name the home, the home picks the provider's regional settings, and those can change the
 * canonical reference. So rules are matched again after each routing, until no new one applies.
 */
export function bindToProvider(
  entry: DeclaredPolicy,
  backend: Backend,
  references: readonly KeyedReference[],
  ruleContext: RuleContext,
): Binding {
  const { rules, serverRegion } = ruleContext;
  let clauses = clausesBeforeRouting(entry, backend, references, ruleContext);
  for (;;) {
    const stated = agreedHome(entry, clauses, []);
    const strict = combine(entry, clauses, stated, serverRegion).mode === "strict";
    const reading = locate(backend, references, { region: stated ?? serverRegion, explicit: !!stated, strict });
    refuseAmbiguity(reading, rules);
    const known = new Set(clauses);
    const found = rules.matching(backend.name, reading.subjects).filter((clause) => !known.has(clause));
    if (found.length === 0) {
      const inReferences = reading.parts.map(({ location }) => location.region);
      const policy = combine(entry, clauses, agreedHome(entry, clauses, inReferences), serverRegion);
      return {
        reading,
        replicas: replicasOf(reading, policy, clauses, rules),
        subjects: reading.subjects,
        clauses,
        policy,
      };
    }
    clauses = [...clauses, ...found];
  }
}

/** An entry that names a rule's region itself reaches the secret that the rule routes to, so the rule binds it too. */
function clausesBeforeRouting(
  { region }: DeclaredPolicy,
  backend: Backend,
  references: readonly KeyedReference[],
  { rules, serverRegion }: RuleContext,
): MatchedRule[] {
  if (region === undefined) return [];
  const unrouted = tryToLocate(backend, references, { region: serverRegion, explicit: false, strict: false });
  return rules.matching(backend.name, unrouted?.subjects ?? []).filter(({ rule }) => rule.region === region);
}

function refuseAmbiguity({ backend, parts }: RoutedReferences, rules: RuleSet): void {
  if (!rules.watches(backend.name, backend.type)) return;
  for (const { location } of parts) {
    if (location.ambiguity === undefined) continue;
    throw new KeywardError(
      "invalid_reference",
      `\`${location.canonical}\` cannot be checked against the operator's rules: ${location.ambiguity}.`,
      "Write it in its canonical form, as docs/providers.md gives it.",
    );
  }
}

/** A region counts when the provider has settings for it, and no rule that was not judged binds the secret there. */
function replicasOf(
  home: RoutedReferences,
  policy: Policy,
  clauses: readonly MatchedRule[],
  rules: RuleSet,
): RoutedReferences[] {
  const { backend, parts } = home;
  return policy.allowed
    .filter((region) => region !== policy.home && backend.regions.includes(region))
    .flatMap((region) => tryToLocate(backend, parts, { region, explicit: true, strict: true }) ?? [])
    .filter((replica) => replica.parts[0]?.location.cacheKey !== parts[0]?.location.cacheKey)
    .filter((replica) => rules.matching(backend.name, replica.subjects).every((clause) => clauses.includes(clause)));
}

function locate(backend: Backend, references: readonly KeyedReference[], route: RegionRoute): RoutedReferences {
  const parts = references.map(({ key, reference }) => ({
    key,
    reference,
    location: backend.locate(reference, route),
  }));
  const locations = new Map(parts.map(({ location }) => [location.canonical, location]));
  const subjects = [...locations.values()].map(({ canonical, aliases = [], caseless }) => ({
    type: backend.type,
    names: [canonical, ...aliases],
    caseless,
  }));
  return { backend, region: route.region, parts, subjects };
}

function tryToLocate(
  backend: Backend,
  references: readonly KeyedReference[],
  route: RegionRoute,
): RoutedReferences | undefined {
  try {
    return locate(backend, references, route);
  } catch (error) {
    if (error instanceof KeywardError) return undefined;
    throw error;
  }
}
