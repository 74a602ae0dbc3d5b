import * as z from "zod";
import type { ReadDraft } from "./record.js";

const places = z.array(z.string()).optional();

const deciderSchema = z.discriminatedUnion("kind", [
  /** `number` counts from 1 in the policy's `rules`. */
  z.object({ kind: z.literal("rule"), number: z.int(), match: z.string() }),
  /** A row of the tenant file, which the policy does not hold. */
  z.object({ kind: z.literal("tenant"), name: z.string(), region: z.string().optional(), allowed_regions: places }),
  z.object({
    kind: z.literal("entry"),
    name: z.string(),
    origin: z.enum(["playbook", "configuration", "stored", "peer"]),
    /** The policy holds only configured entries, so the record keeps what another one declares. */
    declares: z.record(z.string(), z.unknown()).optional(),
  }),
  z.object({ kind: z.literal("client"), name: z.string() }),
  z.object({ kind: z.literal("broker"), region: z.string() }),
]);

export type Decider = z.output<typeof deciderSchema>;

const groundsSchema = z.object({
  /** The check that settled the outcome. */
  cause: z.string(),
  reason: z.string(),
  decided_by: z.array(deciderSchema).optional(),
});

/** Why a read was not simply allowed. These are members of its record's `detail`. */
export type Grounds = z.output<typeof groundsSchema>;

/** Undefined for an allowed read, and for every read of release 0.1. */
export function groundsIn({ detail }: Pick<ReadDraft, "detail">): Grounds | undefined {
  return detail?.cause === undefined ? undefined : groundsSchema.safeParse(detail).data;
}
