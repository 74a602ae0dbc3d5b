import type { ToolCall } from "../tool.js";

/** One is being read, one is being written, and that one is also converted. */
export const CHUNKS_IN_MEMORY = 3;

/** Values travel as text, in which no digit is lost. */
export type Cell = string | null;
export type Row = Cell[];

/**
 * The text format of a column's cells. `bytes` are `\x` and hex. `json` and `value` are both JSON text, but a `value` that is a
 * string stands for that string, where a `json` cell is a document whatever it holds.
 */
export type CellType = "text" | "number" | "boolean" | "timestamp" | "bytes" | "json" | "value";

export interface Column {
  readonly name: string;
  readonly type: CellType;
  /** Each cell is one of PostgreSQL's array literals, and `type` is that of its items. */
  readonly isArray?: boolean;
}

export interface Rows {
  readonly columns: readonly Column[];
  readonly batches: AsyncIterable<Row[]> | Iterable<Row[]>;
  /** The bytes that the source has read ahead of its first batch, and keeps in memory. */
  readonly buffered?: number;
}

/** One end of a transfer: a call that has only that end's fields and credential. */
export interface TransferEnd extends ToolCall {
  readonly chunkSize: number;
  /** Stops both ends. */
  abort(reason: Error): void;
  /** A target awaits this before its first write that a failure would not undo. `evidence` is for `wasCommitted`. */
  beforeCommit(evidence?: string): Promise<void>;
}

/** Calls `use` with the rows, which can be read until it settles. `wanted` are the fields that the mapping reads. */
export type RowSource = (
  side: TransferEnd,
  use: (rows: Rows) => Promise<void>,
  wanted?: readonly string[],
) => Promise<void>;

export interface Table {
  readonly name: string;
  readonly mode: "append" | "replace" | "upsert";
  /** The columns that identify a row in `upsert`. Without them, the primary key. */
  readonly key?: readonly string[];
}

export interface RowTarget {
  /** Writes all the rows or none. */
  fill(side: TransferEnd, table: Table, rows: Rows): Promise<void>;
  /** Runs a statement for each row. */
  runEach(side: TransferEnd, query: string, rows: Rows): Promise<void>;
  /** Whether the rows of a transfer that was interrupted after `beforeCommit` arrived. Undefined if it cannot tell. */
  wasCommitted?(side: TransferEnd, evidence: string, table: string): Promise<boolean | undefined>;
}

export function sizeOf(rows: readonly Row[]): number {
  let size = 0;
  for (const row of rows) for (const cell of row) size += (cell?.length ?? 0) + 4;
  return size;
}

/** Regroups rows into batches of about `size` characters, for a target where each request is costly. */
export async function* batchesOfSize(batches: Rows["batches"], size: number): AsyncGenerator<Row[]> {
  let [gathered, used] = [[] as Row[], 0];
  for await (const batch of batches) {
    for (const row of batch) {
      gathered.push(row);
      used += sizeOf([row]);
      if (used < size) continue;
      yield gathered;
      [gathered, used] = [[], 0];
    }
  }
  if (gathered.length > 0) yield gathered;
}

/** Asks for each item while the one before is being used. Whoever leaves early must stop the producer. */
export async function* readAhead<T>(items: AsyncIterator<T>): AsyncGenerator<T> {
  for (let next = await items.next(); !next.done;) {
    const coming = items.next();
    coming.catch(() => undefined);
    yield next.value;
    next = await coming;
  }
}
