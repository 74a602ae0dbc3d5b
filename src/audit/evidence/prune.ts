import { KeywardError } from "../../core/errors.js";
import { counted } from "../../core/text.js";
import { type Checkpoint, saveCheckpoint, signCheckpoint } from "../checkpoint.js";
import { checkpointAt } from "../commitment.js";
import { administrative } from "../record.js";
import { type ChainRange, nearest, piecesOf } from "../scan.js";
import { isoTime } from "../times.js";
import { countUnexported } from "./exported.js";
import { EvidenceFaults } from "./faults.js";
import type { OwnLog } from "./own-log.js";
import { walkStore } from "./walk.js";

const RECORDS_PER_COMMIT = 2_000;

export interface PruneRequest {
  /** An instant. Older records are deleted. */
  readonly before: string;
  readonly client: string;
  /** The configured retention orders it, so records need not have been exported. */
  readonly isRetention?: boolean | undefined;
  /** Prunes records that fail verification or were never exported, and says so in the record of the pruning. */
  readonly force?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
}

export interface Pruning {
  readonly count: number;
  /** How many of them no complete export has held. */
  readonly unexported: number;
  /** The signed markers from which the chains now start. */
  readonly markers: readonly Checkpoint[];
}

/** Each chain keeps its newest record, so that its writer can go on from there. */
export async function prune(log: OwnLog, request: PruneRequest): Promise<Pruning> {
  const { before, client, force, dryRun, isRetention } = request;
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
  let unexported = 0;
  for (const range of ranges) unexported += await countUnexported(log.database, range);
  if (count === 0 || dryRun) return { count, unexported, markers: [] };
  if (unexported > 0 && !force && !isRetention) {
    const message = `Nothing was pruned, because no complete export has held ${counted(unexported, "record")} of these.`;
    throw new KeywardError(
      "conflict",
      message,
      `Run \`keyward audit export --until ${before} --out DIR\`, or prune with --force.`,
    );
  }
  // A witness can follow a chain only from a record that the store still has.
  await log.seal();
  const through = Object.fromEntries(ranges.map(({ writer, last }) => [writer, last]));
  await log.writer.append(
    administrative("prune", {
      client,
      detail: { before, count, unexported, through, ...(fault && { fault: fault.message }) },
    }),
  );
  const markers: Checkpoint[] = [];
  for (const range of ranges) markers.push(...(await pruneChain(log, range, fault === undefined)));
  return { count, unexported, markers };
}

/** A marker is committed with each deletion, so the chain verifies wherever a crash stops this. */
async function pruneChain({ database, identity }: OwnLog, range: ChainRange, isSound: boolean): Promise<Checkpoint[]> {
  let markers: Checkpoint[] = [];
  for await (const { writer, last } of piecesOf(database, range, RECORDS_PER_COMMIT)) {
    const row = await nearest(database, writer, last, "DESC");
    if (!row) continue;
    // Altered records give a findings hash that no later checkpoint continues.
    const marker = await (isSound
      ? checkpointAt(database, identity, row, "pruned")
      : signCheckpoint(identity, { ...row, kind: "pruned", time: isoTime(row.time) }));
    await database.commit([
      { sql: "DELETE FROM audit_records WHERE writer = ? AND seq <= ?", params: [writer, row.seq] },
      { sql: "DELETE FROM audit_checkpoints WHERE writer = ? AND seq < ?", params: [writer, row.seq] },
      { sql: "DELETE FROM audit_countersignatures WHERE writer = ? AND seq < ?", params: [writer, row.seq] },
      saveCheckpoint(marker),
    ]);
    markers = [marker];
  }
  return markers;
}
