import type { Budget } from "./budget.js";
import { type AnyNumber, MOST_EXACT_PLACES, type ScaledPair, divideRounded, fromScaled } from "./decimals.js";
import { MAX_DIGITS, floorDivide, modulo, remainder } from "./numbers.js";

/** An operation on decimals, so that `0.1 + 0.2` is `0.3`. Undefined where it is left to doubles. */
export type DecimalArithmetic = (pair: ScaledPair, budget: Budget) => AnyNumber | undefined;

/** More than a double has. */
const QUOTIENT_DIGITS = 18;

export const decimals = {
  add: ({ left, right, scale }) => fromScaled(left + right, scale),
  subtract: ({ left, right, scale }) => fromScaled(left - right, scale),
  multiply: ({ left, right, scale }) => fromScaled(left * right, 2 * scale),
  floorDivide: ({ left, right }, budget) => floorDivide(left, right, budget),
  modulo: ({ left, right, scale }, budget) => fromScaled(BigInt(modulo(left, right, budget)), scale),
  remainder: ({ left, right, scale }, budget) => fromScaled(BigInt(remainder(left, right, budget)), scale),
  divide,
  power,
} satisfies Record<string, DecimalArithmetic>;

/** A double, as in Jinja, unless an operand has more digits than that. Then none of its places is lost. */
function divide({ left, right, scale, isLong }: ScaledPair): AnyNumber | undefined {
  if (right === 0n) return undefined;
  const ends = isLong && (left * 10n ** BigInt(MOST_EXACT_PLACES)) % right === 0n;
  const leadingZeros = Math.max(0, String(right).length - String(left).length);
  const places = ends ? MOST_EXACT_PLACES : Math.max(scale, leadingZeros + QUOTIENT_DIGITS * (isLong ? 1 : 2));
  const units = divideRounded(left * 10n ** BigInt(places), right, "common");
  return isLong ? fromScaled(units, places) : Number(`${units}e-${places}`);
}

function power({ left, right, scale }: ScaledPair): AnyNumber | undefined {
  const one = 10n ** BigInt(scale);
  const exponent = Number(right / one);
  const fits = scale * exponent <= MOST_EXACT_PLACES && String(left).length * exponent <= MAX_DIGITS;
  return right >= 0 && right % one === 0n && fits ? fromScaled(left ** BigInt(exponent), scale * exponent) : undefined;
}
