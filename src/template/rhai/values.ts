import { type Json, VerbatimNumber, exactInteger, setOwn } from "../../core/json.js";
import type { Budget } from "../budget.js";
import type { AnyNumber } from "../decimals.js";
import { TemplateFault } from "../fault.js";
import { joinTexts } from "../strings.js";
import { wrapped } from "../types.js";
import {
  type Mapping,
  type Value,
  checkValueDepth,
  isAbsent,
  isCollection,
  isMapping,
  isNumber,
  keysOf,
  textOf,
  toJson,
  wrappedBy,
  wrongKind,
} from "../values.js";

// Rhai tells integers from floats, so here every integer is a bigint and every float a number, or
// a `VerbatimNumber` that keeps its digits. `()` is null.

/** Rhai's values are copied when they are stored, so no two variables share a part. */
export function copyOf(value: Value, budget: Budget): Value {
  return mapLeaves(value, (leaf) => leaf, budget);
}

export function fromJson(value: Value, budget: Budget): Value {
  const typed = (leaf: Value): Value => (Number.isSafeInteger(leaf) ? BigInt(leaf as number) : leaf);
  return mapLeaves(value, typed, budget);
}

/** The value that a wrapper stands for, unless `key` is one of the wrapper's own. */
export function unwrapped(value: Value, budget: Budget, key?: Value): Value {
  const inner = wrappedBy(value);
  if (!inner || (typeof key === "string" && Object.hasOwn(value as Mapping, key))) return value;
  return fromJson(inner.value, budget);
}

export function asJson(value: Value, budget: Budget): Json {
  const untyped = (leaf: Value): Value => (typeof leaf === "bigint" ? exactInteger(leaf) : leaf);
  return toJson(mapLeaves(value, untyped, budget), budget);
}

function mapLeaves(value: Value, change: (leaf: Value) => Value, budget: Budget, depth: number = 0): Value {
  budget.spend(1);
  if (!isCollection(value)) return change(value ?? null);
  checkValueDepth(depth);
  budget.spend(2);
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, change, budget, depth + 1));
  const copy: Mapping = {};
  for (const key of keysOf(value, budget)) setOwn(copy, key, mapLeaves(value[key], change, budget, depth + 1));
  const inner = wrappedBy(value);
  return inner ? Object.defineProperty(copy, wrapped, { value: inner }) : copy;
}

/** As `to_string` gives it. */
export function display(value: Value, budget: Budget): string {
  return typeof value === "string" || isAbsent(value) ? textOf(value, budget) : debugText(value, budget);
}

function debugText(value: Value, budget: Budget): string {
  budget.spend(2);
  if (isAbsent(value)) return "()";
  if (typeof value === "string") return JSON.stringify(textOf(value, budget));
  if (!isCollection(value))
    return typeof value === "number" && /^-?\d+$/.test(String(value)) ? `${value}.0` : String(value);
  return budget.nested(() => {
    if (Array.isArray(value)) {
      const items = value.map((item) => debugText(item, budget));
      return `[${joinTexts(items, ", ", budget)}]`;
    }
    const entries = sortedKeys(value, budget).map(
      (key) => `${debugText(key, budget)}: ${debugText(value[key], budget)}`,
    );
    return `#{${joinTexts(entries, ", ", budget)}}`;
  });
}

export function sortedKeys(map: Mapping, budget: Budget): string[] {
  const keys = keysOf(map, budget);
  budget.spend(keys.length * Math.log2(keys.length + 1));
  return keys.sort();
}

export function typeOf(value: Value): string {
  if (isAbsent(value)) return "()";
  if (isNumber(value)) return typeof value === "bigint" ? "i64" : "f64";
  if (typeof value === "object") return Array.isArray(value) ? "array" : "map";
  return typeof value === "boolean" ? "bool" : "string";
}

/** A result that is a float in Rhai, even if it is whole. */
export function floatOf(number: AnyNumber): Value {
  return typeof number === "bigint" ? new VerbatimNumber(`${number}.0`) : number;
}

export function checkedInteger(value: bigint): bigint {
  if (BigInt.asIntN(64, value) !== value) throw new TemplateFault("The result does not fit a 64-bit integer.");
  return value;
}

export function booleanOf(value: Value): boolean {
  if (typeof value !== "boolean") throw wrongKind("a boolean", value);
  return value;
}

export function integerOf(value: Value): number {
  if (typeof value !== "bigint") throw wrongKind("an integer", value);
  return Number(value);
}

export function stringOf(value: Value, budget: Budget): string {
  if (typeof value !== "string") throw wrongKind("text", value);
  return textOf(value, budget);
}

export function arrayOf(value: Value): Value[] {
  if (!Array.isArray(value)) throw wrongKind("an array", value);
  return value;
}

export function mapOf(value: Value): Mapping {
  if (!isMapping(value)) throw wrongKind("a map", value);
  return value;
}
