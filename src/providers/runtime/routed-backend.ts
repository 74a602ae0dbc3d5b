import { KeywardError, asKeywardError } from "../../core/errors.js";
import type { Backend, Health, Lease, Location, RegionRoute } from "../backend.js";
import { missingSetting } from "../failure.js";
import { parseField, pickField, unwrapSoleField } from "../field.js";
import type { Target } from "../provider.js";
import { type Reference, badReference, parseReference } from "../reference.js";
import type { ProviderSettings } from "../settings.js";
import { RegionalClient } from "./regional-client.js";
import { isSameSettings } from "./same-settings.js";

interface Routed {
  readonly client: RegionalClient;
  /** The key under `regions` whose settings the client has. */
  readonly settingsRegion: string | undefined;
  readonly target: Target;
  readonly fault: KeywardError | undefined;
}

/** Sends each reference to the client of its region. */
export class RoutedBackend implements Backend {
  readonly name: string;
  readonly type: string;
  readonly regions: readonly string[];
  readonly #settings: ProviderSettings;
  readonly #clients = new Map<string | undefined, RegionalClient>();

  constructor(settings: ProviderSettings) {
    this.name = settings.name;
    this.type = settings.type.type;
    this.regions = [...settings.regions.keys()];
    this.#settings = settings;
  }

  locate(text: string, route: RegionRoute): Location {
    try {
      return this.#locate(parseReference(text), route);
    } catch (error) {
      const { code, message, hint } = asKeywardError(error);
      const grammar = `A reference for \`${this.name}\` looks like \`${this.#settings.type.example}\`. ${hint}`;
      throw new KeywardError(code, message, code === "invalid_reference" ? grammar : hint);
    }
  }

  check(serverRegion?: string): Promise<Health[]> {
    // The default settings serve the server's region, unless that has its own.
    const defaults = this.regions.some((region) => region === serverRegion) ? [] : [serverRegion];
    return Promise.all([...defaults, ...this.regions].map((region) => this.#checkRegion(region)));
  }

  get hasLeases(): boolean {
    return this.#client(undefined).provider.leases !== undefined;
  }

  renewLease(lease: Lease): Promise<Lease | undefined> {
    return this.#client(lease.region).renewLease(lease);
  }

  revokeLease(lease: Lease): Promise<void> {
    return this.#client(lease.region).revokeLease(lease);
  }

  hasSettings(settings: ProviderSettings): boolean {
    return isSameSettings(this.#settings, settings);
  }

  async keepAlive(): Promise<void> {
    await Promise.all([...this.#clients.values()].map((client) => client.keepAlive()));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#clients.values()].map((client) => client.close()));
  }

  #locate(reference: Reference, route: RegionRoute): Location {
    const { client, settingsRegion, target, fault } = this.#route(reference, route);
    const { canonical, aliases, caseless, ambiguity, region, endpoint, scope, resource = canonical } = target;
    const field = target.field ?? parseField(reference.fragment);
    const unwraps = target.unwrap && field !== "*" && field.length === 0;
    return {
      canonical,
      aliases,
      caseless,
      ambiguity,
      isInDefaultVault: target.isInDefaultVault,
      region,
      endpoint,
      field: field === "*" ? [] : field,
      fault,
      cacheKey: [this.name, settingsRegion, endpoint, scope, resource, reference.version].join("\n"),
      async read(login) {
        if (fault) throw fault;
        const reading = await client.read(target, login);
        return reading.lease ? { ...reading, lease: { ...reading.lease, region: settingsRegion } } : reading;
      },
      mount: () => (fault ? Promise.reject(fault) : client.mount(target)),
      pick: ({ content }) => (unwraps ? unwrapSoleField(content, canonical) : pickField(content, field, canonical)),
    };
  }

  #route(reference: Reference, route: RegionRoute): Routed {
    const settingsRegion = this.regions.find((region) => region === route.region);
    const client = this.#client(settingsRegion);
    const target = client.provider.parse(reference, { ...route, dedicated: settingsRegion !== undefined });
    if (target.region !== undefined && target.region !== route.region) {
      if (route.explicit) {
        throw badReference(`is in region ${target.region}, but its home region is ${String(route.region)}`);
      }
      return this.#route(reference, { ...route, region: target.region, explicit: true });
    }
    const lacksRegion = route.strict && this.regions.length > 0 && settingsRegion === undefined;
    const fault = lacksRegion ? this.#noSettingsFor(route.region) : (target.fault ?? client.refusal(target));
    return { client, settingsRegion, target, fault };
  }

  #client(region: string | undefined): RegionalClient {
    const { type, base, regions } = this.#settings;
    const settings = region === undefined ? base : (regions.get(region) ?? base);
    const client = this.#clients.get(region) ?? new RegionalClient(this.name, type, settings);
    this.#clients.set(region, client);
    return client;
  }

  #noSettingsFor(region: string | undefined): KeywardError {
    return missingSetting(
      `\`${this.name}\` has no settings for ${region ?? "an unknown region"}, and its default ones may lead to another region.`,
      `Add the region under \`providers.${this.name}.regions\`. An empty mapping there means the default settings.`,
    );
  }

  async #checkRegion(region: string | undefined): Promise<Health> {
    let endpoint: string | undefined;
    try {
      const route = { region, explicit: this.regions.some((own) => own === region), strict: false };
      const { client, target, fault } = this.#route(parseReference(this.#settings.type.example), route);
      if (target.fault) return { region, endpoint, outcome: "untried", error: target.fault };
      endpoint = target.endpoint;
      if (fault) throw fault;
      return { region, endpoint, outcome: (await client.check(target)) ? "ok" : "untried" };
    } catch (error) {
      return { region, endpoint, outcome: "failed", error: asKeywardError(error) };
    }
  }
}
