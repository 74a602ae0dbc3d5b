import { setImmediate as nextTurn } from "node:timers/promises";
import { parseJson, stringifyJson } from "../../core/json.js";
import type { Statement } from "../database.js";
import type { ExecutionRows } from "./rows.js";

const STEPS_PER_QUERY = 200;

/** A step's status after an event. */
export interface StoredStep {
  readonly name: string;
  readonly eventId: number;
  readonly status: string;
  readonly result?: string;
  readonly error?: unknown;
  /** The counts of its loop. */
  readonly items?: unknown;
}

interface Row {
  readonly name: string;
  readonly event_id: number;
  readonly status: string;
  readonly result: string | null;
  readonly error: Buffer | null;
  readonly items: string | null;
}

export function saveStep(rows: ExecutionRows, { name, eventId, status, result, error, items }: StoredStep): Statement {
  return rows.statement(
    `INSERT INTO execution_steps (execution_id, name, event_id, status, result, error, items)
      VALUES (?, ?, ?, ?, ?, ?, ?)
      ON CONFLICT (execution_id, name) DO UPDATE
      SET event_id = excluded.event_id, status = excluded.status, result = excluded.result, error = excluded.error,
        items = excluded.items
      WHERE execution_steps.event_id < excluded.event_id`,
    name,
    eventId,
    status,
    result ?? null,
    error === undefined ? null : rows.seal(error, `step ${name}`),
    items === undefined ? null : stringifyJson(items),
  );
}

/** In the order in which they last changed. */
export async function readSteps(rows: ExecutionRows): Promise<StoredStep[]> {
  const sql = "SELECT * FROM execution_steps WHERE execution_id = ? AND name > ? ORDER BY name LIMIT ?";
  const found: Row[] = [];
  for (;;) {
    const page = await rows.query<Row>(sql, found.at(-1)?.name ?? "", STEPS_PER_QUERY);
    found.push(...page);
    if (page.length < STEPS_PER_QUERY) break;
    // A server reads these on the resolver's thread.
    await nextTurn();
  }
  found.sort((a, b) => a.event_id - b.event_id);
  return found.map(({ name, event_id, status, result, error, items }) => ({
    name,
    eventId: event_id,
    status,
    result: result ?? undefined,
    error: error ? rows.open(error, `step ${name}`) : undefined,
    items: items === null ? undefined : parseJson(items),
  }));
}
