import { type Geography, isArea } from "./geography.js";

/** Secrets from `home` were released only in `onlyIn`, and never in `notIn`. Each item is a place or a glob. */
export interface PlaceClaim {
  readonly home: readonly string[];
  readonly notIn?: readonly string[] | undefined;
  readonly onlyIn?: readonly string[] | undefined;
}

/** True or false where the claim's words settle it. Otherwise, why they do not. */
export type Answer = boolean | { readonly doubt: string };

const EUROPEAN_GLOB = /^eu|europe/;

/**
 * Applies a claim to regions. A reader takes `us-*` for the United States and `eu-*` for the EU,
 * so a region where the glob and that reading differ gives a doubt, and not an answer.
 */
export class ClaimJudge {
  readonly #home: PlaceList;
  readonly #notIn: PlaceList;
  readonly #onlyIn: PlaceList | undefined;
  /** A secret that stayed in its own region cannot contradict the claim, whichever country that is in. */
  readonly #allowsHome: boolean;

  constructor({ home, notIn = [], onlyIn }: PlaceClaim, geography: Geography) {
    this.#home = new PlaceList(home, geography);
    this.#notIn = new PlaceList(notIn, geography);
    this.#onlyIn = onlyIn?.length ? new PlaceList(onlyIn, geography) : undefined;
    this.#allowsHome = !onlyIn?.length || home.every((place) => onlyIn.includes(place));
  }

  isHome(region: string | null): Answer {
    if (region === null) return { doubt: "Some secrets have no known home. Set the `region` of their server." };
    return this.#home.matches(region) || (this.#notIn.matches(region) ? false : this.#home.mayMean(region));
  }

  /** An unknown region is against every claim. */
  isBarred(region: string | null): Answer {
    if (region === null || this.#notIn.matches(region)) return true;
    const outside = this.#onlyIn?.excludes(region) ?? false;
    if (outside !== false) return outside;
    return this.#home.matches(region) ? false : this.#notIn.mayMean(region);
  }

  /** Whether a doubt about a release in `region` of a secret from `home` could change the verdict. */
  matters(home: string | null, region: string | null): boolean {
    return home === null || region !== home || !this.#allowsHome;
  }
}

interface ClaimedPlace {
  readonly text: string;
  readonly matches: (region: string) => boolean;
  /** The places that a reader would take it to stand for. */
  readonly meanings: readonly string[];
}

class PlaceList {
  readonly #places: readonly ClaimedPlace[];

  constructor(
    places: readonly string[],
    private readonly geography: Geography,
  ) {
    this.#places = places
      .map((place) => place.toLowerCase())
      .map((text) => ({ text, matches: geography.matcher(text), meanings: meaningsOf(text, geography) }));
  }

  matches(region: string): boolean {
    return this.#places.some(({ matches }) => matches(region));
  }

  /** For a region that the list does not match. */
  mayMean(region: string): Answer {
    const { geography } = this;
    for (const { text, meanings } of this.#places) {
      if (!geography.defines(text)) return undefinedPlace(text);
      const meant = meanings.find((place) => geography.regionsIn(place).has(region));
      if (meant) return { doubt: `\`${text}\` leaves out ${region}. Write \`${meant}\` to include it.` };
      if (geography.countryOf(region) === undefined && meanings.some(isArea)) {
        return {
          doubt: `The country of ${region} is unknown, so \`${text}\` may include it. Pass --country ${region}=CODE.`,
        };
      }
    }
    return false;
  }

  excludes(region: string): Answer {
    const { geography } = this;
    const matching = this.#places.filter(({ matches }) => matches(region));
    if (matching.length === 0) {
      const unknown = this.#places.find(({ text }) => !geography.defines(text));
      return unknown ? undefinedPlace(unknown.text) : true;
    }
    const country = geography.countryOf(region);
    if (country === undefined || geography.regionsIn("in:eu").has(region)) return false;
    if (!matching.every(({ text }) => text.includes("*") && EUROPEAN_GLOB.test(text))) return false;
    const glob = String(matching[0]?.text);
    const remedy = `Write \`in:eu\`, and add \`in:${country.toLowerCase()}\` if you mean it.`;
    return { doubt: `\`${glob}\` includes ${region}, which is outside the EU. ${remedy}` };
  }
}

function undefinedPlace(place: string): Answer {
  return { doubt: `\`${place}\` is not a country, and the policy of some records has no such jurisdiction.` };
}

function meaningsOf(text: string, geography: Geography): string[] {
  if (isArea(text)) return [text];
  if (!text.includes("*")) return [geography.likelyPlace(text) ?? text];
  const matches = geography.matcher(text);
  const countries = Object.entries(geography.table.regions)
    .filter(([region]) => matches(region))
    .map(([, country]) => `in:${country.toLowerCase()}`);
  return [...new Set([...(EUROPEAN_GLOB.test(text) ? ["in:eu"] : []), ...countries])];
}
