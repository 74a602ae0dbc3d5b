import { own } from "../core/json.js";
import type { Finding, Path } from "../core/problems.js";
import { type Geography, isArea, isCountryCode } from "./geography.js";
import { BUILT_IN_JURISDICTIONS, CLOUD_REGIONS } from "./regions.js";
import type { DeclaredPolicy } from "./rules.js";
import type { ResidencySettings } from "./settings.js";

/** Finds the places that mean nothing, and the regions that look misspelt. */
export class PlaceChecker {
  readonly #likely = new Map<string, string | undefined>();

  /** `ownRegions` are those that servers are in, where a name such as `eu` is meant as it stands. */
  constructor(
    private readonly geography: Geography,
    private readonly ownRegions: ReadonlySet<string | undefined> = new Set(),
  ) {}

  place(place: string, path: Path): Finding[] {
    const problem = this.geography.problemWith(place);
    if (problem) return [{ path, ...problem }];
    return isArea(place) ? [] : this.#misspelling(place, path, !this.ownRegions.has(place));
  }

  region(region: string | undefined, path: Path): Finding[] {
    return region === undefined ? [] : this.#misspelling(region, path, false);
  }

  policy({ region, allowed_regions = [], replicas = [] }: DeclaredPolicy, path: Path): Finding[] {
    return [
      ...this.region(region, [...path, "region"]),
      ...allowed_regions.flatMap((place, index) => this.place(place, [...path, "allowed_regions", index])),
      ...replicas.flatMap((replica, index) => this.region(replica, [...path, "replicas", index])),
    ];
  }

  /** The operator adds to the built-in table, and cannot change what `in:eu` or a cloud's region means. */
  additions({ regions, jurisdictions }: Pick<ResidencySettings, "regions" | "jurisdictions">): Finding[] {
    const moved = Object.entries(regions).filter(
      ([name, country]) => (own(CLOUD_REGIONS, name) ?? country) !== country,
    );
    const taken = Object.keys(jurisdictions).filter(
      (name) => Object.hasOwn(BUILT_IN_JURISDICTIONS, name) || isCountryCode(name),
    );
    return [
      ...moved.map(([name]) => ({
        path: ["regions", name],
        message: `\`${name}\` is a cloud region in ${String(CLOUD_REGIONS[name])}.`,
        hint: "Remove it, or give your own region another name.",
      })),
      ...taken.map((name) => ({
        path: ["jurisdictions", name],
        message: `\`in:${name}\` has a meaning already.`,
        hint: "Give your list another name.",
        atKey: true,
      })),
      ...Object.entries(jurisdictions).flatMap(([name, places]) =>
        places.flatMap((place, index): Finding[] => {
          const path = ["jurisdictions", name, index];
          if (!includes(jurisdictions, place, name)) return this.place(place, path);
          return [{ path, message: `The jurisdiction \`${name}\` includes itself.`, hint: "Remove one of the steps." }];
        }),
      ),
    ];
  }

  #misspelling(name: string, path: Path, takesAreas: boolean): Finding[] {
    if (!this.#likely.has(name)) this.#likely.set(name, this.geography.likelyPlace(name));
    const likely = this.#likely.get(name);
    if (likely === undefined || (isArea(likely) && !takesAreas)) return [];
    const message = `\`${name}\` is not a known region, so it stands only for a region of that name.`;
    const hint = `Did you mean \`${likely}\`? If it is your own, give its country under \`regions\`.`;
    return [{ severity: "warning", path, message, hint }];
  }
}

function includes(jurisdictions: ResidencySettings["jurisdictions"], place: string, name: string): boolean {
  const reached = new Set([place]);
  for (const each of reached) {
    for (const part of (isArea(each) && own(jurisdictions, each.slice(3))) || []) reached.add(part);
  }
  return reached.has(`in:${name}`);
}
