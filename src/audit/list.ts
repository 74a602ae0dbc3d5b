import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "../store/database.js";
import { Cursor } from "./cursor.js";
import type { DamagedRecord } from "./damaged-record.js";
import { type AuditFilter, isSelective } from "./filter.js";
import type { AuditRecord } from "./record.js";
import { type ChainRange, IN_RANGE, piecesOf, rangesOf, recordsOf } from "./scan.js";

const DEFAULT_LIMIT = 100;
export const MAX_LIST_LIMIT = 10_000;
const FOLLOW_POLL_MS = 250;
const ROWS_PER_COUNT = 50_000;

export interface Paging {
  readonly cursor?: string | undefined;
  readonly limit?: number | undefined;
  readonly newestFirst?: boolean | undefined;
  /** Takes each damaged record that is met, and the list goes on without it. */
  readonly onDamaged?: ((damage: DamagedRecord) => void) | undefined;
}

export interface RecordPage {
  readonly records: AuditRecord[];
  /** Absent on the last page. */
  readonly next_cursor?: string;
  /** Oldest first, it goes on after this page, also with records that are written later. */
  readonly resume_cursor: string;
}

export interface FeedOptions {
  readonly cursor?: string | undefined;
  /** Waits for new records until this aborts. */
  readonly follow?: AbortSignal | undefined;
}

export interface FeedItem {
  readonly record: AuditRecord;
  /** Resumes after the record. */
  readonly cursor: string;
}

export interface RecordCount {
  readonly count: number;
  /** False when counting was stopped, and there may be more. */
  readonly isWhole: boolean;
}

export async function listRecords(database: Database, given: AuditFilter, paging: Paging): Promise<RecordPage> {
  const { limit = DEFAULT_LIMIT, newestFirst = false } = paging;
  const cursor = new Cursor(paging.cursor, given.since);
  if (paging.cursor !== undefined && !newestFirst) await cursor.checkContinues(database);
  const filter = { ...given, since: cursor.since };
  const records: AuditRecord[] = [];
  for await (const record of beyond(database, cursor, await rangesOf(database, filter), filter, paging)) {
    if (records.length >= Math.min(limit, MAX_LIST_LIMIT)) {
      return { records, next_cursor: String(cursor), resume_cursor: String(cursor) };
    }
    records.push(record);
    cursor.moveTo(record);
  }
  return { records, resume_cursor: String(cursor) };
}

/** Oldest first. With `follow` it goes on with new records, each once, until that signal aborts. */
export async function* streamRecords(
  database: Database,
  filter: AuditFilter,
  follow?: AbortSignal,
  cursor: Cursor = new Cursor(undefined, filter.since),
): AsyncGenerator<AuditRecord> {
  let hasStarted = false;
  do {
    const ranges = await rangesOf(database, filter).catch((error: unknown) => {
      // A follower outlives an outage of the store.
      if (!hasStarted) throw error;
      return [];
    });
    hasStarted = true;
    for await (const record of beyond(database, cursor, ranges, filter, {})) {
      cursor.moveTo(record);
      yield record;
    }
    if (follow) await sleep(FOLLOW_POLL_MS);
  } while (follow?.aborted === false);
}

/** As `streamRecords`, from a cursor, and with the cursor after each record. */
export async function* feedRecords(
  database: Database,
  filter: AuditFilter,
  options: FeedOptions,
): AsyncGenerator<FeedItem> {
  const cursor = new Cursor(options.cursor, filter.since);
  if (options.cursor !== undefined) await cursor.checkContinues(database);
  for await (const record of streamRecords(database, { ...filter, since: cursor.since }, options.follow, cursor)) {
    yield { record, cursor: String(cursor) };
  }
}

/** Stops when `signal` aborts. Under a selective filter, damaged records are not counted. */
export async function countRecords(
  database: Database,
  filter: AuditFilter,
  signal?: AbortSignal,
): Promise<RecordCount> {
  let count = 0;
  for (const range of await rangesOf(database, filter)) {
    for await (const some of countsIn(database, range, filter)) {
      count += some;
      if (signal?.aborted) return { count, isWhole: false };
    }
  }
  return { count, isWhole: true };
}

/** A count for each piece of the range. */
async function* countsIn(database: Database, range: ChainRange, filter: AuditFilter): AsyncGenerator<number> {
  if (isSelective(filter)) {
    for await (const records of recordsOf(database, range, filter, "ASC", () => undefined)) yield records.length;
    return;
  }
  const sql = `SELECT count(*) AS count FROM audit_records WHERE ${IN_RANGE}`;
  for await (const { writer, first, last } of piecesOf(database, range, ROWS_PER_COUNT)) {
    yield (await database.query<{ count: number }>(sql, [writer, first, last]))[0]?.count ?? 0;
  }
}

/** The records of the ranges that come after the cursor. Oldest first, it moves the cursor past those that do not match. */
async function* beyond(
  database: Database,
  cursor: Cursor,
  ranges: readonly ChainRange[],
  filter: AuditFilter,
  { newestFirst = false, onDamaged }: Paging,
): AsyncGenerator<AuditRecord> {
  const remaining = ranges.map((range) => cursor.remainderOf(range, newestFirst));
  yield* merge(database, remaining, filter, newestFirst, onDamaged);
  if (!newestFirst) for (const { writer, last } of ranges) await cursor.advanceTo(database, writer, last);
}

/** Interleaves the chains by time. */
async function* merge(
  database: Database,
  ranges: readonly ChainRange[],
  filter: AuditFilter,
  newestFirst: boolean,
  onDamaged: Paging["onDamaged"],
): AsyncGenerator<AuditRecord> {
  const queues = ranges.map((range) => ({
    pages: recordsOf(database, range, filter, newestFirst ? "DESC" : "ASC", onDamaged),
    reversedPage: [] as AuditRecord[],
    ended: false,
  }));
  for (;;) {
    let next: { record: AuditRecord; page: AuditRecord[] } | undefined;
    for (const queue of queues) {
      while (queue.reversedPage.length === 0 && !queue.ended) {
        const page = await queue.pages.next();
        if (page.done) queue.ended = true;
        else queue.reversedPage = page.value.reverse();
      }
      const record = queue.reversedPage.at(-1);
      if (record && (!next || (newestFirst ? record.time >= next.record.time : record.time < next.record.time))) {
        next = { record, page: queue.reversedPage };
      }
    }
    if (!next) return;
    next.page.pop();
    yield next.record;
  }
}
