import type { Budget } from "../budget.js";
import { formatPercent } from "../builtins/format.js";
import { TemplateFault } from "../fault.js";
import { applyLabelled } from "../labels/operations.js";
import {
  type Arithmetic,
  add,
  divide,
  floorDivide,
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

export const minus = numeric("-", subtract);
const sum = numeric("+", add);
const product = numeric("*", multiply);
const rest = numeric("%", modulo);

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
  "/": [3, numeric("/", divide)],
  "//": [3, numeric("//", floorDivide)],
  "%": [3, formatOrRest],
  "**": [4, numeric("**", power)],
};

function numeric(symbol: string, calculate: Arithmetic): JinjaOperator {
  const counts = (value: Value): boolean => isNumber(value) || typeof value === "boolean";
  return (left, right, budget) => {
    if (counts(left) && counts(right)) {
      const result = calculate(numberOf(left), numberOf(right), budget);
      budget.labels?.markAll(result, [...budget.labels.spansOf(left), ...budget.labels.spansOf(right)]);
      return result;
    }
    throw new TemplateFault(
      `Cannot apply \`${symbol}\` to ${kindOf(left)} and ${kindOf(right)}.`,
      "Convert with `int` or `float`, give a `default`, or join text with `~`.",
    );
  };
}
