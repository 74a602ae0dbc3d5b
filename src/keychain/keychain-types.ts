import type { AuditOutcome } from "../audit/record.js";
import type { Caller } from "../core/caller.js";
import type { ErrorCode } from "../core/errors.js";
import type { JsonObject } from "../core/json.js";
import type { Finding } from "../core/problems.js";
import type { Backends } from "../providers/backend.js";
import type { BrokerHealth } from "../residency/broker-client.js";
import type { BrokerReply, BrokerRequest } from "../residency/wire.js";
import type { Resolver } from "./resolver-types.js";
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
  /** Entries, rules, brokers and grants, without any value or token. */
  readonly document: JsonObject;
  /** What each record made under this policy carries as `policy_digest`. */
  readonly digest: string;
}

/** The resolver, with what routes and commands need besides. */
export interface Keychain extends Resolver {
  /** Forgets what one entry has read, or everything, and records that. Gives the number of values dropped. */
  invalidate(name: string | undefined, caller: Caller): Promise<number>;
  /** Like `invalidate` for this process only, and with no record: the listener for the store's invalidations. */
  forget(name: string | undefined): void;
  /** Answers another region's keyward. The reply is sealed to the final recipient. */
  serveBroker(request: BrokerRequest, caller: Caller): Promise<BrokerReply>;
  /** Tries the link to each broker, reading no secret. */
  checkBrokers(): Promise<BrokerHealth[]>;
  /** Applies to every later request, and empties the cache. Closing the old backends is the caller's job. */
  reconfigure(settings: KeychainSettings, backends: Backends): void;
  /** Strict entries that no rule covers, and rules that match no entry. Paths start at the configuration's top. */
  warnings(): Finding[];
  policy(): PolicyDocument;
  /** Adds an observer. */
  observe(observer: ResolverObserver): void;
  close(): Promise<void>;
}
