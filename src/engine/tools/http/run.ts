import * as z from "zod";
import type { Credential } from "../../../core/credential.js";
import { type Json, type JsonObject, parseJson } from "../../../core/json.js";
import type { Outcome } from "../../machine/outcome.js";
import { ownCredentials, switchesOff } from "../credentials.js";
import { configError } from "../errors.js";
import { anyJson, asText, flag, jsonObject, parseFields, timeoutFields, timeoutOf } from "../fields.js";
import { withCheckedAuthority } from "../sockets.js";
import type { ToolCall } from "../tool.js";
import { authHeaders, tlsFilesOf } from "./auth.js";
import { contentOf, pairsOf } from "./body.js";
import { readFiles } from "./multipart.js";
import { keepOriginal, originalOf } from "./originals.js";
import { type ToolHttpRequest, type ToolHttpResponse, parseHttpUrl, sendRequest } from "./request.js";
import { decodeBody, factsOf, statusFailure } from "./response.js";

const DEFAULT_TIMEOUT_MS = 60_000;

const schema = z.object({
  url: z.string(),
  method: z.string().toUpperCase().default("GET"),
  headers: jsonObject.default({}),
  params: jsonObject.default({}),
  json: anyJson.optional(),
  form: anyJson.optional(),
  files: jsonObject.default({}),
  data: anyJson.optional(),
  payload: anyJson.optional(),
  body: anyJson.optional(),
  verify_ssl: flag.optional(),
  verify: flag.optional(),
  follow_redirects: flag.default(true),
  ...timeoutFields,
});

const replySchema = z.object({ response_type: z.enum(["json", "text", "binary"]).optional() });

export async function runHttp(call: ToolCall): Promise<Outcome> {
  const request = await requestOf(call, DEFAULT_TIMEOUT_MS);
  const { response_type: type } = parseFields(replySchema, call.fields);
  const started = performance.now();
  const response = await sendRequest(call, request);

  const error = statusFailure(response);
  // An error page seldom has the type that was asked for, and its status says more than a failure to read it.
  const content = decodeBody(response, error && type !== "binary" ? undefined : type);
  if (!error && type === undefined) warnOfBrokenJson(call, response, content);
  if (!error) await keepOriginal(call, response, content);
  const data = {
    status_code: response.status,
    headers: response.headers,
    url: response.url.origin + response.url.pathname,
    elapsed: Math.round(performance.now() - started) / 1000,
    data: content,
    body: content,
  };
  const facts = factsOf(response);
  return error ? { status: "error", hard: false, error, data, facts } : { status: "success", data, facts };
}

/** A reply that was cut short, or has a `NaN`, would pass for text, and a `default` would then hide its loss. */
function warnOfBrokenJson(call: ToolCall, { headers }: ToolHttpResponse, content: Json): void {
  if (typeof content !== "string" || !/^\s*[[{]/.test(content) || parseJson(content) !== undefined) return;
  if (!/^application\/([\w.-]+\+)?json\b(?!-)/i.test(headers["content-type"] ?? "")) return;
  const message =
    "The reply is declared as JSON and is not, so it is kept as text. Set `response_type` to `json` to fail, or to `text`.";
  call.emit("warning", { message: `Step \`${call.step}\`: ${message}` });
}

/** The request that a call's fields and credentials describe. */
export async function requestOf(call: ToolCall, defaultTimeoutMs: number): Promise<ToolHttpRequest> {
  const fields = parseFields(schema, { ...call.fields, url: call.fields.url ?? call.fields.endpoint ?? null });
  const headers = headersFrom(fields.headers);
  const files = await readFiles(call, fields.files);
  const { query, body, contentType } = await contentOf(fields, files, fields.method, headers["content-type"], (value) =>
    originalOf(call, value),
  );
  const params = { ...query, ...fields.params };
  refuseLostFilter(fields.method, params);
  const url = withQuery(parseHttpUrl(fields.url), params);
  const credentials = ownCredentials(call).map(([, credential]) => credential);
  return {
    url,
    method: fields.method,
    headers: {
      ...headers,
      ...(contentType && { "content-type": contentType }),
      ...authHeaders(call, credentials, url),
    },
    body,
    timeoutMs: timeoutOf(fields, defaultTimeoutMs),
    followRedirects: fields.follow_redirects,
    tls: withCheckedAuthority(call, tlsFilesOf(credentials, url), declinesVerifying),
    verifyTls: (fields.verify_ssl ?? fields.verify ?? true) || !call.carried().every(declinesVerifying),
  };
}

/** These methods often take their filter from the query, and without it act on every record. */
function refuseLostFilter(method: string, params: JsonObject): void {
  if (!["DELETE", "PATCH"].includes(method)) return;
  const [name] = Object.entries(params).find((param) => pairsOf(Object.fromEntries([param])).length === 0) ?? [];
  if (name === undefined) return;
  throw configError(
    `The parameter \`${name}\` is null or an empty list, so the ${method} would be sent without it.`,
    "Guard the call with `when`. To leave one out on purpose, write `params: \"{{ {'id': id} if id is not none else {} }}\"`.",
  );
}

function declinesVerifying(credential: Credential): boolean {
  return switchesOff(credential, "verify_ssl");
}

/** Names in lower case and values as text, without those that are null. */
export function headersFrom(values: JsonObject): Record<string, string> {
  const present = Object.entries(values).filter(([, value]) => value !== null);
  return Object.fromEntries(present.map(([name, value]) => [name.toLowerCase(), asText(value)]));
}

/** The query that the URL has already keeps its spelling, which a signature may depend on. */
function withQuery(url: URL, values: JsonObject): URL {
  const added = new URLSearchParams(pairsOf(values)).toString();
  if (added) url.search = url.search ? `${url.search}&${added}` : added;
  return url;
}
