import * as z from "zod";
import type { Json, JsonObject } from "../../../core/json.js";
import { refuseNul } from "../child-environment.js";
import { type ToolError, configError, toolError } from "../errors.js";
import { parseFields, refuseSeveral } from "../fields.js";
import { decodeProgram, loadScript } from "../scripts/index.js";
import type { ToolCall } from "../tool.js";
import { ENCODED_SQL_FIELDS, SQL_FIELDS } from "./fields.js";
import { type Dialect, splitStatements, tokensOf } from "./split.js";

const texts = z.union([z.string().transform((one) => [one]), z.array(z.string())]);

/** What a database gave for one statement. */
export interface StatementResult {
  readonly columns: string[];
  readonly rows: Json[][];
  readonly affected: number;
}

/** The call's SQL, from `script` or whichever field holds it, one statement at a time. */
export async function statementsOf(
  call: ToolCall,
  params: readonly Json[],
  dialect: Dialect = "postgres",
): Promise<string[]> {
  const statements = (await sqlOf(call)).flatMap((sql) => splitStatements(sql, dialect));
  for (const statement of statements) refuseNul("The SQL", statement);
  if (params.length > 0 && statements.length !== 1) {
    const message = `\`params\` needs a single statement, and there are ${statements.length}.`;
    throw configError(message, "Give each statement a task of its own.");
  }
  if (params.some(Array.isArray)) refuseListAfterIn(statements[0] ?? "", params, dialect);
  return statements;
}

/** The list would be compared as one text, so `NOT IN ($1)` would hold for every row. */
function refuseListAfterIn(statement: string, params: readonly Json[], dialect: Dialect): void {
  const code = [...tokensOf(statement, dialect)].map(({ text }) => text).join(" ");
  for (const [, position] of code.matchAll(/\bin \( \$ ?(\d+) \)/gi)) {
    if (!Array.isArray(params[Number(position) - 1])) continue;
    const hint = `Write \`= ANY($${position})\`, or \`<> ALL($${position})\` for NOT IN.`;
    throw configError(`\`IN ($${position})\` takes one value, and is given a list.`, hint);
  }
}

/** The last statement's result, and every statement's under `command_<i>`. */
export function sqlResult(results: readonly StatementResult[], asObjects: boolean): JsonObject {
  const shaped = results.map((result) => shape(result, asObjects));
  return {
    ...(shaped.at(-1) ?? shape({ columns: [], rows: [], affected: 0 }, asObjects)),
    statement_count: results.length,
    ...Object.fromEntries(shaped.map((result, index) => [`command_${index}`, result])),
  };
}

/** How an error names the statement that it is about. */
export function statementLabel(index: number, total: number): string {
  return total > 1 ? `Statement ${index + 1} of ${total}: ` : "";
}

export function leavesTransactionOpen(statements: readonly string[]): boolean {
  const last = statements.findLast((sql) => /^(begin|start|commit|end|rollback|abort)\b/i.test(sql));
  // A BEGIN that holds semicolons is a block of code.
  return /^(begin|start)[^;]*$/i.test(last ?? "");
}

export function openTransaction(): ToolError {
  const message = "The SQL left a transaction open, so it was rolled back.";
  return toolError("schema", "OPEN_TRANSACTION", message, "End it with COMMIT in the same task.");
}

async function sqlOf(call: ToolCall): Promise<string[]> {
  const script = await loadScript(call);
  if (script !== undefined) return [script];
  refuseSeveral(call.fields, [...SQL_FIELDS, ...ENCODED_SQL_FIELDS]);
  const name =
    [...ENCODED_SQL_FIELDS, ...SQL_FIELDS].find((field) => (call.fields[field] ?? null) !== null) ?? "command";
  const written = parseFields(z.object({ [name]: texts }), call.fields)[name] ?? [];
  return name.endsWith("_b64") ? written.map((encoded) => decodeProgram(name, encoded)) : written;
}

/** A repeated name gets DuckDB's suffix, as in `id` and `id:1`, so that no column hides another in a row. */
export function distinctNames(names: readonly string[]): string[] {
  const taken = new Set(names);
  const repeats = new Map<string, number>();
  return names.map((name) => {
    let count = repeats.get(name);
    if (count !== undefined) while (taken.has(`${name}:${++count}`));
    repeats.set(name, count ?? 0);
    return count === undefined ? name : `${name}:${count}`;
  });
}

function shape({ columns: names, rows, affected }: StatementResult, asObjects: boolean): JsonObject {
  const columns = distinctNames(names);
  const toObject = (row: Json[]): JsonObject => Object.fromEntries(columns.map((name, at) => [name, row[at] ?? null]));
  return {
    status: "success",
    columns,
    rows: asObjects ? rows.map(toObject) : rows,
    row_count: columns.length > 0 ? rows.length : affected,
    affected_rows: affected,
  };
}
