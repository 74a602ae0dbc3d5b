import { statSync } from "node:fs";
import BetterSqlite from "better-sqlite3";
import { LRUCache } from "lru-cache";
import { KeywardError } from "../../core/errors.js";

const CACHED_STATEMENTS = 500;
/** Audit records waste a sixth of a smaller page, and each page is written by a call of its own. */
const PAGE_SIZE = 8 * 2 ** 10;
/** The commit that passes this size waits for the checkpoint, so a larger value slows the slowest replies. */
const CHECKPOINT_AFTER = 4 * 2 ** 20;
/** Most pages are written once and never read again. */
const PAGE_CACHE = 2 * 2 ** 20;
const LOG_SIZE_KEPT = 64 * 2 ** 20;

/** One open SQLite file, which can tell whether its path still leads to it. */
export class SqliteConnection {
  readonly #file: string;
  readonly #handle: BetterSqlite.Database;
  readonly #identity: string;
  readonly #statements = new LRUCache<string, BetterSqlite.Statement>({ max: CACHED_STATEMENTS });

  constructor(file: string) {
    this.#file = file;
    // SQLite would wait for a lock by blocking the event loop, so it is given no time to wait.
    this.#handle = new BetterSqlite(file, { fileMustExist: true, timeout: 0 });
    try {
      this.#handle.pragma(`page_size = ${PAGE_SIZE}`);
      this.#handle.pragma("journal_mode = WAL");
      // A reopened WAL database falls back to NORMAL, which can lose the last commits in a power cut.
      this.#handle.pragma("synchronous = FULL");
      this.#handle.pragma(`wal_autocheckpoint = ${CHECKPOINT_AFTER / PAGE_SIZE}`);
      this.#handle.pragma(`cache_size = ${PAGE_CACHE / PAGE_SIZE}`);
      this.#handle.pragma(`journal_size_limit = ${LOG_SIZE_KEPT}`);
      this.#handle.pragma("temp_store = MEMORY");
      // The first read creates the write-ahead log, which is part of the identity.
      this.#handle.pragma("schema_version");
      this.#identity = identityOf(file);
    } catch (error) {
      this.#handle.close();
      throw error;
    }
  }

  /** SQLite reports success when it commits to a file that was deleted or replaced, and the data is then lost. */
  get isInPlace(): boolean {
    return identityOf(this.#file) === this.#identity;
  }

  prepare(sql: string): BetterSqlite.Statement {
    let statement = this.#statements.get(sql);
    if (!statement) {
      statement = this.#handle.prepare(sql);
      this.#statements.set(sql, statement);
    }
    return statement;
  }

  /** Some failures, such as a full disk, have undone the transaction already. */
  rollBack(): void {
    if (this.#handle.inTransaction) this.prepare("ROLLBACK").run();
  }

  close(): void {
    this.#handle.close();
  }
}

export function fileGone(file: string): KeywardError {
  return new KeywardError(
    "store_unavailable",
    `The store ${file} was deleted, moved or replaced while in use.`,
    "Put the data directory back, or restore it from a backup. keyward then carries on without a restart.",
  );
}

function identityOf(file: string): string {
  const database = statSync(file, { throwIfNoEntry: false });
  if (!database) throw fileGone(file);
  return `${database.dev}:${database.ino}:${statSync(`${file}-wal`, { throwIfNoEntry: false })?.ino ?? ""}`;
}
