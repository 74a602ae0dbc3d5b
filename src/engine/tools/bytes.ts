import { isUtf8 } from "node:buffer";
import { type Json, type JsonObject, isObject } from "../../core/json.js";

export function bytesAsJson(bytes: Buffer): JsonObject {
  return { base64: bytes.toString("base64"), size: bytes.length };
}

export function textOrBytes(bytes: Buffer): Json {
  return isUtf8(bytes) ? bytes.toString() : bytesAsJson(bytes);
}

/** The bytes of a `{base64, size}`, as `bytesAsJson` makes it. Undefined for any other value. */
export function bytesIn(value: Json | undefined): Buffer | undefined {
  if (!isObject(value) || typeof value.base64 !== "string" || Object.keys(value).length !== 2) return undefined;
  const bytes = fromBase64(value.base64);
  return bytes?.length === value.size ? bytes : undefined;
}

/** Undefined unless the text is exactly the base64 of some bytes. Node alone skips what it cannot read. */
export function fromBase64(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, "base64");
  return bytes.toString("base64") === text ? bytes : undefined;
}
