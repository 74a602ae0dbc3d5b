import { KeywardError } from "../../core/errors.js";
import type { Database } from "../../store/database.js";
import { GENESIS, type Link, type RecordRow, parseRecord } from "../chain.js";
import { type Checkpoint, isGenuine, lastCheckpoint, storedCheckpoints } from "../checkpoint.js";
import type { AuditFilter } from "../filter.js";
import { UNGROUPED, findingColumn } from "../finding.js";
import { storedPolicies } from "../policies.js";
import type { AuditRecord } from "../record.js";
import { nearest, rangeOf, rowsOf, writersOf, newestRow } from "../scan.js";
import { ChainCheck, checkPolicy, checkPruning, newestSigned } from "./chain-check.js";
import { type ChainSummary, EvidenceFaults, type Verification, verificationOf } from "./faults.js";

/** What a store's records are checked against. */
export interface TrustAnchors {
  readonly publicKey: string;
  /** Checkpoints that were kept outside the store. */
  readonly outside: readonly Checkpoint[];
}

export interface WalkedChain extends ChainSummary {
  /** The hashes of the record before `first_seq`, and of record `last_seq`. */
  readonly previous: string;
  readonly last_hash: string;
  readonly head: Link;
}

export interface CheckedRow {
  readonly row: RecordRow;
  /** Undefined when the row is damaged beyond reading. */
  readonly record: AuditRecord | undefined;
}

type Visit = (rows: readonly CheckedRow[]) => Promise<void> | void;

export async function verifyStore(
  database: Database,
  anchors: TrustAnchors,
  period: AuditFilter = {},
): Promise<Verification> {
  const faults = new EvidenceFaults();
  const chains = await walkStore(database, anchors, period, faults);
  for (const { digest, policy } of await storedPolicies(database)) checkPolicy(digest, policy, faults);
  await checkNotEmptied(database, faults);
  return verificationOf(anchors.publicKey, chains, faults);
}

/** Checks where each chain starts, its last `count` records and its newest checkpoints, whatever the log's size. */
export async function verifyEnds(
  database: Database,
  { publicKey, outside }: TrustAnchors,
  count: number,
): Promise<Verification> {
  const faults = new EvidenceFaults();
  const chains: ChainSummary[] = [];
  let unchecked = 0;
  const signed = await writersOf(database, "audit_checkpoints");
  for (const writer of new Set([...(await writersOf(database)), ...signed, ...outside.map((one) => one.writer)])) {
    const checkpoint = await lastCheckpoint(database, writer, "head");
    const stored = checkpoint ? [checkpoint] : [];
    newestSigned(stored, writer, publicKey, faults);
    const vouched_seq = newestSigned(outside, writer, publicKey, faults);
    const marker = await lastCheckpoint(database, writer, "pruned");
    const pruned = marker && isGenuine(marker, publicKey) ? marker : null;
    const origin: Link = pruned ?? { seq: 0, hash: GENESIS };
    const { first: oldest, last } = await rangeOf(database, writer, {});
    const first = Math.max(oldest, last - count + 1);
    const checkpoints = stored.concat(outside);
    const check = new ChainCheck({ writer, start: first === oldest ? origin : undefined, checkpoints }, faults);
    if (first > oldest && oldest > origin.seq + 1)
      check.fault(origin.seq + 1, `is missing: the chain starts at record ${oldest}`);
    for await (const rows of rowsOf(database, { writer, first, last })) for (const row of rows) checkRow(check, row);
    check.finish(last);
    const [unreached] = check.ahead;
    if (unreached && unreached.seq > last) check.cutShort(Math.max(last, origin.seq), unreached.seq, "a checkpoint");
    unchecked += first - oldest;
    chains.push({ writer, count: check.count, first_seq: first, last_seq: last, vouched_seq, pruned });
  }
  await checkNotEmptied(database, faults);
  return { ...verificationOf(publicKey, chains, faults), unchecked };
}

/** A policy is stored only after its record, and pruning keeps each chain's newest record. */
async function checkNotEmptied(database: Database, faults: EvidenceFaults): Promise<void> {
  const hasRows = async (table: string): Promise<boolean> =>
    (await database.query(`SELECT 1 FROM ${table} LIMIT 1`)).length > 0;
  if (faults.list.length === 0 && (await hasRows("audit_policies")) && !(await hasRows("audit_records"))) {
    faults.add({ message: "Every record is missing: the store holds a policy, and no record of its adoption." });
  }
}

/** Checks every chain over a period, and hands that period's rows to `visit` as it goes. */
export async function walkStore(
  database: Database,
  { publicKey, outside }: TrustAnchors,
  period: AuditFilter,
  faults: EvidenceFaults,
  visit?: Visit,
): Promise<WalkedChain[]> {
  // Read before the records, so that none can be newer than the last record that is seen.
  const stored = await storedCheckpoints(database);
  const checkpoints = stored.concat(outside);
  const writers = new Set([...(await writersOf(database)), ...new Set(checkpoints.map(({ writer }) => writer))]);
  const chains: WalkedChain[] = [];
  for (const writer of writers) {
    newestSigned(stored, writer, publicKey, faults);
    const vouched_seq = newestSigned(outside, writer, publicKey, faults);
    const marker = await lastCheckpoint(database, writer, "pruned");
    // A forged pruning marker is ignored, so the records that it covers are reported missing.
    const pruned = marker && isGenuine(marker, publicKey) ? marker : null;
    if (pruned) checkPruning(pruned, checkpoints, faults);
    chains.push({
      ...(await walkChain(database, { writer, pruned, checkpoints }, period, faults, visit)),
      vouched_seq,
    });
    // Records that were pruned during the check look like records that were removed by hand.
    if (faults.list.length > 0 && (await lastCheckpoint(database, writer, "pruned"))?.seq !== marker?.seq) {
      throw new KeywardError("conflict", "The audit log was pruned while it was being read.", "Try again.");
    }
  }
  return chains;
}

/**
 * The walk takes in the record on either side of the period, which proves that nothing was cut from
 * its ends, and goes on to the next checkpoint, which proves that nothing in it was rewritten.
 */
async function walkChain(
  database: Database,
  { writer, pruned, checkpoints }: { writer: string; pruned: Checkpoint | null; checkpoints: readonly Checkpoint[] },
  period: AuditFilter,
  faults: EvidenceFaults,
  visit: Visit | undefined,
): Promise<Omit<WalkedChain, "vouched_seq">> {
  const origin: Link = pruned ?? { seq: 0, hash: GENESIS };
  const range = await rangeOf(database, writer, period);
  const before = await nearest(database, writer, range.first - 1, "DESC");
  const newest: Link = (await newestRow(database, writer)) ?? origin;
  const check = new ChainCheck({ writer, start: before ? undefined : origin, checkpoints }, faults);
  const end = Math.min(check.ahead.findLast(({ seq }) => seq > range.last)?.seq ?? newest.seq, newest.seq);
  const start = before ?? origin;
  let last = start;
  let count = 0;
  for await (const rows of rowsOf(database, { writer, first: before?.seq ?? range.first, last: end })) {
    const checked = rows.map((row) => ({ row, record: checkRow(check, row) }));
    const inPeriod = checked.filter(({ row }) => row.seq >= range.first && row.seq <= range.last);
    count += inPeriod.length;
    last = inPeriod.at(-1)?.row ?? last;
    await visit?.(inPeriod);
  }
  check.finish(check.last?.seq ?? 0);
  const [unreached] = check.ahead;
  if (unreached && unreached.seq > newest.seq) check.cutShort(newest.seq, unreached.seq, "a checkpoint");
  const head = { seq: newest.seq, hash: newest.hash };
  return {
    writer,
    count,
    first_seq: start.seq + 1,
    last_seq: last.seq,
    previous: start.hash,
    last_hash: last.hash,
    head,
    pruned,
  };
}

/** Lists and reports search by the other columns, so a change to one could hide a record from them. */
export function checkRow(check: ChainCheck, row: RecordRow): AuditRecord | undefined {
  const record = parseRecord(row);
  if (!record) {
    check.altered(row);
    return undefined;
  }
  check.check(record, row);
  const { writer, seq, time, finding } = row;
  const expected = findingColumn(record);
  if (
    record.writer !== writer ||
    record.seq !== seq ||
    Date.parse(record.time) !== time ||
    // Release 0.1 left these out of the index. For later records, the checkpoints show one that is left out.
    (expected !== finding && !(expected === UNGROUPED && finding === null))
  ) {
    check.fault(seq, "is filed under another writer, number, time or outcome than its own");
  }
  return record;
}
