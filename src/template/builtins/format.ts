import { exactNumber, own } from "../../core/json.js";
import type { Budget } from "../budget.js";
import { type AnyNumber, fromScaled, isLong, scaledPair, shortestNumber } from "../decimals.js";
import { TemplateFault } from "../fault.js";
import { applyLabelled } from "../labels/operations.js";
import { exactNumberOf, truncate } from "../numbers.js";
import { joinTexts, pad } from "../strings.js";
import { type Mapping, type Value, charactersOf, isMapping, isNumber, jsonTextOf, printedTextOf } from "../values.js";
import { checkPrecision, exponential, fixed } from "./rounding.js";

interface Specification {
  readonly type: string;
  readonly fill?: string;
  readonly align?: string;
  readonly sign?: string;
  readonly zeros?: string;
  readonly width?: string;
  readonly grouping?: string;
  readonly precision?: string;
}

const PERCENT_FIELD = /%(?:\((\w{1,100})\))?([-+ 0]{0,4})(\d{0,9})(?:\.(\d{1,9}))?(.?)/gs;
const BRACE_FIELD = /\{\{|\}\}|\{(\w{0,100})(?::([^{}]{0,30}))?\}|[{}]/g;
const BRACE_SPECIFICATION =
  /^(?:(?<fill>.)?(?<align>[<>^]))?(?<sign>[-+ ])?(?<zeros>0)?(?<width>\d+)?(?<grouping>[,_])?(?:\.(?<precision>\d+))?(?<type>[a-zA-Z%]?)$/u;
const BASES: Readonly<Record<string, number>> = { d: 10, i: 10, x: 16, X: 16, o: 8, b: 2 };
const STEPS_PER_FIELD = 20;

/** Python's `format % values`. */
export function formatPercent(format: string, values: Value, budget: Budget): string {
  const positional = Array.isArray(values) ? values : [values];
  let used = 0;
  const text = substitute(format, PERCENT_FIELD, budget, ([, key, flags = "", width, precision, type = ""]) => {
    if (type === "%") return type;
    if (type === "") throw badFormat();
    const value = key === undefined ? argumentAt(positional, used++) : argumentNamed(values, key);
    const align = flags.includes("-") ? "<" : ">";
    const sign = /[+ ]/.exec(flags)?.[0];
    const zeros = /^[^-]*0[^-]*$/.exec(flags)?.[0];
    return formatField(value, { type, align, sign, zeros, width, precision }, budget);
  });
  if (used < positional.length && !isMapping(values))
    throw new TemplateFault("The format has fewer fields than values.");
  return text;
}

/** Python's `str.format`. */
export function formatBraces(format: string, positional: readonly Value[], named: Mapping, budget: Budget): string {
  let used = 0;
  return substitute(format, BRACE_FIELD, budget, ([field, key, written = ""]) => {
    if (field === "{{" || field === "}}") return field.charAt(0);
    const specification = BRACE_SPECIFICATION.exec(written)?.groups as Specification | undefined;
    if (key === undefined || !specification) throw badFormat();
    const value = /^\d*$/.test(key)
      ? argumentAt(positional, key === "" ? used++ : Number(key))
      : argumentNamed(named, key);
    return formatField(value, specification, budget);
  });
}

function substitute(format: string, field: RegExp, budget: Budget, fill: (match: RegExpExecArray) => string): string {
  budget.text(format.length);
  const parts: string[] = [];
  let offset = 0;
  const keepUntil = (end: number): void => {
    const kept = format.slice(offset, end);
    budget.labels?.markPart(kept, format, offset);
    parts.push(kept);
  };
  for (const match of format.matchAll(field)) {
    budget.spend(STEPS_PER_FIELD);
    keepUntil(match.index);
    parts.push(fill(match));
    offset = match.index + match[0].length;
  }
  keepUntil(format.length);
  return joinTexts(parts, "", budget);
}

function argumentAt(values: readonly Value[], index: number): Value {
  if (index >= values.length) throw new TemplateFault("The format has more fields than values.");
  return values[index];
}

function argumentNamed(values: Value, key: string): Value {
  if (!isMapping(values) || !Object.hasOwn(values, key))
    throw new TemplateFault("A named field of the format has no value.");
  return values[key];
}

function formatField(subject: Value, specification: Specification, budget: Budget): string {
  const apply = (value: Value): string => formatValue(value, specification, budget);
  return applyLabelled({ name: "field", subject, args: [], apply }, budget) as string;
}

function formatValue(value: Value, specification: Specification, budget: Budget): string {
  const { type, fill = " ", align, zeros, grouping } = specification;
  const width = Number(specification.width ?? 0);
  const precision = specification.precision === undefined ? undefined : Number(specification.precision);
  const aligned = (text: string, side: string): string =>
    pad(text, width, fill, side === "<" ? "end" : side === ">" ? "start" : "both", budget);
  if (type === "s" || type === "r" || (type === "" && !isNumber(value))) {
    const text = type === "r" ? jsonTextOf(value, budget) : printedTextOf(value, budget);
    const kept = charactersOf(text, budget).slice(0, precision);
    return aligned(typeof kept === "string" ? kept : kept.join(""), align ?? "<");
  }
  const number = String(exactNumberOf(value));
  const isNegative = Number(number) < 0 && (Number(number) <= -1 || !Object.hasOwn(BASES, type));
  const sign = isNegative ? "-" : (specification.sign?.replace("-", "") ?? "");
  const plain = digitsOf(exactNumber(number.replace(/^-/, "")), type, precision, budget);
  budget.spend(plain.length);
  const digits = grouping ? plain.replace(/^\d+/, (whole) => groupDigits(whole, grouping)) : plain;
  return zeros ? sign + pad(digits, width - sign.length, "0", "start", budget) : aligned(sign + digits, align ?? ">");
}

function digitsOf(number: AnyNumber, type: string, precision: number | undefined, budget: Budget): string {
  const base = own(BASES, type);
  if (base !== undefined) {
    const digits = truncate(number, budget).toString(base);
    return type === "X" ? digits.toUpperCase() : digits;
  }
  checkPrecision(precision ?? 0);
  if (type === "f") return fixed(number, precision ?? 6, budget);
  if (type === "%") {
    const pair = isLong(number, budget) ? scaledPair(number, 0, budget) : undefined;
    return `${fixed(pair ? fromScaled(pair.left, pair.scale - 2) : Number(number) * 100, precision ?? 6, budget)}%`;
  }
  if (type === "e") return exponential(number, precision ?? 6, budget);
  if (type !== "" && type !== "g") throw badFormat();
  if (type === "" && precision === undefined) return String(number);
  return String(shortestNumber(exponential(number, Math.max(1, precision ?? 6) - 1, budget), budget));
}

function groupDigits(digits: string, separator: string): string {
  const head = digits.length % 3 || 3;
  return digits.slice(0, head) + digits.slice(head).replace(/\d{3}/g, `${separator}$&`);
}

function badFormat(): TemplateFault {
  return new TemplateFault(
    "The format has a malformed field.",
    "Write fields as in Python, such as `%5.2f` or `{:>8}`.",
  );
}
