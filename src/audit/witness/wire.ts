import * as z from "zod";
import { checkpointSchema } from "../checkpoint.js";
import { isPublicKey } from "../identity.js";
import { countersignatureSchema, lossSchema } from "./statements.js";

export const WITNESS_PATH = "/api/internal/cross-region/witness";
export const MAX_FINDINGS_PER_REQUEST = 5_000;

const hash = z.string().regex(/^[0-9a-f]{64}$/);

export const witnessRequestSchema = z.strictObject({
  log: z.string().regex(/^log-[0-9a-f]{8}$/),
  public_key: z.string().refine(isPublicKey, "must be an Ed25519 key in base64"),
  checkpoint: checkpointSchema.optional().describe("To countersign. Without it or `loss`, the request only asks."),
  continues: z
    .strictObject({
      seq: z.int().describe("That of the writer's last checkpoint at the witness."),
      hash: hash.nullable().describe("The hash that the store now has for that record."),
      findings: z.array(hash).max(MAX_FINDINGS_PER_REQUEST).describe("The hashes of the findings since."),
    })
    .optional(),
  loss: lossSchema.optional().describe("Acknowledges a restore."),
});

export const witnessReplySchema = z.object({
  held: z.array(countersignatureSchema).describe("The last checkpoint of each writer of the log."),
  other_logs: z.array(z.string()).describe("Other logs that the same peer has sent."),
  refusal: z.string().optional().describe("Why the checkpoint or the loss was not accepted."),
  losses: z.array(lossSchema).optional().describe("In answer to a loss, all that the log has acknowledged here."),
});

export type WitnessRequest = z.output<typeof witnessRequestSchema>;
export type WitnessReply = z.output<typeof witnessReplySchema>;
