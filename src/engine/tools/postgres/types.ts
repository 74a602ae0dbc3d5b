import pg from "pg";
import { type Json, exactInteger, parseVerbatim } from "../../../core/json.js";
import { exactDecimal, finiteNumber, isoTimestamp } from "../sql/values.js";

type Parse = (text: string) => Json;
export type Nested = string | null | Nested[];

const keepText: Parse = (text) => text;
const parserOf = pg.types.getTypeParser as (id: number) => (text: string) => unknown;
const parseBytes: Parse = (text) => (parserOf(17)(text) as Buffer).toString("base64");
const parseDocument: Parse = (text) => parseVerbatim(text) ?? null;

/** The id of each type, the id of an array of it, and how to read one value. */
const TYPES: readonly (readonly [id: number, arrayId: number, parse: Parse])[] = [
  [16, 1000, (text) => text === "t"], // boolean
  [17, 1001, parseBytes],
  [18, 1002, keepText], // "char"
  [19, 1003, keepText], // name
  [20, 1016, (text) => exactInteger(BigInt(text))], // bigint
  [21, 1005, Number], // smallint
  [23, 1007, Number], // integer
  [25, 1009, keepText], // text
  [26, 1028, Number], // oid
  [114, 199, parseDocument], // json
  [142, 143, keepText], // xml
  [650, 651, keepText], // cidr
  [700, 1021, finiteNumber], // real
  [701, 1022, finiteNumber], // double precision
  [790, 791, keepText], // money
  [829, 1040, keepText], // macaddr
  [869, 1041, keepText], // inet
  [1042, 1014, keepText], // char
  [1043, 1015, keepText], // varchar
  [1082, 1182, keepText], // date
  [1083, 1183, keepText], // time
  [1114, 1115, isoTimestamp],
  [1184, 1185, isoTimestamp], // with time zone
  [1186, 1187, keepText], // interval
  [1266, 1270, keepText], // time with time zone
  [1560, 1561, keepText], // bit
  [1562, 1563, keepText], // bit varying
  [1700, 1231, exactDecimal], // numeric
  [2950, 2951, keepText], // uuid
  [3802, 3807, parseDocument], // jsonb
  [3904, 3905, keepText], // int4range
  [3906, 3907, keepText], // numrange
  [3908, 3909, keepText], // tsrange
  [3910, 3911, keepText], // tstzrange
  [3912, 3913, keepText], // daterange
  [3926, 3927, keepText], // int8range
];

const TEXT_ARRAY = 1009;
export const splitArray = parserOf(TEXT_ARRAY) as (text: string) => Nested;

/** The type of an array's items. Undefined for any other type. */
export function itemTypeOf(arrayId: number): number | undefined {
  return TYPES.find(([, id]) => id === arrayId)?.[0];
}

function parseItems(items: Nested, parse: Parse): Json {
  if (items === null) return null;
  return Array.isArray(items) ? items.map((item) => parseItems(item, parse)) : parse(items);
}

const PARSERS = new Map(
  TYPES.flatMap(([id, arrayId, parse]): [number, Parse][] => [
    [id, parse],
    [arrayId, (text) => parseItems(splitArray(text), parse)],
  ]),
);

/** pg's own parsers round long numbers and drop microseconds. A type that is not listed stays text. */
export const exactTypes = { getTypeParser: (id: number): Parse => PARSERS.get(id) ?? keepText };
