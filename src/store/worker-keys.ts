import { KeywardError } from "../core/errors.js";
import { newId } from "../core/ids.js";
import { type JsonObject, parseJson, stringifyJson } from "../core/json.js";
import type { Database } from "./database.js";
import { checkName, isStorableName } from "./names.js";
import { changeOne } from "./statements.js";

export interface WorkerName {
  /** NoETL's component type, such as `worker_pool`. */
  readonly kind: string;
  readonly name: string;
}

interface OwnedName extends WorkerName {
  /** The client that registered the worker, which alone may change it. */
  readonly client: string;
}

export interface Registration extends OwnedName {
  /** Base64 X25519, or null for a worker that registered without a key. */
  readonly public_key: string | null;
  /** Whatever else the worker says of itself. It is stored in the clear. */
  readonly details: JsonObject;
}

export interface WorkerKey extends Registration {
  readonly id: string;
  readonly heartbeat: string;
  readonly created_at: string;
  readonly updated_at: string;
}

/** Workers that crash never deregister, so at the limit old ones are removed and no new one is refused. */
export const MAX_WORKERS = 10_000;

const OWNED = "WHERE kind = ? AND name = ? AND client = ?";

/** Registered workers. Every change throws `forbidden` when the name is another client's. */
export class WorkerKeys {
  constructor(private readonly database: Database) {}

  async set(registration: Registration): Promise<WorkerKey> {
    const { kind, name, public_key, client, details } = registration;
    checkName(name, "A worker's name");
    const now = new Date().toISOString();
    const fresh = { ...registration, id: newId(), heartbeat: now, created_at: now, updated_at: now };
    const [changed] = await this.database.commit([
      {
        sql: `INSERT INTO worker_keys (kind, name, id, public_key, client, details, heartbeat, created_at, updated_at)
              VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
              ON CONFLICT (kind, name) DO UPDATE
              SET public_key = excluded.public_key, details = excluded.details,
                  heartbeat = excluded.heartbeat, updated_at = excluded.updated_at
              WHERE worker_keys.client = excluded.client`,
        params: [kind, name, fresh.id, public_key, client, stringifyJson(details), now, now, now],
      },
      {
        sql: `DELETE FROM worker_keys WHERE id IN
              (SELECT id FROM worker_keys WHERE client = ? ORDER BY heartbeat DESC LIMIT 1 OFFSET ${MAX_WORKERS})`,
        params: [client],
      },
    ]);
    if (!changed) throw heldByAnother(name);
    return (await this.get(registration)) ?? fresh;
  }

  async get({ kind, name }: WorkerName): Promise<WorkerKey | undefined> {
    if (!isStorableName(name)) return undefined;
    const [row] = await this.database.query<Omit<WorkerKey, "details"> & { details: string }>(
      "SELECT * FROM worker_keys WHERE kind = ? AND name = ?",
      [kind, name],
    );
    return row && { ...row, details: parseJson(row.details) as JsonObject };
  }

  /** False when there is no such worker. */
  heartbeat(worker: OwnedName): Promise<boolean> {
    return this.#change(worker, `UPDATE worker_keys SET heartbeat = ? ${OWNED}`, [new Date().toISOString()]);
  }

  /** False when there is no such worker. */
  remove(worker: OwnedName): Promise<boolean> {
    return this.#change(worker, `DELETE FROM worker_keys ${OWNED}`, []);
  }

  async #change({ kind, name, client }: OwnedName, sql: string, values: readonly string[]): Promise<boolean> {
    const found = await this.get({ kind, name });
    if (!found) return false;
    if (found.client !== client) throw heldByAnother(name);
    return changeOne(this.database, sql, [...values, kind, name, client]);
  }
}

function heldByAnother(name: string): KeywardError {
  return new KeywardError(
    "forbidden",
    `The worker \`${name}\` was registered by another client.`,
    "Register under another name, or have that client deregister it first.",
  );
}
