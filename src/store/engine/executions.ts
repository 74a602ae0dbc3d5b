import { setImmediate as nextTurn } from "node:timers/promises";
import type { Database, SqlValue, Statement } from "../database.js";

export interface ExecutionRow {
  readonly id: string;
  readonly catalog_id: string | null;
  readonly parent_id: string | null;
  readonly retry_of: string | null;
  readonly path: string;
  readonly status: "RUNNING" | "COMPLETED" | "FAILED" | "CANCELLED";
  /** An identity, as JSON. */
  readonly starter: string;
  readonly team: string | null;
  readonly started_at: string;
  readonly completed_at: string | null;
  readonly event_count: number;
}

export interface ExecutionQuery {
  /** A part of the path in any letter case, or a whole id. */
  readonly search?: string;
  readonly parentId?: string;
  readonly retryOf?: string;
  readonly path?: string;
  readonly status?: string;
  readonly catalogId?: string;
  /** Its own executions that have no team. */
  readonly starter?: string;
  /** Adds those of this team to the starter's. */
  readonly team?: string;
  /** Unlike an offset, this keeps its place while executions start and are pruned. */
  readonly olderThan?: { readonly started_at: string; readonly execution_id: string };
}

const IDS_PER_QUERY = 64;

const SELECT = `
  SELECT executions.*,
    coalesce((SELECT max(last_id) FROM execution_events WHERE execution_id = executions.id), 0) AS event_count
  FROM executions`;

/** What lists of executions show. None of it is secret. */
export class ExecutionsTable {
  #lookup: { readonly ids: string[]; readonly found: Promise<{ id: string }[]> } | undefined;

  constructor(private readonly database: Database) {}

  insert(row: Omit<ExecutionRow, "status" | "completed_at" | "event_count">): Statement {
    return {
      sql: `INSERT INTO executions (id, catalog_id, parent_id, path, status, starter, team, started_at, retry_of)
        VALUES (?, ?, ?, ?, 'RUNNING', ?, ?, ?, ?)`,
      params: [row.id, row.catalog_id, row.parent_id, row.path, row.starter, row.team, row.started_at, row.retry_of],
    };
  }

  finish(id: string, status: ExecutionRow["status"]): Statement {
    return {
      sql: "UPDATE executions SET status = ?, completed_at = ? WHERE id = ? AND status = 'RUNNING'",
      params: [status, new Date().toISOString(), id],
    };
  }

  async find(id: string): Promise<ExecutionRow | undefined> {
    return (await this.database.query<ExecutionRow>(`${SELECT} WHERE id = ?`, [id]))[0];
  }

  async retryOf(id: string): Promise<ExecutionRow | undefined> {
    return (await this.list({ retryOf: id, limit: 1, offset: 0 }))[0];
  }

  /** The last in the execution's chain of retries, or itself. */
  async latestRetry(row: ExecutionRow): Promise<ExecutionRow> {
    const later = await this.retryOf(row.id);
    return later ? this.latestRetry(later) : row;
  }

  /** Every resolve that names an execution asks this, so the questions of one event-loop turn share a query. */
  async has(id: string): Promise<boolean> {
    if (!this.#lookup || this.#lookup.ids.length === IDS_PER_QUERY) {
      const ids: string[] = [];
      this.#lookup = { ids, found: this.#findIds(ids) };
    }
    this.#lookup.ids.push(id);
    return (await this.#lookup.found).some((row) => row.id === id);
  }

  async #findIds(ids: readonly string[]): Promise<{ id: string }[]> {
    await nextTurn();
    if (this.#lookup?.ids === ids) this.#lookup = undefined;
    return this.database.query(`SELECT id FROM executions WHERE id IN (${ids.map(() => "?").join(", ")})`, ids);
  }

  /** Newest first. */
  list({ limit, offset, ...query }: ExecutionQuery & { limit: number; offset: number }): Promise<ExecutionRow[]> {
    const { where, params } = conditionOf(query);
    const sql = `${SELECT} ${where} ORDER BY started_at DESC, id DESC LIMIT ? OFFSET ?`;
    return this.database.query(sql, [...params, limit, offset]);
  }

  async count(query: ExecutionQuery): Promise<number> {
    const { where, params } = conditionOf(query);
    const [row] = await this.database.query<{ total: number }>(
      `SELECT COUNT(*) AS total FROM executions ${where}`,
      params,
    );
    return Number(row?.total);
  }

  /** Only those with the same starter: any client may name an execution as the parent of its own. */
  async unfinishedDescendants(id: string): Promise<string[]> {
    const rows = await this.database.query<{ id: string }>(
      `WITH RECURSIVE family (id, starter, status) AS (
        SELECT id, starter, status FROM executions WHERE id = ?
        UNION
        SELECT child.id, child.starter, child.status
        FROM executions child JOIN family ON child.parent_id = family.id AND child.starter = family.starter
      )
      SELECT id FROM family WHERE status = 'RUNNING' AND id <> ?`,
      [id, id],
    );
    return rows.map((row) => row.id);
  }
}

function conditionOf(query: ExecutionQuery): { where: string; params: SqlValue[] } {
  const { search, parentId, retryOf, path, status, catalogId, starter, team, olderThan } = query;
  const tests: [sql: string, ...params: (SqlValue | undefined)[]][] = [
    // Unlike LIKE, this has no wildcards and the same letter case rule in both databases.
    ["replace(path, ?, '') <> path", path === "" ? undefined : path],
    ["(replace(lower(path), lower(?), '') <> lower(path) OR id = ?)", search, search],
    ["parent_id = ?", parentId],
    ["retry_of = ?", retryOf],
    ["status = ?", status],
    ["catalog_id = ?", catalogId],
    ["(started_at, id) < (?, ?)", olderThan?.started_at, olderThan?.execution_id],
    team === undefined
      ? ["team IS NULL AND starter = ?", starter]
      : ["(team = ? OR (team IS NULL AND starter = ?))", team, starter ?? ""],
  ];
  const asked = tests.filter((test): test is [string, ...SqlValue[]] => test[1] !== undefined);
  const where = asked.length > 0 ? `WHERE ${asked.map(([sql]) => sql).join(" AND ")}` : "";
  return { where, params: asked.flatMap(([, ...params]) => params) };
}
