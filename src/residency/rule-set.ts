import { GlobIndex } from "../core/glob-index.js";
import { type GlobMatcher, type Subject, compileGlob, splitReference } from "../core/glob.js";
import type { Pausable } from "../core/slices.js";
import type { MatchedRule } from "./rules.js";
import { TENANT, type TenantDirectory, tenantsIn } from "./tenants.js";

/** A rule with one of its `type:reference` globs. */
export interface RuleClause extends Omit<MatchedRule, "id"> {
  readonly match: string;
  /** Besides the rule's `provider`, it binds any other provider that reads from this endpoint. */
  readonly endpoint?: string | undefined;
}

/** Where some secrets are read. */
export interface SecretSource {
  readonly provider: string;
  readonly endpoint?: string | undefined;
}

interface IndexedClause extends RuleClause {
  readonly position: number;
  readonly pattern: string;
  readonly matchesType: GlobMatcher;
}

/** Rules, indexed by their globs so that matching a secret does not depend on how many there are. */
export class RuleSet {
  readonly clauses: RuleClause[] = [];
  readonly #exact = new GlobIndex<IndexedClause>();
  readonly #caseless = new GlobIndex<IndexedClause>();
  /** For each glob over provider types, the providers that its rules are limited to. Undefined is any. */
  readonly #watched = new Map<string, Set<string | undefined>>();

  static *of(clauses: Iterable<RuleClause>): Pausable<RuleSet> {
    const set = new RuleSet();
    for (const clause of clauses) {
      set.#add(clause);
      yield;
    }
    return set;
  }

  #add(clause: RuleClause): void {
    const [type, pattern] = splitReference(clause.match);
    const indexed = { position: this.clauses.length, pattern, matchesType: compileGlob(type), ...clause };
    const glob = pattern.replace(TENANT, "*");
    this.clauses.push(clause);
    this.#exact.add(glob, indexed);
    this.#caseless.add(glob.toLowerCase(), indexed);
    this.#watched.set(type, (this.#watched.get(type) ?? new Set<string | undefined>()).add(clause.rule.provider));
  }

  /** In the order of the configuration. A rule with `{tenant}` comes with that tenant's home. */
  matching(source: SecretSource | undefined, subjects: readonly Subject[], tenants: TenantDirectory): MatchedRule[] {
    const found = subjects.flatMap(({ type, names, caseless }) =>
      names.flatMap((name) =>
        (caseless ? this.#caseless : this.#exact)
          .matching(name)
          .filter((clause) => clause.matchesType(type) && (!source || covers(clause, source)))
          .map((clause) => ({ clause, name })),
      ),
    );
    const matched = found
      .sort((a, b) => a.clause.position - b.clause.position)
      .flatMap(({ clause, name }) => matchedRules(clause, name, tenants));
    return [...new Map(matched.map((each) => [each.id, each])).values()];
  }

  /** Whether any rule could match a secret of this provider. */
  watches(provider: string, type: string): boolean {
    return [...this.#watched].some(
      ([glob, providers]) => compileGlob(glob)(type) && (providers.has(undefined) || providers.has(provider)),
    );
  }
}

function covers({ rule, endpoint }: RuleClause, source: SecretSource): boolean {
  return (rule.provider ?? source.provider) === source.provider || (!!endpoint && endpoint === source.endpoint);
}

function matchedRules(clause: IndexedClause, reference: string, tenants: TenantDirectory): MatchedRule[] {
  const { label, rule, number, sharesGlob, entry, defaultHome, pattern } = clause;
  if (entry !== undefined) return [{ id: `${label}\n${String(rule.region)}`, label, rule, entry, defaultHome }];
  const id = String(clause.position);
  if (!pattern.includes(TENANT)) return [{ id, label, rule, number, sharesGlob }];
  const names = tenantsIn(pattern.toLowerCase(), reference.toLowerCase());
  const listed = names.flatMap((name) => tenants.get(name) ?? []);
  if (listed.length === 0) return [{ id, label, rule, number, sharesGlob, unlistedTenant: names[0] ?? "" }];
  return listed.map(({ name, region, allowed_regions }) => ({
    id: `${id}\n${name}`,
    label,
    rule: { ...rule, region, allowed_regions },
    number,
    sharesGlob,
    tenant: name,
  }));
}
