import { parseJson, stringifyJson } from "../../core/json.js";
import type { Statement } from "../database.js";
import type { ExecutionRows } from "./rows.js";

const BATCHES_PER_QUERY = 200;

/** Ids start at 1 and have no gaps. */
export interface StoredEvent {
  readonly id: number;
  readonly type: string;
}

export interface EventQuery {
  readonly after: number;
  readonly type?: string;
  readonly limit: number;
  readonly offset: number;
}

/** `events` follow one another, and there is at least one. */
export function saveEvents(rows: ExecutionRows, events: readonly StoredEvent[]): Statement {
  const last = events.at(-1)?.id ?? 0;
  return rows.statement(
    "INSERT INTO execution_events (execution_id, last_id, types, body) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
    last,
    stringifyJson(events.map(({ type }) => type)),
    rows.seal(events, `events ${last}`),
  );
}

/** Newest first, with the count of all that match. */
export async function readEvents(
  rows: ExecutionRows,
  query: EventQuery,
): Promise<{ events: StoredEvent[]; total: number }> {
  const { ids, total } = await (query.type === undefined
    ? pageOfAll(rows, query)
    : pageOfType(rows, query, query.type));
  const events: StoredEvent[] = [];
  let batch: StoredEvent[] = [];
  for (const id of ids) {
    if (id < (batch[0]?.id ?? Infinity)) batch = await batchWith(rows, id);
    const event = batch[id - (batch[0]?.id ?? 0)];
    if (event) events.push(event);
  }
  return { events, total };
}

/** Oldest first, without holding all at once. */
export async function* allEvents(rows: ExecutionRows): AsyncGenerator<StoredEvent> {
  const sql =
    "SELECT last_id, body FROM execution_events WHERE execution_id = ? AND last_id > ? ORDER BY last_id LIMIT ?";
  for (let after: number | undefined = 0; after !== undefined;) {
    const found: { last_id: number; body: Buffer }[] = await rows.query(sql, after, BATCHES_PER_QUERY);
    for (const { last_id, body } of found) yield* rows.open(body, `events ${last_id}`) as StoredEvent[];
    after = found.at(-1)?.last_id;
  }
}

interface Page {
  readonly ids: readonly number[];
  readonly total: number;
}

async function pageOfAll(rows: ExecutionRows, { after, limit, offset }: EventQuery): Promise<Page> {
  const sql = "SELECT max(last_id) AS last FROM execution_events WHERE execution_id = ?";
  const last = (await rows.query<{ last: number | null }>(sql))[0]?.last ?? 0;
  const total = Math.max(0, last - after);
  return { total, ids: Array.from({ length: Math.min(limit, total - offset) }, (_, index) => last - offset - index) };
}

async function pageOfType(rows: ExecutionRows, { after, limit, offset }: EventQuery, type: string): Promise<Page> {
  const batches = await rows.query<{ last_id: number; types: string }>(
    `SELECT last_id, types FROM execution_events
      WHERE execution_id = ? AND last_id > ? AND replace(types, ?, '') <> types ORDER BY last_id DESC`,
    after,
    stringifyJson(type),
  );
  const ids = batches
    .flatMap(({ last_id, types }) =>
      (parseJson(types) as string[]).reverse().flatMap((other, index) => (other === type ? [last_id - index] : [])),
    )
    .filter((id) => id > after);
  return { total: ids.length, ids: ids.slice(offset, offset + limit) };
}

async function batchWith(rows: ExecutionRows, id: number): Promise<StoredEvent[]> {
  const [row] = await rows.query<{ last_id: number; body: Buffer }>(
    "SELECT last_id, body FROM execution_events WHERE execution_id = ? AND last_id >= ? ORDER BY last_id LIMIT 1",
    id,
  );
  return row ? (rows.open(row.body, `events ${row.last_id}`) as StoredEvent[]) : [];
}
