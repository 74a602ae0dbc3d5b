import { isUtf8 } from "node:buffer";
import { LRUCache } from "lru-cache";
import { KeywardError } from "../core/errors.js";
import { parseJson, parseVerbatim } from "../core/json.js";
import { parseShape } from "../core/shape.js";
import type { Route } from "./route.js";
import { tooLarge } from "./server/body.js";

const REMEMBERED_BODIES = 1_000;
const LONGEST_REMEMBERED = 512;

/** Undefined for a route that takes no body. */
export function bodyParserFor({
  body: shape,
  verbatim,
  recurring,
}: Route): ((bytes: Buffer, maxBytes: number) => unknown) | undefined {
  if (!shape) return undefined;
  const parse = (bytes: Buffer): unknown => parseShape(shape, jsonIn(bytes, verbatim), "invalid_request");
  const recall = recurring ? remembering(parse) : parse;
  return (bytes, maxBytes) => {
    if (bytes.length > maxBytes) throw tooLarge(maxBytes);
    return bytes.length > LONGEST_REMEMBERED ? parse(bytes) : recall(bytes);
  };
}

function remembering(parse: (bytes: Buffer) => unknown): (bytes: Buffer) => unknown {
  const byContent = new LRUCache<string, object>({ max: REMEMBERED_BODIES });
  // A connection that repeats its request passes the very same buffer.
  const byBuffer = new WeakMap<Buffer, object>();
  return (bytes) => {
    let body = byBuffer.get(bytes);
    if (body) return body;
    const content = bytes.toString("latin1");
    body = byContent.get(content);
    if (!body) byContent.set(content, (body = parse(bytes) as object));
    byBuffer.set(bytes, body);
    return body;
  };
}

function jsonIn(bytes: Buffer, verbatim: boolean | undefined): unknown {
  if (!isUtf8(bytes)) {
    throw new KeywardError("invalid_request", "The body is not UTF-8 text.", "Send uncompressed JSON in UTF-8.");
  }
  const text = bytes.toString().replace(/^\uFEFF/, "");
  if (text === "") return {};
  const value = verbatim ? parseVerbatim(text) : parseJson(text);
  if (value === undefined) throw new KeywardError("invalid_request", "The body is not JSON.", "Send a JSON object.");
  return value;
}
