import type { Credential, SecretMap } from "../core/credential.js";
import type { KeywardError } from "../core/errors.js";
import type { Secret } from "../core/secret.js";

/** Where a read should go. Regions are in lower case. */
export interface RegionRoute {
  /** The region whose endpoint and settings are used. */
  readonly region: string | undefined;
  /** An entry or a rule named the region, which makes a Google name regional. */
  readonly explicit: boolean;
  /** Reading fails, rather than use the default settings, when the provider has `regions` without this one. */
  readonly strict: boolean;
}

/** What one read of a backend returned: the whole secret, before a field is picked. */
export interface Reading {
  readonly content: Secret | SecretMap;
  /** How `auth:` applies it, when the backend knows. */
  readonly type?: string;
  /** The backend's name for this value of the secret. It is written to the audit log. */
  readonly version?: string;
  /** The backend's own deadline for the value, in milliseconds since the epoch. */
  readonly expiresAt?: number;
  readonly lease?: Lease;
}

/** A credential that was made for one read, and that its issuer ends unless it is renewed. */
export interface Lease {
  readonly id: string;
  /** The name that it logs in with. It is written to the audit log. */
  readonly user?: string | undefined;
  /** In milliseconds since the epoch. */
  readonly expiresAt: number;
  readonly endpoint: string;
  /** The key under `regions` whose settings reach `endpoint`. */
  readonly region?: string | undefined;
  /** All else that renewing or revoking it takes, as text, since another process may do either. */
  readonly state: Secret;
}

/** The part of a Vault path that names a secrets engine, and that engine: a KV version, or any other. */
export interface Mount {
  readonly path: string;
  readonly engine: 1 | 2 | "dynamic";
}

/** A reference, parsed and routed without any login or call. */
export interface Location {
  /** Without field or version, in the one spelling that rules and grants match. */
  readonly canonical: string;
  /** Further names of the same secret. A rule or grant that matches one of them matches the secret. */
  readonly aliases?: readonly string[];
  /** The backend ignores letter case. `canonical` is in lower case, and so must a glob be that is matched with it. */
  readonly caseless?: boolean;
  /** Why another spelling could reach the same secret, when that cannot be ruled out offline. */
  readonly ambiguity?: string;
  /** The reference names no vault, so where it leads depends on the settings. */
  readonly isInDefaultVault?: boolean;
  /** The region written inside the reference, as in an ARN. */
  readonly region?: string;
  readonly endpoint: string;
  /** The keys that lead to the value that `pick` gives. None for the whole secret. */
  readonly field: readonly string[];
  /** Why `read` will fail with the settings at hand. It is not thrown earlier, since a broker may have better ones. */
  readonly fault?: KeywardError;
  /** The same for two locations exactly when one read with the same `login` serves both. */
  readonly cacheKey: string;
  /**
   * Reads within the provider's deadline, retrying what may pass. `login` is the entry's `auth`, if any.
   * Throws `secret_not_found`, `provider_denied`, `provider_unavailable` or `invalid_config`.
   */
  read(login?: Credential): Promise<Reading>;
  /** Reads no secret. Undefined for a backend that has no mounts. */
  mount(): Promise<Mount | undefined>;
  /** The field that the reference names, or the whole secret. Throws `field_not_found`. */
  pick(fetched: Reading): Secret | SecretMap;
}

/** Whether one region of a provider answers and accepts keyward's login. */
export interface Health {
  readonly region: string | undefined;
  readonly endpoint: string | undefined;
  /** `untried` when the settings name no place to ask, or the provider has no call that reads nothing. */
  readonly outcome: "ok" | "untried" | "failed";
  readonly error?: KeywardError;
}

/** One configured provider, with its settings for every region. */
export interface Backend {
  /** Its key under `providers`. */
  readonly name: string;
  /** What rules and grants call it: `vault`, `aws` and so on, never an alias. */
  readonly type: string;
  /** The regions that have settings of their own. */
  readonly regions: readonly string[];
  /** Throws `invalid_reference`, also when the reference names a region other than an explicit route's. */
  locate(reference: string, route: RegionRoute): Location;
  readonly hasLeases: boolean;
  /** Extends a lease as far as its issuer will. Undefined when the issuer no longer has it. */
  renewLease(lease: Lease): Promise<Lease | undefined>;
  revokeLease(lease: Lease): Promise<void>;
  /** Tries the default settings, in the server's region, and each of `regions`. Reads no secret and never throws. */
  check(serverRegion?: string): Promise<Health[]>;
}

export interface Backends {
  /** Those that the configuration names. */
  readonly configured: readonly Backend[];
  /** Throws `invalid_reference`, with the nearest name, when there is no such provider. */
  get(name: string): Backend;
  /** Why the glob of a rule or grant, `<type>:<pattern>`, can match no canonical reference. */
  patternProblem(type: string, pattern: string): string | undefined;
  /** Renews the logins that are due, so that they last while nothing is read. Never throws. */
  keepAlive(): Promise<void>;
  readonly all: readonly Backend[];
  /** Leaves open those that `successor` has taken over. */
  close(successor?: Backends): Promise<void>;
}
