import {
  type Json,
  MAX_JSON_DEPTH,
  VerbatimNumber,
  isObject,
  own,
  plainNumber,
  stringifyJson,
  setOwn,
} from "../core/json.js";
import { type Budget, checkTextLength } from "./budget.js";
import { type AnyNumber, compareNumbers, readLongDecimal } from "./decimals.js";
import { TemplateFault, tooLarge } from "./fault.js";
import { labelPrinted } from "./labels/json.js";
import { type MissingKeyHook, type Wrapped, wrapped } from "./types.js";

/** Like JSON, but a list or mapping that a template builds may hold undefined. */
export type Value = undefined | null | boolean | number | bigint | VerbatimNumber | string | Value[] | Mapping;
export interface Mapping {
  [key: string]: Value;
}

const FALSE_WORDS = new Set(["", "false", "0", "no", "off", "none", "null", "{}", "[]"]);
const ISO_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(\.\d{1,9})?(?:Z|([+-]\d\d)(?::?(\d\d))?)?$/i;
const SURROGATE = /[\ud800-\udfff]/;
/** Listing the keys of a mapping is several times slower than stepping through a list. */
const STEPS_PER_KEY = 2;

export function isMapping(value: Value): value is Mapping {
  return isObject(value);
}

export function isCollection(value: Value): value is Value[] | Mapping {
  return Array.isArray(value) || isMapping(value);
}

export function isNumber(value: Value): value is AnyNumber {
  return typeof value === "number" || typeof value === "bigint" || value instanceof VerbatimNumber;
}

export function isAbsent(value: Value): value is null | undefined {
  return value === undefined || value === null;
}

export function kindOf(value: Value): string {
  if (isAbsent(value)) return value === null ? "null" : "an undefined value";
  if (isCollection(value)) return Array.isArray(value) ? "a list" : "a mapping";
  return typeof value === "string" ? "text" : typeof value === "boolean" ? "a boolean" : "a number";
}

export function wrongKind(wanted: string, value: Value): TemplateFault {
  return new TemplateFault(`Expected ${wanted}, but found ${kindOf(value)}.`, "Check the value, or convert it first.");
}

export function keysOf(mapping: Mapping, budget: Budget): string[] {
  const keys = Object.keys(mapping);
  budget.spend(keys.length * STEPS_PER_KEY);
  return keys;
}

export function entriesOf(value: Value, budget: Budget): [string, Value][] {
  if (isAbsent(value)) return [];
  if (!isMapping(value)) throw wrongKind("a mapping", value);
  return keysOf(value, budget).map((key) => [key, value[key]]);
}

/** Text that can be indexed by code point. Most text already can. */
export function charactersOf(text: string, budget: Budget): string | string[] {
  budget.text(text.length);
  return SURROGATE.test(text) ? itemsOfText(text, budget) : text;
}

function itemsOfText(text: string, budget: Budget): string[] {
  budget.spend(text.length);
  return Array.from(text);
}

/** What a loop over the value visits. */
export function itemsOf(value: Value, budget: Budget): readonly Value[] {
  if (isAbsent(value)) return [];
  if (typeof value === "string") {
    const characters = itemsOfText(value, budget);
    if (budget.labels?.spansOf(value).length) {
      let offset = 0;
      for (const character of characters) {
        budget.labels.markPart(character, value, offset);
        offset += character.length;
      }
    }
    return characters;
  }
  if (isMapping(value)) return keysOf(value, budget);
  if (!Array.isArray(value)) throw wrongKind("a list, a mapping or text", value);
  budget.spend(value.length);
  return value;
}

export function lengthOf(value: Value, budget: Budget): number {
  if (typeof value === "string") return charactersOf(value, budget).length;
  if (Array.isArray(value)) return value.length;
  return isMapping(value) ? keysOf(value, budget).length : 0;
}

/** The truth of a value, wherever one is tested. Text such as `false` and `0` is false, since inputs are often text. */
export function isTruthy(value: Value, budget: Budget): boolean {
  if (typeof value === "string") return !FALSE_WORDS.has(wordOf(value, budget));
  return isCollection(value) ? lengthOf(value, budget) > 0 : Boolean(plainNumber(value));
}

/** Whether `a or b` gives `b`. Text such as the country code `NO` is a value worth keeping, though it tests false. */
export function needsFallback(value: Value, budget: Budget): boolean {
  return typeof value === "string" ? value === "" || wordOf(value, budget) === "false" : !isTruthy(value, budget);
}

function wordOf(text: string, budget: Budget): string {
  budget.text(text.length);
  return text.trim().toLowerCase();
}

/** The value as a template prints it. The budget is charged for its length. */
export function textOf(value: Value, budget: Budget): string {
  if (isAbsent(value)) return "";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (isCollection(value)) return jsonTextOf(value, budget);
  const text = String(value);
  budget.text(text.length);
  if (typeof value !== "string") budget.labels?.mark(text, budget.labels.spansOf(value));
  return text;
}

/** Like `textOf`, for a value that becomes a part of an operation's result. */
export function printedTextOf(value: Value, budget: Budget): string {
  if (isAbsent(value) || typeof value === "string") budget.onPrinted?.(value);
  return textOf(value, budget);
}

export function jsonTextOf(value: Value, budget: Budget, indent: number = 0): string {
  const text = stringifyJson(toJson(value, budget, indent), indent);
  checkTextLength(text.length);
  if (budget.labels) labelPrinted(budget.labels, text);
  return text;
}

/** Joining is lazy in JavaScript, so growing a long text piece by piece is charged only for the pieces. */
export function concatenate(left: string, right: string, budget: Budget): string {
  checkTextLength(left.length + right.length);
  budget.text(Math.min(left.length, right.length));
  const joined = left + right;
  if (budget.labels) budget.spend(budget.labels.markJoined(joined, [left, right]));
  return joined;
}

/**
 * Replaces undefined with null, copying only the parts that change. A shared part is charged each time that it occurs,
 * so a value that would be huge once printed is refused here.
 */
export function toJson(value: Value, budget: Budget, indent: number = 0): Json {
  let length = 0;
  const count = (characters: number): void => {
    checkTextLength((length += characters));
    budget.text(characters);
  };
  const visit = (item: Value, depth: number): Value => {
    budget.spend(1);
    const mayBeLong = typeof item === "string" || typeof item === "bigint" || item instanceof VerbatimNumber;
    count(depth * indent + (mayBeLong ? String(item).length : 1));
    if (!isCollection(item)) return item ?? null;
    checkValueDepth(depth);
    if (Array.isArray(item)) {
      const items = item.map((inner) => visit(inner, depth + 1));
      return items.every((inner, index) => inner === item[index]) ? item : items;
    }
    let copy = item;
    for (const key of keysOf(item, budget)) {
      count(key.length);
      const inner = visit(item[key], depth + 1);
      if (inner === item[key]) continue;
      if (copy === item) copy = { ...item };
      setOwn(copy, key, inner);
    }
    return copy;
  };
  return visit(value, 0) as Json;
}

export function equals(left: Value, right: Value, budget: Budget, depth: number = 0): boolean {
  budget.spend(1);
  if (typeof left === "string" && typeof right === "string") budget.text(Math.min(left.length, right.length));
  if (left === right) return true;
  if (isNumber(left) && isNumber(right)) return compareNumbers(left, right, budget) === 0;
  if (!isCollection(left) || !isCollection(right)) return false;
  checkValueDepth(depth);
  if (Array.isArray(left) && Array.isArray(right)) {
    return left.length === right.length && left.every((item, index) => equals(item, right[index], budget, depth + 1));
  }
  if (!isMapping(left) || !isMapping(right)) return false;
  const keys = keysOf(left, budget);
  if (keys.length !== keysOf(right, budget).length) return false;
  return keys.every((key) => Object.hasOwn(right, key) && equals(left[key], own(right, key), budget, depth + 1));
}

/** Negative, zero or positive; NaN when a side is undefined or null, which makes every comparison false. */
export function compare(left: Value, right: Value, budget: Budget, depth: number = 0): number {
  budget.spend(1);
  if (isAbsent(left) || isAbsent(right)) return NaN;
  const [a, b] = [readLongDecimal(left), readLongDecimal(right)];
  if (isNumber(a) && isNumber(b)) return compareNumbers(a, b, budget);
  if (typeof left === "string" && typeof right === "string") {
    budget.text(Math.min(left.length, right.length));
    const [first, second] = [instantOf(left), instantOf(right)];
    if (first && second) return first.seconds - second.seconds || first.fraction - second.fraction;
    return left < right ? -1 : Number(left > right);
  }
  if (typeof left === "boolean" && typeof right === "boolean") return Number(left) - Number(right);
  if (!Array.isArray(left) || !Array.isArray(right)) {
    throw new TemplateFault(
      `Cannot compare ${kindOf(left)} with ${kindOf(right)}.`,
      "Convert one side first, as to a number.",
    );
  }
  checkValueDepth(depth);
  for (let index = 0; index < Math.min(left.length, right.length); index++) {
    const order = compare(left[index], right[index], budget, depth + 1);
    if (order !== 0) return order;
  }
  return left.length - right.length;
}

/** Times are ordered by their instants, since one instant has many spellings. Without an offset, a time is in UTC. */
function instantOf(text: string): { seconds: number; fraction: number } | undefined {
  const [, date, time, fraction = "0", hours = "+00", minutes = "00"] = ISO_TIME.exec(text) ?? [];
  const seconds = date === undefined ? NaN : Date.parse(`${date}T${time}${hours}:${minutes}`) / 1000;
  return Number.isNaN(seconds) ? undefined : { seconds, fraction: Number(fraction) };
}

export function wrappedBy(value: Value): Wrapped | undefined {
  return isMapping(value) ? (value as MissingKeyHook)[wrapped] : undefined;
}

/** The mapping, or the one inside it that it stands for, whichever has the key. */
export function holderOf(mapping: Mapping, key: string): Mapping | undefined {
  if (Object.hasOwn(mapping, key)) return mapping;
  const inner = wrappedBy(mapping)?.value;
  return isMapping(inner) && Object.hasOwn(inner, key) ? inner : undefined;
}

export function contains(container: Value, item: Value, budget: Budget): boolean {
  if (isAbsent(container)) return false;
  const inner = wrappedBy(container);
  const isOwnKey = inner && typeof item === "string" && Object.hasOwn(container as Mapping, item);
  if (inner && !isOwnKey) return contains(inner.value, item, budget);
  if (Array.isArray(container)) return container.some((candidate) => equals(candidate, item, budget));
  if (typeof container !== "string" && !isMapping(container)) throw wrongKind("a list, a mapping or text", container);
  if (isAbsent(item)) return false;
  const text = textOf(item, budget);
  return isMapping(container) ? Object.hasOwn(container, text) : searchable(container, text, budget).includes(text);
}

/** Charges for the worst case of searching `text` for `needle`, which grows with both for a long needle. */
export function searchable(text: string, needle: string, budget: Budget): string {
  budget.text(text.length);
  if (needle.length > 250) budget.spend((Math.max(0, text.length - needle.length) * needle.length) / 4000);
  return text;
}

export function checkValueDepth(depth: number): void {
  if (depth >= MAX_JSON_DEPTH) throw tooLarge(`A value is nested more than ${MAX_JSON_DEPTH} levels deep.`);
}
