import { setTimeout as sleep } from "node:timers/promises";
import type { Database, SqlValue, Statement } from "../database.js";
import type { Store } from "../index.js";
import { retryConflicts } from "../statements.js";
import { keyOwnerOf } from "./rows.js";

/** Every table that holds rows of an execution, with the column that makes a row large. */
export const EXECUTION_TABLES: Readonly<Record<string, string>> = {
  execution_values: "body",
  execution_secrets: "body",
  execution_events: "body",
  execution_steps: "error",
  execution_journal: "body",
  execution_leases: "cancel_reason",
  execution_logs: "body",
  execution_file_lists: "body",
  execution_file_chunks: "body",
  temporal_workflows: "region",
  temporal_payloads: "body",
};

const EXECUTIONS_PER_BATCH = 50;
const ROWS_PER_COMMIT = 500;
const BYTES_PER_COMMIT = 4 * 2 ** 20;
/** Other processes get SQLite's write lock in this time. */
const PAUSE_MS = 2;
const DAY_MS = 86_400_000;

/**
 * An execution stays as long as its parent, or a retry of it that has not completed, however many such links away the
 * one that is running or recent is. A parent or retry that found a child gone would repeat the child's work.
 */
const PRUNABLE = `
  FROM executions WHERE status <> 'RUNNING' AND started_at < ? AND completed_at < ? AND NOT EXISTS (
    WITH RECURSIVE dependents (id, parent_id, status, completed_at) AS (
      SELECT executions.id, executions.parent_id, executions.status, executions.completed_at
      UNION
      SELECT other.id, other.parent_id, other.status, other.completed_at FROM dependents JOIN executions other
      ON other.id = dependents.parent_id OR (other.retry_of = dependents.id AND other.status <> 'COMPLETED')
    )
    SELECT 1 FROM dependents WHERE dependents.status = 'RUNNING' OR dependents.completed_at >= ?
  )`;
const BATCH_IDS = `execution_id IN (${Array(EXECUTIONS_PER_BATCH).fill("?").join(", ")})`;

export interface ExecutionPruneRequest {
  /** In ISO 8601. Executions that ended before it are deleted. */
  readonly before: string;
  /** Only count. */
  readonly dryRun?: boolean | undefined;
  /** Stops it between two commits. The next pruning goes on from there. */
  readonly signal?: AbortSignal;
}

/**
 * Deletes ended executions, and gives their number. One commit takes an execution out of sight and deletes its key.
 * Its other rows follow in small commits, and `forget` is called for what it has outside the store.
 */
export async function pruneExecutions(
  store: Pick<Store, "database" | "dataKeys">,
  { before, dryRun, signal }: ExecutionPruneRequest,
  forget: (id: string) => Promise<void>,
): Promise<number> {
  const { database } = store;
  if (dryRun) {
    const [row] = await database.query<{ n: number }>(`SELECT count(*) AS n ${PRUNABLE}`, [before, before, before]);
    return row?.n ?? 0;
  }
  for (let count = 0; ;) {
    await deleteRemains(database, forget, signal);
    const removed = await retryConflicts(() => removeBatch(store, before));
    count += removed;
    if (removed > 0) continue;
    await deleteTemporalRemains(database, before, signal);
    return count;
  }
}

/** Leaves the rows of an execution that was never started to the next pruning. */
export async function discardUnstarted(database: Database, id: string): Promise<void> {
  const sql = "INSERT INTO pruned_executions (id) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM executions WHERE id = ?)";
  await database.commit([{ sql, params: [id, id] }]);
}

/** Whether `pruneExecutions` has executions to delete. */
export async function hasPrunable(database: Database, before: string): Promise<boolean> {
  const sql = `SELECT id ${PRUNABLE} UNION ALL SELECT id FROM pruned_executions LIMIT 1`;
  return (await database.query(sql, [before, before, before])).length > 0;
}

async function removeBatch(
  { database, dataKeys }: Pick<Store, "database" | "dataKeys">,
  before: string,
): Promise<number> {
  const sql = `SELECT id ${PRUNABLE} ORDER BY started_at LIMIT ${EXECUTIONS_PER_BATCH}`;
  const found = await database.query<{ id: string }>(sql, [before, before, before]);
  const statements = found.flatMap(({ id }): Statement[] => [
    { sql: "DELETE FROM executions WHERE id = ? AND status <> 'RUNNING'", params: [id], mustChange: true },
    dataKeys.remove(keyOwnerOf(id)),
    { sql: "INSERT INTO pruned_executions (id) VALUES (?)", params: [id] },
  ]);
  if (found.length > 0) await database.commit(statements);
  return found.length;
}

async function deleteRemains(
  database: Database,
  forget: (id: string) => Promise<void>,
  signal: AbortSignal | undefined,
): Promise<void> {
  for (;;) {
    signal?.throwIfAborted();
    const found = await database.query<{ id: string }>(
      `SELECT id FROM pruned_executions LIMIT ${EXECUTIONS_PER_BATCH}`,
    );
    if (found.length === 0) return;
    const ids = Array.from({ length: EXECUTIONS_PER_BATCH }, (_, index) => found[index]?.id ?? null);
    for (const table of Object.keys(EXECUTION_TABLES)) await deleteRows(database, table, [BATCH_IDS, ids], signal);
    for (const { id } of found) await forget(id);
    await database.commit(found.map(({ id }) => ({ sql: "DELETE FROM pruned_executions WHERE id = ?", params: [id] })));
  }
}

/** Payloads that name no execution, and the daily keys of histories, from before the oldest execution that is left. */
async function deleteTemporalRemains(
  database: Database,
  before: string,
  signal: AbortSignal | undefined,
): Promise<void> {
  const [oldest] = await database.query<{ at: string | null }>("SELECT min(started_at) AS at FROM executions");
  // A day's margin covers clocks that differ, and a worker that still encrypts under yesterday's key.
  const until = new Date(
    Math.min(Date.parse(before), Date.parse(oldest?.at ?? before), Date.now()) - DAY_MS,
  ).toISOString();
  await deleteRows(database, "temporal_payloads", ["execution_id IS NULL AND created_at < ?", [until]], signal);
  const sql = "DELETE FROM data_keys WHERE owner LIKE 'temporal:%' AND owner < ?";
  await database.commit([{ sql, params: [`temporal:${until.slice(0, 10)}`] }]);
}

/** In commits that are bounded by rows and by bytes. */
async function deleteRows(
  database: Database,
  table: string,
  [where, params]: readonly [string, readonly SqlValue[]],
  signal: AbortSignal | undefined,
): Promise<void> {
  const first = `FROM ${table} WHERE ${where} LIMIT ?`;
  const those =
    database.dialect === "sqlite" ? `rowid IN (SELECT rowid ${first})` : `ctid = ANY (ARRAY(SELECT ctid ${first}))`;
  const sizes = `SELECT coalesce(length(${String(EXECUTION_TABLES[table])}), 0) AS size ${first}`;
  for (;;) {
    signal?.throwIfAborted();
    const rows = await database.query<{ size: number }>(sizes, [...params, ROWS_PER_COMMIT]);
    if (rows.length === 0) return;
    let bytes = 0;
    const fitting = rows.filter(({ size }) => (bytes += size) <= BYTES_PER_COMMIT).length;
    await database.commit([{ sql: `DELETE FROM ${table} WHERE ${those}`, params: [...params, Math.max(1, fitting)] }]);
    await sleep(PAUSE_MS);
  }
}
