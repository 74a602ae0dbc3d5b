import { KeywardError } from "../../../core/errors.js";
import { type Json, isObject, mapValues, parseVerbatim, stringifyJson } from "../../../core/json.js";
import { fromBase64 } from "../bytes.js";
import { asText } from "../fields.js";

// Inside a list or structure, DuckDB's JSON conversion rounds the numbers of a JSON value and escapes a BLOB.
// So those cross it as VARCHAR, and are converted here.

type Change = (value: Json) => Json;
type LeafChanges = ReadonlyMap<string, Change>;

const QUOTED = String.raw`"(?:[^"]|"")*"|'(?:[^']|'')*'`;
const CARRIED_LEAF = new RegExp(String.raw`${QUOTED}|\b(JSON|BLOB)(?=[,)[])`, "g");
const SEPARATOR = new RegExp(`${QUOTED}|[(),]`, "g");

export const FROM_DUCKDB: LeafChanges = new Map<string, Change>([
  ["JSON", (text) => parseVerbatim(asText(text)) ?? null],
  ["BLOB", (text) => Buffer.from(asText(text).replace(/\\x(..)/g, byteOf), "latin1").toString("base64")],
]);

export const TO_DUCKDB: LeafChanges = new Map<string, Change>([
  ["JSON", (value) => stringifyJson(value)],
  ["VARCHAR", asText],
  ["BLOB", escapedBytes],
]);

/** The type with VARCHAR for each JSON and BLOB inside it. */
export function carrierOf(type: string): string {
  return type.replace(CARRIED_LEAF, (token, leaf?: string) => (leaf ? "VARCHAR" : token));
}

/** Changes, in place, the cells of the columns whose declared types have such leaves inside them. */
export function changeNested(rows: (string | null)[][], types: readonly string[], leaves: LeafChanges): void {
  for (const [at, type] of types.entries()) {
    const change = leaves.has(type) ? undefined : changeOf(type, leaves);
    if (!change) continue;
    for (const row of rows) {
      const value = parseVerbatim(row[at] ?? "");
      if (value !== undefined) row[at] = stringifyJson(change(value));
    }
  }
}

/** Undefined where nothing changes. A value of another shape is left for DuckDB to refuse. */
function changeOf(type: string, leaves: LeafChanges): Change | undefined {
  const itemType = /^(.*)\[\d*\]$/s.exec(type)?.[1];
  if (itemType !== undefined) {
    const change = changeOf(itemType, leaves);
    return change && ((value) => (Array.isArray(value) ? value.map(change) : value));
  }
  const [, kind, inside = ""] = /^(STRUCT|MAP)\((.*)\)$/s.exec(type) ?? [];
  if (kind === "MAP") {
    const change = changeOf(partsOf(inside)[1] ?? "", leaves);
    return change && ((value) => (isObject(value) ? mapValues(value, change) : value));
  }
  if (kind === "STRUCT") {
    const changes = new Map(
      partsOf(inside).map((entry) => {
        const [, quoted, bare, entryType = ""] = /^(?:"((?:[^"]|"")*)"|(\S+)) (.*)$/s.exec(entry) ?? [];
        return [quoted?.replaceAll('""', '"') ?? bare, changeOf(entryType, leaves)];
      }),
    );
    if (![...changes.values()].some(Boolean)) return undefined;
    return (value) => (isObject(value) ? mapValues(value, (item, key) => (changes.get(key) ?? same)(item)) : value);
  }
  const change = leaves.get(type);
  return change && ((value) => (value === null ? null : change(value)));
}

/** Splits at the commas that are outside quotes and parentheses. */
function partsOf(list: string): string[] {
  const parts: string[] = [];
  let [depth, start] = [0, 0];
  for (const { 0: token, index } of list.matchAll(SEPARATOR)) {
    depth += Number(token === "(") - Number(token === ")");
    if (token !== "," || depth > 0) continue;
    parts.push(list.slice(start, index).trim());
    start = index + 1;
  }
  return [...parts, list.slice(start).trim()];
}

function same(value: Json): Json {
  return value;
}

function byteOf(_escape: string, hex: string): string {
  return String.fromCharCode(parseInt(hex, 16));
}

function escapedBytes(value: Json): string {
  const bytes = typeof value === "string" ? fromBase64(value) : undefined;
  if (bytes) return bytes.toString("hex").replace(/../g, "\\x$&");
  throw new KeywardError(
    "invalid_value",
    "A value for a nested BLOB is not base64.",
    "Encode it, or store it as text.",
  );
}
