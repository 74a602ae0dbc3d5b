import type { Subject } from "../../core/glob.js";
import type { Location } from "../../providers/backend.js";
import type { MatchedRule } from "../../residency/rules.js";
import type { ConfiguredEntry } from "../settings.js";
import type { RoutedReferences } from "./compiled-entry.js";
import { RESIDENCY_TOPIC, computedSubject, destinationTopics } from "./inheritable-rules.js";
import type { OperatorPolicy } from "./operator-policy.js";
import { routeTo, sourceOf, subjectOf, tryToLocate } from "./routing.js";

/** What a secret that the operator picked takes from the other configured entries that name it. */
export interface Inherits {
  readonly residency: boolean;
  readonly destinations: boolean;
}

const WHOLE_SECRET = destinationTopics([]);

/**
 * `through` is the configured entries that lead to the secret. What one of them states is the operator's word for this use.
 * With none, a worker has named a stored credential, and holds its value whatever `destinations` say.
 */
export function inheritsThrough(through: readonly ConfiguredEntry[]): Inherits {
  return {
    residency: !through.some(({ residency }) => residency),
    destinations: through.length > 0 && !through.some((entry) => entry.destinations ?? entry.allow_free_code),
  };
}

/** An entry whose home leads to another address names another secret. */
export function inheritedByReading(
  reading: RoutedReferences,
  inherits: Inherits,
  operator: OperatorPolicy,
): MatchedRule[] {
  const { backend, parts, subjects } = reading;
  const source = sourceOf(reading);
  const addresses = new Set(parts.map(({ location }) => addressOf(location)));
  const isSameSecret = ({ rule }: MatchedRule): boolean =>
    [rule.region, ...(rule.replicas ?? [])].some((region) =>
      tryToLocate(backend, parts, routeTo(region, operator.serverRegion))?.parts.some(({ location }) =>
        addresses.has(addressOf(location)),
      ),
    );
  const withResidency = inherits.residency ? operator.inheritable(source, subjects, [RESIDENCY_TOPIC]) : [];
  // One secret may hold the keys of several services, so `destinations` go only with the fields that they were set on.
  const withDestinations = (inherits.destinations ? parts : []).flatMap(({ location }) =>
    operator.inheritable(source, [subjectOf(backend, location)], destinationTopics(location.field)),
  );
  return merge(withResidency.filter(isSameSecret), withDestinations.filter(isSameSecret));
}

export function inheritedByStored(
  subjects: readonly Subject[],
  { residency, destinations }: Inherits,
  operator: OperatorPolicy,
): MatchedRule[] {
  const matching = (topics: readonly string[]): MatchedRule[] =>
    operator.inheritable({ provider: "local" }, subjects, topics);
  return merge(residency ? matching([RESIDENCY_TOPIC]) : [], destinations ? matching(WHOLE_SECRET) : []);
}

/** For a configured entry that reads no provider, such as a setting. */
export function inheritedByComputed(name: string, inherits: Inherits, operator: OperatorPolicy): MatchedRule[] {
  const entry = operator.configured.get(name);
  return entry ? inheritedByStored([computedSubject(entry)], inherits, operator) : [];
}

/** One clause for each entry, with only what is inherited from it. */
function merge(withResidency: readonly MatchedRule[], withDestinations: readonly MatchedRule[]): MatchedRule[] {
  const merged = new Map<string, MatchedRule>();
  for (const clause of withResidency) {
    merged.set(clause.id, { ...clause, rule: { ...clause.rule, destinations: undefined, allow_free_code: undefined } });
  }
  for (const clause of withDestinations) {
    const { provider, destinations, allow_free_code } = clause.rule;
    const earlier = merged.get(clause.id) ?? { ...clause, defaultHome: undefined, rule: { provider } };
    merged.set(clause.id, { ...earlier, rule: { ...earlier.rule, destinations, allow_free_code } });
  }
  return [...merged.values()];
}

function addressOf({ endpoint, canonical, aliases = [] }: Location): string {
  return [endpoint, canonical, ...aliases].join(" ");
}
