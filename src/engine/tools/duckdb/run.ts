import { join } from "node:path";
import * as z from "zod";
import type { JsonObject } from "../../../core/json.js";
import type { FailureKind, Outcome } from "../../machine/outcome.js";
import { withDeadline } from "../deadline.js";
import { type ToolError, tooLarge, toolError } from "../errors.js";
import {
  anyJson,
  flag,
  parseFields,
  positiveInteger,
  requirePackages,
  text,
  timeoutFields,
  timeoutOf,
} from "../fields.js";
import { knownBinaryCells, rememberBinaryCells } from "../sql/binary-cells.js";
import { leavesTransactionOpen, openTransaction, sqlResult, statementLabel, statementsOf } from "../sql/statements.js";
import type { ToolCall } from "../tool.js";
import { DUCKDB_PACKAGE, withoutDownloads } from "./extensions.js";
import { AMBIGUOUS_TEXT, type DuckdbResult, type DuckdbStatement } from "./messages.js";
import { DuckdbProcess } from "./process.js";
import { secretStatements } from "./secrets.js";

const DEFAULT_TIMEOUT_MS = 3_600_000;

/** DuckDB starts each message with the class of the error. */
const KINDS = new Map<string, FailureKind>([
  ["CONSTRAINT", "db_constraint"],
  ["CONNECTION", "db_connection"],
]);

const schema = z.object({
  database: text.optional(),
  db_path: text.optional(),
  params: z.array(anyJson).default([]),
  as_objects: flag.default(true),
  auto_secrets: flag.default(true),
  threads: positiveInteger.optional(),
  memory_limit: text.optional(),
  ...timeoutFields,
});

export interface DuckdbWork {
  /** A path in the sandbox, or `:memory:`. Without one, the execution's own database. */
  readonly database?: string;
  readonly options?: Readonly<Record<string, string>>;
  /** No extension may be loaded, so the SQL cannot reach the network. */
  readonly offline?: boolean;
  /** Run first, and left out of the results. */
  readonly setup?: readonly string[];
  readonly statements: readonly DuckdbStatement[];
}

export async function runDuckdb(call: ToolCall): Promise<Outcome> {
  return { status: "success", data: await runSql(call, []) };
}

/** Runs the call's SQL after its secrets and `setup`. */
export async function runSql(call: ToolCall, setup: readonly string[]): Promise<JsonObject> {
  const { params, threads, memory_limit, ...fields } = parseFields(schema, call.fields);
  const work = {
    database: fields.database ?? fields.db_path,
    options: { ...(threads && { threads: String(threads) }), ...(memory_limit && { memory_limit }) },
    setup: [...(fields.auto_secrets ? secretStatements(call) : []), ...setup],
  };
  const texts = await statementsOf(call, params);
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "The SQL" };
  const query = (binaryCells: readonly string[]): Promise<DuckdbResult[]> => {
    const statements = texts.map((sql) => ({ sql, params, binaryCells }));
    return withDeadline(deadline, (signal) =>
      queryDuckdb({ workspace: call.workspace, signal }, { ...work, statements }),
    );
  };
  // Only DuckDB knows which parameters are BLOBs. It refuses text while binding, before the statement has run.
  const results = await query([]).catch(async (error: unknown) => {
    const isText = params.length > 0 && error instanceof Error && error.message.includes(AMBIGUOUS_TEXT);
    const known = isText ? await knownBinaryCells(call, params) : [];
    if (known.length === 0) throw error;
    return query(known);
  });
  const cells = results.map(({ binaryCells }) => binaryCells);
  await rememberBinaryCells(call, cells);
  return sqlResult(results, fields.as_objects);
}

/** Runs statements in order on one connection in the execution's sandbox, and throws at the first error. */
export async function queryDuckdb(
  { workspace, signal }: Pick<ToolCall, "workspace" | "signal">,
  { database, options, offline, setup = [], statements }: DuckdbWork,
): Promise<DuckdbResult[]> {
  requirePackages("DuckDB", [DUCKDB_PACKAGE]);
  const { duckdb_extensions: extensions, tool_limits: limits } = workspace.settings;
  const loadable = offline ? undefined : extensions;
  const all = [...setup.map((sql) => ({ sql })), ...statements];
  const sandbox = await workspace.sandbox();
  const request = {
    database: database || join(sandbox.workDirectory, "execution.duckdb"),
    // DuckDB spills to disk at its own limit, which would otherwise be four fifths of the machine's memory.
    options: {
      memory_limit: `${Math.floor(sandbox.limits.memory_bytes * 0.8)}B`,
      ...options,
      ...confinement(loadable),
    },
    statements: all.map((statement) => ({ ...statement, sql: withoutDownloads(statement.sql, loadable) })),
    limit: limits.response_bytes,
  };
  const process = await workspace.shared("duckdb", () =>
    Promise.resolve(new DuckdbProcess(sandbox, extensions, workspace.reserve)),
  );
  const reply = await process.ask(request, signal);
  if (reply.tooLarge) throw tooLarge("The query's result", request.limit, "response_bytes");
  if (reply.error === undefined) {
    if (leavesTransactionOpen(statements.map(({ sql }) => sql))) throw openTransaction();
    return reply.results.slice(setup.length);
  }
  const index = reply.results.length - setup.length;
  throw duckdbError(reply.error, index < 0 ? "While connecting: " : statementLabel(index, statements.length));
}

function confinement(extensions: string | undefined): Record<string, string> {
  return {
    extension_directory: extensions ?? "/dev/null",
    autoinstall_known_extensions: "false",
    autoload_known_extensions: String(extensions !== undefined),
    allow_persistent_secrets: "false",
  };
}

function duckdbError(said: string, label: string): ToolError {
  // The excerpt of the statement can be cut in the middle of a secret, where no masker would know it.
  const message = said.replace(/\nLINE \d+:[^]*$/, "").trimEnd();
  const name = /\b([A-Z][A-Za-z]*(?: [A-Za-z]+){0,2}?) Error:/.exec(message)?.[1]?.toUpperCase().replaceAll(" ", "_");
  return toolError(KINDS.get(name ?? "") ?? "unknown", `DUCKDB_${name ?? "ERROR"}`, label + message);
}
