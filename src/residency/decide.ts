import type { Mode } from "./settings.js";

/** What binds one secret, once its entry and the operator's rules are put together. Regions are in lower case. */
export interface Policy {
  readonly mode: Mode;
  readonly home: string | undefined;
  /** An entry, a rule or a reference named the home. Otherwise it is the server's region. */
  readonly homeIsNamed: boolean;
  /** Home and the other regions where it may be read. */
  readonly allowed: readonly string[];
  /** The same regions as people write them, such as `eu-west-1` and `in:eu`. */
  readonly places: readonly string[];
  /** The regions in the same country as home. */
  readonly domestic: ReadonlySet<string>;
  readonly noBrokerFallback: boolean;
  /** The tenant that a rule found in the reference, when the directory does not list it. */
  readonly unlistedTenant?: string | undefined;
}

/** The facts of one request. An unknown region is undefined, and allowed nowhere. */
export interface Situation {
  readonly serverRegion: string | undefined;
  /** Where the value will be opened. */
  readonly clientRegion: string | undefined;
  /** Only its final recipient could open the reply. */
  readonly sealed: boolean;
  readonly callerIsPeer: boolean;
  readonly brokering: boolean;
  /** The home regions whose broker could be asked. */
  readonly brokers: readonly string[];
  /** An exception for this client and entry is in force. */
  readonly excepted?: boolean;
}

export type DenialReason =
  "unlisted_tenant" | "no_broker_fallback" | "brokering_off" | "not_sealed" | "client_abroad" | "no_broker";

export type Decision =
  | { readonly outcome: "allowed" | "advisory" | "excepted" }
  | { readonly outcome: "brokered"; readonly role: "serve" | "ask" }
  | { readonly outcome: "denied"; readonly cause: DenialReason };

export function decide(policy: Policy, situation: Situation): Decision {
  if (policy.unlistedTenant !== undefined) return denied("unlisted_tenant");
  if (policy.mode === "none") return { outcome: "allowed" };
  const serverInside = isAmong(situation.serverRegion, policy.allowed);
  if (serverInside && isAmong(situation.clientRegion, policy.allowed)) return { outcome: "allowed" };
  if (policy.mode === "advisory") return { outcome: "advisory" };

  if (policy.noBrokerFallback) return denied("no_broker_fallback");
  const decision = decideBrokering(policy, situation, serverInside);
  return decision.outcome === "denied" && situation.excepted ? { outcome: "excepted" } : decision;
}

function decideBrokering(policy: Policy, situation: Situation, serverInside: boolean): Decision {
  if (!situation.brokering) return denied("brokering_off");
  if (serverInside && !situation.callerIsPeer) return denied("client_abroad");
  // A peer's request is never passed on, so that two servers cannot ask each other for ever.
  if (!serverInside && (situation.callerIsPeer || !isAmong(policy.home, situation.brokers))) return denied("no_broker");
  if (!situation.sealed) return denied("not_sealed");
  return { outcome: "brokered", role: serverInside ? "serve" : "ask" };
}

function denied(cause: DenialReason): Decision {
  return { outcome: "denied", cause };
}

function isAmong(region: string | undefined, regions: readonly string[]): boolean {
  return region !== undefined && regions.includes(region);
}
