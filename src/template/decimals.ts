import { VerbatimNumber, plainNumber } from "../core/json.js";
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

/** The value for arithmetic, which is in doubles unless both operands are whole. */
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
