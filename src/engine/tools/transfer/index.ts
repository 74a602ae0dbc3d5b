import { type Json, type JsonObject, isObject } from "../../../core/json.js";
import type { Finding, Path } from "../../../core/problems.js";
import { listed } from "../../../core/suggest.js";
import { checkWord } from "../choices.js";
import { DUCKDB_PACKAGE } from "../duckdb/extensions.js";
import {
  TIMEOUT_FIELDS,
  asText,
  isUnrendered,
  needsPackages,
  nested,
  refuseFirst,
  requirePackages,
} from "../fields.js";
import { REQUEST_FIELDS, VERBATIM_REQUEST_FIELDS } from "../http/index.js";
import { POSTGRES_CONNECTION_FIELDS } from "../postgres/index.js";
import { SNOWFLAKE_CONNECTION_FIELDS } from "../snowflake/index.js";
import type { Tool } from "../tool.js";
import { MODES, SOURCE_TYPES, TARGET_TYPES, typeOf } from "./words.js";

const DIRECTIONS = ["sf_to_pg", "pg_to_sf"];
const REPLACES_BY_QUERY: Finding = {
  path: ["mode"],
  message: "`replace` cannot go with `target.query`.",
  hint: "Name a `target.table` instead.",
};
const KEY_WITHOUT_UPSERT: Finding = {
  path: ["target", "key"],
  message: "`target.key` applies only to `upsert`, and the default mode is `append`.",
  hint: "Add `mode: upsert`, or remove the key.",
};

/** The fields that only some types of end read. */
const FIELDS_BY_TYPE: Readonly<Record<string, readonly string[]>> = {
  postgres: ["query", ...POSTGRES_CONNECTION_FIELDS],
  snowflake: ["query", ...SNOWFLAKE_CONNECTION_FIELDS],
  duckdb: ["query", "database", "db_path"],
  http: [...REQUEST_FIELDS, "data_path"],
};
const { http: HTTP_FIELDS = [], ...DATABASE_FIELDS } = FIELDS_BY_TYPE;
const END_FIELDS = ["type", "tool", "kind", "auth", "credential", ...new Set(Object.values(DATABASE_FIELDS).flat())];
const FIELDS = [
  ...["mode", "chunk_size", ...TIMEOUT_FIELDS],
  ...nested("source", [...END_FIELDS, ...HTTP_FIELDS]),
  ...nested("target", [...END_FIELDS, "table", "key", "mapping"]),
];

export const transfer: Tool = {
  kind: "transfer",
  fields: FIELDS,
  verbatim: VERBATIM_REQUEST_FIELDS.map((name) => `source.${name}`),
  programs: { "source.query": "sql", "target.query": "sql" },
  authPaths: ["source", "target"].flatMap((side) => [
    [side, "auth"],
    [side, "credential"],
  ]),
  check: (fields) => [...check(fields, isUnrendered), ...needsPackages("DuckDB", packagesOf(fields))],
  async run(call) {
    refuseFirst(check(call.fields, () => false));
    requirePackages("DuckDB", packagesOf(call.fields));
    return (await import("./run.js")).runTransfer(call);
  },
};

/** A `transfer` whose two types follow from its `direction`. */
export const snowflakeTransfer: Tool = {
  ...transfer,
  kind: "snowflake_transfer",
  fields: [...FIELDS, "direction"],
  check: (fields) => [...checkDirection(fields, isUnrendered), ...check(withTypes(fields), isUnrendered)],
  async run(call) {
    refuseFirst(checkDirection(call.fields, () => false));
    return transfer.run({ ...call, fields: withTypes(call.fields) });
  },
};

/** Whether a value is not known yet. */
type Pending = (value: Json) => boolean;

function packagesOf({ source, target }: JsonObject): string[] {
  return [source, target].some((side) => isObject(side) && typeOf(side) === "duckdb") ? [DUCKDB_PACKAGE] : [];
}

function withTypes(fields: JsonObject): JsonObject {
  const [from, to] = fields.direction === "pg_to_sf" ? ["postgres", "snowflake"] : ["snowflake", "postgres"];
  const typed = (side: Json = null, type: Json = null): Json => (isObject(side) ? { ...side, type } : side);
  return { ...fields, source: typed(fields.source, from), target: typed(fields.target, to) };
}

function checkDirection({ direction = null }: JsonObject, pending: Pending): Finding[] {
  return oneOf(["direction"], direction, DIRECTIONS, pending);
}

function check(fields: JsonObject, pending: Pending): Finding[] {
  const { mode = null, target } = fields;
  const replacesByQuery = mode === "replace" && isObject(target) && (target.query ?? null) !== null;
  return [
    ...checkSide("source", fields.source ?? null, SOURCE_TYPES, pending),
    ...checkSide("target", target ?? null, TARGET_TYPES, pending),
    ...oneOf(["mode"], mode ?? "append", MODES, pending),
    ...(isObject(target) && (target.key ?? null) !== null && mode === null ? [KEY_WITHOUT_UPSERT] : []),
    ...(replacesByQuery ? [REPLACES_BY_QUERY] : []),
  ];
}

function checkSide(name: "source" | "target", side: Json, types: readonly string[], pending: Pending): Finding[] {
  if (pending(side)) return [];
  if (!isObject(side)) {
    const hint = `Add \`${name}\`, a mapping with \`type\`, \`auth\` and \`${name === "source" ? "query" : "table"}\`.`;
    return [{ path: [], message: `This tool has no \`${name}\`.`, hint }];
  }
  const type = typeOf(side);
  const unknown = oneOf([name, "type"], type, types, pending);
  if (unknown.length > 0 || pending(type)) return unknown;
  const own = FIELDS_BY_TYPE[asText(type)] ?? [];
  const stray = Object.values(FIELDS_BY_TYPE)
    .flat()
    .find((key) => !own.includes(key) && (side[key] ?? null) !== null && !pending(side[key] ?? null));
  if (stray !== undefined) {
    const hint = `Remove it. This type reads: ${listed(own)}.`;
    return [
      { path: [name, stray], message: `\`${name}.${stray}\` does not apply to the type \`${asText(type)}\`.`, hint },
    ];
  }
  const needed = name === "target" ? ["table", "query"] : type === "http" ? ["url", "endpoint"] : ["query"];
  if (needed.some((key) => (side[key] ?? null) !== null)) return [];
  return [{ path: [name], message: `\`${name}\` has no \`${needed[0]}\`.`, hint: `Add one of: ${needed.join(", ")}.` }];
}

function oneOf(path: Path, value: Json, known: readonly string[], pending: Pending): Finding[] {
  return pending(value) ? [] : checkWord(path, value, known);
}
