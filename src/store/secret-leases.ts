import { randomBytes } from "node:crypto";
import type { Identity } from "../core/caller.js";
import { newId } from "../core/ids.js";
import { Secret } from "../core/secret.js";
import type { DataKey, DataKeys } from "./data-key.js";
import type { Database, SqlValue, Statement } from "./database.js";
import { invalidation } from "./invalidations.js";
import { KEY_BYTES, cipherFor } from "./keys/cipher.js";
import { changeOne } from "./statements.js";

/** Replicas' clocks may differ by this much before one is taken to have been set back. */
const CLOCK_SKEW_MS = 2_000;

const COLUMNS =
  "id, lookup, region, holder, state, execution_id, facts, duration, expires_at, checked_at, due_at, used_at";

/** Whose a lease is and what it is for. None of it is secret. */
export interface LeaseFacts {
  readonly lease_id: string;
  readonly user?: string | undefined;
  readonly provider: string;
  readonly ref: string;
  /** The entries that have read it, and those that led to them. */
  readonly names: readonly string[];
  /** The configured entries that its client asked for. Null stands for any other kind of entry. */
  readonly requested: readonly (string | null)[];
  /** For a brokered lease, the peer's name for its own client. */
  readonly client: string;
  /** The peer that asked for it. */
  readonly via?: string | undefined;
  /** The caller: the client, or the peer. */
  readonly identity: Identity;
}

/** Times are in milliseconds since the epoch. */
export interface LeaseTimes {
  readonly expires_at: number;
  /** When the issuer last confirmed it. */
  readonly checked_at: number;
  /** When it is next renewed, revoked or forgotten. */
  readonly due_at: number;
}

export interface LeaseRow extends LeaseTimes {
  readonly id: string;
  /** A digest of the secret and its owner. */
  readonly lookup: string;
  /** Only processes in this region use, renew and revoke it. */
  readonly region: string;
  /** Empty, or the only process that can decrypt it. */
  readonly holder: string;
  /** A `retired` lease is no longer handed out or renewed, and can still be revoked. */
  readonly state: "active" | "retired" | "revoking";
  readonly execution_id: string | null;
  readonly facts: LeaseFacts;
  /** Its lifetime when it was issued, in milliseconds. */
  readonly duration: number;
  readonly used_at: number;
}

/** The leases that issuers have granted. Each has an encrypted payload: its value, and what renewing it takes. */
export class SecretLeases {
  readonly #holder = newId();
  readonly #memoryKey = cipherFor(randomBytes(KEY_BYTES));

  constructor(
    private readonly database: Database,
    private readonly dataKeys: DataKeys,
  ) {}

  /** False when its owner already has an active lease. With `thisProcessOnly`, the payload's key never reaches the store. */
  async add(
    lease: Omit<LeaseRow, "id" | "holder" | "state">,
    payload: Secret,
    thisProcessOnly: boolean,
  ): Promise<boolean> {
    const id = newId();
    const created = thisProcessOnly ? undefined : await this.dataKeys.create(ownerOf(id));
    const row = {
      ...lease,
      id,
      holder: created ? "" : this.#holder,
      state: "active",
      facts: JSON.stringify(lease.facts),
      payload: (created?.key ?? this.#memoryKey).encrypt(payload.reveal(), id),
    };
    const params = Object.values(row);
    const sql = `INSERT INTO secret_leases (${Object.keys(row).join(", ")}) VALUES (${params.map(() => "?").join(", ")}) ON CONFLICT DO NOTHING`;
    const [added] = await this.database.commit([{ sql, params }, ...(created ? [created.save] : [])]);
    if (added !== 1) await this.remove({ id });
    return added === 1;
  }

  all(): Promise<LeaseRow[]> {
    return this.#select("1 = 1", []);
  }

  /** The one that this process can hand out. */
  async find(lookup: string, region: string): Promise<LeaseRow | undefined> {
    const condition = "lookup = ? AND state = 'active' AND region = ? AND holder IN ('', ?)";
    return (await this.#select(condition, [lookup, region, this.#holder]))[0];
  }

  /** Those that this process should act on now, and any that have expired. */
  async due(region: string): Promise<LeaseRow[]> {
    const now = Date.now();
    const rows = await this.#select("due_at <= ? OR checked_at > ?", [now, now + CLOCK_SKEW_MS]);
    return rows.filter((row) => row.expires_at <= now || this.canOpen(row, region));
  }

  ofEndedExecutions(): Promise<LeaseRow[]> {
    const ended = "SELECT 1 FROM executions WHERE executions.id = execution_id AND status <> 'RUNNING'";
    return this.#select(`execution_id > '' AND state <> 'revoking' AND EXISTS (${ended})`, []);
  }

  async isOfRunningExecution({ execution_id }: LeaseRow): Promise<boolean> {
    if (execution_id === null) return false;
    const sql = "SELECT id FROM executions WHERE id = ? AND status = 'RUNNING'";
    return (await this.database.query(sql, [execution_id])).length > 0;
  }

  /** Whether its revocation has begun, or has ended and removed it. */
  async isRevoked({ id }: LeaseRow): Promise<boolean> {
    return (await this.#select("id = ? AND state <> 'revoking'", [id])).length === 0;
  }

  canOpen(row: LeaseRow, region: string): boolean {
    return row.region === region && (row.holder === "" || row.holder === this.#holder);
  }

  async payloadOf(row: LeaseRow): Promise<Secret | undefined> {
    const [found] = await this.database.query<{ payload: Buffer }>("SELECT payload FROM secret_leases WHERE id = ?", [
      row.id,
    ]);
    return found && new Secret((await this.#keyOf(row)).decrypt(found.payload, row.id));
  }

  /** Puts off its turn, so that no other process acts on it meanwhile. False when another came first. */
  claim({ id, due_at, checked_at }: LeaseRow, until: number): Promise<boolean> {
    const sql = "UPDATE secret_leases SET due_at = ?, checked_at = ? WHERE id = ? AND due_at = ?";
    return changeOne(this.database, sql, [until, Math.min(checked_at, Date.now()), id, due_at]);
  }

  /** False when the lease is no longer active. */
  async renewed(row: LeaseRow, times: LeaseTimes, payload: Secret): Promise<boolean> {
    const sealed = (await this.#keyOf(row)).encrypt(payload.reveal(), row.id);
    const [, active] = await this.database.commit([
      // Whatever its state, a revocation has to go on until the new end.
      {
        sql: "UPDATE secret_leases SET expires_at = ?, payload = ? WHERE id = ?",
        params: [times.expires_at, sealed, row.id],
      },
      {
        sql: "UPDATE secret_leases SET checked_at = ?, due_at = ? WHERE id = ? AND state = 'active'",
        params: [times.checked_at, times.due_at, row.id],
      },
    ]);
    return active === 1;
  }

  /** Notes that its owner asked for it. False when the lease is no longer active. */
  async used({ id }: LeaseRow, facts: LeaseFacts): Promise<boolean> {
    const sql = "UPDATE secret_leases SET used_at = ?, facts = ? WHERE id = ? AND state = 'active'";
    return changeOne(this.database, sql, [Date.now(), JSON.stringify(facts), id]);
  }

  async retire(rows: readonly LeaseRow[]): Promise<void> {
    const sql = "UPDATE secret_leases SET state = 'retired', due_at = expires_at WHERE id = ? AND state = 'active'";
    if (rows.length > 0) await this.database.commit(rows.map(({ id }) => ({ sql, params: [id] })));
  }

  /** Tells every process to drop them from its cache. */
  async uncache(rows: readonly LeaseRow[]): Promise<void> {
    await this.database.commit(invalidationOf(rows));
  }

  /** Also drops them from every process's cache. */
  async markForRevocation(rows: readonly LeaseRow[], dueAt: number): Promise<void> {
    const sql = "UPDATE secret_leases SET state = 'revoking', due_at = ? WHERE id = ?";
    await this.database.commit([...rows.map(({ id }) => ({ sql, params: [dueAt, id] })), ...invalidationOf(rows)]);
  }

  async remove({ id }: Pick<LeaseRow, "id">): Promise<void> {
    await this.database.commit([
      { sql: "DELETE FROM secret_leases WHERE id = ?", params: [id] },
      this.dataKeys.remove(ownerOf(id)),
    ]);
  }

  async #keyOf({ id, holder }: LeaseRow): Promise<DataKey> {
    return holder === "" ? this.dataKeys.open(ownerOf(id)) : this.#memoryKey;
  }

  async #select(condition: string, params: SqlValue[]): Promise<LeaseRow[]> {
    const sql = `SELECT ${COLUMNS} FROM secret_leases WHERE ${condition}`;
    const rows = await this.database.query<Omit<LeaseRow, "facts"> & { facts: string }>(sql, params);
    return rows.map((row) => ({ ...row, facts: JSON.parse(row.facts) as LeaseFacts }));
  }
}

function invalidationOf(rows: readonly LeaseRow[]): Statement[] {
  return invalidation({ leases: rows.map(({ facts }) => facts.lease_id) });
}

function ownerOf(id: string): string {
  return `lease:${id}`;
}
