import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import { type Numeric, checked, isInteger } from "../numbers.js";

const MAX_PRECISION = 100;
const STEPS_PER_ROUNDING = 50;

/** `toFixed`, but exact for any size, and with an exact tie going to the even digit as in Python. */
export function fixed(number: Numeric, precision: number, budget: Budget): string {
  checkPrecision(precision);
  budget.spend(STEPS_PER_ROUNDING);
  if (typeof number === "bigint" || Number.isInteger(number)) {
    return String(BigInt(number)) + (precision > 0 ? `.${"0".repeat(precision)}` : "");
  }
  const exact = number.toFixed(MAX_PRECISION);
  const cut = exact.indexOf(".") + 1 + precision;
  const kept = exact.slice(0, cut).replace(/\.$/, "");
  return /^50*$/.test(exact.slice(cut)) && /[02468]$/.test(kept) ? kept : number.toFixed(precision);
}

export function roundDecimal(number: Numeric, precision: number, method: string, budget: Budget): Numeric {
  if (method !== "common" && method !== "ceil" && method !== "floor") {
    throw new TemplateFault("The method of `round` must be `common`, `ceil` or `floor`.");
  }
  checkPrecision(precision);
  if (precision >= 0 && isInteger(number)) return number;
  const scale = 10 ** Math.abs(precision);
  if (precision < 0) return checked(Number(roundDecimal(Number(number) / scale, 0, method, budget)) * scale);
  return checked(
    method === "common" ? Number(fixed(number, precision, budget)) : Math[method](Number(number) * scale) / scale,
  );
}

export function checkPrecision(precision: number): void {
  if (Math.abs(precision) > MAX_PRECISION) throw new TemplateFault(`A precision must be at most ${MAX_PRECISION}.`);
}
