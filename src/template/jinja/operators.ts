import type { Budget } from "../budget.js";
import { formatPercent } from "../builtins/format.js";
import { type DecimalArithmetic, decimals } from "../decimal-arithmetic.js";
import { readLongDecimal, scaledPair } from "../decimals.js";
import { TemplateFault } from "../fault.js";
import { applyLabelled } from "../labels/operations.js";
import {
  type Arithmetic,
  add,
  divide,
  floorDivide,
  isInteger,
  modulo,
  multiply,
  numberOf,
  power,
  subtract,
  wholeNumberOf,
} from "../numbers.js";
import { type Value, compare, concatenate, contains, equals, isNumber, kindOf, textOf } from "../values.js";

export type JinjaOperator = (left: Value, right: Value, budget: Budget) => Value;

export const comparisons = {
  "==": isEqual,
  "!=": (left, right, budget) => !isEqual(left, right, budget),
  "<": (left, right, budget) => compare(left, right, budget) < 0,
  "<=": (left, right, budget) => compare(left, right, budget) <= 0,
  ">": (left, right, budget) => compare(left, right, budget) > 0,
  ">=": (left, right, budget) => compare(left, right, budget) >= 0,
  in: isIn,
  "not in": (left, right, budget) => !isIn(left, right, budget),
} satisfies Record<string, JinjaOperator>;

const STEPS_PER_DECIMAL_OPERATION = 10;

const LONGEST_NUMBER_TEXT = 40;
const NUMBER_TEXT = /^-?\d{1,100}(?:\.\d{1,100})?$/;

export const minus = numeric("-", subtract, decimals.subtract);
const sum = numeric("+", add, decimals.add);
const product = numeric("*", multiply, decimals.multiply);
const rest = numeric("%", modulo, decimals.modulo);

export const plus: JinjaOperator = (left, right, budget) => {
  if (typeof left === "string" && typeof right === "string") {
    // Whole numbers are joined on purpose, as a year and a month are.
    const areAmounts = NUMBER_TEXT.test(left) && NUMBER_TEXT.test(right) && (left + right).includes(".");
    if (!areAmounts && isNumber(readLongDecimal(left)) && isNumber(readLongDecimal(right))) {
      throw new TemplateFault(
        "Both are long numbers held as text.",
        "To add them, apply `int`. To join them, write `~`.",
      );
    }
    if (!areAmounts) return concatenate(left, right, budget);
  }
  if (!Array.isArray(left) || !Array.isArray(right)) return sum(left, right, budget);
  budget.list(left.length + right.length);
  return left.concat(right);
};

const times: JinjaOperator = (left, right, budget) => {
  const [sequence, count] = isNumber(left) ? [right, left] : [left, right];
  // `'12' * 2` is a quantity that was left as text, while `'0' * 2` is padding.
  const repeats =
    typeof sequence === "string" ? sequence === "0" || !NUMBER_TEXT.test(sequence) : Array.isArray(sequence);
  if (!isNumber(count) || !repeats || (typeof sequence !== "string" && !Array.isArray(sequence)))
    return product(left, right, budget);
  const copies = sequence.length === 0 ? 0 : Math.max(0, wholeNumberOf(count));
  const length = sequence.length * copies;
  if (typeof sequence === "string") {
    budget.text(length);
    return applyLabelled({ name: "*", subject: sequence, args: [count], apply: () => sequence.repeat(copies) }, budget);
  }
  budget.list(length);
  budget.spend(length);
  return Array.from({ length }, (_, index) => sequence[index % sequence.length]);
};

const formatOrRest: JinjaOperator = (left, right, budget) =>
  typeof left === "string" && !NUMBER_TEXT.test(left) ? formatPercent(left, right, budget) : rest(left, right, budget);

const join: JinjaOperator = (left, right, budget) => {
  const lazyTextOf = (value: Value): string => (typeof value === "string" ? value : textOf(value, budget));
  return concatenate(lazyTextOf(left), lazyTextOf(right), budget);
};

/** Each with its precedence: the higher binds tighter. */
export const operators: Readonly<Record<string, readonly [number, JinjaOperator]>> = {
  "+": [1, plus],
  "-": [1, minus],
  "~": [2, join],
  "*": [3, times],
  "/": [3, numeric("/", divide, decimals.divide)],
  "//": [3, numeric("//", floorDivide, decimals.floorDivide)],
  "%": [3, formatOrRest],
  "**": [4, numeric("**", power, decimals.power)],
};

function isEqual(left: Value, right: Value, budget: Budget): boolean {
  if (differInTypeOnly(left, right)) budget.onTypeMismatch?.();
  return equals(left, right, budget);
}

function isIn(item: Value, container: Value, budget: Budget): boolean {
  if (contains(container, item, budget)) return true;
  if (Array.isArray(container) && container.some((each) => differInTypeOnly(item, each))) budget.onTypeMismatch?.();
  return false;
}

/** As `7` and `'7'` do, or `true` and `'True'`. */
function differInTypeOnly(left: Value, right: Value): boolean {
  const [text, other] = typeof left === "string" ? [left, right] : [right, left];
  if (typeof text !== "string" || text.length > LONGEST_NUMBER_TEXT) return false;
  return (isNumber(other) || typeof other === "boolean") && String(other) === text.toLowerCase();
}

function numeric(symbol: string, calculate: Arithmetic, calculateExactly: DecimalArithmetic): JinjaOperator {
  const operandOf = (value: Value): Value => (typeof value === "boolean" ? Number(value) : readLongDecimal(value));
  return (left, right, budget) => {
    const [a, b] = [operandOf(left), operandOf(right)];
    if (isNumber(a) && isNumber(b)) {
      const staysWhole = isInteger(a) && isInteger(b) && symbol !== "/";
      const pair = staysWhole ? undefined : scaledPair(a, b, budget);
      if (pair) budget.spend(STEPS_PER_DECIMAL_OPERATION);
      const result = (pair && calculateExactly(pair, budget)) ?? calculate(numberOf(a), numberOf(b), budget);
      budget.labels?.markAll(result, [...budget.labels.spansOf(left), ...budget.labels.spansOf(right)]);
      return result;
    }
    throw new TemplateFault(
      `Cannot apply \`${symbol}\` to ${kindOf(left)} and ${kindOf(right)}.`,
      "Convert with `int` or `float`, give a `default`, or join text with `~`.",
    );
  };
}
