import { type Json, VerbatimNumber, exactInteger, parseVerbatim } from "../../../core/json.js";
import { bytesIn } from "../bytes.js";
import { asText } from "../fields.js";
import { exactDecimal, finiteNumber } from "../sql/values.js";

export const SEMI_STRUCTURED = ["variant", "object", "array", "map", "vector"];

const NANOS = 1_000_000_000n;
const SECONDS_A_DAY = 86_400;
/** Snowflake adds this to an offset in minutes, to keep it positive. */
const OFFSET_BIAS = 1_440;
const EPOCH = /^(-?)(\d{1,12})(?:\.(\d{1,9}))?(?: (\d+))?$/;

/** A cell as text that other databases read: times in ISO 8601, documents as JSON, and the rest as it came. */
export function cellText(type: string, cell: string): string {
  // Within an array, Snowflake prints SQL's NULL as `undefined`.
  if (SEMI_STRUCTURED.includes(type)) {
    return cell.includes("undefined")
      ? cell.replace(/("(?:[^"\\]|\\.)*")|undefined/g, (_, text?: string) => text ?? "null")
      : cell;
  }
  if (type === "real") return cell.replace(/inf$/, "Infinity");
  if (type === "boolean") return String(cell === "true" || cell === "1");
  if (type === "date")
    return /^-?\d{1,7}$/.test(cell) ? isoSeconds(Number(cell) * SECONDS_A_DAY).replace(/T.*/, "") : cell;
  return type.startsWith("time") ? timeText(type, cell) : cell;
}

/** A cell as a step's result holds it. */
export function cellValue(type: string, cell: string | null): Json {
  if (cell === null) return null;
  const text = cellText(type, cell);
  if (SEMI_STRUCTURED.includes(type)) return parseVerbatim(text) ?? (text === "null" ? null : text);
  if (type === "fixed" || type === "decfloat")
    return /^-?\d+$/.test(text) ? exactInteger(BigInt(text)) : exactDecimal(text);
  if (type === "real") return finiteNumber(text);
  if (type === "boolean") return text === "true";
  return type === "binary" ? Buffer.from(text, "hex").toString("base64") : text;
}

/** Values for the `?` of a statement, by position from 1. */
export function bindingsOf(params: readonly Json[]): Record<string, { type: string; value: string | null }> {
  return Object.fromEntries(
    params.map((value, at) => {
      const text = value === null ? null : (bytesIn(value)?.toString("hex") ?? asText(value));
      return [at + 1, { type: bindingType(value), value: text }];
    }),
  );
}

function bindingType(value: Json): string {
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return "FIXED";
  if (value instanceof VerbatimNumber) return /e/i.test(value.digits) ? "REAL" : "FIXED";
  if (typeof value === "number") return "REAL";
  if (bytesIn(value)) return "BINARY";
  return typeof value === "boolean" ? "BOOLEAN" : "TEXT";
}

/** Seconds since 1970 with nine decimals, which a double cannot hold, and for `timestamp_tz` an offset. */
function timeText(type: string, cell: string): string {
  const [, sign, whole, decimals = "", biased] = EPOCH.exec(cell) ?? [];
  if (whole === undefined) return cell;
  const nanos = BigInt(`${sign}${whole}${decimals.padEnd(9, "0")}`);
  const fraction = ((nanos % NANOS) + NANOS) % NANOS;
  const minutes = biased === undefined ? 0 : Number(biased) - OFFSET_BIAS;
  const local =
    isoSeconds(Number((nanos - fraction) / NANOS) + minutes * 60) +
    `.${String(fraction).padStart(9, "0")}`.replace(/\.?0*$/, "");
  if (type === "time") return local.replace(/.*T/, "");
  return type === "timestamp_ntz"
    ? local
    : `${local}${minutes < 0 ? "-" : "+"}${isoSeconds(Math.abs(minutes) * 60).slice(-8, -3)}`;
}

function isoSeconds(seconds: number): string {
  return new Date(seconds * 1000).toISOString().slice(0, -".000Z".length);
}
