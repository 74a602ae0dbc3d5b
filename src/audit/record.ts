import type { RegionSource } from "../core/caller.js";
import type { ErrorCode } from "../core/errors.js";
import { newId } from "../core/ids.js";
import type { JsonObject } from "../core/json.js";

export const outcomes = ["allowed", "advisory", "brokered", "excepted", "denied", "forbidden", "failed"] as const;
export type AuditOutcome = (typeof outcomes)[number];

export const readOperations = ["resolve", "broker_serve"] as const;
export type ReadOperation = (typeof readOperations)[number];

const administrativeOperations = [
  "start",
  "stop",
  "policy_change",
  "tenant_change",
  "exception_grant",
  "exception_revoke",
  "credential_set",
  "credential_delete",
  "cache_invalidate",
  "revoke",
  "worker_key_change",
  "key_rotation",
  "authentication",
  "sandbox_exception",
  "connection",
  "export",
  "prune",
  "outage",
  "clock_jump",
  "witness",
  "restore",
] as const;
export type AdministrativeOperation = (typeof administrativeOperations)[number];

export const operations = [...readOperations, ...administrativeOperations] as const;

interface Act {
  readonly request_id: string;
  readonly outcome: AuditOutcome;
  readonly code?: ErrorCode;
  readonly name: string;
  readonly client: string;
  readonly execution_id?: string;
  /** Further facts, such as the destination that was refused. Never a secret. */
  readonly detail?: JsonObject;
}

/** Which value of a secret was released. A record lists them under `detail.versions`. */
export interface SecretVersion {
  /** As in the record's `refs`. */
  readonly ref: string;
  readonly version?: string | undefined;
  readonly lease_id?: string | undefined;
  readonly user?: string | undefined;
}

/** One attempt to read a credential. An unknown region is null. */
export interface ReadDraft extends Act {
  readonly operation: ReadOperation;
  /** The configured provider's name, or null when the entry has none or was not found. */
  readonly provider: string | null;
  /** `type:canonical reference`, as rules match them. */
  readonly refs: readonly string[];
  readonly endpoint?: string;
  readonly client_address?: string;
  /** The W3C trace context that the request carried. */
  readonly traceparent?: string;
  readonly step?: string;
  readonly residency: "none" | "advisory" | "strict";
  /** The `match` of each rule that applied. */
  readonly rules: readonly string[];
  readonly home_region: string | null;
  /** Home and the other places where it may be read. */
  readonly allowed_regions: readonly string[];
  readonly server_region: string | null;
  readonly client_region: string | null;
  readonly region_source: RegionSource | null;
  readonly broker_region?: string;
  readonly cached: boolean;
  readonly policy_digest: string;
  /** The value came from a fixtures file, not from its provider. */
  readonly fixture?: true;
  /** The release was allowed, and left the country of its home. */
  readonly crossing?: true;
}

export interface AdministrativeDraft extends Act {
  readonly operation: AdministrativeOperation;
}

export type AuditDraft = ReadDraft | AdministrativeDraft;

/** A draft with its place in a writer's chain. */
export type AuditRecord = AuditDraft & {
  readonly writer: string;
  readonly seq: number;
  readonly time: string;
  /** The first release of its hour and home with an unknown region, which stands for the others among the findings. */
  readonly sample?: true;
  /** Only from release 0.1: what the clock read, when that was more than a minute behind `time`. */
  readonly clock?: string;
  /** The hash of the writer's record before this one. */
  readonly previous: string;
  readonly hash: string;
};

export type ReadRecord = AuditRecord & ReadDraft;

export function isRead<T extends { readonly operation: string }>(
  record: T,
): record is T & { readonly operation: ReadOperation } {
  return (readOperations as readonly string[]).includes(record.operation);
}

export function isRelease(outcome: AuditOutcome): boolean {
  return outcome === "allowed" || outcome === "advisory" || outcome === "brokered" || outcome === "excepted";
}

export interface AuditWriter {
  /** Resolves once the record is durable. Rejects with `audit_unavailable` otherwise. */
  append(draft: AuditDraft): Promise<void>;
}

/** Who did an administrative act, and to what. */
export interface AdministrativeAct {
  readonly client: string;
  readonly name?: string;
  readonly detail?: JsonObject;
}

export function administrative(
  operation: AdministrativeOperation,
  { name = "", ...act }: AdministrativeAct,
): AdministrativeDraft {
  return { request_id: newId(), operation, outcome: "allowed", name, ...act };
}
