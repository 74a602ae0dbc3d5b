import type { Budget } from "../budget.js";
import { formatPercent } from "../builtins/format.js";
import { type ScaledPair, fromScaled, scaledPair } from "../decimals.js";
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
  "==": (left, right, budget) => equals(left, right, budget),
  "!=": (left, right, budget) => !equals(left, right, budget),
  "<": (left, right, budget) => compare(left, right, budget) < 0,
  "<=": (left, right, budget) => compare(left, right, budget) <= 0,
  ">": (left, right, budget) => compare(left, right, budget) > 0,
  ">=": (left, right, budget) => compare(left, right, budget) >= 0,
  in: (left, right, budget) => contains(right, left, budget),
  "not in": (left, right, budget) => !contains(right, left, budget),
} satisfies Record<string, JinjaOperator>;

const STEPS_PER_DECIMAL_OPERATION = 10;

/** The same operation on decimals, so that `0.1 + 0.2` is `0.3` and `19.99 * 100` is `1999`. */
type DecimalArithmetic = (pair: ScaledPair, budget: Budget) => Value;

export const minus = numeric("-", subtract, ({ left, right, scale }) => fromScaled(left - right, scale));
const sum = numeric("+", add, ({ left, right, scale }) => fromScaled(left + right, scale));
const product = numeric("*", multiply, ({ left, right, scale }) => fromScaled(left * right, 2 * scale));
const rest = numeric("%", modulo, ({ left, right, scale }, budget) =>
  fromScaled(BigInt(modulo(left, right, budget)), scale),
);

export const plus: JinjaOperator = (left, right, budget) => {
  if (typeof left === "string" && typeof right === "string") return concatenate(left, right, budget);
  if (!Array.isArray(left) || !Array.isArray(right)) return sum(left, right, budget);
  budget.list(left.length + right.length);
  return left.concat(right);
};

const times: JinjaOperator = (left, right, budget) => {
  const [sequence, count] = isNumber(left) ? [right, left] : [left, right];
  if (!isNumber(count) || (typeof sequence !== "string" && !Array.isArray(sequence)))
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
  typeof left === "string" ? formatPercent(left, right, budget) : rest(left, right, budget);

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
  "/": [3, numeric("/", divide, ({ left, right }, budget) => divide(left, right, budget))],
  "//": [3, numeric("//", floorDivide, ({ left, right }, budget) => floorDivide(left, right, budget))],
  "%": [3, formatOrRest],
  "**": [4, numeric("**", power)],
};

function numeric(symbol: string, calculate: Arithmetic, calculateExactly?: DecimalArithmetic): JinjaOperator {
  const counts = (value: Value): boolean => isNumber(value) || typeof value === "boolean";
  return (left, right, budget) => {
    if (counts(left) && counts(right)) {
      const [a, b] = [numberOf(left), numberOf(right)];
      const areWhole = isInteger(left) && isInteger(right);
      const pair = !areWhole && scaledPair(isNumber(left) ? left : a, isNumber(right) ? right : b, budget);
      if (pair) budget.spend(STEPS_PER_DECIMAL_OPERATION);
      const result = pair && calculateExactly ? calculateExactly(pair, budget) : calculate(a, b, budget);
      budget.labels?.markAll(result, [...budget.labels.spansOf(left), ...budget.labels.spansOf(right)]);
      return result;
    }
    throw new TemplateFault(
      `Cannot apply \`${symbol}\` to ${kindOf(left)} and ${kindOf(right)}.`,
      "Convert with `int` or `float`, give a `default`, or join text with `~`.",
    );
  };
}
