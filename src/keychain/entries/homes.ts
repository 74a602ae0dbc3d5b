import { GlobIndex } from "../../core/glob-index.js";
import { splitReference } from "../../core/glob.js";
import type { RuleSet } from "../../residency/rule-set.js";
import { type MatchedRule, describeRule } from "../../residency/rules.js";
import { TENANT } from "../../residency/tenants.js";
import type { HomeConflict, StatedHome } from "../../residency/wire.js";
import { secretPatterns } from "./entry-rules.js";
import type { OperatorPolicy } from "./operator-policy.js";

/** The home that this server gives to some secrets. */
export interface OwnHome extends StatedHome {
  /** What gives it, as the subject of a sentence. */
  readonly source: string;
  /** Nothing but a configured entry in the server's own region, which may well be another secret of the same name. */
  readonly isLocalEntry: boolean;
}

/** Each home that a rule, a tenant's row or a configured entry gives. */
export function ownHomes(operator: OperatorPolicy): OwnHome[] {
  const { rules, tenants, configured, serverRegion } = operator;
  const ofRules = rules.clauses.flatMap(({ match, label, rule: { provider, region } }): OwnHome[] => {
    const common = { provider, isLocalEntry: false };
    if (region !== undefined) return [{ ...common, match, region, source: describeRule({ label }) }];
    return (match.includes(TENANT) ? [...tenants.values()] : []).map(({ name, region }) => ({
      ...common,
      match: match.replace(TENANT, () => name),
      region,
      source: describeRule({ label, tenant: name }),
    }));
  });
  const ofEntries = [...configured.values()].flatMap((entry) =>
    secretPatterns(entry, operator).flatMap(({ match, provider, region: located }): OwnHome[] => {
      const isRuled = matching(operator, [operator.rules], { match, provider }).length > 0;
      const region = entry.region ?? located ?? (isRuled ? undefined : serverRegion);
      if (region === undefined) return [];
      const source = describeRule({ label: "", entry: entry.name });
      return [{ match, provider, region, source, isLocalEntry: region === serverRegion }];
    }),
  );
  return [...ofRules, ...ofEntries];
}

/** Those of a peer's homes that this server disagrees with. Two globs are compared when one matches the other's text. */
export function conflictingHomes(operator: OperatorPolicy, stated: readonly StatedHome[]): HomeConflict[] {
  const conflicts = new Map<number, HomeConflict>();
  const compare = (index: number, { rule: { region }, entry }: Pick<MatchedRule, "rule" | "entry">): void => {
    if (region === undefined || region === stated[index]?.region || conflicts.has(index)) return;
    conflicts.set(index, { index, region, by_rule: entry === undefined });
  };
  const theirs = new GlobIndex<number>();
  for (const [index, home] of stated.entries()) {
    theirs.add(home.match, index);
    const clauses = matching(operator, [operator.rules, operator.entryRules], home);
    // With an entry of its own for that home, this server knows of both secrets.
    const knowsBoth = clauses.some(({ rule }) => rule.region === home.region);
    for (const clause of clauses) if (clause.entry === undefined || !knowsBoth) compare(index, clause);
  }
  for (const clause of operator.rules.clauses) {
    for (const index of theirs.matching(clause.match)) {
      const provider = stated[index]?.provider;
      if (provider === undefined || (clause.rule.provider ?? provider) === provider) compare(index, clause);
    }
  }
  return [...conflicts.values()];
}

function matching(
  { tenants }: OperatorPolicy,
  sets: readonly RuleSet[],
  { match, provider }: Omit<StatedHome, "region">,
): MatchedRule[] {
  const [type, name] = splitReference(match);
  const source = provider === undefined ? undefined : { provider };
  return sets.flatMap((rules) => rules.matching(source, [{ type, names: [name] }], tenants));
}
