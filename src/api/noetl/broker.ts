import * as z from "zod";
import {
  BROKER_REVOKE_PATH,
  peerRevocationReplySchema,
  peerRevocationSchema,
} from "../../residency/revocation-wire.js";
import { BROKER_PATH, brokerRequestSchema } from "../../residency/wire.js";
import { type Route, route } from "../route.js";
import { envelope, time } from "../shapes.js";

export const brokerRoute: Route = route({
  method: "POST",
  path: BROKER_PATH,
  summary: "Broker a secret for another region's keyward, sealed to its final recipient",
  roles: ["peer"],
  body: brokerRequestSchema,
  reply: envelope.extend({
    expires_at: time.optional(),
    stale: z.literal(true).optional(),
    leased: z.literal(true).optional(),
    versions: z.array(z.object({ ref: z.string(), version: z.string() })).optional(),
  }),
  handle: ({ caller, body }, { services }) => services.keychain.serveBroker(body, caller),
});

export const brokerRevokeRoute: Route = route({
  method: "POST",
  path: BROKER_REVOKE_PATH,
  summary: "Drop cached values, and revoke the leases that another region's keyward took here",
  roles: ["peer"],
  body: peerRevocationSchema,
  reply: peerRevocationReplySchema,
  handle: ({ caller, body }, { services }) => services.keychain.serveRevocation(body, caller),
});
