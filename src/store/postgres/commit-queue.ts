import { randomUUID } from "node:crypto";
import type pg from "pg";
import { KeywardError } from "../../core/errors.js";
import type { Statement } from "../database.js";
import { rowConflict } from "../statements.js";
import { sqlState, toQuery } from "./connections.js";

export const MARKS_TABLE = "commit_marks";

export const CREATE_MARKS = `CREATE TABLE IF NOT EXISTS ${MARKS_TABLE} (
  lane TEXT PRIMARY KEY, number BIGINT NOT NULL, marked_at TIMESTAMPTZ NOT NULL DEFAULT now())`;

// The server or the role may have been set to acknowledge commits before they are on disk.
const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED;
  SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`;

const MARK = `INSERT INTO ${MARKS_TABLE} (lane, number) VALUES (?, ?)
  ON CONFLICT (lane) DO UPDATE SET number = excluded.number, marked_at = now()
  WHERE ${MARKS_TABLE}.number < excluded.number`;

/** A unique key, or a table or type that another process created at the same moment. */
const CONFLICTS = new Set(["23505", "42P07", "42710"]);

/**
 * Commits one transaction after another, each at most once however often it is tried.
 * When a connection dies during COMMIT, nobody knows whether it took effect. So every transaction
 * writes its number to this queue's row, and a retry that finds its number there is skipped.
 */
export class CommitQueue {
  readonly name = randomUUID();
  #number = 0;

  /** The returned function may be called again, on another connection, after any failure. */
  transaction(statements: readonly Statement[]): (client: pg.ClientBase) => Promise<number[]> {
    const mark = toQuery(MARK, [this.name, ++this.#number]);
    let changes: number[] = [];
    return async (client) => {
      await client.query(BEGIN);
      const isFirst = (await client.query(mark)).rowCount === 1;
      if (isFirst) changes = await apply(client, statements);
      await client.query("COMMIT");
      return changes;
    };
  }
}

export function asConflict(error: unknown): KeywardError | undefined {
  if (error instanceof KeywardError) return error;
  return CONFLICTS.has(sqlState(error) ?? "") ? rowConflict() : undefined;
}

async function apply(client: pg.ClientBase, statements: readonly Statement[]): Promise<number[]> {
  const changes: number[] = [];
  for (const { sql, params, mustChange } of statements) {
    const changed = (await client.query(toQuery(sql, params))).rowCount ?? 0;
    if (mustChange && changed === 0) throw rowConflict();
    changes.push(changed);
  }
  return changes;
}
