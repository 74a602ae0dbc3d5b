import * as z from "zod";
import { peerRevocationReplySchema } from "../../residency/revocation-wire.js";
import { type Route, route } from "../route.js";
import { entryName, jsonObject } from "../shapes.js";

const notDone = z.string().optional();

export const revokeRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/revoke",
    summary: "Drop cached values and revoke leases, on every server of the store and at brokers",
    roles: ["admin"],
    body: z.strictObject({
      client: entryName.optional().describe("A client, or one of its subjects as `<client>/<subject>`."),
      entry: entryName.optional().describe("An entry. With `client`, only that client's leases of it."),
      workload: jsonObject.optional().describe("Narrows `entry`, such as to one tenant."),
    }),
    reply: z.object({
      complete: z.boolean().describe("Every issuer and broker has confirmed."),
      dropped: z.int().describe("Values dropped from this server's cache."),
      leases: z.array(
        z.object({
          lease_id: z.string(),
          user: z.string().optional(),
          client: z.string(),
          ref: z.string(),
          error: notDone.describe("Why it is not revoked yet. keyward goes on trying."),
        }),
      ),
      brokers: z.array(
        peerRevocationReplySchema
          .partial()
          .extend({ region: z.string(), error: notDone.describe("Why it was not reached.") }),
      ),
    }),
    handle: ({ caller, body }, { services }) => services.keychain.revoke(body, caller),
  }),
];
