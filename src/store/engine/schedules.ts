import type { Database, SqlValue } from "../database.js";
import { changeOne } from "../statements.js";

/** Where a schedule stands. Times are in milliseconds since the epoch. */
export interface ScheduleRow {
  readonly name: string;
  /** Its cron expression and time zone. Empty once it is removed. */
  readonly timing: string;
  /** No time up to this one is taken up any more. */
  readonly handled_until: number;
  /** A time that was taken up and has not started yet, and the id that its execution will have. */
  readonly pending_time: number | null;
  readonly pending_execution: string | null;
  readonly last_time: number | null;
  readonly last_execution: string | null;
  /** The latest time that was skipped because a run was going on. */
  readonly skipped_time: number | null;
  /** Why the pending time has not started. */
  readonly error: string | null;
  /** The id of a backfill's latest run, which is written before it starts, and when. */
  readonly backfill_execution: string | null;
  readonly backfill_claimed_at: number | null;
}

export class SchedulesTable {
  constructor(private readonly database: Database) {}

  async all(): Promise<Map<string, ScheduleRow>> {
    const rows = await this.database.query<ScheduleRow>("SELECT * FROM schedules");
    return new Map(rows.map((row) => [row.name, row]));
  }

  /** A schedule that no server has adopted yet gets a row with no timing. */
  async findOrCreate(name: string): Promise<ScheduleRow> {
    for (;;) {
      const [row] = await this.database.query<ScheduleRow>("SELECT * FROM schedules WHERE name = ?", [name]);
      if (row) return row;
      const sql = "INSERT INTO schedules (name, timing, handled_until) VALUES (?, '', 0) ON CONFLICT DO NOTHING";
      await this.database.commit([{ sql, params: [name] }]);
    }
  }

  /** A schedule that is new, or whose timing has changed, has missed nothing before now. */
  async adopt(timings: ReadonlyMap<string, string>): Promise<void> {
    const sql = `INSERT INTO schedules (name, timing, handled_until) VALUES (?, ?, ?)
      ON CONFLICT (name) DO UPDATE SET timing = excluded.timing, pending_time = NULL, pending_execution = NULL, error = NULL,
        handled_until = CASE WHEN schedules.handled_until > excluded.handled_until THEN schedules.handled_until ELSE excluded.handled_until END
      WHERE schedules.timing <> excluded.timing`;
    const now = Date.now();
    if (timings.size > 0)
      await this.database.commit([...timings].map(([name, timing]) => ({ sql, params: [name, timing, now] })));
  }

  /** Gives the changed row, or undefined if another process has moved it on since `row` was read. */
  async update(row: ScheduleRow, changes: Partial<ScheduleRow>): Promise<ScheduleRow | undefined> {
    const columns = Object.keys(changes).map((column) => `${column} = ?`);
    const sql = `UPDATE schedules SET ${columns.join(", ")} WHERE name = ? AND handled_until = ?
          AND coalesce(pending_execution, '') = ? AND coalesce(backfill_execution, '') = ?`;
    const params = [
      ...Object.values<SqlValue>(changes),
      row.name,
      row.handled_until,
      row.pending_execution ?? "",
      row.backfill_execution ?? "",
    ];
    return (await changeOne(this.database, sql, params)) ? { ...row, ...changes } : undefined;
  }
}
