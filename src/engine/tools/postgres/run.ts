import type pg from "pg";
import * as z from "zod";
import { type Json } from "../../../core/json.js";
import type { Outcome } from "../../machine/outcome.js";
import { soleCredential } from "../credentials.js";
import { withDeadline } from "../deadline.js";
import { configError, tooLarge } from "../errors.js";
import { anyJson, flag, parseFields, timeoutFields, timeoutOf } from "../fields.js";
import { meter } from "../reply-budget.js";
import { rememberBinaryCells } from "../sql/binary-cells.js";
import { tokensOf } from "../sql/split.js";
import { type StatementResult, sqlResult, statementLabel, statementsOf } from "../sql/statements.js";
import type { ToolCall } from "../tool.js";
import { bind } from "./bind.js";
import { limitReceived, withConnection } from "./connection.js";
import { placeOfError, postgresError } from "./errors.js";
import { postgresLogin } from "./login.js";
import { exactTypes } from "./types.js";

const DEFAULT_TIMEOUT_MS = 600_000;
/** `bytea`, and an array of it. */
const BINARY_TYPES = [17, 1001];

const schema = z.object({
  params: z.array(anyJson).default([]),
  as_objects: flag.default(true),
  schema: z.string().optional(),
  ...timeoutFields,
});

export async function runPostgres(call: ToolCall): Promise<Outcome> {
  const fields = parseFields(schema, call.fields);
  const statements = await statementsOf(call, fields.params);
  if (statements.some(copiesToClient)) {
    throw configError("`COPY ... TO STDOUT` has nowhere to write.", "Use a SELECT, or a `transfer` for many rows.");
  }
  const login = await postgresLogin(call, call.fields, soleCredential(call));
  const { workspace } = call;
  const limit = workspace.settings.tool_limits.response_bytes;
  const reservation = workspace.reserve();
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "The SQL", reservation };

  const results = await withDeadline(deadline, (signal, abort) =>
    withConnection({ workspace, signal, searchPath: fields.schema }, login, async (client) => {
      const stopCounting = limitReceived(client, limit, () =>
        abort(tooLarge("The query's result", limit, "response_bytes")),
      );
      const stopMetering = meter(client.connection.stream, reservation, (error) => {
        abort(error);
        client.connection.stream.destroy();
      });
      const show = ({ severity, message }: { severity?: string; message?: string }): void =>
        call.output("stderr", Buffer.from(`${severity}:  ${message}\n`));
      client.on("notice", show);
      const finished: StatementResult[] = [];
      try {
        for (const [index, statement] of statements.entries()) {
          signal.throwIfAborted();
          const result = await execute(call, client, statement, fields.params).catch((error: unknown) => {
            const label = statementLabel(index, statements.length);
            throw postgresError(error, login, label, placeOfError(call, error, statement));
          });
          finished.push(result);
        }
      } finally {
        client.off("notice", show);
        stopMetering();
      }
      stopCounting();
      return finished;
    }),
  );
  return { status: "success", data: sqlResult(results, fields.as_objects) };
}

async function execute(
  call: ToolCall,
  client: pg.PoolClient,
  text: string,
  params: readonly Json[],
): Promise<StatementResult> {
  const { values, types } = await bind(call, client, text, params);
  // pg reads `types` twice: as the list of the parameters' types, and for the parsers of the result.
  const answer = await client.query<Json[]>({
    text,
    values,
    types: Object.assign(types, exactTypes),
    rowMode: "array",
  });
  // With `standard_conforming_strings` off, the server can see several statements where keyward saw one.
  const { fields, rows, rowCount, command } = [answer].flat().at(-1) ?? answer;
  const binary = fields.flatMap(({ dataTypeID }, at) =>
    BINARY_TYPES.includes(dataTypeID) ? [rows.map((row) => row[at])] : [],
  );
  await rememberBinaryCells(call, binary);
  const onlyRead = ["SELECT", "FETCH"].includes(command) && fields.length > 0;
  return { columns: fields.map(({ name }) => name), rows, affected: onlyRead ? 0 : (rowCount ?? 0) };
}

function copiesToClient(statement: string): boolean {
  if (!/^copy\b/i.test(statement)) return false;
  return /\bto stdout\b/i.test([...tokensOf(statement, "postgres")].map(({ text }) => text).join(" "));
}
