import { newId } from "../core/ids.js";
import type { Database } from "./database.js";
import { changeOne } from "./statements.js";

export const JOB_LEASE_MS = 5_000;

/** This process's rights to run the periodic jobs that only one process of a store may run at a time. */
export class JobLeases {
  readonly #holder = newId();

  constructor(private readonly database: Database) {}

  /** Takes or extends the lease. False when another process holds it. */
  acquire(name: string): Promise<boolean> {
    const now = Date.now();
    // A lease that ends too far ahead was taken before the clock was set back.
    const sql = `INSERT INTO job_leases (name, holder, expires_at) VALUES (?, ?, ?)
      ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
      WHERE job_leases.holder = excluded.holder OR job_leases.expires_at NOT BETWEEN ? AND ?`;
    return changeOne(this.database, sql, [name, this.#holder, now + JOB_LEASE_MS, now, now + 2 * JOB_LEASE_MS]);
  }

  async release(name: string): Promise<void> {
    await changeOne(this.database, "DELETE FROM job_leases WHERE name = ? AND holder = ?", [name, this.#holder]);
  }
}
