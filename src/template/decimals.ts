import { VerbatimNumber, exactNumber, plainNumber } from "../core/json.js";
import type { Budget } from "./budget.js";

export type AnyNumber = number | bigint | VerbatimNumber;

/** The number `sign * 0.digits * 10 ** exponent`, where `digits` neither starts nor ends with 0. */
interface Decimal {
  readonly sign: number;
  readonly digits: string;
  readonly exponent: number;
}

/** Negative, zero or positive. Digits beyond a double's precision count. */
export function compareNumbers(left: AnyNumber, right: AnyNumber, budget: Budget): number {
  if (!(left instanceof VerbatimNumber || right instanceof VerbatimNumber)) {
    return left < right ? -1 : Number(left > right);
  }
  const [a, b] = [decimalOf(left, budget), decimalOf(right, budget)];
  const byDigits = a.digits < b.digits ? -1 : Number(a.digits > b.digits);
  return a.sign - b.sign || a.sign * (a.exponent - b.exponent || byDigits);
}

/** The same text for equal numbers, however each is spelt. */
export function canonicalNumber(number: AnyNumber, budget: Budget): string {
  const { sign, digits, exponent } = decimalOf(number, budget);
  return `${sign}:${digits}:${exponent}`;
}

/** The nearest double, or a bigint for a whole number that no double holds. */
export function operandOf(number: AnyNumber): number | bigint {
  const whole = number instanceof VerbatimNumber ? /^(-?\d{16,1000})\.0+$/.exec(number.digits)?.[1] : undefined;
  return whole === undefined || Number.isSafeInteger(Number(whole)) ? plainNumber(number) : BigInt(whole);
}

function decimalOf(number: AnyNumber, budget: Budget): Decimal {
  const text = String(number);
  budget.text(text.length);
  const [, minus, whole = "", fraction = "", power = "0"] = /^(-?)(\d*)\.?(\d*)(?:e(.+))?$/i.exec(text) ?? [];
  const all = whole + fraction;
  const first = all.search(/[1-9]/);
  if (first === -1) return { sign: 0, digits: "", exponent: 0 };
  let end = all.length;
  while (all[end - 1] === "0") end--;
  return { sign: minus ? -1 : 1, digits: all.slice(first, end), exponent: whole.length - first + Number(power) };
}

/** Two numbers as whole multiples of `10 ** -scale`. */
export interface ScaledPair {
  readonly left: bigint;
  readonly right: bigint;
  readonly scale: number;
  /** One of them has more digits than a double holds. */
  readonly isLong: boolean;
}

/** A double holds any decimal of this many digits. */
const DOUBLE_DIGITS = 15;
/** A double with more digits than that is taken for the rounded result of a calculation, unless it has this few places. */
const AMOUNT_PLACES = 4;
export const MOST_EXACT_PLACES = 100;
const LONG_DECIMAL = /^(?=.{16})-?(?:0|[1-9]\d{0,99})(?:\.\d{1,100})?$/;

/** SQL results hold a decimal as text when a double would round it. Such text counts as a number. */
export function readLongDecimal<T>(value: T): T | AnyNumber {
  return typeof value === "string" && LONG_DECIMAL.test(value) ? exactNumber(value) : value;
}

/** Whether it has digits that a calculation with doubles could lose. */
export function isLong(number: AnyNumber, budget: Budget): boolean {
  const decimal = decimalOf(number, budget);
  return decimal.digits.length > DOUBLE_DIGITS && !isRounded(number, decimal);
}

/** The power of ten of its first digit. */
export function magnitudeOf(number: AnyNumber, budget: Budget): number {
  const { sign, exponent } = decimalOf(number, budget);
  return sign === 0 ? 0 : exponent - 1;
}

function isRounded(number: AnyNumber, { digits, exponent }: Decimal): boolean {
  if (typeof number !== "number" || digits.length <= DOUBLE_DIGITS) return false;
  return digits.length - exponent > AMOUNT_PLACES || Math.abs(number) > Number.MAX_SAFE_INTEGER;
}

/** Undefined where doubles serve as well: after a rounded result such as `1 / 3`, or past `MOST_EXACT_PLACES`. */
export function scaledPair(left: AnyNumber, right: AnyNumber, budget: Budget): ScaledPair | undefined {
  const [a, b] = [decimalOf(left, budget), decimalOf(right, budget)];
  const scale = Math.max(0, a.digits.length - a.exponent, b.digits.length - b.exponent);
  const long = isLong(left, budget) || isLong(right, budget);
  if (!long && (isRounded(left, a) || isRounded(right, b))) return undefined;
  if (Math.max(scale, a.exponent, b.exponent) > MOST_EXACT_PLACES) return undefined;
  return { left: unitsOf(a, scale), right: unitsOf(b, scale), scale, isLong: long };
}

function unitsOf({ sign, digits, exponent }: Decimal, scale: number): bigint {
  return BigInt(sign) * BigInt(digits) * 10n ** BigInt(scale + exponent - digits.length);
}

export type Rounding = "common" | "ceil" | "floor";

/** The whole number nearest to the quotient. Under `common` a tie goes to the even one. */
export function divideRounded(dividend: bigint, divisor: bigint, rounding: Rounding): bigint {
  if (divisor < 0) return divideRounded(-dividend, -divisor, rounding);
  const rest = ((dividend % divisor) + divisor) % divisor;
  const floor = (dividend - rest) / divisor;
  if (rest === 0n || rounding === "floor") return floor;
  const roundsUp = rounding === "ceil" || 2n * rest > divisor || (2n * rest === divisor && floor % 2n !== 0n);
  return roundsUp ? floor + 1n : floor;
}

/** The number, as it is written, in whole multiples of `10 ** -scale`. Undefined for one that is far too large. */
export function toScaled(number: AnyNumber, scale: number, rounding: Rounding, budget: Budget): bigint | undefined {
  const decimal = decimalOf(number, budget);
  const own = Math.max(scale, decimal.digits.length - decimal.exponent);
  if (Math.max(own, decimal.exponent) > 10 * MOST_EXACT_PLACES) return undefined;
  return divideRounded(unitsOf(decimal, own), 10n ** BigInt(own - scale), rounding);
}

/** The number `units * 10 ** -scale`, with that many places. */
export function printScaled(units: bigint, scale: number): string {
  if (scale <= 0) return String(units * 10n ** BigInt(-scale));
  const digits = String(units < 0 ? -units : units).padStart(scale + 1, "0");
  return `${units < 0 ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** The number `units * 10 ** -scale`, with no trailing zeros. */
export function fromScaled(units: bigint, scale: number): AnyNumber {
  const text = printScaled(units, scale);
  return exactNumber(scale > 0 ? text.replace(/\.?0{0,200}$/, "") : text);
}

/** The number that decimal text spells, in its shortest form: a double unless that would lose digits. */
export function shortestNumber(text: string, budget: Budget): AnyNumber {
  const written = new VerbatimNumber(text.replace(/^\+/, ""));
  const pair = isLong(written, budget) ? scaledPair(written, 0, budget) : undefined;
  return pair ? fromScaled(pair.left, pair.scale) : Number(text) + 0;
}
