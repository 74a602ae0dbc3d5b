import type { ReadOperation } from "../audit/record.js";
import { newId } from "../core/ids.js";
import type { JsonObject } from "../core/json.js";
import type { BrokerRequest } from "../residency/wire.js";
import type { Decisions } from "./access/residency.js";
import type { DeclaredEntry } from "./entries/compile.js";
import type { CompiledEntry } from "./entries/compiled-entry.js";
import type { EntryCache } from "./entries/entry-cache.js";
import type { ResolvedValue } from "./fetch/resolved-value.js";
import type { ResolveRequest } from "./resolver-types.js";

export interface AnyRequest extends ResolveRequest {
  readonly recipient?: string | undefined;
  /** What another region's keyward sent, when this server is asked as its broker. */
  readonly fromPeer?: BrokerRequest;
}

/** One request in progress. Each stage adds what it found, so a record can be written wherever the request stops. */
export interface ResolveContext {
  readonly request: AnyRequest;
  readonly operation: ReadOperation;
  readonly requestId: string;
  readonly declared: DeclaredEntry;
  compiled?: CompiledEntry;
  decisions?: Decisions;
  withheldFromAuthor?: boolean;
  asPlaceholder?: boolean;
  waiver?: "allow_free_code";
  resolved?: ResolvedValue;
  brokerRegion?: string | undefined;
  detail?: JsonObject;
}

/** A request that grants and residency allow. */
export type AuthorizedContext = ResolveContext & { compiled: CompiledEntry; decisions: Decisions };

/** Finds the entry that a request names. */
export function newContext(request: AnyRequest, entryCache: EntryCache): ResolveContext {
  const { name, entries, fromPeer } = request;
  if (!fromPeer) return { request, operation: "resolve", requestId: newId(), declared: entryCache.find(name, entries) };
  return {
    request,
    operation: "broker_serve",
    requestId: fromPeer.request_id ?? newId(),
    declared: fromPeer.entry
      ? { origin: "peer", entry: { ...fromPeer.entry, name, region: fromPeer.expected_entry_region } }
      : entryCache.find(name, []),
    detail: {
      claimed: {
        recipient: fromPeer.worker_id ?? null,
        recipient_region: fromPeer.recipient_region ?? null,
        requesting_region: fromPeer.requesting_region ?? null,
      },
    },
  };
}
