import type { Database, Statement } from "../database.js";
import { changeOne } from "../statements.js";

/** An engine in some process. */
export interface LeaseHolder {
  readonly holder: string;
  /** Equal for processes that can see one another's ids. */
  readonly host: string;
  readonly pid: number;
}

/** The right to drive one execution. Each new owner raises the epoch. */
export interface ExecutionLease extends LeaseHolder {
  readonly execution_id: string;
  readonly epoch: number;
  /** In milliseconds. 0 when it was released. */
  readonly expires_at: number;
  readonly cancel_reason: string | null;
  /** How often in a row its process has died with the same commands unanswered. */
  readonly crashes: number;
  /** 1 while a death of its process would be its doing. */
  readonly marked: number;
}

export class LeasesTable {
  constructor(
    private readonly database: Database,
    private readonly self: LeaseHolder,
  ) {}

  /** The first lease, of epoch 0, for the commit that creates the execution. */
  insert(id: string, expiresAt: number): Statement {
    const { holder, host, pid } = this.self;
    return {
      sql: "INSERT INTO execution_leases (execution_id, holder, host, pid, epoch, expires_at) VALUES (?, ?, ?, ?, 0, ?)",
      params: [id, holder, host, pid, expiresAt],
    };
  }

  all(): Promise<ExecutionLease[]> {
    return this.database.query("SELECT * FROM execution_leases");
  }

  held(): Promise<ExecutionLease[]> {
    return this.database.query("SELECT * FROM execution_leases WHERE holder = ?", [this.self.holder]);
  }

  async find(id: string): Promise<ExecutionLease | undefined> {
    return (
      await this.database.query<ExecutionLease>("SELECT * FROM execution_leases WHERE execution_id = ?", [id])
    )[0];
  }

  /** False if the lease got a new owner or was renewed since it was read. */
  takeOver(seen: ExecutionLease, expiresAt: number, crashes: number): Promise<boolean> {
    const { holder, host, pid } = this.self;
    const sql = `UPDATE execution_leases
      SET holder = ?, host = ?, pid = ?, epoch = epoch + 1, expires_at = ?, crashes = ?, marked = 0
      WHERE execution_id = ? AND epoch = ? AND expires_at = ?`;
    const params = [holder, host, pid, expiresAt, crashes, seen.execution_id, seen.epoch, seen.expires_at];
    return changeOne(this.database, sql, params);
  }

  /** Fails the commit that it is part of, unless the lease is still at `epoch`. */
  fence(id: string, epoch: number): Statement {
    const sql = "UPDATE execution_leases SET epoch = epoch WHERE execution_id = ? AND epoch = ?";
    return { sql, params: [id, epoch], mustChange: true };
  }

  renew(id: string, epoch: number, expiresAt: number): Statement {
    const sql = "UPDATE execution_leases SET expires_at = ? WHERE execution_id = ? AND epoch = ? AND expires_at > 0";
    return { sql, params: [expiresAt, id, epoch] };
  }

  release(id: string, epoch: number): Statement {
    return {
      sql: "UPDATE execution_leases SET expires_at = 0 WHERE execution_id = ? AND epoch = ?",
      params: [id, epoch],
    };
  }

  async mark({ execution_id, epoch }: Pick<ExecutionLease, "execution_id" | "epoch">, marked: boolean): Promise<void> {
    const sql = "UPDATE execution_leases SET marked = ? WHERE execution_id = ? AND epoch = ? AND crashes > 0";
    await this.database.commit([{ sql, params: [Number(marked), execution_id, epoch] }]);
  }

  forgetCrashes(id: string): Statement {
    return { sql: "UPDATE execution_leases SET crashes = 0, marked = 0 WHERE execution_id = ?", params: [id] };
  }

  remove(id: string): Statement {
    return { sql: "DELETE FROM execution_leases WHERE execution_id = ?", params: [id] };
  }

  async requestCancel(id: string, reason: string): Promise<void> {
    const sql = "UPDATE execution_leases SET cancel_reason = ? WHERE execution_id = ? AND cancel_reason IS NULL";
    await this.database.commit([{ sql, params: [reason, id] }]);
  }
}
