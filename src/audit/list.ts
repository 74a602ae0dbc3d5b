import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { KeywardError } from "../core/errors.js";
import { parseJson } from "../core/json.js";
import type { Database } from "../store/database.js";
import type { AuditFilter } from "./filter.js";
import type { AuditRecord } from "./record.js";
import { type ChainRange, rangesOf, recordsOf } from "./scan.js";

const DEFAULT_LIMIT = 100;
export const MAX_LIST_LIMIT = 10_000;
const FOLLOW_POLL_MS = 250;

export interface Paging {
  readonly cursor?: string | undefined;
  readonly limit?: number | undefined;
  readonly newestFirst?: boolean | undefined;
}

export interface RecordPage {
  readonly records: AuditRecord[];
  readonly next_cursor?: string;
}

/** The last `seq` that was handed out from each chain. */
type Position = Map<string, number>;

const positionSchema = z.array(z.tuple([z.string(), z.int()]));

export async function listRecords(database: Database, filter: AuditFilter, paging: Paging): Promise<RecordPage> {
  const { cursor, limit = DEFAULT_LIMIT, newestFirst = false } = paging;
  const position = cursor === undefined ? new Map<string, number>() : parseCursor(cursor);
  const ranges = (await rangesOf(database, filter)).map((range) => beyond(position, range, newestFirst));
  const records: AuditRecord[] = [];
  for await (const record of merge(database, ranges, filter, newestFirst)) {
    if (records.length >= Math.min(limit, MAX_LIST_LIMIT)) {
      return { records, next_cursor: Buffer.from(JSON.stringify([...position])).toString("base64url") };
    }
    records.push(record);
    position.set(record.writer, record.seq);
  }
  return { records };
}

/** Oldest first. With `follow` it goes on with new records, each once, until that signal aborts. */
export async function* streamRecords(
  database: Database,
  filter: AuditFilter,
  follow?: AbortSignal,
): AsyncGenerator<AuditRecord> {
  const position: Position = new Map();
  do {
    const ranges = await rangesOf(database, filter).catch((error: unknown) => {
      // A follower outlives an outage of the store.
      if (position.size === 0) throw error;
      return [];
    });
    yield* merge(
      database,
      ranges.map((range) => beyond(position, range, false)),
      filter,
      false,
    );
    for (const { writer, last } of ranges) position.set(writer, last);
    if (follow) await sleep(FOLLOW_POLL_MS);
  } while (follow?.aborted === false);
}

function beyond(position: Position, range: ChainRange, newestFirst: boolean): ChainRange {
  const seq = position.get(range.writer);
  if (seq === undefined) return range;
  return newestFirst
    ? { ...range, last: Math.min(range.last, seq - 1) }
    : { ...range, first: Math.max(range.first, seq + 1) };
}

/** Interleaves the chains by time. */
async function* merge(
  database: Database,
  ranges: readonly ChainRange[],
  filter: AuditFilter,
  newestFirst: boolean,
): AsyncGenerator<AuditRecord> {
  const queues = ranges.map((range) => ({
    pages: recordsOf(database, range, filter, newestFirst ? "DESC" : "ASC"),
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

function parseCursor(cursor: string): Position {
  const { data } = positionSchema.safeParse(parseJson(Buffer.from(cursor, "base64url").toString()));
  if (data) return new Map(data);
  throw new KeywardError(
    "invalid_request",
    "`cursor` is not one that keyward gave out.",
    "Pass `next_cursor` on unchanged.",
  );
}
