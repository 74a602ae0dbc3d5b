import type { JsonObject } from "../../core/json.js";
import type { PeerRevocationReply } from "../../residency/revocation-wire.js";

export interface RevokeRequest {
  readonly client?: string | undefined;
  readonly entry?: string | undefined;
  /** Narrows `entry`, such as to one tenant. */
  readonly workload?: Readonly<JsonObject> | undefined;
}

export interface RevokedLease {
  readonly lease_id: string;
  readonly user?: string | undefined;
  readonly client: string;
  readonly ref: string;
  /** Why it is not revoked yet. keyward goes on trying until it expires. */
  readonly error?: string | undefined;
}

export interface BrokerRevocation extends Partial<PeerRevocationReply> {
  readonly region: string;
  /** Why the broker did not take the request. It is not repeated. */
  readonly error?: string;
}

export interface Revocation {
  /** Every issuer and broker has confirmed. */
  readonly complete: boolean;
  /** Values dropped from this process's cache. The others on the store follow within a second. */
  readonly dropped: number;
  readonly leases: readonly RevokedLease[];
  readonly brokers: readonly BrokerRevocation[];
}
