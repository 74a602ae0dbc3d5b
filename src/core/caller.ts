import type { JsonObject } from "./json.js";

export const roles = ["resolve", "execute", "audit", "metrics", "peer", "admin"] as const;
export type Role = (typeof roles)[number];

/** How a caller's region is known. Only records of release 0.1 have `assumed`. */
export type RegionSource = "configured" | "claim" | "local" | "assumed";

/** Enough to find a caller's current grants again later. An execution stores its starter's. */
export type Identity =
  { readonly kind: "operator" } | { readonly kind: "client"; readonly client: string; readonly claims?: JsonObject };

/** Where one HTTP request came from. It is recorded, and decides nothing. */
export interface RequestOrigin {
  readonly address: string | undefined;
  readonly traceparent: string | undefined;
}

/** Who asks, as the operator's configuration describes them and never as a request claims. */
export interface Caller {
  readonly identity: Identity;
  /** What audit records call them. */
  readonly name: string;
  readonly roles: readonly Role[];
  /** Globs over entry names and `provider:` references. */
  readonly allow: readonly string[];
  /** Pinned values: a request that differs is forbidden. */
  readonly workload: Readonly<JsonObject>;
  /** Where a value will be opened, in lower case. An unknown region is allowed nowhere. */
  readonly region: string | undefined;
  readonly regionSource: RegionSource | undefined;
  readonly sealedOnly: boolean;
  readonly team?: string | undefined;
  readonly origin?: RequestOrigin;
}

/** Who wrote a playbook. They can make it print what it holds, so residency counts them as a reader. */
export type Author = Pick<Caller, "name" | "region" | "sealedOnly">;

/** The command line and the library act as the operator: every grant, and rules still bind. */
export function operatorIn(region: string | undefined): Caller {
  return {
    identity: { kind: "operator" },
    name: "operator",
    roles: ["admin"],
    allow: ["**"],
    workload: {},
    region,
    regionSource: "local",
    sealedOnly: false,
  };
}

export function hasRole(caller: Caller, role: Role): boolean {
  return caller.roles.includes(role) || (role !== "peer" && caller.roles.includes("admin"));
}

/** A role reaches every team's runs and playbooks only for a caller that is in no team itself. */
export function oversees(caller: Caller, role: Role): boolean {
  return caller.team === undefined && hasRole(caller, role);
}
