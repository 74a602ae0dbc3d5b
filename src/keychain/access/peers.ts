import { type Caller, hasRole } from "../../core/caller.js";
import { AccessRefusal } from "./refusal.js";
import type { ServerSituation } from "./residency.js";

/** Throws unless this server may act as the broker of `home` for `peer`. */
export function checkPeer(peer: Caller, home: string, { brokering, serverRegion }: ServerSituation): void {
  if (!hasRole(peer, "peer")) {
    throw new AccessRefusal(
      { cause: "not_peer", client: peer.name },
      "forbidden",
      `The client \`${peer.name}\` is not a peer.`,
      "Give it the role `peer`.",
    );
  }
  if (!brokering) {
    throw new AccessRefusal(
      { cause: "brokering_off" },
      "residency_violation",
      "Brokering is off on this server.",
      "Use the secret in its own region.",
    );
  }
  if (home !== serverRegion) {
    const message = `This broker is in '${serverRegion ?? "no region"}', and was asked as the one for '${home}'.`;
    throw new AccessRefusal(
      { cause: "wrong_broker" },
      "residency_violation",
      message,
      "Correct `brokers` on the asking server.",
    );
  }
}
