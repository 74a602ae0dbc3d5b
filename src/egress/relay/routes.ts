import { isIP } from "node:net";
import { isLoopback } from "../../core/loopback.js";
import { isAt } from "../destinations.js";

/** Under fixtures: origins, each with the one on loopback that stands in for it. */
export type FixtureOrigins = Readonly<Record<string, string>>;

/** Where code asked to connect. */
export interface RelayRoute {
  /** Every name that keyward resolved to the address, newest first, and then the address. */
  readonly hosts: readonly [string, ...string[]];
  readonly port: number;
  /** Under fixtures, the origin that is dialled instead. */
  readonly standIn?: URL;
}

/** The schemes whose protocols keyward can put a value into. */
const SCHEMES = ["https:", "http:", "postgres:"];

export function urlOf(scheme: string, host: string, port: number): URL {
  return new URL(`${scheme}//${hostAndPort(host, port)}`);
}

export function hostAndPort(host: string, port: number): string {
  return `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

/** Each destination that a connection on this route may turn out to be for. */
export function destinationsOf({ hosts, port }: RelayRoute): URL[] {
  return hosts.flatMap((host) => SCHEMES.map((scheme) => urlOf(scheme, host, port)));
}

/** The route under fixtures, or undefined for one that is neither listed nor loopback. */
export function routeOnFixtures(route: RelayRoute, origins: FixtureOrigins): RelayRoute | undefined {
  const { hosts, port } = route;
  for (const [origin, standIn] of Object.entries(origins)) {
    const scheme = /^\w+:(?=\/\/)/.exec(origin)?.[0] ?? "any:";
    const isListed = (host: string): boolean => isAt(urlOf(scheme, host, port), origin);
    if (hosts.some(isListed)) return { ...route, standIn: new URL(standIn) };
  }
  return hosts.every(isLoopback) ? route : undefined;
}
