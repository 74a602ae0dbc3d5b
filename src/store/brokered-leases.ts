import type { Identity } from "../core/caller.js";
import type { Database, SqlValue } from "./database.js";
import { changeOne } from "./statements.js";

const KEY_COLUMNS = ["region", "broker", "client", "execution_id", "entry", "requested"] as const;
const KEY = KEY_COLUMNS.join(", ");
const HAS_KEY = KEY_COLUMNS.map((column) => `${column} = ?`).join(" AND ");

/** A client, or one of its executions, that was given a lease through a broker. */
export interface BrokeredLeaseOwner {
  /** The asking server's region. */
  readonly region: string;
  readonly broker: string;
  readonly client: string;
  /** Empty unless the lease ends with an execution. */
  readonly execution_id: string;
  /** The entry that the broker was asked for. */
  readonly entry: string;
  /** The configured entry that the client asked for. Empty for any other kind of entry. */
  readonly requested: string;
  readonly identity: Identity;
}

/** Who holds leases at brokers. The broker keeps the leases, but cannot see a grant or an execution end. */
export class BrokeredLeases {
  constructor(private readonly database: Database) {}

  /** A holder that asks again after its leases were to end has been granted them anew. */
  async add(holder: BrokeredLeaseOwner, forgetAt: number): Promise<void> {
    const sql = `INSERT INTO brokered_leases (${KEY}, identity, forget_at)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (${KEY})
      DO UPDATE SET identity = excluded.identity, forget_at = excluded.forget_at, retry_at = NULL`;
    await this.database.commit([{ sql, params: [...keyOf(holder), JSON.stringify(holder.identity), forgetAt] }]);
  }

  of(region: string): Promise<BrokeredLeaseOwner[]> {
    return this.#select("region = ?", [region]);
  }

  /** Those whose execution has ended, and those whose broker is to be asked again. */
  due(region: string): Promise<BrokeredLeaseOwner[]> {
    const ended = "SELECT 1 FROM executions WHERE executions.id = execution_id AND status <> 'RUNNING'";
    const condition = `region = ? AND (retry_at <= ? OR (retry_at IS NULL AND execution_id > '' AND EXISTS (${ended})))`;
    return this.#select(condition, [region, Date.now()]);
  }

  /** Puts off its next turn. False when another process is revoking its leases. */
  claim(holder: BrokeredLeaseOwner, until: number): Promise<boolean> {
    const sql = `UPDATE brokered_leases SET retry_at = ? WHERE ${HAS_KEY} AND (retry_at IS NULL OR retry_at <= ?)`;
    return changeOne(this.database, sql, [until, ...keyOf(holder), Date.now()]);
  }

  async remove(holder: BrokeredLeaseOwner): Promise<void> {
    const sql = `DELETE FROM brokered_leases WHERE ${HAS_KEY} AND retry_at IS NOT NULL`;
    await this.database.commit([{ sql, params: keyOf(holder) }]);
  }

  async forgetOld(): Promise<void> {
    await this.database.commit([{ sql: "DELETE FROM brokered_leases WHERE forget_at <= ?", params: [Date.now()] }]);
  }

  async #select(condition: string, params: SqlValue[]): Promise<BrokeredLeaseOwner[]> {
    const sql = `SELECT ${KEY}, identity FROM brokered_leases WHERE ${condition}`;
    const rows = await this.database.query<Omit<BrokeredLeaseOwner, "identity"> & { identity: string }>(sql, params);
    return rows.map((row) => ({ ...row, identity: JSON.parse(row.identity) as Identity }));
  }
}

function keyOf(holder: BrokeredLeaseOwner): SqlValue[] {
  return KEY_COLUMNS.map((column) => holder[column]);
}
