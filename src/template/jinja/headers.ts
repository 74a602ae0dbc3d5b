import { type Value, isMapping } from "../values.js";
import type { Expression } from "./syntax.js";

/** A reply's header names are in lower case, and `reply.headers['Link']` must find them. */
export function keyIn(holder: Expression, subject: Value, key: Value): Value {
  const isHeaders = holder.kind === "member" && holder.key.kind === "literal" && holder.key.value === "headers";
  if (!isHeaders || typeof key !== "string" || !isMapping(subject) || Object.hasOwn(subject, key)) return key;
  return Object.hasOwn(subject, key.toLowerCase()) ? key.toLowerCase() : key;
}
