import type pg from "pg";
import { derivedId } from "../../core/ids.js";
import { retry } from "../../core/retry.js";
import type { Secret } from "../../core/secret.js";
import type { Database, SqlValue, Statement } from "../database.js";
import { retryConflicts, storeClosed } from "../statements.js";
import { CREATE_MARKS, CommitQueue, MARKS_TABLE, asConflict } from "./commit-queue.js";
import { createPool, isTransient, toQuery, unavailable } from "./connections.js";

const PAUSE_MS = 70;

export async function openPostgres(url: Secret, timeout: number, lease: number = Infinity): Promise<Database> {
  const database = new PostgresDatabase(await createPool(url, timeout, lease), timeout);
  try {
    await retryConflicts(() => database.query(CREATE_MARKS));
    await database.query(`DELETE FROM ${MARKS_TABLE} WHERE marked_at < now() - interval '1 day'`);
  } catch (error) {
    await database.close();
    throw error;
  }
  return database;
}

/** Commits run side by side on several connections, and the server joins their writes to disk. */
class PostgresDatabase implements Database {
  readonly dialect = "postgres";
  readonly #pool: pg.Pool;
  readonly #timeout: number;
  readonly #idleQueues: CommitQueue[] = [];
  readonly #inFlight = new Set<Promise<unknown>>();
  /** The connection whose session holds this process's reservations. */
  #reserver: pg.PoolClient | undefined;
  #closing: Promise<void> | undefined;

  constructor(pool: pg.Pool, timeout: number) {
    this.#pool = pool;
    this.#timeout = timeout;
  }

  query<Row>(sql: string, params?: readonly SqlValue[]): Promise<Row[]> {
    return this.#withRetry(async () => (await this.#pool.query(toQuery(sql, params))).rows as Row[]);
  }

  async commit(statements: readonly Statement[]): Promise<number[]> {
    // Taken once there is a connection, so that a burst of commits does not leave a row for each.
    let queue: CommitQueue | undefined;
    let transaction: ReturnType<CommitQueue["transaction"]> | undefined;
    try {
      return await this.#withRetry(async () => {
        const client = await this.#pool.connect();
        queue ??= this.#idleQueues.pop() ?? new CommitQueue();
        transaction ??= queue.transaction(statements);
        try {
          const changes = await transaction(client);
          client.release();
          return changes;
        } catch (error) {
          const isReusable = !isTransient(error) && (await client.query("ROLLBACK").then(Boolean, () => false));
          client.release(!isReusable);
          throw error;
        }
      });
    } finally {
      if (queue) this.#idleQueues.push(queue);
    }
  }

  reserve(name: string): Promise<boolean> {
    return this.#withRetry(async () => {
      const client = (this.#reserver ??= await this.#pool.connect());
      try {
        const query = toQuery("SELECT pg_try_advisory_lock(?) AS reserved", [derivedId(name)]);
        return (await client.query<{ reserved: boolean }>(query)).rows[0]?.reserved === true;
      } catch (error) {
        this.#releaseReservations();
        throw error;
      }
    });
  }

  async tables(): Promise<string[]> {
    const rows = await this.query<{ name: string }>(
      `SELECT relname AS name FROM pg_class
       WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace AND relname <> ? ORDER BY oid`,
      [MARKS_TABLE],
    );
    return rows.map(({ name }) => name);
  }

  close(): Promise<void> {
    return (this.#closing ??= Promise.allSettled(this.#inFlight).then(() => {
      this.#releaseReservations();
      return this.#pool.end();
    }));
  }

  #releaseReservations(): void {
    this.#reserver?.release(true);
    this.#reserver = undefined;
  }

  /** Retries until the timeout, so that a restart of the server fails no call. */
  #withRetry<T>(work: () => Promise<T>): Promise<T> {
    if (this.#closing) return Promise.reject(storeClosed());
    const running = retry(work, { retryIf: isTransient, withinMs: this.#timeout, pauseMs: PAUSE_MS })
      .catch((error: unknown) => {
        throw asConflict(error) ?? unavailable(error);
      })
      .finally(() => this.#inFlight.delete(running));
    this.#inFlight.add(running);
    return running;
  }
}
