import { own, setOwn } from "../../core/json.js";
import type { Budget } from "../budget.js";
import { type DecimalArithmetic, decimals } from "../decimal-arithmetic.js";
import { scaledPair } from "../decimals.js";
import { TemplateFault } from "../fault.js";
import { checked } from "../numbers.js";
import {
  type Value,
  charactersOf,
  compare,
  concatenate,
  contains,
  equals,
  isMapping,
  isNumber,
  keysOf,
} from "../values.js";
import { arrayOf, checkedInteger, display, floatOf, integerOf, stringOf, typeOf } from "./values.js";

export type RhaiOperator = (left: Value, right: Value, budget: Budget) => Value;

const sum = arithmetic(
  (a, b) => a + b,
  (a, b) => a + b,
  decimals.add,
);

export const subtract = arithmetic(
  (a, b) => a - b,
  (a, b) => a - b,
  decimals.subtract,
);

const multiply = arithmetic(
  (a, b) => a * b,
  (a, b) => a * b,
  decimals.multiply,
);
const divide = arithmetic(
  (a, b) => a / divisor(b),
  (a, b) => a / b,
  decimals.divide,
);
const remainder = arithmetic(
  (a, b) => a % divisor(b),
  (a, b) => a % b,
  decimals.remainder,
);

export const add: RhaiOperator = (left, right, budget) => {
  if (typeof left === "string" || typeof right === "string") {
    const lazyDisplay = (value: Value): string => (typeof value === "string" ? value : display(value, budget));
    return concatenate(lazyDisplay(left), lazyDisplay(right), budget);
  }
  if (Array.isArray(left) && Array.isArray(right)) {
    budget.list(left.length + right.length);
    return left.concat(right);
  }
  if (!isMapping(left) || !isMapping(right)) return sum(left, right, budget);
  budget.spend(keysOf(left, budget).length + keysOf(right, budget).length);
  return { ...left, ...right };
};

/** Values of different types are neither less nor greater. */
const ordering =
  (holds: (order: number) => boolean): RhaiOperator =>
  (left, right, budget) =>
    ((isNumber(left) && isNumber(right)) || typeOf(left) === typeOf(right)) && holds(compare(left, right, budget));

/** Each with its precedence: the higher binds tighter. The lazy operators and ranges have no function here. */
export const operators: Readonly<Record<string, readonly [number, RhaiOperator?]>> = {
  "||": [1],
  "&&": [2],
  "==": [3, (left, right, budget) => equals(left, right, budget)],
  "!=": [3, (left, right, budget) => !equals(left, right, budget)],
  in: [4, (left, right, budget) => contains(right, left, budget)],
  "!in": [4, (left, right, budget) => !contains(right, left, budget)],
  "<": [5, ordering((order) => order < 0)],
  "<=": [5, ordering((order) => order <= 0)],
  ">": [5, ordering((order) => order > 0)],
  ">=": [5, ordering((order) => order >= 0)],
  "??": [6],
  "..": [7],
  "..=": [7],
  "+": [8, add],
  "-": [8, subtract],
  "*": [9, multiply],
  "/": [9, divide],
  "%": [9, remainder],
  "**": [10, arithmetic(integerPower, (a, b) => a ** b, decimals.power)],
};

/** A key that a map lacks is `()`, but an index that an array lacks is an error. */
export function readMember(subject: Value, key: Value, budget: Budget): Value {
  if (isMapping(subject)) return own(subject, stringOf(key, budget)) ?? null;
  if (typeof subject !== "string" && !Array.isArray(subject)) {
    throw new TemplateFault(`A value of type ${typeOf(subject)} has no members.`, "Check it first, or write `?.`.");
  }
  const items = typeof subject === "string" ? charactersOf(subject, budget) : subject;
  if (key === "len") return BigInt(items.length);
  return key === "is_empty" ? items.length === 0 : items[indexIn(items, key)];
}

export function writeMember(subject: Value, key: Value, value: Value, budget: Budget): void {
  if (isMapping(subject)) setOwn(subject, stringOf(key, budget), value);
  else arrayOf(subject)[indexIn(arrayOf(subject), key)] = value;
}

function indexIn({ length }: { length: number }, key: Value): number {
  const index = integerOf(key);
  if (index >= length || index < -length)
    throw new TemplateFault("The index is out of bounds.", "Check `len()` first.");
  return index < 0 ? index + length : index;
}

/** Floats are doubles, as in Rhai, unless an operand has more digits than a double holds. */
function arithmetic(
  integers: (a: bigint, b: bigint) => bigint,
  floats: (a: number, b: number) => number,
  exactly: DecimalArithmetic,
): RhaiOperator {
  return (left, right, budget) => {
    if (typeof left === "bigint" && typeof right === "bigint") return checkedInteger(integers(left, right));
    if (isNumber(left) && isNumber(right)) {
      const pair = typeof left === "number" && typeof right === "number" ? undefined : scaledPair(left, right, budget);
      const exact = pair?.isLong ? exactly(pair, budget) : undefined;
      return exact === undefined ? checked(floats(Number(left), Number(right))) : floatOf(exact);
    }
    throw new TemplateFault(
      `Cannot calculate with ${typeOf(left)} and ${typeOf(right)}.`,
      "Convert with `parse_int` or `parse_float`.",
    );
  };
}

function divisor(value: bigint): bigint {
  if (value === 0n) throw new TemplateFault("Division by zero.", "Check the divisor first.");
  return value;
}

function integerPower(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n)
    throw new TemplateFault("An integer cannot be raised to a negative power.", "Use a float as the base.");
  // Past 64 the result overflows, unless the base is 0, 1 or -1, for which only the parity matters.
  return base ** (exponent > 64n ? 64n + (exponent % 2n) : exponent);
}
