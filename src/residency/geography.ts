import * as z from "zod";
import { compileGlob } from "../core/glob.js";
import { own } from "../core/json.js";
import { didYouMean, nearest } from "../core/suggest.js";
import { BUILT_IN_JURISDICTIONS, CLOUD_REGIONS } from "./regions.js";

/** The country of each region, and the places of each jurisdiction. Every recorded policy holds one. */
export const geographyTableSchema = z.object({
  regions: z.record(z.string(), z.string()),
  jurisdictions: z.record(z.string(), z.array(z.string())),
});

export interface GeographyTable {
  readonly regions: Readonly<Record<string, string>>;
  readonly jurisdictions: Readonly<Record<string, readonly string[]>>;
}

/** Says which regions a place stands for. A place is a region, `in:<country>` or `in:<jurisdiction>`, in lower case. */
export class Geography {
  readonly #members = new Map<string, ReadonlySet<string>>();

  constructor(readonly table: GeographyTable) {}

  /** The built-in table with the operator's additions. */
  static with({ regions, jurisdictions }: Partial<GeographyTable>): Geography {
    return new Geography({
      regions: { ...regions, ...CLOUD_REGIONS },
      jurisdictions: { ...jurisdictions, ...BUILT_IN_JURISDICTIONS },
    });
  }

  countryOf(region: string): string | undefined {
    return own(this.table.regions, region);
  }

  /** False for `in:` with a name that is neither a country nor a jurisdiction. */
  defines(place: string): boolean {
    if (!isArea(place)) return true;
    const name = place.slice(3);
    return Object.hasOwn(this.table.jurisdictions, name) || isCountryCode(name);
  }

  /** A region of unknown country is in no jurisdiction, unless one lists it by name. */
  regionsIn(place: string): ReadonlySet<string> {
    if (!isArea(place)) return new Set([place]);
    const known = this.#members.get(place);
    if (known) return known;
    const members = new Set<string>();
    if (!this.defines(place)) return members;
    // Stored first, so that a cycle among jurisdictions ends.
    this.#members.set(place, members);
    const name = place.slice(3);
    const parts = own(this.table.jurisdictions, name);
    for (const part of parts ?? []) for (const region of this.regionsIn(part)) members.add(region);
    for (const [region, country] of parts ? [] : Object.entries(this.table.regions)) {
      if (country.toLowerCase() === name) members.add(region);
    }
    return members;
  }

  /** The regions in the same country as this one. Where that is unknown, it alone. */
  sameCountry(region: string): ReadonlySet<string> {
    const country = this.countryOf(region);
    return this.regionsIn(country === undefined ? region : `in:${country.toLowerCase()}`);
  }

  /** For the audit filters and claims, where a place can also be a glob over region names. */
  matcher(place: string): (region: string) => boolean {
    if (!isArea(place)) return compileGlob(place);
    const members = this.regionsIn(place);
    return (region) => members.has(region);
  }

  /** The place that an unknown region name was probably meant to be. */
  likelyPlace(name: string): string | undefined {
    if (this.countryOf(name) !== undefined) return undefined;
    if (name === "uk") return "in:gb";
    if (name === "europe") return "in:eu";
    return this.defines(`in:${name}`) ? `in:${name}` : nearest(name, Object.keys(this.table.regions));
  }

  /** Why `place` cannot be used, or undefined when it can. */
  problemWith(place: string): { message: string; hint: string } | undefined {
    if (this.defines(place)) return undefined;
    const name = place.slice(3);
    const jurisdictions = Object.keys(this.table.jurisdictions).map((each) => `in:${each}`);
    const suggestion =
      name === "uk" ? "Write `in:gb`." : this.countryOf(name) ? `Write \`${name}\`.` : didYouMean(place, jurisdictions);
    return {
      message: `\`${place}\` is neither a country nor a jurisdiction.`,
      hint: suggestion ?? "Write `in:eu`, `in:eea`, a country such as `in:de`, or a name from `jurisdictions`.",
    };
  }
}

export const builtInGeography = Geography.with({});

export function isArea(place: string): boolean {
  return place.startsWith("in:");
}

/** Unicode also has codes for unions, for tests and under old names, which ISO 3166 does not assign. */
export function isCountryCode(code: string): boolean {
  if (!/^[a-z]{2}$/i.test(code) || /^(e[uz]|un|qo|x[ab]|zz)$/i.test(code)) return false;
  const upper = code.toUpperCase();
  if (Object.values(CLOUD_REGIONS).includes(upper) || BUILT_IN_JURISDICTIONS.eu?.includes(`in:${code}`)) return true;
  const names = new Intl.DisplayNames("en", { type: "region", fallback: "none" });
  return new Intl.Locale(`und-${upper}`).region === upper && names.of(upper) !== undefined;
}

/** The regions that are in every list, in the order of the first. Undefined lists set no limit. */
export function commonRegions(lists: readonly (readonly string[] | undefined)[]): string[] | undefined {
  const [first, ...others] = lists.filter((list) => list !== undefined);
  const sets = others.map((list) => new Set(list));
  return first && [...new Set(first)].filter((region) => sets.every((set) => set.has(region)));
}

/** A short way to write `regions`: the first of them, each of `candidates` that lies within them, then the rest. */
export function placesFor(regions: readonly string[], candidates: readonly string[], geography: Geography): string[] {
  const all = new Set(regions);
  const covered = new Set<string>();
  const areas = [...new Set(candidates)].filter(isArea).filter((area) => {
    const members = [...geography.regionsIn(area)];
    if (!members.every((region) => all.has(region)) || members.every((region) => covered.has(region))) return false;
    for (const region of members) covered.add(region);
    return true;
  });
  return [...regions.slice(0, 1), ...areas, ...regions.slice(1).filter((region) => !covered.has(region))];
}
