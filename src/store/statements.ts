import { KeywardError, hasCode } from "../core/errors.js";
import { retry } from "../core/retry.js";
import type { Database, SqlValue, Statement } from "./database.js";

const ROWS_PER_INSERT = 32;
const MAX_ATTEMPTS = 20;

export function isConflict(error: unknown): boolean {
  return hasCode(error, "conflict");
}

/** Commits one statement, and tells whether it changed exactly one row. */
export async function changeOne(database: Database, sql: string, params: readonly SqlValue[]): Promise<boolean> {
  return (await database.commit([{ sql, params }]))[0] === 1;
}

export function rowConflict(): KeywardError {
  return new KeywardError("conflict", "The store was changed by someone else in the meantime.");
}

export function storeClosed(): KeywardError {
  return new KeywardError("store_unavailable", "The store is closed.", "Open it again.");
}

/** Repeats a read followed by a write when another process wrote in between. */
export function retryConflicts<T>(work: () => Promise<T>): Promise<T> {
  return retry(work, { retryIf: isConflict, attempts: MAX_ATTEMPTS });
}

/** Turns the values of many rows, one row after another, into a few statements of recurring sizes. */
export function bulkInsert(table: string, columns: readonly string[]): (values: readonly SqlValue[]) => Statement[] {
  const row = `(${columns.map(() => "?").join(", ")})`;
  const step = ROWS_PER_INSERT * columns.length;
  const sqlByRows: string[] = [];
  const sqlFor = (rows: number): string =>
    (sqlByRows[rows] ??= `INSERT INTO ${table} (${columns.join(", ")}) VALUES ${Array(rows).fill(row).join(", ")}`);
  return (values) => {
    const statements: Statement[] = [];
    for (let start = 0; start < values.length; start += step) {
      const params = values.slice(start, start + step);
      statements.push({ sql: sqlFor(params.length / columns.length), params });
    }
    return statements;
  };
}
