import type { Subject } from "../../core/glob.js";
import type { Location } from "../../providers/backend.js";
import type { MatchedRule } from "../../residency/rules.js";
import type { RoutedReferences } from "./compiled-entry.js";
import type { OperatorPolicy } from "./operator-policy.js";
import { routeTo, sourceOf, tryToLocate } from "./routing.js";

/**
 * For one of the operator's entries that has no `residency`: that of the configured entries which name the same secret.
 * An entry whose home leads to another address names another secret.
 */
export function inheritedByReading(reading: RoutedReferences, operator: OperatorPolicy): MatchedRule[] {
  const addresses = new Set(reading.parts.map(({ location }) => addressOf(location)));
  return residencyOfEntries(operator.matching(sourceOf(reading), reading.subjects, true)).filter(({ rule }) =>
    [rule.region, ...(rule.replicas ?? [])].some((region) =>
      tryToLocate(reading.backend, reading.parts, routeTo(region, operator.serverRegion))?.parts.some(({ location }) =>
        addresses.has(addressOf(location)),
      ),
    ),
  );
}

/** The same for a stored credential that is asked for by its own name. */
export function inheritedByStored(subjects: readonly Subject[], operator: OperatorPolicy): MatchedRule[] {
  return residencyOfEntries(operator.matching({ provider: "local" }, subjects, true));
}

/** Their `destinations` are left out, since the operator may offer one secret for several uses. */
function residencyOfEntries(clauses: readonly MatchedRule[]): MatchedRule[] {
  return clauses
    .filter(({ entry, rule }) => entry !== undefined && (rule.residency ?? "none") !== "none")
    .map((clause) => ({ ...clause, rule: { ...clause.rule, destinations: undefined, allow_free_code: undefined } }));
}

function addressOf({ endpoint, canonical, aliases = [] }: Location): string {
  return [endpoint, canonical, ...aliases].join(" ");
}
