import { KeywardError } from "../core/errors.js";
import { type GlobMatcher, type Subject, compileGlob, compileSubjectGlob, splitReference } from "../core/glob.js";
import type { Policy } from "./decide.js";
import { type Mode, type Rule, modes } from "./settings.js";

/** What an entry or a rule says about residency. */
export type DeclaredPolicy = Pick<Rule, "region" | "residency" | "allowed_regions" | "no_broker_fallback">;

/** A rule with one of its globs. */
export interface MatchedRule {
  readonly glob: string;
  readonly rule: Rule;
}

/** The operator's rules, ready to be matched. */
export class RuleSet {
  readonly #clauses: readonly (MatchedRule & { matches: (subject: Subject) => boolean; matchesType: GlobMatcher })[];

  constructor(rules: readonly Rule[]) {
    this.#clauses = rules.flatMap((rule) =>
      [rule.match].flat().map((glob) => ({
        glob,
        rule,
        matches: compileSubjectGlob(glob),
        matchesType: compileGlob(splitReference(glob)[0]),
      })),
    );
  }

  matching(provider: string, subjects: readonly Subject[]): MatchedRule[] {
    return this.#clauses.filter(({ rule, matches }) => covers(rule, provider) && subjects.some(matches));
  }

  watches(provider: string, type: string): boolean {
    return this.#clauses.some(({ rule, matchesType }) => covers(rule, provider) && matchesType(type));
  }
}

function covers(rule: Rule, provider: string): boolean {
  return (rule.provider ?? provider) === provider;
}

/** The home that the entry, its rules and its references name, if any does. */
export function agreedHome(
  entry: DeclaredPolicy,
  clauses: readonly MatchedRule[],
  inReferences: readonly (string | undefined)[],
): string | undefined {
  const [first, ...others] = [
    ...clauses.map(({ glob, rule }) => ({ region: rule.region, who: `the rule \`${glob}\`` })),
    { region: entry.region, who: "the entry" },
    ...inReferences.map((region) => ({ region, who: "a reference" })),
  ].filter(({ region }) => region !== undefined);
  const other = others.find(({ region }) => region !== first?.region);
  if (first && other) {
    throw new KeywardError(
      "invalid_reference",
      `The home region is '${String(first.region)}' by ${first.who}, but '${String(other.region)}' by ${other.who}.`,
      "Make them agree. An entry cannot move a secret's home, and needs splitting if its secrets have two.",
    );
  }
  return first?.region;
}

/** The strictest of what the entry and its rules say, so an entry can tighten a rule and never loosen it. */
export function combine(
  entry: DeclaredPolicy,
  clauses: readonly MatchedRule[],
  namedHome: string | undefined,
  serverRegion: string | undefined,
): Policy {
  const voices = [entry, ...clauses.map(({ rule }) => rule)];
  const home = namedHome ?? serverRegion;
  const [first = [], ...others] = voices.filter(hasPolicy).map((voice) => voice.allowed_regions ?? []);
  const shared = first.filter((region) => others.every((list) => list.includes(region)));
  return {
    mode: voices.map((voice) => voice.residency ?? "none").reduce(stricter),
    home,
    homeIsNamed: namedHome !== undefined,
    // Further regions count only beside a named home, or every server would be at home and the list a mere addition.
    allowed: home === undefined ? [] : [...new Set([home, ...(namedHome === undefined ? [] : shared)])],
    noBrokerFallback: voices.some((voice) => voice.no_broker_fallback),
  };
}

export function hasPolicy({ residency = "none", allowed_regions = [] }: DeclaredPolicy): boolean {
  return residency !== "none" || allowed_regions.length > 0;
}

function stricter(a: Mode, b: Mode): Mode {
  return modes.indexOf(a) > modes.indexOf(b) ? a : b;
}
