import { plainNumber } from "../../core/json.js";
import { type JinjaOperator, comparisons } from "../jinja/operators.js";
import { isInteger, modulo, numberOf } from "../numbers.js";
import { type Value, isCollection, isMapping, isNumber, textOf } from "../values.js";
import { type Builtin, type Builtins, builtin } from "./builtin.js";

const is = (holds: (value: Value) => boolean): Builtin => builtin([], (value) => holds(value));
const comparing = (operator: JinjaOperator): Builtin =>
  builtin(["other"], (value, budget, [other]) => operator(value, other, budget));
const isSequence = (value: Value): boolean => Array.isArray(value);
const isWhole = (value: Value): boolean => isInteger(plainNumber(value));
const isNone = is((value) => value === null);

export const tests: Builtins = {
  defined: { ...is((value) => value !== undefined), handlesUndefined: true },
  undefined: { ...is((value) => value === undefined), handlesUndefined: true },
  none: isNone,
  None: isNone,
  null: isNone,
  true: is((value) => value === true),
  false: is((value) => value === false),
  boolean: is((value) => typeof value === "boolean"),
  string: is((value) => typeof value === "string"),
  number: is(isNumber),
  integer: is(isWhole),
  float: is((value) => isNumber(value) && !isWhole(value)),
  mapping: is(isMapping),
  sequence: is(isSequence),
  iterable: is((value) => isSequence(value) || isMapping(value) || typeof value === "string"),
  odd: builtin([], (value, budget) => isWhole(value) && modulo(numberOf(value), 2, budget) === 1),
  even: builtin([], (value, budget) => isWhole(value) && modulo(numberOf(value), 2, budget) === 0),
  divisibleby: comparing((value, divisor, budget) => modulo(numberOf(value), numberOf(divisor), budget) === 0),
  lower: builtin([], (value, budget) => textOf(value, budget).toLowerCase() === value && value.toUpperCase() !== value),
  upper: builtin([], (value, budget) => textOf(value, budget).toUpperCase() === value && value.toLowerCase() !== value),
  startingwith: comparing((value, prefix, budget) => textOf(value, budget).startsWith(textOf(prefix, budget))),
  endingwith: comparing((value, suffix, budget) => textOf(value, budget).endsWith(textOf(suffix, budget))),
  sameas: comparing((value, other, budget) =>
    isCollection(value) ? value === other : comparisons["=="](value, other, budget),
  ),
  ...Object.fromEntries(Object.entries(comparisons).map(([symbol, operator]) => [symbol, comparing(operator)])),
  eq: comparing(comparisons["=="]),
  equalto: comparing(comparisons["=="]),
  ne: comparing(comparisons["!="]),
  lt: comparing(comparisons["<"]),
  lessthan: comparing(comparisons["<"]),
  le: comparing(comparisons["<="]),
  gt: comparing(comparisons[">"]),
  greaterthan: comparing(comparisons[">"]),
  ge: comparing(comparisons[">="]),
};
