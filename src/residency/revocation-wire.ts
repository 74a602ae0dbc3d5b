import * as z from "zod";
import { regionName } from "../core/settings.js";
import { brokerRequestSchema } from "./wire.js";

export const BROKER_REVOKE_PATH = "/api/internal/cross-region/revoke";

const MAX_ITEMS = 64;
const name = z.string().min(1).max(512);

export const peerRevocationSchema = z.strictObject({
  action: z.enum(["revoke", "invalidate"]).describe("`invalidate` lets leases expire, and `revoke` ends them now."),
  expected_entry_region: regionName.describe("The broker's region."),
  client: name.optional().describe("What the asking server calls the client."),
  execution_id: z.string().min(1).max(64).optional().describe("Only the leases that were taken for this execution."),
  names: z.array(name).max(MAX_ITEMS).optional().describe("The entries, whatever their workload."),
  entries: z.array(brokerRequestSchema.shape.entry.unwrap()).max(MAX_ITEMS).optional().describe("Rendered entries."),
});

export const peerRevocationReplySchema = z.object({
  dropped: z.int().describe("Values dropped from the broker's cache."),
  revoked: z.int().describe("Leases of the asking server's clients that are revoked."),
  pending: z.int().describe("Leases that the broker is still trying to revoke."),
});

export type PeerRevocation = z.output<typeof peerRevocationSchema>;
export type PeerRevocationReply = z.output<typeof peerRevocationReplySchema>;
