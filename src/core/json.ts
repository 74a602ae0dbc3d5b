import { KeywardError } from "./errors.js";

/** An integer that a double cannot hold exactly is a bigint. Only `parseVerbatim` and YAML give a `VerbatimNumber`. */
export type Json = null | boolean | number | bigint | VerbatimNumber | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

export const MAX_JSON_DEPTH = 200;
/** What keyward stored was checked as it came in, so reading it spares a walk over the whole value. */
export const MAX_STORED_DEPTH = Infinity;

// Exact numbers pass through the native parser and printer as marked strings. Libraries that
// parse in JavaScript are several times slower, and lose a key named `__proto__`.
const MARK = `number-${Math.random().toString(36).slice(2)}:`;
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");
const QUOTE_ESCAPE_OR_NUMBER = /"|\\.|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
const MAY_BE_RESPELLED = /(?:^|[\s:,[])(?:-0|-?(?:[\d.]{16}|[\d.]+[eE]|\d+\.\d*0(?!\d)|0\.000000))/;

let printsInProgress = 0;
let marksPrinted = 0;

/** A number that JavaScript would print another way, such as `1.10` or a 30-digit decimal. `digits` is valid JSON. */
export class VerbatimNumber {
  constructor(readonly digits: string) {}

  /** Only `stringifyJson` can write the digits. Any other printer gets the nearest double. */
  toJSON(): string | number {
    return printsInProgress > 0 ? marked(this.digits) : this.valueOf();
  }

  valueOf(): number {
    return Number(this.digits);
  }

  toString(): string {
    return this.digits;
  }
}

/** The value of a JSON number, which prints as it is spelt here. */
export function exactNumber(digits: string): number | bigint | VerbatimNumber {
  if (isLongInteger(digits)) return BigInt(digits);
  return String(Number(digits)) === digits ? Number(digits) : new VerbatimNumber(digits);
}

/** A verbatim number as the nearest double, for arithmetic. Any other value is returned as it is. */
export function plainNumber<T>(value: T): Exclude<T, VerbatimNumber> | number {
  return value instanceof VerbatimNumber ? Number(value.digits) : (value as Exclude<T, VerbatimNumber>);
}

/** For a program that embeds keyward: a copy in which `2.0` is the number 2. Digits that a double would lose stay verbatim. */
export function withPlainNumbers<T>(value: T): T {
  const significant = (digits: string): string => digits.replace(/e.*|\D/gi, "").replace(/^0+|(?<=[1-9])0+$/g, "");
  const fitsDouble = ({ digits }: VerbatimNumber): boolean =>
    significant(digits) === significant(String(Number(digits)));
  return mapLeaves(value, (leaf) => (leaf instanceof VerbatimNumber && fitsDouble(leaf) ? leaf.valueOf() : leaf)) as T;
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof VerbatimNumber);
}

/** Reads own keys only, so that `constructor` is as absent as any other missing key. */
export function own<T>(object: Readonly<Record<string, T>>, key: string): T | undefined {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

export function mapValues<T, U>(
  object: Readonly<Record<string, T>>,
  change: (value: T, key: string) => U,
): Record<string, U> {
  const mapped: Record<string, U> = {};
  for (const key of Object.keys(object)) setOwn(mapped, key, change(object[key] as T, key));
  return mapped;
}

/** An assignment under which `__proto__` is a key like any other. */
export function setOwn<T>(object: Record<string, T>, key: string, value: T): void {
  if (key !== "__proto__") object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Removes `key`, and returns what it held. */
export function takeOwn<T>(object: Record<string, T>, key: string | number): T | undefined {
  const value = own(object, String(key));
  Reflect.deleteProperty(object, key);
  return value;
}

/** A copy with `change` applied to all that is neither an array nor a plain object. */
export function mapLeaves(value: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, change));
  const isPlain = isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value) as null);
  return isPlain ? mapValues(value, (item) => mapLeaves(item, change)) : change(value);
}

/** The strings among its leaves, without the keys. */
export function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return Array.isArray(value) || isObject(value) ? Object.values(value).flatMap(textsIn) : [];
}

/** A number where that is exact, and a bigint otherwise. */
export function exactInteger(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** Undefined when the text is not JSON. A syntax error is never thrown, as it quotes its input. */
export function parseJson(text: string, maxDepth: number = MAX_JSON_DEPTH): Json | undefined {
  return /(?:^|[\s:,[-])\d{16}/.test(text)
    ? parseMarking(text, isLongInteger, maxDepth)
    : parseNatively(text, maxDepth);
}

/** Like `parseJson`, but every number keeps its spelling. For secrets, and for data that is passed on. */
export function parseVerbatim(text: string, maxDepth: number = MAX_JSON_DEPTH): Json | undefined {
  const needsMark = (digits: string): boolean => typeof exactNumber(digits) !== "number";
  return MAY_BE_RESPELLED.test(text) ? parseMarking(text, needsMark, maxDepth) : parseNatively(text, maxDepth);
}

/** `JSON.stringify` that writes bigints and verbatim numbers digit for digit. */
export function stringifyJson(value: unknown, indent?: number): string {
  const marksBefore = marksPrinted;
  let text: string;
  printsInProgress++;
  try {
    text = JSON.stringify(value ?? null, null, indent);
  } catch {
    // A replacer slows the printer down, so only values that hold a bigint pay for one.
    text = JSON.stringify(
      value,
      (_, item: unknown) => (typeof item === "bigint" ? marked(String(item)) : item),
      indent,
    );
  } finally {
    printsInProgress--;
  }
  return marksPrinted === marksBefore ? text : text.replace(MARKED, "$1");
}

function marked(digits: string): string {
  marksPrinted++;
  return MARK + digits;
}

/** Refuses nesting that would overflow the stack of the code that walks the value later. */
export function checkDepth(value: unknown, remaining: number = MAX_JSON_DEPTH): void {
  if (!Array.isArray(value) && !isObject(value)) return;
  if (remaining === 0) {
    throw new KeywardError("too_large", `The value is nested more than ${MAX_JSON_DEPTH} levels deep.`);
  }
  for (const item of Array.isArray(value) ? value : Object.values(value)) checkDepth(item, remaining - 1);
}

function isLongInteger(digits: string): boolean {
  return /^-?\d{16,1000}$/.test(digits) && !Number.isSafeInteger(Number(digits));
}

function parseNatively(text: string, maxDepth: number): Json | undefined {
  let value: Json;
  try {
    value = JSON.parse(text) as Json;
  } catch {
    return undefined;
  }
  // Each level takes two characters.
  if (text.length > 2 * maxDepth) checkDepth(value, maxDepth);
  return value;
}

function parseMarking(text: string, needsMark: (digits: string) => boolean, maxDepth: number): Json | undefined {
  // Parsed as it stands first, since marking would turn a number used as a key into valid JSON.
  const plain = parseNatively(text, maxDepth);
  if (plain === undefined) return undefined;
  let inString = false;
  const withMarks = text.replace(QUOTE_ESCAPE_OR_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    else if (!inString && needsMark(token)) return `"${MARK}${token}"`;
    return token;
  });
  if (withMarks.length === text.length) return plain;
  return JSON.parse(withMarks, (_, item: unknown) =>
    typeof item === "string" && item.startsWith(MARK) ? exactNumber(item.slice(MARK.length)) : item,
  ) as Json;
}
