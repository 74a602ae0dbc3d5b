import { existsSync } from "node:fs";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../core/duration.js";
import { KeywardError, systemCode } from "../../core/errors.js";
import { retry } from "../../core/retry.js";
import type { Database, SqlValue, Statement } from "../database.js";
import { createPrivateFile } from "../files.js";
import { rowConflict, storeClosed } from "../statements.js";
import { SqliteConnection, fileGone } from "./connection.js";
import { giveWay, noteLockedOut } from "./right-of-way.js";

const LONGEST_PAUSE_MS = 8;
/** Another process that is busy frees the lock for under a millisecond at a time, so the first tries for it come that often. */
const QUICK_TRIES = 100;
const PAUSE_FOR_OTHERS_MS = 2;

interface Commit {
  readonly statements: readonly Statement[];
  readonly deadline: number;
  readonly resolve: (changes: number[]) => void;
  readonly reject: (error: KeywardError) => void;
}

export function openSqlite(file: string, timeout: number): Database {
  // SQLite gives its side files the permissions of this one.
  if (!existsSync(file)) createPrivateFile(file, "");
  return new SqliteDatabase(file, timeout);
}

class SqliteDatabase implements Database {
  readonly dialect = "sqlite";
  readonly #file: string;
  readonly #timeout: number;
  #connection: SqliteConnection | undefined;
  #waiting: Commit[] = [];
  #writing: Promise<void> | undefined;
  /** The last of the commits with large rows, which go one after another. */
  #inSteps: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor(file: string, timeout: number) {
    this.#file = file;
    this.#timeout = timeout;
  }

  async query<Row>(sql: string, params: readonly SqlValue[] = []): Promise<Row[]> {
    const read = (): Row[] => this.#connect().prepare(sql).all(params) as Row[];
    try {
      return await retry(read, { retryIf: isLocked, withinMs: this.#timeout, pauseMs: LONGEST_PAUSE_MS });
    } catch (error) {
      throw this.#explain(error);
    }
  }

  commit(statements: readonly Statement[]): Promise<number[]> {
    if (!statements.some(({ ahead }) => ahead)) return this.#enqueue(statements);
    const committing = this.#inSteps.then(() => this.#commitInSteps(statements));
    this.#inSteps = committing.catch(() => undefined);
    return committing;
  }

  async #commitInSteps(statements: readonly Statement[]): Promise<number[]> {
    const early: number[] = [];
    for (const statement of statements.filter(({ ahead }) => ahead)) {
      early.push(...(await this.#enqueue([statement])));
      await sleep(PAUSE_FOR_OTHERS_MS);
    }
    const rest = await this.#enqueue(statements.filter(({ ahead }) => !ahead));
    return statements.map(({ ahead }) => (ahead ? early : rest).shift() ?? 0);
  }

  #enqueue(statements: readonly Statement[]): Promise<number[]> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ statements, deadline: performance.now() + this.#timeout, resolve, reject });
      this.#writing ??= this.#writeWaiting();
    });
  }

  reserve(): Promise<boolean> {
    return Promise.resolve(true);
  }

  async tables(): Promise<string[]> {
    const rows = await this.query<{ name: string }>(
      "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid",
    );
    return rows.map(({ name }) => name);
  }

  async close(): Promise<void> {
    await this.#inSteps;
    await this.#writing;
    this.#closed = true;
    this.#disconnect();
  }

  /** A missing file is not created again: an empty store would hide the loss of the evidence. */
  #connect(): SqliteConnection {
    if (this.#closed) throw storeClosed();
    if (this.#connection?.isInPlace) return this.#connection;
    this.#disconnect();
    return (this.#connection = new SqliteConnection(this.#file));
  }

  #disconnect(): void {
    this.#connection?.close();
    this.#connection = undefined;
  }

  async #writeWaiting(): Promise<void> {
    await nextTurn();
    let tries = 0;
    while (this.#waiting.length > 0) {
      const group = this.#waiting;
      this.#waiting = [];
      try {
        giveWay();
        this.#write(group);
      } catch (error) {
        const now = performance.now();
        for (const commit of group) {
          if (isLocked(error) && now < commit.deadline) this.#waiting.push(commit);
          else commit.reject(this.#explain(error));
        }
      }
      noteLockedOut(this.#waiting.length > 0);
      if (this.#waiting.length > 0) await sleep(++tries <= QUICK_TRIES ? 1 : Math.random() * LONGEST_PAUSE_MS);
    }
    this.#writing = undefined;
  }

  #write(group: readonly Commit[]): void {
    const connection = this.#connect();
    let results: (number[] | KeywardError)[];
    connection.prepare("BEGIN IMMEDIATE").run();
    try {
      results = group.map(({ statements }) =>
        group.length === 1 ? apply(connection, statements) : this.#applyInSavepoint(connection, statements),
      );
      connection.prepare("COMMIT").run();
    } catch (error) {
      connection.rollBack();
      throw error;
    }
    if (!connection.isInPlace) throw fileGone(this.#file);
    results.forEach((result, index) => {
      if (result instanceof KeywardError) group[index]?.reject(result);
      else group[index]?.resolve(result);
    });
  }

  /** Rolls back only the commit that failed, so that the rest of its group is still written. */
  #applyInSavepoint(connection: SqliteConnection, statements: readonly Statement[]): number[] | KeywardError {
    let result: number[] | KeywardError;
    connection.prepare("SAVEPOINT one").run();
    try {
      result = apply(connection, statements);
    } catch (error) {
      if (/^SQLITE_(FULL|IOERR|NOMEM|CORRUPT)/.test(systemCode(error) ?? "")) throw error;
      connection.prepare("ROLLBACK TO one").run();
      result = this.#explain(error);
    }
    connection.prepare("RELEASE one").run();
    return result;
  }

  #explain(error: unknown): KeywardError {
    if (error instanceof KeywardError) return error;
    const code = systemCode(error);
    if (code === "SQLITE_CONSTRAINT_PRIMARYKEY" || code === "SQLITE_CONSTRAINT_UNIQUE") return rowConflict();
    if (!existsSync(this.#file)) return fileGone(this.#file);
    // SQLite's messages name tables and columns, never the values that were bound.
    const cause = isLocked(error)
      ? `another process has held its lock for ${formatDuration(this.#timeout)}`
      : (error as Error).message;
    return new KeywardError("store_unavailable", `The store ${this.#file} cannot be used: ${cause}.`);
  }
}

function apply(connection: SqliteConnection, statements: readonly Statement[]): number[] {
  return statements.map(({ sql, params = [], mustChange }) => {
    // Arguments are bound much faster than the items of an array.
    const { changes } = connection.prepare(sql).run(...params);
    if (mustChange && changes === 0) throw rowConflict();
    return changes;
  });
}

function isLocked(error: unknown): boolean {
  return /^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(systemCode(error) ?? "");
}
