import pg from "pg";
import { KeywardError } from "../../../core/errors.js";
import { type Json, VerbatimNumber, parseVerbatim, stringifyJson } from "../../../core/json.js";
import { bytesIn, fromBase64 } from "../bytes.js";
import { asText } from "../fields.js";
import { knownBinaryCells } from "../sql/binary-cells.js";
import type { ToolCall } from "../tool.js";

const ids: Readonly<Record<keyof typeof pg.types.builtins, number>> = pg.types.builtins;
const INFERRED = 0;

/** A domain stands for its base type, and an array for the type of its items. */
const DESCRIBE_TYPES = `
  SELECT b.typcategory = 'A' AS "isArray", CASE WHEN b.typcategory = 'A' THEN b.typelem ELSE b.oid END AS id
  FROM unnest($1::oid[]) WITH ORDINALITY AS given(id, n) JOIN pg_type t ON t.oid = given.id
    JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid) ORDER BY n`;

interface ParameterType {
  readonly id: number;
  readonly isArray: boolean;
}

export interface BoundParameters {
  readonly values: unknown[];
  /** The type to declare for each value. */
  readonly types: number[];
}

/** Spells each value for the type that the server expects at its place in the statement. */
export async function bind(
  call: ToolCall,
  client: pg.Client,
  sql: string,
  params: readonly Json[],
): Promise<BoundParameters> {
  if (params.length === 0) return { values: [], types: [] };
  const inferred = await parameterTypes(client, sql, []);
  const { rows } = await client.query<ParameterType>(DESCRIBE_TYPES, [inferred]);
  const binary = params.filter((_, at) => rows[at]?.id === ids.BYTEA);
  const known = new Set(await knownBinaryCells(call, binary));
  const values = params.map((value, at) => spell(value, rows[at] ?? { id: ids.TEXT, isArray: false }, at + 1, known));

  // Where nothing gives a parameter a type the server takes text, so `$1 > $2` would find 9 greater than 10.
  const types = params.map((value, at) => (inferred[at] === ids.TEXT ? ownType(value) : INFERRED));
  if (types.every((type) => type === INFERRED)) return { values, types };
  const fits = await parameterTypes(client, sql, types).then(Boolean, () => false);
  return { values, types: fits ? types : [] };
}

function ownType(value: Json): number {
  if (typeof value === "boolean") return ids.BOOL;
  if (Number.isSafeInteger(value)) return Math.abs(Number(value)) < 2 ** 31 ? ids.INT4 : ids.INT8;
  if (typeof value === "bigint") return BigInt.asIntN(64, value) === value ? ids.INT8 : ids.NUMERIC;
  return typeof value === "number" || value instanceof VerbatimNumber ? ids.NUMERIC : INFERRED;
}

function spell(value: Json, { id, isArray }: ParameterType, position: number, known: ReadonlySet<string>): unknown {
  const isJson = id === ids.JSON || id === ids.JSONB;
  const scalar = (item: Json): unknown => {
    if (item === null) return null;
    if (id === ids.BYTEA) return bytesOf(item, position, known);
    // `2.0` is a whole number, which PostgreSQL's integer types do not read.
    const isInteger = [ids.INT2, ids.INT4, ids.INT8].includes(id);
    return isInteger && item instanceof VerbatimNumber ? item.digits.replace(/\.0+$/, "") : asText(item);
  };
  const items = (item: Json): unknown =>
    isJson && item !== null ? stringifyJson(item) : Array.isArray(item) ? item.map(items) : scalar(item);
  const list = isArray && typeof value === "string" && value.startsWith("[") ? parseVerbatim(value) : value;
  if (isArray) return Array.isArray(list) ? list.map(items) : value === null ? null : asText(value);
  return scalar(value);
}

function bytesOf(value: Json, position: number, known: ReadonlySet<string>): Buffer | string {
  if (typeof value === "string" && value.startsWith("\\x")) return value;
  const bytes = typeof value === "string" ? fromBase64(value) : bytesIn(value);
  if (bytes && (typeof value !== "string" || value === "" || known.has(value))) return bytes;
  throw new KeywardError(
    "invalid_value",
    `\`$${position}\` is a bytea, and its value ${bytes ? "could be text or base64" : "is neither base64 nor \\x and hex"}.`,
    `To store text as bytes, write convert_to($${position}, 'UTF8'). For base64, write decode($${position}, 'base64').`,
  );
}

/** Asks the server to parse the statement without running it. pg has no method for that, but takes a query object. */
function parameterTypes(client: pg.Client, text: string, declared: readonly number[]): Promise<number[]> {
  return new Promise((resolve, reject) => {
    let found: number[] = [];
    const note = ({ dataTypeIDs }: { dataTypeIDs: number[] }): void => void (found = dataTypeIDs);
    const describe = {
      submit(connection: pg.Connection): void {
        connection.once("parameterDescription", note);
        connection.parse({ name: "", text, types: declared.map(String) }, true);
        connection.describe({ type: "S" }, true);
        connection.sync();
      },
      handleRowDescription: (): void => undefined,
      handleReadyForQuery: (): void => resolve(found),
      handleError(error: Error): void {
        client.connection.off("parameterDescription", note);
        reject(error);
      },
    };
    client.query(describe);
  });
}
