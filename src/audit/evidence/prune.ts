import { KeywardError } from "../../core/errors.js";
import { type Checkpoint, saveCheckpoint, signCheckpoint } from "../checkpoint.js";
import { administrative } from "../record.js";
import { type ChainRange, nearest, piecesOf } from "../scan.js";
import { isoTime } from "../times.js";
import type { OwnLog } from "./export.js";
import { EvidenceFaults } from "./faults.js";
import { walkStore } from "./walk.js";

const RECORDS_PER_COMMIT = 2_000;

export interface PruneRequest {
  /** An instant. Older records are deleted. */
  readonly before: string;
  readonly client: string;
  /** Prunes records that fail verification, and says so in the record of the pruning. */
  readonly force?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
}

export interface Pruning {
  readonly count: number;
  /** The signed markers from which the chains now start. */
  readonly markers: readonly Checkpoint[];
}

/** Each chain keeps its newest record, so that its writer can go on from there. */
export async function prune(log: OwnLog, { before, client, force, dryRun }: PruneRequest): Promise<Pruning> {
  const faults = new EvidenceFaults();
  const ranges = (await walkStore(log.database, log, { until: before }, faults))
    .map(({ writer, first_seq, last_seq, head }) => ({
      writer,
      first: first_seq,
      last: Math.min(last_seq, head.seq - 1),
    }))
    .filter(({ first, last }) => first <= last);
  const [fault] = faults.list;
  if (fault && !force) {
    const hint = "Pruning would destroy the traces. Look into it with `keyward audit verify`, then prune with --force.";
    throw new KeywardError("conflict", `Nothing was pruned, because the log was altered. ${fault.message}`, hint);
  }
  const count = ranges.reduce((sum, { first, last }) => sum + last - first + 1, 0);
  if (count === 0 || dryRun) return { count, markers: [] };
  const through = Object.fromEntries(ranges.map(({ writer, last }) => [writer, last]));
  await log.writer.append(
    administrative("prune", { client, detail: { before, count, through, ...(fault && { fault: fault.message }) } }),
  );
  const markers: Checkpoint[] = [];
  for (const range of ranges) markers.push(...(await pruneChain(log, range)));
  return { count, markers };
}

/** A marker is committed with each deletion, so the chain verifies wherever a crash stops this. */
async function pruneChain({ database, identity }: OwnLog, range: ChainRange): Promise<Checkpoint[]> {
  let markers: Checkpoint[] = [];
  for await (const { writer, last } of piecesOf(database, range, RECORDS_PER_COMMIT)) {
    const row = await nearest(database, writer, last, "DESC");
    if (!row) continue;
    const marker = await signCheckpoint(identity, {
      writer,
      kind: "pruned",
      seq: row.seq,
      time: isoTime(row.time),
      hash: row.hash,
    });
    await database.commit([
      { sql: "DELETE FROM audit_records WHERE writer = ? AND seq <= ?", params: [writer, row.seq] },
      { sql: "DELETE FROM audit_checkpoints WHERE writer = ? AND seq < ?", params: [writer, row.seq] },
      saveCheckpoint(marker),
    ]);
    markers = [marker];
  }
  return markers;
}
