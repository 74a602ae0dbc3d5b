import { parseVerbatim } from "../../core/json.js";
import { sliceOf } from "../access.js";
import type { Budget } from "../budget.js";
import { range } from "../builtins/functions.js";
import { type AnyNumber, type Rounding, fromScaled, isLong, toScaled } from "../decimals.js";
import { TemplateFault } from "../fault.js";
import { checked, parseNumber, toFloat, truncate } from "../numbers.js";
import { replaceText, splitText, splitWords } from "../strings.js";
import {
  type Value,
  compare,
  contains,
  equals,
  isMapping,
  isNumber,
  itemsOf,
  jsonTextOf,
  lengthOf,
  searchable,
  wrongKind,
} from "../values.js";
import { readMember, subtract, writeMember } from "./operators.js";
import {
  arrayOf,
  checkedInteger,
  copyOf,
  display,
  floatOf,
  fromJson,
  integerOf,
  mapOf,
  sortedKeys,
  stringOf,
  typeOf,
} from "./values.js";

/** `f(a, b)` and `a.f(b)` are the same call. */
type Native = (budget: Budget, first: Value, ...rest: Value[]) => Value;
type Natives = Readonly<Record<string, readonly [arities: readonly number[], Native]>>;

const onText =
  (apply: (text: string, ...rest: string[]) => Value): Native =>
  (budget, first, ...rest) =>
    apply(stringOf(first, budget), ...rest.map((value) => stringOf(value, budget)));

/** `round` takes a half away from zero. */
const toWhole =
  (rounding: Rounding): Native =>
  (budget, value) => {
    const number = numberIn(value);
    const near = Number(number);
    // One more place, cut towards zero, decides a half.
    const [scale, cut] = rounding === "common" ? ([1, near < 0 ? "ceil" : "floor"] as const) : ([0, rounding] as const);
    const units = isLong(number, budget) ? toScaled(number, scale, cut, budget) : undefined;
    if (units !== undefined) return floatOf(fromScaled(scale ? (units + (near < 0 ? -5n : 5n)) / 10n : units, 0));
    return checked(rounding === "common" ? Math.sign(near) * Math.round(Math.abs(near)) : Math[rounding](near));
  };

/** A negative start counts from the end, and the length may be left out. */
const part: Native = (budget, whole, start, length) => {
  const rest = sliceOf(whole, [integerOf(start)], budget);
  return length === undefined ? rest : sliceOf(rest, [0, Math.max(0, integerOf(length))], budget);
};

/** Functions that change nothing. */
const pureFunctions: Natives = {
  type_of: [[1], (_, value) => typeOf(value)],
  to_string: [[1], (budget, value) => display(value, budget)],
  to_int: [[1], (budget, value) => checkedInteger(BigInt(truncate(numberIn(value), budget)))],
  to_float: [[1], (budget, value) => floatOf(toFloat(numberIn(value), budget))],
  parse_int: [[1], (budget, text) => checkedInteger(BigInt(String(parsed(text, /^[+-]?\d+$/, budget))))],
  parse_float: [[1], (budget, text) => floatOf(toFloat(parsed(text, /\d/, budget), budget))],
  to_json: [[1], (budget, value) => jsonTextOf(value, budget)],
  parse_json: [[1], (budget, text) => fromJson(parseVerbatim(stringOf(text, budget)), budget)],
  abs: [[1], (budget, value) => (Number(numberIn(value)) < 0 ? subtract(0n, value, budget) : value)],
  floor: [[1], toWhole("floor")],
  ceiling: [[1], toWhole("ceil")],
  round: [[1], toWhole("common")],
  sqrt: [[1], (_, value) => checked(Math.sqrt(Number(numberIn(value))))],
  min: [[2], (budget, left, right) => (compare(numberIn(left), numberIn(right), budget) <= 0 ? left : right)],
  max: [[2], (budget, left, right) => (compare(numberIn(left), numberIn(right), budget) >= 0 ? left : right)],
  range: [
    [2, 3],
    (budget, start, stop, step = 1n) =>
      fromJson(range(integerOf(start), integerOf(stop), integerOf(step), budget), budget),
  ],
  len: [[1], (budget, value) => BigInt(lengthOf(collection(value), budget))],
  is_empty: [[1], (budget, value) => lengthOf(collection(value), budget) === 0],
  contains: [[2], (budget, whole, item) => contains(collection(whole), item, budget)],
  contains_any: [
    [2],
    (budget, whole, items) => itemsOf(arrayOf(items), budget).some((item) => contains(whole, item, budget)),
  ],
  index_of: [[2], (budget, whole, item) => BigInt(indexOf(whole, item, budget))],
  get: [
    [2],
    (budget, whole, key) =>
      Array.isArray(whole) ? (whole.at(integerOf(key)) ?? null) : readMember(mapOf(whole), key, budget),
  ],
  keys: [[1], (budget, map) => sortedKeys(mapOf(map), budget)],
  values: [[1], (budget, map) => sortedKeys(mapOf(map), budget).map((key) => mapOf(map)[key])],
  extract: [[2, 3], part],
  sub_string: [[2, 3], part],
  starts_with: [[2], onText((text, prefix) => text.startsWith(prefix))],
  ends_with: [[2], onText((text, suffix) => text.endsWith(suffix))],
  to_upper: [[1], onText((text) => text.toUpperCase())],
  to_lower: [[1], onText((text) => text.toLowerCase())],
  chars: [[1], (budget, text) => [...itemsOf(stringOf(text, budget), budget)]],
  split: [
    [1, 2],
    (budget, text, separator) =>
      separator === undefined
        ? splitWords(stringOf(text, budget), -1, budget)
        : splitText(stringOf(text, budget), stringOf(separator, budget), -1, budget),
  ],
};

/** Functions that change the array or map that is their first argument. */
export const changingFunctions: Natives = {
  push: [[2], (budget, array, item) => insert(arrayOf(array), Infinity, [item], budget)],
  append: [[2], (budget, array, items) => insert(arrayOf(array), Infinity, arrayOf(items), budget)],
  insert: [[3], (budget, array, index, item) => insert(arrayOf(array), integerOf(index), [item], budget)],
  pop: [[1], (_, array) => arrayOf(array).pop()],
  shift: [[1], (budget, array) => remove(array, 0n, budget)],
  remove: [[2], (budget, whole, key) => remove(whole, key, budget)],
  set: [
    [3],
    (budget, whole, key, value) => {
      writeMember(whole, key, copyOf(value, budget), budget);
      return null;
    },
  ],
  reverse: [
    [1],
    (budget, array) => {
      budget.list(arrayOf(array).reverse().length);
      return null;
    },
  ],
  sort: [
    [1],
    (budget, array) => {
      arrayOf(array).sort((left, right) => compare(left, right, budget));
      return null;
    },
  ],
};

/** Functions whose result replaces the text that is their first argument. As in Rhai, the call itself gives `()`. */
export const rewritingFunctions: Natives = {
  trim: [[1], onText((text) => text.trim())],
  make_upper: [[1], onText((text) => text.toUpperCase())],
  make_lower: [[1], onText((text) => text.toLowerCase())],
  replace: [
    [3],
    (budget, text, old, replacement) =>
      replaceText(stringOf(text, budget), stringOf(old, budget), stringOf(replacement, budget), -1, budget),
  ],
};

export const library: Natives = { ...pureFunctions, ...changingFunctions, ...rewritingFunctions };

function numberIn(value: Value): AnyNumber {
  if (!isNumber(value)) throw wrongKind("a number", value);
  return value;
}

function collection(value: Value): Value {
  if (typeof value === "string" || Array.isArray(value) || isMapping(value)) return value;
  throw wrongKind("an array, a map or text", value);
}

function parsed(value: Value, form: RegExp, budget: Budget): AnyNumber {
  const text = stringOf(value, budget).trim();
  const number = form.test(text) ? parseNumber(text, budget) : undefined;
  if (number === undefined) throw new TemplateFault("The text is not a number of that kind.");
  return number;
}

function indexOf(whole: Value, item: Value, budget: Budget): number {
  if (typeof whole !== "string") return arrayOf(whole).findIndex((candidate) => equals(candidate, item, budget));
  const needle = stringOf(item, budget);
  const offset = searchable(whole, needle, budget).indexOf(needle);
  return offset < 0 ? offset : lengthOf(whole.slice(0, offset), budget);
}

function insert(array: Value[], index: number, items: Value[], budget: Budget): null {
  const copies = arrayOf(copyOf(items, budget));
  const tail = array.splice(index);
  budget.spend(tail.length);
  for (const item of copies.concat(tail)) array.push(item);
  return null;
}

function remove(whole: Value, key: Value, budget: Budget): Value {
  if (Array.isArray(whole)) {
    budget.spend(whole.length / 64);
    return integerOf(key) < -whole.length ? null : whole.splice(integerOf(key), 1)[0];
  }
  const removed = readMember(mapOf(whole), key, budget);
  Reflect.deleteProperty(mapOf(whole), stringOf(key, budget));
  return removed;
}
