import { type Json, exactNumber } from "../../../core/json.js";

/** A number, as the database spells it, when a double would lose no digit of it. The text otherwise. */
export function exactDecimal(digits: string): Json {
  const number = Number(digits);
  const shortest = digits.includes(".") ? digits.replace(/\.?0{0,1000}$/, "") : digits;
  const decimals = shortest.split(".")[1]?.length ?? 0;
  const printed = String(number).includes("e-") && decimals <= 20 ? number.toFixed(decimals) : String(number);
  return printed === shortest && Math.abs(number) <= Number.MAX_SAFE_INTEGER ? exactNumber(digits) : digits;
}

/** JSON has neither NaN nor infinities, so those stay text. */
export function finiteNumber(value: string | number): number | string {
  return Number.isFinite(Number(value)) ? Number(value) : String(value);
}

/** `2024-01-02 03:04:05.678901+02` as ISO 8601, with every digit kept. */
export function isoTimestamp(text: string): string {
  return text.replace(/^(\d{4,}-\d\d-\d\d) (?=\d)/, "$1T").replace(/(:\d\d(?:\.\d+)?[+-]\d\d)$/, "$1:00");
}
