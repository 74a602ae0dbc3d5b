import { didYouMean } from "../../../core/suggest.js";
import { configError } from "../errors.js";
import { identifier } from "../sql/names.js";
import { type Dialect, splitStatements, tokensOf } from "../sql/split.js";
import type { Column, Table } from "./rows.js";

/** The column of a staging table that numbers its rows in the order of the source. */
export const POSITION = "keyward_position";

interface Named {
  readonly name: string;
}

/** The one that has this name, or else the only one that has it in another case. */
export function findColumn<T extends Named>(columns: readonly T[], name: string, side: "source" | "target"): T {
  const alike = columns.filter((column) => column.name.toLowerCase() === name.toLowerCase());
  const exact = alike.filter((column) => column.name === name);
  const [found, another] = exact.length > 0 ? exact : alike;
  if (found && !another) return found;
  const names = columns.map((column) => column.name);
  if (found) throw configError(`The ${side} has several columns named \`${name}\`.`, "Give each a name of its own.");
  throw configError(
    `The ${side} has no column \`${name}\`.`,
    didYouMean(name, names) ?? `Choose the columns with \`target.mapping\`. The ${side} has: ${names.join(", ")}.`,
  );
}

/** The target's columns that the rows go to, in the rows' order, and the quoted names of those that identify a row. */
export function matchColumns<T extends Named & { readonly isKey: boolean }>(
  present: readonly T[],
  given: readonly Column[],
  { mode, key }: Table,
): { columns: T[]; keys: string[] } {
  const find = (name: string): T => findColumn(present, name, "target");
  const keys = mode === "upsert" ? (key?.map(find) ?? present.filter(({ isKey }) => isKey)) : [];
  if (mode === "upsert" && keys.length === 0) {
    throw configError("`upsert` needs a key, and the target has no primary key.", "Name its columns in `target.key`.");
  }
  // An empty list of records names no column, and any will do to write no rows.
  const columns = given.length > 0 ? given.map(({ name }) => find(name)) : keys.length > 0 ? keys : present.slice(0, 1);
  const twice = columns.find((column, at) => columns.indexOf(column) !== at);
  if (twice) throw configError(`Two columns go to \`${twice.name}\`.`, "Choose one with `target.mapping`.");
  const absent = keys.find((column) => !columns.includes(column));
  if (absent) throw configError(`The rows lack the key \`${absent.name}\`.`, "Add it to the query or the mapping.");
  return { columns, keys: quoted(keys) };
}

export function quoted(columns: readonly Named[]): string[] {
  return columns.map(({ name }) => identifier(name));
}

/** Selects the rows of `staged`. Of those with the same key the last wins, and a null equals no other. */
export function latestRows(staged: string, names: readonly string[], keys: readonly string[]): string {
  if (keys.length === 0) return `SELECT ${names.join(", ")} FROM ${staged}`;
  const rank = `row_number() OVER (PARTITION BY ${keys.join(", ")} ORDER BY ${POSITION} DESC) AS keyward_rank`;
  const kept = ["keyward_rank = 1", ...keys.map((key) => `${key} IS NULL`)].join(" OR ");
  return `SELECT ${names.join(", ")} FROM (SELECT *, ${rank} FROM ${staged}) AS ranked WHERE ${kept}`;
}

/** For PostgreSQL and DuckDB. Without keys, nothing. */
export function onConflict(names: readonly string[], keys: readonly string[]): string {
  if (keys.length === 0) return "";
  const changes = names.filter((name) => !keys.includes(name)).map((name) => `${name} = excluded.${name}`);
  return `ON CONFLICT (${keys.join(", ")}) DO ${changes.length > 0 ? `UPDATE SET ${changes.join(", ")}` : "NOTHING"}`;
}

export function soleStatement(field: string, sql: unknown, dialect: Dialect): string {
  const [statement, another] = typeof sql === "string" && !sql.includes("\0") ? splitStatements(sql, dialect) : [];
  if (statement !== undefined && another === undefined) return statement;
  throw configError(`\`${field}\` must be one statement.`, "Run any others in a step of their own.");
}

/** `target.query` with the database's own placeholders for each `%s` outside quotes and comments. */
export function rowStatement(query: string, dialect: Dialect): string {
  const sql = soleStatement("target.query", query, dialect);
  const marks = [...tokensOf(sql, dialect)].filter(({ start }) => /^%s\b/.test(sql.slice(start, start + 3)));
  return marks.reduceRight(
    (text, { start }, at) =>
      text.slice(0, start) + (dialect === "snowflake" ? "?" : `$${at + 1}`) + text.slice(start + 2),
    sql,
  );
}
