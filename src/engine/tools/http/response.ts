import { type Json, type JsonObject, isObject, parseVerbatim } from "../../../core/json.js";
import { type Failure, type FailureKind, failure } from "../../machine/outcome.js";
import { bytesAsJson } from "../bytes.js";
import { charsetIn, decodeText } from "../charset.js";
import { type ToolError, toolError } from "../errors.js";
import type { ToolHttpResponse } from "./request.js";

const HINTS: Partial<Record<FailureKind, string>> = {
  auth: "Check the credential, and what it may do there.",
  not_found: "Check the URL.",
  rate_limit: "Retry it with a policy rule that backs off.",
  server_error: "Retry it with a policy rule, or check the service.",
};

/** Undefined for a 2xx status. */
export function statusFailure({ status, headers, url }: Omit<ToolHttpResponse, "body">): Failure | undefined {
  if (status >= 200 && status < 300) return undefined;
  const kind = kindOf(status);
  const hint = HINTS[kind] ?? "The response's body may say what is wrong with the request.";
  const retryAfter = secondsUntil(headers["retry-after"]);
  return {
    ...failure(kind, `HTTP_${status}`, `${url.origin} answered with status ${status}.`, hint),
    status,
    ...(retryAfter !== undefined && { details: { retry_after: retryAfter } }),
  };
}

/** What rules read as `output.http`. */
export function factsOf({ status, headers }: Omit<ToolHttpResponse, "body">): JsonObject {
  return { http: { status, headers } };
}

/** A 2xx response that the service which should be at that address would not give. */
export function badReply({ url }: ToolHttpResponse, expected: string, hint: string): ToolError {
  return toolError("parse", "BAD_REPLY", `The reply of ${url.origin} is not ${expected}.`, hint);
}

/** Without a type: JSON if it is valid JSON, else text if it is valid text, else `{base64, size}`. */
export function decodeBody(response: ToolHttpResponse, type?: "json" | "text" | "binary"): Json {
  if (type === "text") return textOf(response);
  const text = type === "binary" ? undefined : decodeText(response.body, charsetOf(response));
  const parsed = text === undefined ? undefined : parseVerbatim(text);
  // A text file that holds only `12345` or `"Name"` is no JSON.
  const isPlainText = type === undefined && /^text\/(?!json)/i.test(response.headers["content-type"] ?? "");
  if (parsed !== undefined && (!isPlainText || isObject(parsed) || Array.isArray(parsed))) return parsed;
  if (type !== "json") return text === undefined || isBinary(response) ? bytesAsJson(response.body) : text;
  if (text === "") return null;
  const message = `The response of ${response.url.origin} is not JSON.`;
  throw toolError("parse", "INVALID_JSON", message, "Remove `response_type` to see what it is.");
}

export function charsetOf({ headers }: Pick<ToolHttpResponse, "headers">): string {
  return charsetIn(headers["content-type"]);
}

export function textOf(response: ToolHttpResponse): string {
  const text = decodeText(response.body, charsetOf(response));
  if (text === undefined) throw notText(response);
  return text;
}

export function notText(response: Omit<ToolHttpResponse, "body">): ToolError {
  const message = `The response of ${response.url.origin} is not text in ${charsetOf(response)}.`;
  return toolError(
    "parse",
    "BAD_ENCODING",
    message,
    "Have the server name its charset, or use `response_type: binary`.",
  );
}

/** Bytes that are valid text by chance: the server does not call them text, and they have a NUL or a byte order mark. */
function isBinary({ headers, body }: ToolHttpResponse): boolean {
  if (/^text\/|json|xml|charset/i.test(headers["content-type"] ?? "")) return false;
  return body.includes(0) || /^(efbbbf|fffe|feff)/.test(body.toString("hex", 0, 3));
}

function kindOf(status: number): FailureKind {
  if (status === 429) return "rate_limit";
  if (status >= 500) return "server_error";
  if (status === 401 || status === 403) return "auth";
  return status === 404 ? "not_found" : "client_error";
}

function secondsUntil(retryAfter: string | undefined): number | undefined {
  if (retryAfter === undefined) return undefined;
  const seconds = /^\d+$/.test(retryAfter) ? Number(retryAfter) : (Date.parse(retryAfter) - Date.now()) / 1000;
  return Number.isFinite(seconds) ? Math.max(0, Math.ceil(seconds)) : undefined;
}
