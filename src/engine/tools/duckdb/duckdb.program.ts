// Runs inside the sandbox. Its argument is DuckDB's entry file, which the sandbox's own paths may not lead to.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import type * as DuckDB from "@duckdb/node-api";
import { type Json, exactInteger, parseVerbatim, stringifyJson } from "../../../core/json.js";
import { exactDecimal, isoTimestamp } from "../sql/values.js";
import { bind } from "./bind.js";
import {
  type DuckdbReply,
  type DuckdbRequest,
  type DuckdbResult,
  type DuckdbStatement,
  REPLY_MARK,
} from "./messages.js";

// The library decodes each string with a default TextDecoder, which drops a leading U+FEFF.
globalThis.TextDecoder = class extends TextDecoder {
  constructor() {
    super("utf-8", { ignoreBOM: true });
  }
};

const duckdb = createRequire(import.meta.url)(process.argv[2] ?? "") as typeof DuckDB;

class TooLarge extends Error {}

/** Of the statement whose rows are being read. */
const binaryCells = new Set<string>();

/** The library's own JSON form makes text of every 64-bit integer, `count(*)` included. */
const toJson: DuckDB.DuckDBValueConverter<Json> = (value, type, convert) => {
  if (value === null) return null;
  if (typeof value === "bigint") return exactInteger(value);
  if (type.typeId === duckdb.DuckDBTypeId.FLOAT && Number.isFinite(value)) return shortestFloat(Number(value));
  if (value instanceof duckdb.DuckDBDecimalValue) return exactDecimal(value.toString());
  if (value instanceof duckdb.DuckDBBlobValue) {
    const base64 = Buffer.from(value.bytes).toString("base64");
    binaryCells.add(base64);
    return base64;
  }
  if (value instanceof duckdb.DuckDBDateValue && !value.isFinite) return value.days < 0 ? "-infinity" : "infinity";
  if (value instanceof duckdb.DuckDBIntervalValue) return value.toString();
  const plain = duckdb.JsonDuckDBValueConverter(value, type, convert as DuckDB.DuckDBValueConverter<DuckDB.Json>);
  const isTimestamp = duckdb.DuckDBTypeId[type.typeId].startsWith("TIMESTAMP");
  return isTimestamp && typeof plain === "string" ? isoTimestamp(plain) : plain;
};

/** The database is closed after each request, so no secret, setting or attachment outlives its call. */
async function answer({ database, options, statements, limit }: DuckdbRequest): Promise<DuckdbReply> {
  const results: DuckdbResult[] = [];
  const budget = { left: limit };
  let instance: DuckDB.DuckDBInstance | undefined;
  let connection: DuckDB.DuckDBConnection | undefined;
  try {
    instance = await duckdb.DuckDBInstance.create(database, options);
    connection = await instance.connect();
    for (const statement of statements) results.push(await execute(connection, statement, budget));
    return { results };
  } catch (error) {
    return error instanceof TooLarge ? { results: [], tooLarge: true } : { results, error: (error as Error).message };
  } finally {
    connection?.closeSync();
    instance?.closeSync();
  }
}

async function execute(
  connection: DuckDB.DuckDBConnection,
  request: DuckdbStatement,
  budget: { left: number },
): Promise<DuckdbResult> {
  const { sql, params = [] } = request;
  binaryCells.clear();
  const result = await (params.length > 0 ? runWith(await connection.prepare(sql), request) : connection.run(sql));
  if (result.returnType !== duckdb.ResultReturnType.QUERY_RESULT)
    return { columns: [], rows: [], affected: result.rowsChanged };
  const holdsJson = result.columnTypes().map(({ alias }) => alias === "JSON");
  const rows: Json[][] = [];
  for await (const chunk of result.yieldConvertedRows(toJson)) {
    budget.left -= Buffer.byteLength(stringifyJson(chunk));
    if (budget.left < 0) throw new TooLarge();
    for (const row of chunk) rows.push(row.map((value, at) => (holdsJson[at] ? parseDocument(value) : value)));
  }
  return { columns: result.deduplicatedColumnNames(), rows, affected: 0, binaryCells: [...binaryCells] };
}

async function runWith(
  statement: DuckDB.DuckDBPreparedStatement,
  request: DuckdbStatement,
): Promise<DuckDB.DuckDBMaterializedResult> {
  try {
    bind(duckdb, statement, request);
    return await statement.run();
  } finally {
    statement.destroySync();
  }
}

/** A FLOAT as DuckDB prints it: 0.1, where its exact value as a double is 0.10000000149011612. */
function shortestFloat(value: number): number {
  for (let digits = 1; ; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
}

function parseDocument(value: Json): Json {
  return typeof value === "string" ? (parseVerbatim(value) ?? null) : value;
}

for await (const line of createInterface({ input: process.stdin })) {
  const reply = await answer(parseVerbatim(line) as unknown as DuckdbRequest);
  process.stdout.write(`\n${REPLY_MARK}${stringifyJson(reply)}\n`);
}
