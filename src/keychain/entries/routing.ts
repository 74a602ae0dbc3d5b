import { ifValid } from "../../core/errors.js";
import type { Subject } from "../../core/glob.js";
import type { Backend, Location, RegionRoute } from "../../providers/backend.js";
import type { SecretSource } from "../../residency/rule-set.js";
import type { KeyedReference, RoutedReferences, SecretRead } from "./compiled-entry.js";

/** Stands for any name or workload value. It is valid in every provider's references. */
export const STAND_IN = "anyvalue";

export function locate(backend: Backend, references: readonly KeyedReference[], route: RegionRoute): RoutedReferences {
  const reads = new Map<string, SecretRead & { index: number }>();
  const parts = references.map(({ key, reference, chosenBy = [] }) => {
    const location = backend.locate(reference, route);
    const read = reads.get(location.cacheKey) ?? {
      location,
      ref: `${backend.type}:${location.canonical}`,
      index: reads.size,
    };
    reads.set(location.cacheKey, read);
    return { key, reference, chosenBy, location, readIndex: read.index };
  });
  const locations = new Map(parts.map(({ location }) => [location.canonical, location]));
  const subjects = [...locations.values()].map((location) => subjectOf(backend, location));
  return { backend, region: route.region, parts, reads: [...reads.values()], subjects };
}

export function tryToLocate(
  backend: Backend,
  references: readonly KeyedReference[],
  route: RegionRoute,
): RoutedReferences | undefined {
  return ifValid(() => locate(backend, references, route));
}

export function subjectOf({ type }: Backend, { canonical, aliases = [], caseless }: Location): Subject {
  return { type, names: [canonical, ...aliases], caseless };
}

export function sourceOf({ backend, parts }: RoutedReferences): SecretSource {
  return { provider: backend.name, endpoint: parts[0]?.location.endpoint };
}

/** Routes to `home` if one is named, and else to the server's region. */
export function routeTo(home: string | undefined, serverRegion: string | undefined, strict = false): RegionRoute {
  return { region: home ?? serverRegion, explicit: home !== undefined, strict };
}

/** Where one region's settings put a secret whose reference is only a name. */
interface RegionalForm {
  readonly region: string | undefined;
  /** What its canonical names begin with, such as a mount, a vault or a project. */
  readonly prefixes: readonly string[];
  readonly endpoint: string;
}

/** How a provider's canonical references and endpoints differ between its `regions`. */
export class RegionalForms {
  readonly #forms: readonly RegionalForm[];
  readonly #prefixes: readonly string[];
  readonly #serverEndpoint: string | undefined;

  constructor(backend: Backend, serverRegion: string | undefined) {
    const formOf = (route: RegionRoute): RegionalForm[] => {
      const location = tryToLocate(backend, [{ key: undefined, reference: STAND_IN }], route)?.parts[0]?.location;
      if (!location || location.ambiguity !== undefined) return [];
      const names = subjectOf(backend, location).names.filter((name) => name.endsWith(STAND_IN));
      const prefixes = names.map((name) => name.slice(0, -STAND_IN.length));
      return [{ region: route.region, prefixes, endpoint: location.endpoint }];
    };
    this.#forms = backend.regions.flatMap((region) => formOf(routeTo(region, undefined)));
    const all = [...formOf(routeTo(undefined, undefined)), ...this.#forms];
    this.#prefixes = [...new Set(all.flatMap(({ prefixes }) => prefixes))];
    this.#serverEndpoint = formOf(routeTo(undefined, serverRegion))[0]?.endpoint;
  }

  /** For each region whose form the secret has, the names that the same reference has in the other regions. */
  otherForms(subject: Subject): { region: string | undefined; subject: Subject }[] {
    if (this.#prefixes.length < 2) return [];
    return this.#forms.flatMap(({ region, prefixes }) => {
      const rests = prefixes.flatMap((prefix) =>
        subject.names.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length)),
      );
      const names = [...new Set(rests)].flatMap((rest) => this.#prefixes.map((prefix) => prefix + rest));
      return names.length === 0 ? [] : [{ region, subject: { ...subject, names } }];
    });
  }

  /** The region that a reference names, outright or by naming the vault that only that region has. */
  regionOf({ region, endpoint }: Location): string | undefined {
    if (region !== undefined || endpoint === this.#serverEndpoint) return region;
    const [only, another] = this.#forms.filter((form) => form.endpoint === endpoint);
    return another ? undefined : only?.region;
  }

  /** Whether a reference leads away from the endpoint that its home has. */
  leaves(home: string, { region, endpoint, fault }: Location): boolean {
    const form = this.#forms.find((each) => each.region === home);
    return form !== undefined && !fault && region !== home && endpoint !== form.endpoint;
  }
}
