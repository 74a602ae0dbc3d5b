import pg from "pg";
import type { KeywardError } from "../../../core/errors.js";
import { failure } from "../../machine/outcome.js";
import { ToolError, connectionError } from "../errors.js";
import { kindOfState } from "../sql/state.js";
import type { ToolCall } from "../tool.js";
import type { PostgresLogin } from "./login.js";

const EXCERPT_RADIUS = 40;

/** Classifies an error of pg by its SQLSTATE. `label` goes before the server's message, and `place` after it. */
export function postgresError(
  error: unknown,
  login: PostgresLogin,
  label: string = "",
  place: string = "",
): ToolError | KeywardError {
  if (!(error instanceof pg.DatabaseError)) return connectionError(error, `PostgreSQL at ${login.host}:${login.port}`);
  const state = error.code ?? "XX000";
  const message = `${label}${error.message}${error.detail ? `. ${error.detail}` : ""} (SQLSTATE ${state})${place}`;
  const hint = error.hint ?? (state.startsWith("28") ? "Check the credential's user and password." : undefined);
  return new ToolError(failure(kindOfState(state), `PG_${state}`, message, hint), null, {
    pg: { code: state, sqlstate: state },
  });
}

/** The line and column that the server points at, with an excerpt. It is cut from the masked text, so it splits no secret. */
export function placeOfError(call: Pick<ToolCall, "mask">, error: unknown, statement: string): string {
  if (!(error instanceof pg.DatabaseError) || error.position === undefined) return "";
  // The server counts code points, from 1.
  const before = call.mask(
    Array.from(statement)
      .slice(0, Number(error.position) - 1)
      .join(""),
  );
  const masked = call.mask(statement);
  let at = 0;
  while (at < before.length && before[at] === masked[at]) at++;
  const lines = masked.slice(0, at).split("\n");
  const left = lines.at(-1) ?? "";
  const right = masked.slice(at, at + EXCERPT_RADIUS).replace(/[\r\n][^]*/, "");
  const shown = left.slice(-EXCERPT_RADIUS).replaceAll("\t", " ");
  return ` at line ${lines.length}, column ${Array.from(left).length + 1}:\n${shown}${right}\n${" ".repeat(shown.length)}^`;
}
