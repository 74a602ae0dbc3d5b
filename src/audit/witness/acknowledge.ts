import { KeywardError } from "../../core/errors.js";
import { type Checkpoint, hashAt, isGenuine, lastCheckpoint } from "../checkpoint.js";
import type { OwnLog } from "../evidence/own-log.js";
import { administrative } from "../record.js";
import { findCountersigned } from "./countersigned.js";
import { type Loss, MAX_REASON_LENGTH, saveLoss, signLoss, withoutLost } from "./statements.js";
import type { Witnesses } from "./witnesses.js";

export interface AcknowledgeRequest {
  readonly reason: string;
  readonly client: string;
}

export interface RestoreAcknowledgement {
  readonly losses: readonly Loss[];
  /** The witnesses that could not be told. */
  readonly unreachable: readonly string[];
}

/** Records, here and at each witness, that the store lacks records which checkpoints outside it name. */
export async function acknowledgeRestore(
  log: OwnLog,
  witnesses: Witnesses,
  { reason, client }: AcknowledgeRequest,
): Promise<RestoreAcknowledgement> {
  if (reason.trim() === "" || reason.length > MAX_REASON_LENGTH) {
    const message = `The reason must have 1 to ${MAX_REASON_LENGTH} characters.`;
    throw new KeywardError("invalid_request", message, "Say which backup was restored, and why.");
  }
  const { database, identity } = log;
  const now = new Date().toISOString();
  const losses: Loss[] = [];
  async function acknowledge({ writer, time }: Checkpoint, agreed: Checkpoint | undefined): Promise<Loss> {
    const detail = { after_seq: agreed?.seq ?? 0, since: agreed?.time ?? null, until: time, time: now, reason };
    const loss = await signLoss(identity, { writer, ...detail });
    if (losses.some(({ signature }) => signature === loss.signature)) return loss;
    await log.writer.append(administrative("restore", { client, name: writer, detail }));
    await database.commit([saveLoss(loss)]);
    losses.push(loss);
    return loss;
  }
  const isHeld = async ({ writer, seq, hash }: Checkpoint): Promise<boolean> =>
    (await hashAt(database, writer, seq)) === hash;

  const statuses = await witnesses.ask();
  for (const { region, checkpoints } of statuses) {
    for (const last of checkpoints) {
      if (await isHeld(last)) continue;
      const agreed = await findCountersigned(database, last.writer, { region, through: last.seq, matching: true });
      await witnesses.tellOfLoss(region, await acknowledge(last, agreed?.checkpoint));
    }
  }
  const copied = withoutLost(log.outside, losses).sort((a, b) => b.time.localeCompare(a.time));
  for (const writer of new Set(copied.map((one) => one.writer))) {
    const pruned = (await lastCheckpoint(database, writer, "pruned"))?.seq ?? 0;
    let [newestLost, agreed]: (Checkpoint | undefined)[] = [];
    for (const one of copied.filter((each) => each.writer === writer)) {
      if (one.seq < pruned || (await isHeld(one))) agreed ??= one;
      else [newestLost, agreed] = [newestLost ?? one, undefined];
    }
    if (newestLost && isGenuine(newestLost, identity.publicKey)) await acknowledge(newestLost, agreed);
  }
  return { losses, unreachable: statuses.flatMap(({ region, state }) => (state === "unreachable" ? region : [])) };
}
