import type { Subject } from "../../core/glob.js";
import { type Pausable, atOnce } from "../../core/slices.js";
import type { Backend, Backends } from "../../providers/backend.js";
import { Geography } from "../../residency/geography.js";
import { type RuleClause, RuleSet, type SecretSource } from "../../residency/rule-set.js";
import type { MatchedRule, PolicyContext } from "../../residency/rules.js";
import type { Rule } from "../../residency/settings.js";
import type { TenantDirectory } from "../../residency/tenants.js";
import type { ConfiguredEntry, KeychainSettings } from "../settings.js";
import { rulesOfEntries } from "./entry-rules.js";
import { inheritableRules } from "./inheritable-rules.js";
import { RegionalForms } from "./routing.js";

/** Entries by name. */
export type EntryMap = ReadonlyMap<string, ConfiguredEntry>;

/** Everything that the operator says about secrets: in rules, on configured entries and in the tenant directory. */
export class OperatorPolicy implements PolicyContext {
  readonly serverRegion: string | undefined;
  readonly geography: Geography;
  /** The regions that have a broker. */
  readonly brokers: readonly string[];
  readonly configured: EntryMap;
  readonly #forms = new Map<string, RegionalForms>();
  #rules: RuleSet | undefined;
  #entryRules: RuleSet | undefined;
  #inheritable: RuleSet | undefined;

  constructor(
    private readonly settings: KeychainSettings,
    readonly backends: Backends,
    public tenants: TenantDirectory,
  ) {
    this.serverRegion = settings.region;
    this.geography = Geography.with(settings);
    this.brokers = Object.keys(settings.brokers);
    this.configured = entryMapOf(settings.keychain);
  }

  get rules(): RuleSet {
    return (this.#rules ??= atOnce(RuleSet.of(clausesOf(this.settings.rules))));
  }

  /** The configured entries' policies, as rules. */
  get entryRules(): RuleSet {
    return (this.#entryRules ??= atOnce(RuleSet.of(rulesOfEntries(this))));
  }

  /** Builds the sets of rules, which the first request to need one would otherwise wait for. */
  *index(): Pausable<void> {
    this.#rules = yield* RuleSet.of(clausesOf(this.settings.rules));
    this.#entryRules = yield* RuleSet.of(rulesOfEntries(this));
    this.#inheritable = yield* RuleSet.of(inheritableRules(this));
  }

  formsOf(backend: Backend): RegionalForms {
    const forms = this.#forms.get(backend.name) ?? new RegionalForms(backend, this.serverRegion);
    this.#forms.set(backend.name, forms);
    return forms;
  }

  /** The rules for these secrets, under any regional form of their references. */
  matching(source: SecretSource, subjects: readonly Subject[], withEntries: boolean): MatchedRule[] {
    const forms = this.formsOf(this.backends.get(source.provider));
    const otherForms = subjects.flatMap((subject) => forms.otherForms(subject));
    const fromRules = [
      ...this.rules.matching(source, subjects, this.tenants),
      // A rule with another home is about that region's secret of the same name.
      ...otherForms.flatMap(({ region, subject }) =>
        this.rules.matching(source, [subject], this.tenants).filter((clause) => isKeptIn(region, clause)),
      ),
    ];
    const fromEntries = withEntries
      ? inAnyForm(subjects, otherForms, (each) => this.entryRules.matching(source, each, this.tenants))
      : [];
    return [...new Map([...fromRules, ...fromEntries].map((each) => [each.id, each])).values()];
  }

  /** The configured entries that pass one of these topics on, for these secrets. One may come twice. */
  inheritable(source: SecretSource, subjects: readonly Subject[], topics: readonly string[]): MatchedRule[] {
    const rules = (this.#inheritable ??= atOnce(RuleSet.of(inheritableRules(this))));
    if (rules.clauses.length === 0) return [];
    const forms = this.formsOf(this.backends.get(source.provider));
    const withTopics = (subject: Subject): Subject => ({
      ...subject,
      names: topics.flatMap((topic) => subject.names.map((name) => topic + name)),
    });
    const otherForms = subjects.flatMap((subject) => forms.otherForms(subject));
    return inAnyForm(subjects, otherForms, (each) => rules.matching(source, each.map(withTopics), this.tenants));
  }

  watches({ name, type }: Backend, withEntries: boolean): boolean {
    return this.rules.watches(name, type) || (withEntries && this.entryRules.watches(name, type));
  }
}

function* clausesOf(rules: KeychainSettings["rules"]): Generator<RuleClause> {
  const globsOf = ({ match }: Rule): readonly string[] => (typeof match === "string" ? [match] : match);
  const uses = new Map<string, number>();
  for (const rule of rules) for (const match of globsOf(rule)) uses.set(match, (uses.get(match) ?? 0) + 1);
  for (const [index, rule] of rules.entries()) {
    for (const match of globsOf(rule)) {
      yield { match, label: match, rule, number: index + 1, sharesGlob: uses.get(match) !== 1 };
    }
  }
}

/** An entry's patterns hold the form in its home already, so another form counts only where it has a replica. */
function inAnyForm(
  subjects: readonly Subject[],
  otherForms: ReturnType<RegionalForms["otherForms"]>,
  matching: (subjects: readonly Subject[]) => MatchedRule[],
): MatchedRule[] {
  const fromReplicas = otherForms.flatMap(({ region = "", subject }) =>
    matching([subject]).filter(({ rule }) => rule.replicas?.includes(region)),
  );
  return [...matching(subjects), ...fromReplicas];
}

function isKeptIn(region: string | undefined, { rule }: MatchedRule): boolean {
  return rule.region === undefined || [rule.region, ...(rule.replicas ?? [])].includes(region ?? "");
}

/** The first of two entries with one name wins, as in NoETL. */
export function entryMapOf(entries: readonly ConfiguredEntry[]): EntryMap {
  const map = new Map<string, ConfiguredEntry>();
  for (const entry of entries) if (!map.has(entry.name)) map.set(entry.name, entry);
  return map;
}
