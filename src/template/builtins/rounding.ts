import { VerbatimNumber } from "../../core/json.js";
import type { Budget } from "../budget.js";
import { type AnyNumber, fromScaled, isLong, magnitudeOf, printScaled, toScaled } from "../decimals.js";
import { TemplateFault, tooLarge } from "../fault.js";
import { checked } from "../numbers.js";

const MAX_PRECISION = 100;
const STEPS_PER_ROUNDING = 50;

/** `toFixed`, but exact for any size, and with an exact tie going to the even digit as in Python. */
export function fixed(given: AnyNumber, precision: number, budget: Budget): string {
  checkPrecision(precision);
  budget.spend(STEPS_PER_ROUNDING);
  const units = isDouble(given, budget) ? undefined : toScaled(given, precision, "common", budget);
  if (units !== undefined) return printScaled(units, precision);
  const number = Number(checked(Number(given)));
  if (Number.isInteger(number)) return printScaled(BigInt(number) * 10n ** BigInt(precision), precision);
  const exact = number.toFixed(MAX_PRECISION);
  const cut = exact.indexOf(".") + 1 + precision;
  const kept = exact.slice(0, cut).replace(/\.$/, "");
  return /^50*$/.test(exact.slice(cut)) && /[02468]$/.test(kept) ? kept : number.toFixed(precision);
}

/** `toExponential` for a number that is not negative, rounded and spelt as in Python. */
export function exponential(number: AnyNumber, precision: number, budget: Budget): string {
  budget.spend(STEPS_PER_ROUNDING);
  const exact = isDouble(number, budget) ? new VerbatimNumber(Number(number).toExponential(MAX_PRECISION)) : number;
  const magnitude = magnitudeOf(exact, budget);
  const units = toScaled(exact, precision - magnitude, "common", budget);
  if (units === undefined) throw tooLarge("The number is too large or too small to format.");
  const digits = String(units).padEnd(precision + 1, "0");
  // Rounding up may have given one more digit.
  const power = magnitude + digits.length - (precision + 1);
  const mantissa = printScaled(BigInt(digits.slice(0, precision + 1)), precision);
  return `${mantissa}e${power < 0 ? "-" : "+"}${String(Math.abs(power)).padStart(2, "0")}`;
}

/** `common` rounds a double as Jinja does. `ceil` and `floor` go by the written digits, so 4.35 floors to itself. */
export function roundDecimal(number: AnyNumber, precision: number, method: string, budget: Budget): AnyNumber {
  if (method !== "common" && method !== "ceil" && method !== "floor") {
    throw new TemplateFault("The method of `round` must be `common`, `ceil` or `floor`.");
  }
  checkPrecision(precision);
  if (method === "common" && precision >= 0 && isDouble(number, budget)) {
    return checked(Number(fixed(number, precision, budget)));
  }
  budget.spend(STEPS_PER_ROUNDING);
  const units = toScaled(number, precision, method, budget);
  return units === undefined ? checked(Number(number)) : fromScaled(units, precision);
}

function isDouble(number: AnyNumber, budget: Budget): boolean {
  return typeof number !== "bigint" && !isLong(number, budget);
}

export function checkPrecision(precision: number): void {
  if (Math.abs(precision) > MAX_PRECISION) throw new TemplateFault(`A precision must be at most ${MAX_PRECISION}.`);
}
