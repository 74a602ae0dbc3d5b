import * as z from "zod";
import { KeywardError, errorCodes } from "../core/errors.js";
import { type JsonObject, isObject, mapValues } from "../core/json.js";
import { parseShape } from "../core/shape.js";
import { MAX_NAME_LENGTH } from "../keychain/entries/schema.js";

export const entryName = z.string().min(1).max(MAX_NAME_LENGTH);

/** For a name that comes in the path. */
export function checkEntryName(name: string): string {
  return parseShape(entryName, name, "invalid_request", ["name"]);
}

/** Passed on as it is: a record schema would copy it, and drop a key named `__proto__`. */
export const jsonObject = z.custom<JsonObject>(isObject, "must be an object").meta({ type: "object" });

/** Yields text. NoETL sends ids as JSON numbers too, which may be beyond 2^53. */
export const id = z
  .custom<string | number | bigint>(isId, "must be an id")
  .meta({ type: ["string", "integer"] })
  .transform(String);

/** A whole number in a query string. */
export function count(least: number): z.ZodType<number, string> {
  const digits = z.string().regex(/^\d{1,15}$/, "must be a whole number");
  return digits.transform(Number).pipe(z.number().min(least));
}

/** A JSON number that may be beyond 2^53. */
export const longInteger = z.bigint().meta({ type: "integer" });

export const time = z.iso.datetime();

export const envelope = z.object({ alg: z.string(), v: z.int(), eph_pub: z.base64(), ciphertext: z.base64() });

export const errorReply = z.object({
  error: z.string().describe("What happened."),
  status: z.int().describe("The HTTP status."),
  code: z.enum(errorCodes).describe("A stable code for programs."),
  hint: z.string().describe("What to do."),
});

/** Taking only the first of two filters would silently leave records out. */
export function singleValues(queries: Readonly<Record<string, string[]>>): Record<string, string> {
  return mapValues(queries, ([value = "", ...others], key) => {
    if (others.length === 0) return value;
    throw new KeywardError(
      "invalid_request",
      `\`${key}\` is given more than once.`,
      "Give it once. A list has commas.",
    );
  });
}

function isId(value: unknown): boolean {
  const isWhole = typeof value === "bigint" || Number.isSafeInteger(value);
  return (isWhole || typeof value === "string") && /^[\w.:-]{1,64}$/.test(String(value));
}

export const itemCounts = z.object({
  done: z.int().describe("Those that failed included."),
  failed: z.int(),
  total: z.int().optional().describe("Unknown for a cursor."),
});
