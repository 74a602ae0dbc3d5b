import type { Subject } from "../../core/glob.js";
import type { Location } from "../../providers/backend.js";
import type { MatchedRule } from "../../residency/rules.js";
import type { ConfiguredEntry } from "../settings.js";
import type { RoutedReferences } from "./compiled-entry.js";
import { COMPUTED } from "./entry-rules.js";
import type { OperatorPolicy } from "./operator-policy.js";
import { routeTo, sourceOf, tryToLocate } from "./routing.js";

/** What a secret that the operator picked takes from the other configured entries that name it. */
export interface Inherits {
  readonly residency: boolean;
  readonly destinations: boolean;
}

type Fields = NonNullable<MatchedRule["fields"]>;

const WHOLE_SECRET: Fields = [[]];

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
  if (!inherits.residency && !inherits.destinations) return [];
  const addresses = new Set(reading.parts.map(({ location }) => addressOf(location)));
  const fields = reading.parts.map(({ location }) => location.field);
  const isSameSecret = ({ rule }: MatchedRule): boolean =>
    [rule.region, ...(rule.replicas ?? [])].some((region) =>
      tryToLocate(reading.backend, reading.parts, routeTo(region, operator.serverRegion))?.parts.some(({ location }) =>
        addresses.has(addressOf(location)),
      ),
    );
  return operator.matching(sourceOf(reading), reading.subjects, true).flatMap((clause) => {
    const part = inheritedPart(clause, inherits, fields);
    return part && isSameSecret(clause) ? part : [];
  });
}

export function inheritedByStored(
  subjects: readonly Subject[],
  inherits: Inherits,
  operator: OperatorPolicy,
): MatchedRule[] {
  const clauses = operator.matching({ provider: "local" }, subjects, true);
  return clauses.flatMap((clause) => inheritedPart(clause, inherits, WHOLE_SECRET) ?? []);
}

/** For a configured entry that reads no secret, such as a setting, and that other entries stand for. */
export function inheritedByComputed(name: string, inherits: Inherits, operator: OperatorPolicy): MatchedRule[] {
  const clauses = operator.entryRules.matching(undefined, [{ type: COMPUTED, names: [name] }], operator.tenants);
  return clauses.flatMap((clause) => inheritedPart(clause, inherits, WHOLE_SECRET) ?? []);
}

/** `destinations` go only with the fields that they were set on, since one secret may hold the keys of several services. */
function inheritedPart(clause: MatchedRule, inherits: Inherits, fields: Fields): MatchedRule | undefined {
  if (clause.entry === undefined) return undefined;
  const { provider, destinations, allow_free_code, ...policy } = clause.rule;
  const takesDestinations = inherits.destinations && destinations && overlap(clause.fields ?? WHOLE_SECRET, fields);
  const limits = takesDestinations ? { destinations, allow_free_code } : undefined;
  if (inherits.residency && (policy.residency ?? "none") !== "none") {
    return { ...clause, rule: { provider, ...policy, ...limits } };
  }
  return limits && { ...clause, defaultHome: undefined, rule: { provider, ...limits } };
}

/** Whether one of the fields is, or holds, one of the others. */
function overlap(some: Fields, others: Fields): boolean {
  return some.some((one) => others.some((other) => one.every((key, depth) => key === (other[depth] ?? key))));
}

function addressOf({ endpoint, canonical, aliases = [] }: Location): string {
  return [endpoint, canonical, ...aliases].join(" ");
}
