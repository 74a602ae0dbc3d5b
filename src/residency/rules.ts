import { KeywardError } from "../core/errors.js";
import type { Policy } from "./decide.js";
import { type Geography, commonRegions, placesFor } from "./geography.js";
import { type Mode, type Rule, modes } from "./settings.js";

/** What an entry or a rule says about residency. */
export interface DeclaredPolicy extends Pick<Rule, "region" | "residency" | "no_broker_fallback" | "replicas"> {
  readonly allowed_regions?: readonly string[] | undefined;
}

/** What the operator says of a secret: in a rule, or on a configured entry that names it. */
export interface MatchedRule {
  /** The same each time that it matches. */
  readonly id: string;
  /** What records call it: the rule's glob, or `keychain:<name>` for an entry. */
  readonly label: string;
  readonly rule: DeclaredPolicy & Pick<Rule, "provider" | "destinations" | "allow_free_code">;
  /** Its place among the configuration's `rules`, from 1. */
  readonly number?: number | undefined;
  /** Another rule has the same glob, so `label` does not tell them apart. */
  readonly sharesGlob?: boolean | undefined;
  /** The configured entry that it comes from. */
  readonly entry?: string | undefined;
  /** That entry has a policy and no `region`, so its home is the server's. */
  readonly defaultHome?: string | undefined;
  /** The tenant whose row gave the rule its regions. */
  readonly tenant?: string;
  /** The rule has `{tenant}`, and the directory does not list this one. */
  readonly unlistedTenant?: string;
}

/** What a policy depends on besides its declarations. */
export interface PolicyContext {
  readonly serverRegion: string | undefined;
  readonly geography: Geography;
}

/** The home that the entry, its rules and its references name, if any does. */
export function agreedHome(
  entry: DeclaredPolicy,
  clauses: readonly MatchedRule[],
  inReferences: readonly (string | undefined)[],
): string | undefined {
  const named = [
    ...clauses.map((clause) => ({ region: clause.rule.region, who: describeRule(clause) })),
    { region: entry.region, who: "the entry" },
    ...inReferences.map((region) => ({ region, who: "a reference" })),
  ].filter(({ region }) => region !== undefined);
  const defaults = clauses.map((clause) => ({ region: clause.defaultHome, who: describeRule(clause) }));
  const [first] = named;
  const other = [...named, ...defaults].find(({ region }) => region !== undefined && region !== first?.region);
  if (first && other) {
    throw new KeywardError(
      "invalid_reference",
      `The home region is '${String(first.region)}' by ${first.who}, but '${String(other.region)}' by ${other.who}.`,
      "Make them agree. An entry cannot move a secret's home, and needs splitting if its secrets have two.",
    );
  }
  return first?.region;
}

export function describeRule({ label, entry, tenant }: Pick<MatchedRule, "label" | "entry" | "tenant">): string {
  if (entry !== undefined) return `the configured entry \`${entry}\``;
  return tenant === undefined ? `the rule \`${label}\`` : `the row of the tenant \`${tenant}\``;
}

/** The strictest of what the entry and its rules say, so an entry can tighten a rule and never loosen it. */
export function combine(
  entry: DeclaredPolicy,
  clauses: readonly MatchedRule[],
  namedHome: string | undefined,
  { serverRegion, geography }: PolicyContext,
): Policy {
  const declarations = [entry, ...clauses.map(({ rule }) => rule)];
  const unlistedTenant = clauses.find((clause) => clause.unlistedTenant !== undefined)?.unlistedTenant;
  const home = unlistedTenant === undefined ? (namedHome ?? serverRegion) : undefined;
  const lists = declarations.filter(hasPolicy).map(({ allowed_regions = [] }) => allowed_regions);
  // Further regions count only beside a named home. Otherwise each server would add them to its own region.
  const further = namedHome === undefined ? [] : lists.map((places) => regionsOf(places, geography));
  const allowed = home === undefined ? [] : [...new Set([home, ...(commonRegions(further) ?? [])])];
  return {
    mode: declarations.map(({ residency = "none" }) => residency).reduce(stricter),
    home,
    homeIsNamed: namedHome !== undefined,
    allowed,
    places: placesFor(allowed, lists.flat(), geography),
    domestic: home === undefined ? new Set() : geography.sameCountry(home),
    noBrokerFallback: declarations.some(({ no_broker_fallback }) => no_broker_fallback),
    unlistedTenant,
  };
}

export function hasPolicy({ residency = "none", allowed_regions = [] }: DeclaredPolicy): boolean {
  return residency !== "none" || allowed_regions.length > 0;
}

function regionsOf(places: readonly string[], geography: Geography): string[] {
  return places.flatMap((place) => [...geography.regionsIn(place)]);
}

function stricter(a: Mode, b: Mode): Mode {
  return modes.indexOf(a) > modes.indexOf(b) ? a : b;
}
