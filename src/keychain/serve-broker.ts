import type { Caller } from "../core/caller.js";
import { parseRecipient, seal } from "../core/sealed.js";
import type { BrokerReply, BrokerRequest } from "../residency/wire.js";
import { checkPeer } from "./access/peers.js";
import { conflictingHomes } from "./entries/homes.js";
import type { KeychainResolver } from "./resolver.js";

/** The broker's side: a peer's entry is resolved like any other, under this server's rules and grants. */
export async function serveBroker(body: BrokerRequest, peer: Caller, resolver: KeychainResolver): Promise<BrokerReply> {
  if (body.probe) {
    checkPeer(peer, body.expected_entry_region, resolver.snapshot);
    const conflicts = body.homes && conflictingHomes(resolver.snapshot.entryCache.compileContext, body.homes);
    return seal(Buffer.from(conflicts ? JSON.stringify(conflicts) : ""), parseRecipient(body.worker_public_key_b64));
  }
  const release = await resolver.resolve({
    name: body.alias,
    caller: peer,
    recipient: body.worker_public_key_b64,
    executionId: body.execution_id?.toString(),
    forFreeCode: body.for_free_code,
    asToken: body.as_token,
    fromPeer: body,
  });
  const { sealed, expiresAt, stale, versions = [] } = release;
  const named = versions.flatMap(({ ref, version }) => (version === undefined ? [] : { ref, version }));
  return {
    ...sealed,
    expires_at: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString(),
    stale,
    leased: versions.some(({ lease_id }) => lease_id !== undefined) || undefined,
    versions: named.length > 0 ? named : undefined,
  };
}
