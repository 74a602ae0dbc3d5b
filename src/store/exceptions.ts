import { increment } from "./counters.js";
import type { Database } from "./database.js";

/** A permission for one client to read one entry outside its allowed regions, until `expires_at`. */
export interface ResidencyException {
  readonly id: string;
  readonly entry: string;
  /** It applies only to requests whose workload has these values. */
  readonly workload: Readonly<Record<string, string>>;
  readonly client: string;
  readonly owner: string;
  readonly reason: string;
  readonly granted_by: string;
  readonly granted_at: string;
  readonly expires_at: string;
  readonly revoked_at: string | null;
}

const COUNTER = "residency_exceptions";

export class ExceptionTable {
  constructor(private readonly database: Database) {}

  async add({ revoked_at, ...exception }: ResidencyException): Promise<void> {
    await this.database.commit([
      {
        sql: "INSERT INTO residency_exceptions (id, expires_at, revoked_at, body) VALUES (?, ?, ?, ?)",
        params: [exception.id, exception.expires_at, revoked_at, JSON.stringify(exception)],
      },
      increment(COUNTER),
    ]);
  }

  /** False when it was revoked already. */
  async revoke(id: string, time: string): Promise<boolean> {
    const sql = "UPDATE residency_exceptions SET revoked_at = ? WHERE id = ? AND revoked_at IS NULL";
    const [changed] = await this.database.commit([{ sql, params: [time, id] }, increment(COUNTER)]);
    return changed === 1;
  }

  async get(id: string): Promise<ResidencyException | undefined> {
    return (await this.#select("WHERE id = ?", [id]))[0];
  }

  all(): Promise<ResidencyException[]> {
    return this.#select("", []);
  }

  inForce(time: string): Promise<ResidencyException[]> {
    return this.#select("WHERE expires_at > ? AND revoked_at IS NULL", [time]);
  }

  /** Rises with each grant and revocation. */
  async version(): Promise<number> {
    const [row] = await this.database.query<{ value: number }>("SELECT value FROM counters WHERE name = ?", [COUNTER]);
    return row?.value ?? 0;
  }

  async #select(where: string, params: string[]): Promise<ResidencyException[]> {
    const sql = `SELECT body, revoked_at FROM residency_exceptions ${where} ORDER BY expires_at, id`;
    const rows = await this.database.query<{ body: string; revoked_at: string | null }>(sql, params);
    return rows.map(({ body, revoked_at }) => ({ ...(JSON.parse(body) as ResidencyException), revoked_at }));
  }
}
