import { exactInteger } from "../core/json.js";
import type { Budget } from "./budget.js";
import { type AnyNumber, operandOf, readLongDecimal, shortestNumber, toScaled } from "./decimals.js";
import { TemplateFault, tooLarge } from "./fault.js";
import { type Value, isNumber, wrongKind } from "./values.js";

export type Numeric = number | bigint;

export const MAX_DIGITS = 1000;
const LARGEST = 10n ** BigInt(MAX_DIGITS);
const STEPS_PER_BIG_OPERATION = 30;
const INTEGER = /^[+-]?\d+$/;
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;

/** With all its digits. Booleans count as 0 and 1, as in Python. */
export function exactNumberOf(value: Value): AnyNumber {
  const number = typeof value === "boolean" ? Number(value) : readLongDecimal(value);
  if (!isNumber(number)) throw wrongKind("a number", value);
  return number;
}

export function numberOf(value: Value): Numeric {
  return operandOf(exactNumberOf(value));
}

export function wholeNumberOf(value: Value): number {
  const number = Number(numberOf(value));
  if (!Number.isInteger(number))
    throw new TemplateFault("Expected a whole number, but found a fraction.", "Round it first.");
  return number;
}

export function isInteger(value: Value): value is Numeric {
  return typeof value === "bigint" || Number.isSafeInteger(value);
}

/** Undefined when the text is not a number. No digit is lost. */
export function parseNumber(text: string, budget: Budget): AnyNumber | undefined {
  if (text.length > MAX_DIGITS) return undefined;
  if (INTEGER.test(text)) return exactInteger(BigInt(text));
  return DECIMAL.test(text) && Number.isFinite(Number(text)) ? shortestNumber(text, budget) : undefined;
}

/** Refuses what JSON cannot carry, and has one zero. */
export function checked(number: Numeric): Numeric {
  if (typeof number === "number") {
    if (!Number.isFinite(number)) throw new TemplateFault("The result is not a finite number.", "Check the operands.");
    return number + 0;
  }
  if (number >= LARGEST || number <= -LARGEST) throw tooManyDigits();
  return exactInteger(number);
}

export function truncate(number: AnyNumber, budget: Budget): Numeric {
  if (typeof number === "number") return checked(BigInt(Math.trunc(number)));
  const whole = toScaled(number, 0, Number(number) < 0 ? "ceil" : "floor", budget);
  return whole === undefined ? truncate(Number(checked(Number(number))), budget) : checked(whole);
}

/** The short form of a number, which is a double unless that would lose digits. */
export function toFloat(number: AnyNumber, budget: Budget): AnyNumber {
  const short = shortestNumber(String(number), budget);
  return typeof short === "number" ? checked(short) : short;
}

export type Arithmetic = (left: Numeric, right: Numeric, budget: Budget) => Numeric;

/** Doubles while they are exact, and big integers beyond. */
function exactly(small: (a: number, b: number) => number, big: (a: bigint, b: bigint) => bigint): Arithmetic {
  return (left, right, budget) => {
    const result = small(Number(left), Number(right));
    const isExact = typeof left === "number" && typeof right === "number" && Number.isSafeInteger(result);
    if (isExact || !isInteger(left) || !isInteger(right)) return checked(result);
    budget.spend(STEPS_PER_BIG_OPERATION);
    return checked(big(BigInt(left), BigInt(right)));
  };
}

function dividing(divide: Arithmetic): Arithmetic {
  return (left, right, budget) => {
    if (Number(right) === 0) throw new TemplateFault("Division by zero.", "Check the divisor first.");
    return divide(left, right, budget);
  };
}

export const add = exactly(
  (a, b) => a + b,
  (a, b) => a + b,
);

export const subtract = exactly(
  (a, b) => a - b,
  (a, b) => a - b,
);

export const multiply = exactly(
  (a, b) => a * b,
  (a, b) => a * b,
);

export const divide = dividing((left, right) => checked(Number(left) / Number(right)));

/** Has the sign of the dividend. */
export const remainder = dividing(
  exactly(
    (a, b) => a % b,
    (a, b) => a % b,
  ),
);

/** Rounds towards zero. */
export const quotient = dividing(
  exactly(
    (a, b) => Math.round((a - (a % b)) / b),
    (a, b) => a / b,
  ),
);

/** Has the sign of the divisor. */
export const modulo: Arithmetic = (left, right, budget) => {
  const rest = remainder(left, right, budget);
  return rest !== 0 && rest < 0 !== right < 0 ? add(rest, right, budget) : rest;
};

/** Rounds down. */
export const floorDivide: Arithmetic = (left, right, budget) => {
  const isRoundedUp = remainder(left, right, budget) !== 0 && left < 0 !== right < 0;
  return subtract(quotient(left, right, budget), Number(isRoundedUp), budget);
};

export const power: Arithmetic = (base, exponent, budget) => {
  if (!isInteger(base) || !isInteger(exponent) || exponent < 0 || Math.abs(Number(base)) <= 1) {
    return checked(Number(base) ** Number(exponent));
  }
  const digits = Math.min(Math.log10(Math.abs(Number(base))), MAX_DIGITS) * Number(exponent);
  if (digits > MAX_DIGITS) throw tooManyDigits();
  budget.spend(STEPS_PER_BIG_OPERATION);
  return checked(BigInt(base) ** BigInt(exponent));
};

function tooManyDigits(): TemplateFault {
  return tooLarge(`A number would have more than ${MAX_DIGITS} digits.`);
}
