// Runs inside the sandbox, where the library is loaded by its path and so is passed in.
import type * as DuckDB from "@duckdb/node-api";
import { type Json, VerbatimNumber, isObject, own, stringifyJson } from "../../../core/json.js";
import { bytesIn, fromBase64 } from "../bytes.js";
import { AMBIGUOUS_TEXT, type DuckdbStatement } from "./messages.js";

type Library = typeof DuckDB;

const WIDEST_DECIMAL = 38;

/** Binds each value for the type that DuckDB expects at its place in the statement. */
export function bind(
  duckdb: Library,
  statement: DuckDB.DuckDBPreparedStatement,
  { params = [], binaryCells }: DuckdbStatement,
): void {
  const known = binaryCells && new Set(binaryCells);
  const { BLOB, LIST, ARRAY, STRUCT } = duckdb.DuckDBTypeId;
  const bound = params.map((value, at): [DuckDB.DuckDBValue, DuckDB.DuckDBType?] => {
    const id = at < statement.parameterCount ? statement.parameterTypeId(at + 1) : undefined;
    const isNested = (Array.isArray(value) && (id === LIST || id === ARRAY)) || (isObject(value) && id === STRUCT);
    if (isNested || (id === BLOB && value !== null)) {
      const type = carrierType(duckdb, statement.parameterType(at + 1));
      return [carried(duckdb, value, type, at + 1, known), type];
    }
    const plain = scalar(duckdb, value);
    // The library takes every whole double for a BIGINT, 1e30 too.
    return typeof plain === "number" && !Number.isSafeInteger(plain) ? [plain, duckdb.DOUBLE] : [plain];
  });
  statement.bind(
    bound.map(([value]) => value),
    bound.map(([, type]) => type) as DuckDB.DuckDBType[],
  );
}

/** A number with a fraction is bound as a decimal where one can hold it, so that it loses no digit. */
function scalar(duckdb: Library, value: Json): DuckDB.DuckDBValue {
  if (Array.isArray(value) || isObject(value)) return stringifyJson(value);
  if (!(value instanceof VerbatimNumber)) return value;
  const [, whole = "", fraction] = /^(-?\d+)\.(\d+)$/.exec(value.digits) ?? [];
  const width = whole.replace("-", "").length + (fraction?.length ?? Infinity);
  if (fraction && width <= WIDEST_DECIMAL) return duckdb.decimalValue(BigInt(whole + fraction), width, fraction.length);
  const isDouble = /^-?[\d.]{1,18}(e[+-]?\d+)?$/i.test(value.digits) && Number.isFinite(Number(value.digits));
  return isDouble ? Number(value.digits) : value.digits;
}

/** The type's shape with text for its leaves, which DuckDB then casts. Its cast of JSON text would misread escapes. */
function carrierType(duckdb: Library, type: DuckDB.DuckDBType): DuckDB.DuckDBType {
  if (type instanceof duckdb.DuckDBListType || type instanceof duckdb.DuckDBArrayType) {
    return duckdb.LIST(carrierType(duckdb, type.valueType));
  }
  if (!(type instanceof duckdb.DuckDBStructType)) return type instanceof duckdb.DuckDBBlobType ? type : duckdb.VARCHAR;
  return new duckdb.DuckDBStructType(
    type.entryNames,
    type.entryTypes.map((entry) => carrierType(duckdb, entry)),
  );
}

function carried(
  duckdb: Library,
  value: Json,
  type: DuckDB.DuckDBType,
  position: number,
  known?: ReadonlySet<string>,
): DuckDB.DuckDBValue {
  const misfit = (what: string): Error => new Error(`Conversion Error: A value in \`$${position}\` is not ${what}.`);
  if (value === null) return null;
  if (type instanceof duckdb.DuckDBListType) {
    if (!Array.isArray(value)) throw misfit("a list");
    return duckdb.listValue(value.map((item) => carried(duckdb, item, type.valueType, position, known)));
  }
  if (type instanceof duckdb.DuckDBStructType) {
    if (!isObject(value) || Object.keys(value).some((key) => !type.entryNames.includes(key))) {
      throw misfit(`a mapping of ${type.entryNames.join(", ")}`);
    }
    const entry = (name: string): DuckDB.DuckDBValue =>
      carried(duckdb, own(value, name) ?? null, type.typeForEntry(name), position, known);
    return duckdb.structValue(Object.fromEntries(type.entryNames.map((name) => [name, entry(name)])));
  }
  if (!(type instanceof duckdb.DuckDBBlobType)) return typeof value === "string" ? value : stringifyJson(value);
  const bytes = typeof value === "string" ? fromBase64(value) : bytesIn(value);
  if (bytes && typeof value === "string" && value !== "" && known?.has(value) === false) {
    const remedy = `Write encode($${position}) for text, or from_base64($${position})`;
    throw new Error(`Conversion Error: The BLOB in \`$${position}\` ${AMBIGUOUS_TEXT}. ${remedy}.`);
  }
  if (bytes) return duckdb.blobValue(bytes);
  throw misfit(`base64, as a BLOB must be. To store text as bytes, write encode($${position})`);
}
