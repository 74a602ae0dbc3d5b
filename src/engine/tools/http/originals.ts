import { createHash } from "node:crypto";
import { type Json, isObject, stringifyJson } from "../../../core/json.js";
import { bytesAsJson, bytesIn } from "../bytes.js";
import { asText } from "../fields.js";
import type { ToolCall } from "../tool.js";
import type { ToolHttpResponse } from "./request.js";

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
  const bytes = body.equals(Buffer.from(asText(content))) ? null : bytesAsJson(body);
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

function nameOf(content: Json): string {
  return `download ${createHash("sha256").update(stringifyJson(content)).digest("base64url")}`;
}
