import type { Database, Statement } from "../database.js";
import { changeOne } from "../statements.js";

const IDS_PER_QUERY = 100;

/** An unfinished execution that Temporal runs. While `started` is 0, its workflow has yet to be started. */
export interface WorkflowRow {
  readonly execution_id: string;
  /** Where it was started. Empty for an unknown region. */
  readonly region: string;
  readonly started: 0 | 1;
}

export class WorkflowsTable {
  constructor(private readonly database: Database) {}

  /** For the commit that creates the execution. */
  insert(id: string, region: string): Statement {
    return {
      sql: "INSERT INTO temporal_workflows (execution_id, region, started) VALUES (?, ?, 0)",
      params: [id, region],
    };
  }

  async find(id: string): Promise<WorkflowRow | undefined> {
    return (await this.database.query<WorkflowRow>("SELECT * FROM temporal_workflows WHERE execution_id = ?", [id]))[0];
  }

  unstarted(): Promise<WorkflowRow[]> {
    return this.database.query("SELECT * FROM temporal_workflows WHERE started = 0");
  }

  async markStarted(id: string): Promise<void> {
    await changeOne(this.database, "UPDATE temporal_workflows SET started = 1 WHERE execution_id = ?", [id]);
  }

  remove(id: string): Statement {
    return { sql: "DELETE FROM temporal_workflows WHERE execution_id = ?", params: [id] };
  }

  /** Those of the ids whose executions have ended. */
  async ended(ids: readonly string[]): Promise<string[]> {
    const unfinished = new Set<string>();
    for (let start = 0; start < ids.length; start += IDS_PER_QUERY) {
      const batch = Array.from({ length: IDS_PER_QUERY }, (_, index) => ids[start + index] ?? null);
      const sql = `SELECT * FROM temporal_workflows WHERE execution_id IN (${batch.map(() => "?").join()})`;
      for (const row of await this.database.query<WorkflowRow>(sql, batch)) unfinished.add(row.execution_id);
    }
    return ids.filter((id) => !unfinished.has(id));
  }
}
