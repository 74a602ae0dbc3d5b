import { MAX_STORED_DEPTH, parseJson, stringifyJson } from "../../core/json.js";
import type { Statement } from "../database.js";
import type { ExecutionRows } from "./rows.js";
import { readValues } from "./values.js";

/**
 * Only the first reply to a command is kept: a commit with a second one fails with `conflict`, and stores none of
 * its values. The same statement can be committed again.
 */
export function saveReply(rows: ExecutionRows, commandId: string, reply: unknown): Statement {
  return saveOnce(rows, refOf(commandId), reply);
}

/** Fails with `conflict` if another statement has stored something under `ref`. */
export function saveOnce(rows: ExecutionRows, ref: string, value: unknown): Statement {
  const statement = rows.statement(
    `INSERT INTO execution_values (execution_id, ref, body) VALUES (?, ?, ?)
      ON CONFLICT (execution_id, ref) DO UPDATE SET body = excluded.body WHERE execution_values.body = excluded.body`,
    ref,
    rows.sealText(stringifyJson(value), `value ${ref}`),
  );
  return { ...statement, mustChange: true };
}

export async function readReply(rows: ExecutionRows, commandId: string): Promise<unknown> {
  const [text] = (await readValues(rows, [refOf(commandId)])).values();
  return text === undefined ? undefined : parseJson(text, MAX_STORED_DEPTH);
}

function refOf(commandId: string): string {
  return `reply ${commandId}`;
}
