import { isUtf8 } from "node:buffer";
import { type Json, MAX_JSON_DEPTH, checkDepth, parseVerbatim, stringifyJson } from "../../core/json.js";
import { bytesAsJson } from "./bytes.js";
import { tooLarge } from "./errors.js";
import type { ToolCall } from "./tool.js";

/** Leaves room for the result around a payload, so that no message is too deep ever to be taken off its queue. */
const MAX_PAYLOAD_DEPTH = MAX_JSON_DEPTH / 2;

/** JSON if it is valid JSON, else text if it is valid text, else `{base64, size}`. */
export function decodePayload(payload: Uint8Array): Json {
  const bytes = Buffer.from(payload);
  if (!isUtf8(bytes)) return bytesAsJson(bytes);
  const text = bytes.toString();
  try {
    const parsed = parseVerbatim(text);
    checkDepth(parsed, MAX_PAYLOAD_DEPTH);
    return parsed === undefined ? text : parsed;
  } catch {
    return text;
  }
}

/** What JSON keeps of a value from code that is not keyward's, which may hold a `Date`, a `URL` or `undefined`. */
export function plainJson(value: unknown): Json {
  return parseVerbatim(stringifyJson(value)) ?? null;
}

/** Gives a function that counts bytes as they arrive, and throws once there are too many. */
export function byteBudget({ workspace }: Pick<ToolCall, "workspace">, what: string): (bytes: number) => void {
  const limit = workspace.settings.tool_limits.response_bytes;
  let spent = 0;
  return (bytes) => {
    spent += bytes;
    if (spent > limit) throw tooLarge(what, limit, "response_bytes");
  };
}
