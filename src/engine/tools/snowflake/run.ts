import * as z from "zod";
import type { JsonObject } from "../../../core/json.js";
import type { Failure, Outcome } from "../../machine/outcome.js";
import { withDeadline } from "../deadline.js";
import { configError } from "../errors.js";
import { anyJson, parseFields, timeoutFields, timeoutOf } from "../fields.js";
import { byteBudget } from "../payload.js";
import { distinctNames, leavesTransactionOpen, statementLabel, statementsOf } from "../sql/statements.js";
import type { ToolCall } from "../tool.js";
import { StatementError } from "./api.js";
import { type ResultSet, type SnowflakeSession, type SnowflakeStatement, withSnowflake } from "./session.js";
import { cellValue } from "./values.js";

const DEFAULT_TIMEOUT_MS = 3_600_000;

/** Each request has a session of its own, so these work only in a request with the statements that depend on them. */
const NEEDS_SESSION =
  /^(use|set|unset|commit|rollback|start|begin(?![^;]*;)|alter\s+session|create\s+(or\s+replace\s+)?((local|global)\s+)?(temp|temporary|volatile))\b/i;
/** These change the session's database or schema, may run anything, or read an earlier statement's result. */
const USES_SESSION =
  /^((create|drop|undrop)\s+(or\s+\w+\s+)?(transient\s+)?(database|schema)|call|execute\s+immediate|declare|begin)\b|\b(last_query_id|result_scan)\b/i;
const CHANGES = ["numRowsInserted", "numRowsUpdated", "numRowsDeleted"];

const schema = z.object({ params: z.array(anyJson).default([]), ...timeoutFields });

export async function runSnowflake(call: ToolCall): Promise<Outcome> {
  const { params, ...fields } = parseFields(schema, call.fields);
  const statements = await statementsOf(call, params, "snowflake");
  if (leavesTransactionOpen(statements)) {
    throw configError("The SQL would leave a transaction open.", "End it with COMMIT in the same task.");
  }
  const requests = statements.some((sql) => NEEDS_SESSION.test(sql) || USES_SESSION.test(sql))
    ? [{ sql: statements.join(";\n"), params, count: statements.length }]
    : statements.map((sql) => ({ sql, params }));
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "The SQL" };
  const spend = byteBudget(call, "The query's result");
  return withDeadline(deadline, (signal) =>
    withSnowflake({ ...call, signal }, (session) => runAll(session, requests, spend)),
  );
}

/** The first failure stops the rest, so that a DELETE never follows a failed copy. */
async function runAll(
  session: SnowflakeSession,
  requests: readonly SnowflakeStatement[],
  spend: (bytes: number) => void,
): Promise<Outcome> {
  const results: JsonObject[] = [];
  let error: Failure | undefined;
  for (const [index, request] of requests.entries()) {
    try {
      const whole = await session.execute(request);
      if (!whole.statementHandles) results.push(await shape(session, whole, spend));
      for (const handle of whole.statementHandles ?? []) {
        results.push(await shape(session, await session.resultOf(handle), spend));
      }
    } catch (thrown) {
      if (!(thrown instanceof StatementError)) throw thrown;
      results.push({ status: "error", error: thrown.message });
      error = { ...thrown.failure, message: statementLabel(index, requests.length) + thrown.message };
      break;
    }
  }
  const { result: rows = [], columns = [], row_count = 0 } = results.at(-1) ?? {};
  const each = Object.fromEntries(results.map((result, index) => [`statement_${index}`, result]));
  const data = { rows, columns, row_count, statement_count: results.length, ...each };
  return error ? { status: "error", hard: true, error, data } : { status: "success", data };
}

async function shape(session: SnowflakeSession, set: ResultSet, spend: (bytes: number) => void): Promise<JsonObject> {
  const { rowType } = set.resultSetMetaData;
  const columns = distinctNames(rowType.map(({ name }) => name));
  const recordOf = (row: readonly (string | null)[]): JsonObject =>
    Object.fromEntries(rowType.map(({ name, type }, at) => [columns[at] ?? name, cellValue(type, row[at] ?? null)]));
  const result: JsonObject[] = [];
  for await (const rows of session.partitions(set)) {
    spend(Buffer.byteLength(JSON.stringify(rows)));
    for (const row of rows) result.push(recordOf(row));
  }
  const changed = CHANGES.map((name) => set.stats?.[name]).filter((count) => typeof count === "number");
  const row_count = changed.length > 0 ? changed.reduce((sum, count) => sum + count) : result.length;
  return { status: "success", row_count, result, columns };
}
