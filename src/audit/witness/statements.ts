import * as z from "zod";
import type { Database, Statement } from "../../store/database.js";
import { parseUntrusted } from "../chain.js";
import { type Checkpoint, checkpointSchema } from "../checkpoint.js";
import { type LogIdentity, isSignedBy } from "../identity.js";

export const MAX_REASON_LENGTH = 1_000;

/** A witness's word that it holds this checkpoint, and that the checkpoint continued the one before. */
export const countersignatureSchema = z.object({
  checkpoint: checkpointSchema,
  /** The witness's region, or nothing if it has none. */
  witness: z.string(),
  public_key: z.string(),
  time: z.iso.datetime(),
  /** How many losses of this writer's records the witness had been told of. */
  restores: z.int(),
  signature: z.string(),
});

/**
 * The operator's word, given at `time`, that the writer's records after `after_seq` are gone. `since` dates that
 * record, and `until` the last lost one that a checkpoint names.
 */
export const lossSchema = z.object({
  writer: z.string(),
  after_seq: z.int(),
  since: z.iso.datetime().nullable(),
  until: z.iso.datetime(),
  time: z.iso.datetime(),
  reason: z.string().max(MAX_REASON_LENGTH),
  signature: z.string(),
});

export type Countersignature = z.infer<typeof countersignatureSchema>;
export type Loss = z.infer<typeof lossSchema>;
type Unsigned<T> = Omit<T, "signature">;

export async function countersign(
  identity: LogIdentity,
  claim: Omit<Unsigned<Countersignature>, "public_key">,
): Promise<Countersignature> {
  return { ...claim, public_key: identity.publicKey, signature: await identity.sign(witnessMessage(claim)) };
}

export function isCountersigned(one: Countersignature): boolean {
  return isSignedBy(one.public_key, witnessMessage(one), one.signature);
}

export async function signLoss(identity: LogIdentity, claim: Unsigned<Loss>): Promise<Loss> {
  return { ...claim, signature: await identity.sign(lossMessage(claim)) };
}

export function isAcknowledged(loss: Loss, publicKey: string): boolean {
  return isSignedBy(publicKey, lossMessage(loss), loss.signature);
}

export function saveLoss(loss: Loss): Statement {
  return {
    sql: "INSERT INTO audit_losses (signature, writer, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
    params: [loss.signature, loss.writer, JSON.stringify(loss)],
  };
}

/** The losses of this log and of those that it witnesses. */
export async function storedLosses(database: Database): Promise<Loss[]> {
  const rows = await database.query<{ body: string }>("SELECT body FROM audit_losses ORDER BY writer");
  return rows.flatMap(({ body }) => lossSchema.safeParse(parseUntrusted(body)).data ?? []);
}

/** Leaves out the checkpoints of lost records. A loss voids none outside the period that it declares. */
export function withoutLost(checkpoints: readonly Checkpoint[], losses: readonly Loss[]): Checkpoint[] {
  return checkpoints.filter(
    ({ writer, seq, time }) =>
      !losses.some(
        (loss) => loss.writer === writer && seq > loss.after_seq && time >= (loss.since ?? "") && time <= loss.until,
      ),
  );
}

export function describeLoss({ writer, since, time, reason }: Loss): string {
  return `Records of ${writer} from between ${since ?? "its beginning"} and ${time} were lost in a restore: ${reason}`;
}

function witnessMessage(claim: Omit<Unsigned<Countersignature>, "public_key">): string {
  const { witness, time, restores, checkpoint } = claim;
  const { writer, seq, hash, findings_from, findings_hash } = checkpoint;
  const place = [writer, seq, checkpoint.time, hash, findings_from, findings_hash];
  return ["keyward witness 1", witness, time, restores, ...place].join("\n");
}

function lossMessage({ writer, after_seq, since, until, time, reason }: Unsigned<Loss>): string {
  return ["keyward loss 1", writer, after_seq, since, until, time, reason].join("\n");
}
