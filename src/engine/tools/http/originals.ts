import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { type Json, isObject, stringifyJson } from "../../../core/json.js";
import { bytesAsJson, bytesIn } from "../bytes.js";
import { asText } from "../fields.js";
import type { ToolCall } from "../tool.js";
import type { ToolHttpResponse } from "./request.js";
import { charsetOf } from "./response.js";

const HASHED_AT_ONCE = 2 ** 15;

// Decoding a file loses its charset, its byte order mark and the layout of its JSON. So the bytes are kept in the
// execution's store under a digest of the decoded value, where a later request that sends that value finds them.

export interface Original {
  readonly bytes: Buffer;
  readonly contentType: string | undefined;
}

/** Keeps a file's type, and its bytes if `content`, which they were decoded to, would be sent as others. */
export async function keepOriginal(call: ToolCall, response: ToolHttpResponse, content: Json): Promise<void> {
  const { body, headers } = response;
  if (content === null || bytesIn(content) || (typeof content !== "string" && isApiReply(response))) return;
  const bytes = isSentAsReceived(response, content) ? null : bytesAsJson(body);
  await call.results.put({ bytes, contentType: headers["content-type"] ?? null }, nameOf(content));
}

/** The file that this execution downloaded and decoded to exactly this value. */
export async function originalOf(call: ToolCall, content: Json | undefined): Promise<Original | undefined> {
  if (content === undefined || content === null || bytesIn(content)) return undefined;
  const kept = await call.results.get(nameOf(content));
  if (!isObject(kept)) return undefined;
  const bytes = kept.bytes === null ? Buffer.from(asText(content)) : bytesIn(kept.bytes);
  return bytes && { bytes, contentType: typeof kept.contentType === "string" ? kept.contentType : undefined };
}

/** Keeping these too would double what every page of an API stores. */
function isApiReply({ headers, url }: ToolHttpResponse): boolean {
  const isFile = headers["content-disposition"] !== undefined || /\.[a-z]+$/i.test(url.pathname);
  return !isFile && /json/i.test(headers["content-type"] ?? "");
}

function isSentAsReceived(response: ToolHttpResponse, content: Json): boolean {
  const { body } = response;
  const text = asText(content);
  if (Buffer.byteLength(text) !== body.length) return false;
  // Text that UTF-8 gave, with nothing left out, needs no copy to compare.
  const isDecodedWhole = typeof content === "string" && charsetOf(response) === "utf-8" && isUtf8(body);
  return isDecodedWhole || body.equals(Buffer.from(text));
}

/** A digest of the value's JSON. That of a long text is made in pieces, since the whole would be two more copies. */
function nameOf(content: Json): string {
  const hash = createHash("sha256");
  if (typeof content !== "string") return `download ${hash.update(stringifyJson(content)).digest("base64url")}`;
  hash.update('"');
  for (let start = 0, end; start < content.length; start = end) {
    end = start + HASHED_AT_ONCE;
    if ((content.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    hash.update(JSON.stringify(content.slice(start, end)).slice(1, -1));
  }
  return `download ${hash.update('"').digest("base64url")}`;
}
