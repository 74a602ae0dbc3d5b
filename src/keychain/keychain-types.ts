import type { AuditOutcome } from "../audit/record.js";
import type { Caller, Identity } from "../core/caller.js";
import type { ErrorCode } from "../core/errors.js";
import type { PeriodicJob } from "../core/periodic.js";
import type { Finding } from "../core/problems.js";
import type { Backends, Mount } from "../providers/backend.js";
import type { PeerRevocation, PeerRevocationReply } from "../residency/revocation-wire.js";
import type { BrokerReply, BrokerRequest } from "../residency/wire.js";
import type { Invalidation } from "../store/invalidations.js";
import type { BrokerCheck } from "./check-brokers.js";
import type { ResolveRequest, Resolver } from "./resolver-types.js";
import type { Revocation, RevokeRequest } from "./revoke/types.js";
import type { KeychainSettings } from "./settings.js";

export type CacheEvent = "hit" | "miss" | "merged" | "stale" | "remembered_failure" | "refreshed" | "refresh_failed";

/** For metrics. Providers are configured names and regions are the operator's or valid names; nothing is secret. */
export interface ResolverObserver {
  resolved(event: {
    provider: string | undefined;
    region: string | undefined;
    outcome: AuditOutcome;
    code: ErrorCode | undefined;
  }): void;
  cache(event: CacheEvent): void;
  providerCall(event: { provider: string; code: ErrorCode | undefined; seconds: number }): void;
  brokerCall(event: { region: string; code: ErrorCode | undefined; seconds: number }): void;
}

export interface PolicyDocument {
  /** The server's. */
  readonly region: string | null;
  /** Entries, rules, brokers and grants as JSON, without any value or token. */
  readonly text: string;
  /** What each record made under this policy carries as `policy_digest`. */
  readonly digest: string;
}

/** The resolver, with what routes and commands need besides. */
export interface Keychain extends Resolver {
  revoke(request: RevokeRequest, caller: Caller): Promise<Revocation>;
  /** Forgets what one entry has read, or everything, and records that. Gives the number of values dropped. */
  invalidate(name: string | undefined, caller: Caller): Promise<number>;
  serveRevocation(request: PeerRevocation, peer: Caller): Promise<PeerRevocationReply>;
  /** Revokes the leases of clients that have lost their grant. */
  revokeUngranted(callerOf: (identity: Identity) => Caller | undefined): Promise<void>;
  /** Drops values in this process only, with no record: the listener for the store's invalidations. */
  forget(invalidation: Invalidation): void;
  /**
   * Calls the listener when what some entries resolve to may have changed: a cached value was replaced, dropped or
   * revoked. It gets no names when any entry may have. Gives the function that ends this.
   */
  onChange(listener: (names: readonly string[] | undefined) => void): () => void;
  readonly jobs: readonly PeriodicJob[];
  /** Answers another region's keyward. The reply is sealed to the final recipient. */
  serveBroker(request: BrokerRequest, caller: Caller): Promise<BrokerReply>;
  /** Whether the configuration has an entry of this name. */
  declares(name: string): boolean;
  /** The Vault mount of the secret that a request names. Reads no secret and writes no record. */
  mountOf(request: ResolveRequest): Promise<Mount | undefined>;
  /** Tells the listeners of `onChange` that any entry may now be decided differently. Nothing is dropped. */
  policyChanged(): void;
  /** Tries the link to each broker and compares homes with it, reading no secret. */
  checkBrokers(): Promise<BrokerCheck[]>;
  /**
   * Builds all that a new configuration needs while requests go on under the old one. `apply` puts it in force
   * for every later request, and keeps what unchanged providers have given. The caller closes the old backends.
   */
  prepare(settings: KeychainSettings, backends: Backends): Promise<{ policy: PolicyDocument; apply: () => void }>;
  /** Indexes the rules of the first configuration, which a request would otherwise wait for. */
  index(): Promise<void>;
  /** Strict entries that no rule covers, and rules that match no entry. Paths start at the configuration's top. */
  warnings(): Finding[];
  policy(): PolicyDocument;
  /** Adds an observer. */
  observe(observer: ResolverObserver): void;
  close(): Promise<void>;
}
