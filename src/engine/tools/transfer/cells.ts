import { KeywardError } from "../../../core/errors.js";
import { type Json, parseVerbatim, stringifyJson } from "../../../core/json.js";
import { bytesIn, fromBase64 } from "../bytes.js";
import { type Nested, splitArray } from "../postgres/types.js";
import { isoTimestamp } from "../sql/values.js";
import type { CellType, Column, Row, Rows } from "./rows.js";

/** What a target's column takes. `plain` is any text that its database reads as that type, and `iso` is stricter about times. */
export interface ColumnFormat {
  readonly takes: "plain" | "iso" | "bytes" | "json";
  /** It is a PostgreSQL array of these. */
  readonly isArray?: boolean;
}

type Convert = (cell: string) => string;

/** Converts each cell to the format of the target column at its position. */
export async function* convertRows(
  { columns, batches }: Rows,
  formats: readonly ColumnFormat[],
): AsyncGenerator<Row[]> {
  const changes = columns.flatMap((column, at) => {
    const convert = converter(column, formats[at] ?? { takes: "plain" });
    return convert ? [{ at, convert }] : [];
  });
  for await (const batch of batches) {
    for (const { at, convert } of changes) {
      for (const row of batch) if (typeof row[at] === "string") row[at] = convert(row[at]);
    }
    yield batch;
  }
}

/** Undefined where the cell can go as it is. */
function converter({ name, type, isArray }: Column, format: ColumnFormat): Convert | undefined {
  if (isArray) return format.isArray ? undefined : (cell) => jsonOfArray(splitArray(cell), type);
  if (format.isArray)
    return type === "json" || type === "value" ? (cell) => arrayOfJson(name, cell, format) : undefined;
  if (format.takes === "json")
    return ["text", "json", "value"].includes(type) ? undefined : (cell) => jsonOf(cell, type);
  if (format.takes === "bytes" && type !== "bytes") {
    return type === "value" ? (cell) => bytesOfBase64(name, unquoted(cell)) : (cell) => bytesOf(Buffer.from(cell));
  }
  if (type === "bytes") return format.takes === "bytes" ? undefined : base64Of;
  if (type === "timestamp") return format.takes === "iso" ? isoTimestamp : undefined;
  if (type === "boolean") return (cell) => jsonOf(cell, type);
  return type === "value" ? unquoted : undefined;
}

function jsonOf(cell: string, type: CellType): string {
  if (type === "json" || (type === "number" && /\d$/.test(cell))) return cell;
  if (type === "boolean") return cell.startsWith("t") ? "true" : "false";
  return JSON.stringify(type === "bytes" ? base64Of(cell) : type === "timestamp" ? isoTimestamp(cell) : cell);
}

function jsonOfArray(items: Nested, type: CellType): string {
  if (items === null) return "null";
  return Array.isArray(items) ? `[${items.map((item) => jsonOfArray(item, type)).join(",")}]` : jsonOf(items, type);
}

function arrayOfJson(name: string, cell: string, { takes }: ColumnFormat): string {
  const literal = (items: readonly Json[]): string => `{${items.map(itemOf).join(",")}}`;
  const itemOf = (item: Json): string => {
    if (item === null) return "NULL";
    if (Array.isArray(item) && takes !== "json") return literal(item);
    const text = typeof item === "string" && takes !== "json" ? item : stringifyJson(item);
    return `"${(takes === "bytes" ? bytesOfBase64(name, text) : text).replace(/["\\]/g, "\\$&")}"`;
  };
  const value = parseVerbatim(cell);
  return Array.isArray(value) ? literal(value) : unquoted(cell);
}

function unquoted(json: string): string {
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}

function base64Of(cell: string): string {
  return Buffer.from(cell.slice("\\x".length), "hex").toString("base64");
}

function bytesOf(bytes: Buffer): string {
  return `\\x${bytes.toString("hex")}`;
}

function bytesOfBase64(name: string, text: string): string {
  const bytes = text.startsWith("{")
    ? bytesIn(parseVerbatim(text))
    : fromBase64(text.padEnd(4 * Math.ceil(text.length / 4), "="));
  if (bytes) return bytesOf(bytes);
  const message = `A value for the binary column \`${name}\` is not base64.`;
  throw new KeywardError("invalid_value", message, "Encode it, or send it to a text column.");
}
