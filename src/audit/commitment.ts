import { setImmediate as nextTurn } from "node:timers/promises";
import type { Database } from "../store/database.js";
import { GENESIS, type Link, type RecordRow, hashOf } from "./chain.js";
import {
  type Checkpoint,
  type Commitment,
  commitmentIn,
  findCheckpoint,
  isGenuine,
  signCheckpoint,
} from "./checkpoint.js";
import type { LogIdentity } from "./identity.js";
import { type ChainRange, IN_RANGE } from "./scan.js";
import { isoTime } from "./times.js";

const FINDINGS_PER_PAGE = 1_000;

/** A record that a checkpoint can be made of. */
export interface ChainPlace extends Link {
  readonly writer: string;
  readonly time: number;
}

/** The findings hash after one more finding. */
export function withFinding(findingsHash: string, recordHash: string): string {
  return hashOf(findingsHash + recordHash);
}

/** The findings of a range, from their index, so that the cost follows their number. */
export async function* findingRows<Column extends keyof RecordRow>(
  database: Database,
  { writer, first, last }: ChainRange,
  columns: readonly Column[],
): AsyncGenerator<Pick<RecordRow, Column | "seq">[]> {
  const sql = `SELECT ${["seq", ...columns].join(", ")} FROM audit_records WHERE writer = ? AND seq IN (
    SELECT seq FROM audit_records WHERE ${IN_RANGE} AND finding IS NOT NULL ORDER BY seq LIMIT ${FINDINGS_PER_PAGE}
  ) ORDER BY seq`;
  for (let start = first; start <= last;) {
    const rows = await database.query<Pick<RecordRow, Column | "seq">>(sql, [writer, writer, start, last]);
    yield rows;
    start = (rows[FINDINGS_PER_PAGE - 1]?.seq ?? last) + 1;
    await nextTurn();
  }
}

/** Signs a record together with the findings up to it. */
export async function checkpointAt(
  database: Database,
  identity: LogIdentity,
  { writer, seq, time, hash }: ChainPlace,
  kind: Checkpoint["kind"] = "head",
): Promise<Checkpoint> {
  const commitment = await commitmentAt(database, identity.publicKey, writer, seq);
  return signCheckpoint(identity, { writer, kind, seq, time: isoTime(time), hash }, commitment);
}

/** The `seq` of a writer's last record of release 0.1, or 0. */
export async function upgradedAt(database: Database, writer: string): Promise<number> {
  const [row] = await database.query<{ seq: number }>("SELECT seq FROM audit_upgrade WHERE writer = ?", [writer]);
  return row?.seq ?? 0;
}

/**
 * Continues the commitment of the checkpoint before. A checkpoint with no commitment shows that release 0.1 was still
 * writing, or that altered records were pruned. The index cannot be trusted up to there, so a new commitment starts.
 */
async function commitmentAt(database: Database, publicKey: string, writer: string, seq: number): Promise<Commitment> {
  const before = (condition: string): Promise<Checkpoint | undefined> =>
    findCheckpoint(database, `writer = ? AND seq <= ? AND ${condition} ORDER BY seq DESC`, [writer, seq]);
  const [head, marker, bare] = [
    await before("kind = 'head'"),
    await before("kind = 'pruned'"),
    await before("findings_hash IS NULL"),
  ];
  const base = (marker?.seq ?? 0) > (head?.seq ?? 0) ? marker : head;
  const unindexed = Math.max(Math.min(await upgradedAt(database, writer), seq), bare?.seq ?? 0);
  const earlier = base && isGenuine(base, publicKey) ? commitmentIn(base) : undefined;
  const after = Math.max(base?.seq ?? 0, unindexed);
  const start = earlier && earlier.from >= unindexed ? earlier : { from: after, hash: GENESIS };
  let { hash } = start;
  for await (const rows of findingRows(database, { writer, first: after + 1, last: seq }, ["hash"])) {
    for (const row of rows) hash = withFinding(hash, row.hash);
  }
  return { from: start.from, hash };
}
