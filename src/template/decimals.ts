import { VerbatimNumber, exactNumber, plainNumber } from "../core/json.js";
import type { Budget } from "./budget.js";

type AnyNumber = number | bigint | VerbatimNumber;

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
}

/** A double with more digits than this is the rounded result of an earlier calculation, such as `1 / 3`. */
const MOST_WRITTEN_DIGITS = 15;
const MOST_EXACT_PLACES = 100;

/** Undefined unless both are decimals that someone wrote, with few enough places to calculate exactly. */
export function scaledPair(left: AnyNumber, right: AnyNumber, budget: Budget): ScaledPair | undefined {
  const [a, b] = [decimalOf(left, budget), decimalOf(right, budget)];
  const isRounded = (number: AnyNumber, { digits }: Decimal): boolean =>
    typeof number === "number" && !Number.isSafeInteger(number) && digits.length > MOST_WRITTEN_DIGITS;
  const scale = Math.max(0, a.digits.length - a.exponent, b.digits.length - b.exponent);
  if (isRounded(left, a) || isRounded(right, b) || Math.max(scale, a.exponent, b.exponent) > MOST_EXACT_PLACES) {
    return undefined;
  }
  const scaled = ({ sign, digits, exponent }: Decimal): bigint =>
    BigInt(sign) * BigInt(digits) * 10n ** BigInt(scale + exponent - digits.length);
  return { left: scaled(a), right: scaled(b), scale };
}

/** The number `units * 10 ** -scale`, with no trailing zeros. */
export function fromScaled(units: bigint, scale: number): AnyNumber {
  const digits = String(units < 0 ? -units : units).padStart(scale + 1, "0");
  const point = digits.length - scale;
  const fraction = digits.slice(point).replace(/0{1,200}$/, "");
  return exactNumber((units < 0 ? "-" : "") + digits.slice(0, point) + (fraction && `.${fraction}`));
}
