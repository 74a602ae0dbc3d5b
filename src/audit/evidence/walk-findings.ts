import { builtInGeography } from "../../residency/geography.js";
import { GENESIS, parseRecord } from "../chain.js";
import { type Checkpoint, findCheckpoint, isGenuine, lastCheckpoint, signCheckpoint } from "../checkpoint.js";
import { checkpointAt, findingRows } from "../commitment.js";
import type { AuditFilter } from "../filter.js";
import { isFinding, isUnplaced, sampleStart } from "../finding.js";
import { type AuditRecord, isRead } from "../record.js";
import { type ChainRange, IN_RANGE, nearest, rangeOf, rowsOf } from "../scan.js";
import { isoTime } from "../times.js";
import { leftCountry } from "../unmarked-period.js";
import { countersignedByEach } from "../witness/countersigned.js";
import { ChainCheck } from "./chain-check.js";
import type { EvidenceFaults } from "./faults.js";
import type { FindingsProof } from "./findings-check.js";
import type { OwnLog } from "./own-log.js";
import { type CheckedRow, type WalkedChain, checkRow } from "./walk.js";

/** How far past the period an export goes in order to end on a countersigned checkpoint. */
const COUNTERSIGNED_WITHIN_MS = 3_600_000;
const ROW_COLUMNS = ["writer", "time", "finding", "hash", "body"] as const;

type Visit = (rows: readonly CheckedRow[]) => Promise<void>;

export interface WalkedFindings extends WalkedChain {
  readonly proof: FindingsProof | null;
}

/** Hands each chain's findings of a period to `visit`, and checks them against the checkpoints around them. */
export async function walkFindings(
  log: OwnLog,
  heads: readonly Checkpoint[],
  { since, until }: AuditFilter,
  faults: EvidenceFaults,
  visit: Visit,
): Promise<WalkedFindings[]> {
  const period = { since: since === undefined ? undefined : sampleStart(since), until };
  const chains: WalkedFindings[] = [];
  for (const head of heads) chains.push(await walkChain(log, head, period, faults, visit));
  const heardOf = new Map(log.outside.map((one) => [one.writer, one]));
  for (const { writer, seq } of heardOf.values()) {
    if (await nearest(log.database, writer, seq, "ASC")) continue;
    faults.add({
      writer,
      seq,
      message: `Record ${seq} of ${writer} is missing: a checkpoint says that it was written.`,
    });
  }
  return chains;
}

async function walkChain(
  log: OwnLog,
  head: Checkpoint,
  period: AuditFilter,
  faults: EvidenceFaults,
  visit: Visit,
): Promise<WalkedFindings> {
  const { database } = log;
  const { writer } = head;
  const marker = await lastCheckpoint(database, writer, "pruned");
  const pruned = marker && isGenuine(marker, log.publicKey) ? marker : null;
  const whole = await rangeOf(database, writer, period);
  const range = { writer, first: Math.min(whole.first, head.seq + 1), last: Math.min(whole.last, head.seq) };
  const end = await endOf(log, head, range.last + 1);
  const from = end.findings_from ?? end.seq;
  const proof = from > range.last ? null : { start: await startOf(log, range, from, pruned), end };
  const proved = proof ? (proof.start?.seq ?? 0) : range.last;
  const first_seq = Math.min(range.first, proved + 1);
  const last_seq = proof ? end.seq : range.last;
  const hashOfRecord = async (seq: number): Promise<string> =>
    ((await nearest(database, writer, seq, "DESC")) ?? pruned)?.hash ?? GENESIS;
  const start = { seq: first_seq - 1, hash: await hashOfRecord(first_seq - 1) };
  const checkpoints = log.outside.filter(({ seq }) => seq <= last_seq);
  const check = new ChainCheck({ writer, start, checkpoints, sparse: true, proof: proof ?? undefined }, faults);

  for await (const rows of rowsOf(database, { writer, first: first_seq, last: proved })) {
    const chosen = rows.filter((row) => isUnindexedFinding(parseRecord(row)));
    await visit(chosen.map((row) => ({ row, record: checkRow(check, row) })));
  }
  for await (const rows of findingRows(database, { writer, first: proved + 1, last: last_seq }, ROW_COLUMNS)) {
    await visit(rows.map((row) => ({ row, record: checkRow(check, row) })));
  }
  check.finish(last_seq);
  return {
    writer,
    count: check.count,
    first_seq,
    last_seq,
    previous: start.hash,
    last_hash: await hashOfRecord(last_seq),
    head: { seq: head.seq, hash: head.hash },
    pruned,
    vouched_seq: null,
    proof,
  };
}

/** A checkpoint from record `seq` on, which shows that the period had ended. */
async function endOf({ database }: OwnLog, head: Checkpoint, seq: number): Promise<Checkpoint> {
  const { writer } = head;
  const condition = "writer = ? AND kind = 'head' AND seq BETWEEN ? AND ? AND findings_hash IS NOT NULL ORDER BY seq";
  const next = (await findCheckpoint(database, condition, [writer, seq, head.seq])) ?? head;
  return (await countersignedByEach(database, writer, { from: seq, through: head.seq }))
    .map(({ checkpoint }) => checkpoint)
    .filter(({ time }) => Date.parse(time) - Date.parse(next.time) < COUNTERSIGNED_WITHIN_MS)
    .reduce((latest, one) => (one.seq > latest.seq ? one : latest), next);
}

/**
 * The proof starts just before the last finding that precedes the period. That finding is dated, and the end commits
 * to it, so a verifier need not take the start's word that nothing of the period came before.
 */
async function startOf(
  { database, identity }: OwnLog,
  { writer, first }: ChainRange,
  from: number,
  pruned: Checkpoint | null,
): Promise<Checkpoint | null> {
  const sql = `SELECT seq FROM audit_records WHERE ${IN_RANGE} AND finding IS NOT NULL ORDER BY seq DESC LIMIT 1`;
  const [earlier] = await database.query<{ seq: number }>(sql, [writer, from + 1, first - 1]);
  const seq = Math.max((earlier?.seq ?? 1) - 1, from, pruned?.seq ?? 0);
  const row = await nearest(database, writer, seq, "DESC");
  const place = row ? { ...row, time: isoTime(row.time) } : pruned;
  if (!place) return null;
  if (seq !== from) return row ? checkpointAt(database, identity, row) : pruned;
  const claim = { writer, kind: "head", seq: place.seq, time: place.time, hash: place.hash } as const;
  return signCheckpoint(identity, claim, { from, hash: GENESIS });
}

/** Release 0.1 marked no crossing and took no samples, so its records are judged by what they say. */
function isUnindexedFinding(record: AuditRecord | undefined): boolean {
  if (!record || isFinding(record)) return true;
  if (!isRead(record)) return false;
  return isUnplaced(record) || record.region_source === "assumed" || leftCountry(record, builtInGeography);
}
