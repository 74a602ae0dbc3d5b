import { setImmediate as nextTurn } from "node:timers/promises";
import { compileGlob } from "../core/glob.js";
import { isArea } from "../residency/geography.js";
import type { Database } from "../store/database.js";
import { type RecordRow, type SealedRecord, parseRecord } from "./chain.js";
import { DamagedRecord, readableRecord } from "./damaged-record.js";
import { type AuditFilter, UNKNOWN_REGION, compileFilter, isWithin } from "./filter.js";
import { hasOutcome } from "./finding.js";
import type { AuditRecord } from "./record.js";

const PAGE_SIZE = 500;

/** A range of one chain, both ends included. It is empty when `last` is below `first`. */
export interface ChainRange {
  readonly writer: string;
  readonly first: number;
  readonly last: number;
}

export const IN_RANGE = "writer = ? AND seq BETWEEN ? AND ?";

/** One step of the index for each writer, where DISTINCT would read it all. */
export async function writersOf(
  database: Database,
  table: "audit_records" | "audit_checkpoints" = "audit_records",
): Promise<string[]> {
  const writers: string[] = [];
  for (;;) {
    const sql = `SELECT writer FROM ${table} WHERE writer > ? ORDER BY writer LIMIT 1`;
    const [next] = await database.query<{ writer: string }>(sql, [writers.at(-1) ?? ""]);
    if (!next) return writers;
    writers.push(next.writer);
  }
}

export async function rangesOf(database: Database, period: AuditFilter): Promise<ChainRange[]> {
  return Promise.all((await writersOf(database)).map((writer) => rangeOf(database, writer, period)));
}

export async function rangeOf(database: Database, writer: string, { since, until }: AuditFilter): Promise<ChainRange> {
  const oldest = await nearest(database, writer, Number.MIN_SAFE_INTEGER, "ASC");
  const newest = await newestRow(database, writer);
  const whole = { writer, first: oldest?.seq ?? 1, last: newest?.seq ?? 0 };
  return {
    writer,
    first: since === undefined ? whole.first : await firstFrom(database, whole, Date.parse(since)),
    last: until === undefined ? whole.last : (await firstFrom(database, whole, Date.parse(until))) - 1,
  };
}

/** The record at `seq` or, if there is none, the next one in that direction. */
export async function nearest(
  database: Database,
  writer: string,
  seq: number,
  order: "ASC" | "DESC",
): Promise<RecordRow | undefined> {
  const sql = `SELECT * FROM audit_records WHERE writer = ? AND seq ${order === "ASC" ? ">=" : "<="} ? ORDER BY seq ${order} LIMIT 1`;
  return (await database.query<RecordRow>(sql, [writer, seq]))[0];
}

export function newestRow(database: Database, writer: string): Promise<RecordRow | undefined> {
  return nearest(database, writer, Number.MAX_SAFE_INTEGER, "DESC");
}

/** Splits a range and yields to the event loop between pieces, so that a long read does not delay resolves. */
export async function* piecesOf(
  database: Database,
  range: ChainRange,
  size: number,
  order: "ASC" | "DESC" = "ASC",
): AsyncGenerator<ChainRange> {
  const { writer } = range;
  let { first, last } = range;
  while (first <= last) {
    const seq = (await nearest(database, writer, order === "ASC" ? first : last, order))?.seq;
    if (seq === undefined || seq < first || seq > last) return;
    if (order === "ASC") {
      first = seq + size;
      yield { writer, first: seq, last: Math.min(first - 1, last) };
    } else {
      last = seq - size;
      yield { writer, first: Math.max(last + 1, first), last: seq };
    }
    await nextTurn();
  }
}

/** Every row of a range, as it is stored. */
export async function* rowsOf(database: Database, range: ChainRange): AsyncGenerator<RecordRow[]> {
  const sql = `SELECT * FROM audit_records WHERE ${IN_RANGE} ORDER BY seq`;
  for await (const { writer, first, last } of piecesOf(database, range, PAGE_SIZE)) {
    yield await database.query<RecordRow>(sql, [writer, first, last]);
  }
}

/** The records of a range that pass the filter, a page at a time. A damaged one throws, unless `onDamaged` takes it. */
export async function* recordsOf(
  database: Database,
  range: ChainRange,
  filter: AuditFilter,
  order: "ASC" | "DESC" = "ASC",
  onDamaged: (damage: DamagedRecord) => void = raise,
): AsyncGenerator<AuditRecord[]> {
  const passes = await compileFilter(database, filter);
  const { conditions, params } = prefilterFor(filter);
  const sql = `SELECT seq, hash, body FROM audit_records WHERE ${[IN_RANGE, ...conditions].join(" AND ")} ORDER BY seq ${order}`;
  const size = conditions.length > 0 ? 4 * PAGE_SIZE : PAGE_SIZE;
  for await (const { writer, first, last } of piecesOf(database, range, size, order)) {
    const rows = await database.query<Pick<RecordRow, "seq" | "hash" | "body">>(sql, [writer, first, last, ...params]);
    const records: AuditRecord[] = [];
    for (const row of rows) {
      const record = readableRecord(row);
      if (!record) onDamaged(new DamagedRecord(writer, row.seq));
      else if (passes(record)) records.push(record);
    }
    yield records;
  }
}

export async function recordAt(database: Database, writer: string, seq: number): Promise<AuditRecord | undefined> {
  const row = await nearest(database, writer, seq, "ASC");
  return row?.seq === seq ? (readableRecord(row) ?? raise(new DamagedRecord(writer, seq))) : undefined;
}

/** The records of every chain, one chain after another. For counting, where order does not matter. */
export async function* allRecords(database: Database, filter: AuditFilter): AsyncGenerator<AuditRecord[]> {
  for (const range of await rangesOf(database, filter)) yield* recordsOf(database, range, filter);
}

/** The earliest `clock` inside the period, among the records of a range. */
export async function earliestClock(
  database: Database,
  range: ChainRange,
  period: AuditFilter,
): Promise<string | undefined> {
  const sql = `SELECT hash, body FROM audit_records WHERE ${IN_RANGE} AND body LIKE '%Z","clock":"%'`;
  let earliest: string | undefined;
  for await (const { writer, first, last } of piecesOf(database, range, 4 * PAGE_SIZE)) {
    for (const row of await database.query<SealedRecord>(sql, [writer, first, last])) {
      const clock = parseRecord(row)?.clock;
      if (isWithin(clock, { since: period.since, until: earliest ?? period.until })) earliest = clock;
    }
  }
  return earliest;
}

/** Conditions that let the database skip most records that the filter would reject. */
function prefilterFor(filter: AuditFilter): { conditions: string[]; params: string[] } {
  const { outcome, entry, client, execution, request, home_region, client_region } = filter;
  const members = [
    ...Object.entries({ name: entry, client, execution_id: execution, request_id: request }),
    // A record spells an unknown region as null. `_region` also finds the `recipient_region` that a peer claims.
    ...Object.entries({ home_region, _region: client_region }).filter(
      ([, place = ""]) => !isArea(place) && !compileGlob(place)(UNKNOWN_REGION),
    ),
  ];
  const params = members.flatMap(([key, glob]) => {
    // SQLite lowers only ASCII letters.
    const start = glob?.split(/[^ -)+-~]/)[0]?.toLowerCase();
    return start ? [`%${`${key}":${JSON.stringify(start).slice(0, -1)}`.replace(/[!%_]/g, "!$&")}%`] : [];
  });
  const conditions = params.map(() => "lower(body) LIKE ? ESCAPE '!'");
  if (outcome && !outcome.includes("allowed")) conditions.push(hasOutcome(outcome));
  return { conditions, params };
}

/** The first `seq` whose time is `time` or later, by bisection. */
async function firstFrom(database: Database, { writer, first, last }: ChainRange, time: number): Promise<number> {
  let [low, high] = [first, last + 1];
  while (low < high) {
    const middle = low + Math.floor((high - low) / 2);
    const row = await nearest(database, writer, middle, "ASC");
    if (row && row.time < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

function raise(error: Error): never {
  throw error;
}
