import { VerbatimNumber, exactNumber, parseVerbatim } from "../../core/json.js";
import type { Budget } from "../budget.js";
import type { AnyNumber } from "../decimals.js";
import { TemplateFault } from "../fault.js";
import {
  MAX_DIGITS,
  type Numeric,
  checked,
  exactNumberOf,
  parseNumber,
  toFloat,
  truncate,
  wholeNumberOf,
} from "../numbers.js";
import {
  type Value,
  entriesOf,
  isAbsent,
  isMapping,
  isNumber,
  isTruthy,
  itemsOf,
  jsonTextOf,
  lengthOf,
  needsFallback,
  printedTextOf,
  textOf,
} from "../values.js";
import { type Builtin, type Builtins, builtin } from "./builtin.js";
import { decodeBase64, encodeBase64, percentEncode } from "./encodings.js";
import { roundDecimal } from "./rounding.js";

const BASE_PREFIXES: Readonly<Record<number, string>> = { 2: "0b", 8: "0o", 16: "0x" };
const MAX_INDENT = 10;

const fallback: Builtin = {
  parameters: ["default_value", "boolean"],
  apply: (value, budget, args) => {
    const isMissing = isTruthy(args[1], budget) ? needsFallback(value, budget) : isAbsent(value);
    return isMissing ? (0 in args ? args[0] : "") : value;
  },
  handlesUndefined: true,
};

const length = builtin([], (value, budget) => lengthOf(value, budget));

const toJsonText = builtin(["indent"], (value, budget, [indent]) =>
  jsonTextOf(value, budget, Math.max(0, Math.min(MAX_INDENT, indent === true ? 2 : wholeNumberOf(indent ?? 0)))),
);

const fromJsonText = builtin([], (value, budget) => {
  // Mixed text that spells JSON has been parsed already by the time that it is passed on.
  if (typeof value !== "string") return value;
  budget.spend(value.length / 4);
  const parsed = parseVerbatim(value);
  if (parsed === undefined)
    throw new TemplateFault("The text given to `fromjson` is not JSON.", "Check what produced it.");
  return parsed;
});

export const conversionFilters: Builtins = {
  default: fallback,
  d: fallback,
  length,
  len: length,
  count: length,
  tojson: toJsonText,
  to_json: toJsonText,
  fromjson: fromJsonText,
  from_json: fromJsonText,
  safe: builtin([], (value) => value),
  string: builtin([], (value, budget) => textOf(value, budget)),
  bool: builtin([], (value, budget) => isTruthy(value, budget)),
  int: builtin(["default", "base"], (value, budget, [otherwise, base]) => {
    const radix = wholeNumberOf(base ?? 10);
    const number =
      typeof value === "string" && radix !== 10
        ? parseInBase(textOf(value, budget).trim(), radix)
        : numberFrom(value, budget);
    return number === undefined ? notNumber(value, otherwise) : truncate(number, budget);
  }),
  float: builtin(["default"], (value, budget, [otherwise]) => {
    const number = numberFrom(value, budget);
    return number === undefined ? notNumber(value, otherwise) : toFloat(number, budget);
  }),
  abs: builtin([], (value) => {
    const number = exactNumberOf(value);
    if (number instanceof VerbatimNumber) return exactNumber(number.digits.replace(/^-/, ""));
    return number < 0 ? -number : number;
  }),
  round: builtin(["precision", "method"], (value, budget, [precision, method]) =>
    roundDecimal(exactNumberOf(value), wholeNumberOf(precision ?? 0), textOf(method ?? "common", budget), budget),
  ),
  b64encode: builtin([], (value, budget) => encodeBase64(textOf(value, budget), budget)),
  b64decode: builtin([], (value, budget) => decodeBase64(textOf(value, budget), budget)),
  urlencode: builtin([], (value, budget) => {
    if (!isMapping(value) && !Array.isArray(value))
      return percentEncode(textOf(value, budget), budget).replaceAll("%2F", "/");
    const encode = (part: Value): string => percentEncode(printedTextOf(part, budget), budget);
    const pairs = isMapping(value) ? entriesOf(value, budget) : value.map((pair) => itemsOf(pair, budget));
    return pairs.map(([key, item]) => `${encode(key)}=${encode(item)}`.replaceAll("%20", "+")).join("&");
  }),
};

/** Only what is absent or blank counts as 0. `n/a` or `1,250.00` must not become it unnoticed. */
function notNumber(value: Value, otherwise: Value): Value {
  if (otherwise !== undefined) return otherwise;
  if (isAbsent(value) || (typeof value === "string" && value.trim() === "")) return 0;
  throw new TemplateFault(
    `The ${typeof value === "string" ? "text" : "list or mapping"} is not a number.`,
    "Remove separators and units with `replace`, or pass a default, as in `int(0)`.",
  );
}

function numberFrom(value: Value, budget: Budget): AnyNumber | undefined {
  if (typeof value === "string") return parseNumber(textOf(value, budget).trim(), budget);
  return isNumber(value) || typeof value === "boolean" ? exactNumberOf(value) : undefined;
}

function parseInBase(text: string, base: number): Numeric | undefined {
  const prefix = BASE_PREFIXES[base];
  if (prefix === undefined) throw new TemplateFault("The base of `int` must be 2, 8, 10 or 16.");
  const digits = text.toLowerCase().replace(/^[+-]/, "").replace(prefix, "");
  if (digits.length > MAX_DIGITS || Number.isNaN(Number(prefix + digits))) return undefined;
  return checked(BigInt(prefix + digits) * (text.startsWith("-") ? -1n : 1n));
}
