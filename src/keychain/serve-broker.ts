import { type Caller, hasRole } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import { newId } from "../core/ids.js";
import { parseRecipient, seal } from "../core/sealed.js";
import type { BrokerReply, BrokerRequest } from "../residency/wire.js";
import type { ResolveContext } from "./access/authorize.js";
import type { SealedRelease } from "./resolver-types.js";
import type { Door } from "./resolver.js";
import type { ConfigSnapshot } from "./snapshot.js";

/** The broker's side: a peer's entry goes through the same door as any other, under this server's rules and grants. */
export async function serveBroker(
  body: BrokerRequest,
  peer: Caller,
  door: Door,
  snapshot: ConfigSnapshot,
): Promise<BrokerReply> {
  if (body.probe) {
    checkRequest(body, peer, snapshot);
    return seal(Buffer.alloc(0), parseRecipient(body.worker_public_key_b64));
  }
  const context = attemptFor(body, peer, snapshot);
  const { sealed, expiresAt } = (await door.pass(context, snapshot, () =>
    checkRequest(body, peer, snapshot),
  )) as SealedRelease;
  return { ...sealed, ...(expiresAt !== undefined && { expires_at: new Date(expiresAt).toISOString() }) };
}

function attemptFor(body: BrokerRequest, peer: Caller, { entryCache }: ConfigSnapshot): ResolveContext {
  const { alias: name, entry } = body;
  // A peer speaks for another region, even when a tunnel makes it look local.
  const isPlaced = peer.regionSource === "configured" || peer.regionSource === "claim";
  return {
    operation: "broker_serve",
    requestId: body.request_id ?? newId(),
    declared: entry
      ? { origin: "peer", entry: { ...entry, name, region: body.expected_entry_region } }
      : entryCache.find(name, undefined),
    request: {
      name,
      caller: isPlaced ? peer : { ...peer, region: undefined, regionSource: undefined },
      recipient: body.worker_public_key_b64,
      executionId: body.execution_id?.toString(),
      forFreeCode: body.for_free_code,
      asToken: body.as_token,
    },
    detail: {
      claimed: {
        recipient: body.worker_id ?? null,
        recipient_region: body.recipient_region ?? null,
        requesting_region: body.requesting_region ?? null,
      },
    },
  };
}

function checkRequest({ expected_entry_region: home }: BrokerRequest, peer: Caller, snapshot: ConfigSnapshot): void {
  if (!hasRole(peer, "peer")) {
    throw new KeywardError("forbidden", `The client \`${peer.name}\` is not a peer.`, "Give it the role `peer`.");
  }
  if (!snapshot.brokering) {
    throw new KeywardError(
      "residency_violation",
      "Brokering is off on this server.",
      "Use the secret in its own region.",
    );
  }
  if (home !== snapshot.serverRegion) {
    const message = `This broker is in '${snapshot.serverRegion ?? "no region"}', and was asked as the one for '${home}'.`;
    throw new KeywardError("residency_violation", message, "Correct `brokers` on the asking server.");
  }
}
