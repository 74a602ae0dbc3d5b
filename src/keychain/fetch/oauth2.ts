import { createHash } from "node:crypto";
import type { Dispatcher } from "undici";
import type { SecretMap } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import { exchange, type Exchange } from "../../core/http-exchange.js";
import { isObject, mapValues, parseVerbatim, stringifyJson } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { originOf } from "../../egress/destinations.js";
import type { Reading } from "../../providers/backend.js";
import { isOAuthOutage, versionByExpiry } from "../../providers/runtime/oauth.js";
import { renderText } from "../../template/index.js";
import type { RenderOptions, Scope } from "../../template/types.js";
import type { ConfiguredEntry } from "../settings.js";

const TIMEOUT_MS = 15_000;
const MAX_REPLY_BYTES = 1024 * 1024;

/** The error codes of RFC 6749, section 5.2. Nothing else of a reply is quoted, as it may echo the request. */
const STANDARD_ERROR =
  /^(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type|access_denied)$/;

export interface TokenRequest {
  readonly url: URL;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly fields: Readonly<Record<string, string>>;
}

export function renderTokenRequest(entry: ConfiguredEntry, scope: Scope, options: RenderOptions): TokenRequest {
  const text = (template: string | number | boolean): string => renderText(String(template), scope, options);
  const url = URL.parse(text(entry.endpoint ?? ""));
  if (!url || !/^https?:$/.test(url.protocol) || url.username) {
    const hint = "Write it as https://auth.example.com/oauth/token.";
    throw new KeywardError("invalid_reference", "Its `endpoint` is not an HTTP or HTTPS URL without a login.", hint);
  }
  const headers = Object.entries(entry.headers ?? {}).map(([name, template]) => {
    const value = text(template);
    if (/[^\t\x20-\x7e]/.test(value)) {
      const hint = "If it ends in a newline, add `| trim` to its template.";
      throw new KeywardError("invalid_value", `The header \`${name}\` holds a character that no header can.`, hint);
    }
    return [name.toLowerCase(), value] as const;
  });
  const method = entry.method?.toUpperCase() ?? "POST";
  return { url, method, headers: Object.fromEntries(headers), fields: mapValues(entry.data ?? {}, text) };
}

/** Tells two requests apart without holding their secrets. */
export function digestOf(request: TokenRequest): string {
  return createHash("sha256").update(stringifyJson(request)).digest("base64url");
}

/** Follows no redirect: the endpoint was checked against the destinations, and its successor was not. */
export async function requestToken(request: TokenRequest, dispatcher: Dispatcher): Promise<Reading> {
  const place = `The token endpoint ${originOf(request.url)}`;
  const startedAt = Date.now();
  const limits = { dispatcher, timeoutMs: TIMEOUT_MS, maxBytes: MAX_REPLY_BYTES };
  const { status, text } = await exchange({ ...encode(request), ...limits }, (why) => unavailable(`${place} ${why}.`));

  const reply = parseVerbatim(text);
  const error = isObject(reply) ? reply.error : undefined;
  if (isOAuthOutage(error)) throw unavailable(`${place} asked to be tried again later.`);
  const hasToken = isObject(reply) && Boolean(reply.access_token ?? reply.token ?? reply.id_token);
  // Some endpoints, such as GitHub's and Slack's, refuse with status 200 and an `error`.
  if (status < 300 ? error && !hasToken : status >= 400 && status < 500 && status !== 408 && status !== 429) {
    const reason = typeof error === "string" && STANDARD_ERROR.exec(error);
    const message = `${place} refused the request with ${status}${reason ? ` (${reason[0]})` : ""}.`;
    throw new KeywardError("provider_denied", message, "Check the entry's `endpoint`, `data` and `headers`.");
  }
  if (status >= 300) throw unavailable(`${place} answered ${status}.`);
  if (!hasToken) {
    throw unavailable(`${place} did not answer with a JSON object that holds a token.`);
  }
  const content = mapValues(reply, (value) => Secret.fromJson(value));
  const lifetime = Number.parseFloat(content.expires_in?.revealText() ?? "") * 1000;
  const expiresAt = Number.isSafeInteger(Math.round(lifetime)) ? startedAt + lifetime : statedExpiry(content);
  return { content, expiresAt, version: versionByExpiry(expiresAt) };
}

/** For an endpoint that gives a time in place of `expires_in`: seconds since the epoch, or RFC 3339. */
function statedExpiry({ expires_on, expires_at = expires_on }: Partial<SecretMap>): number | undefined {
  const text = expires_at?.revealText() ?? "";
  return (/^\d{10}$/.test(text) ? Number(text) * 1000 : /^\d{4}-/.test(text) && Date.parse(text)) || undefined;
}

function encode({ url, method, headers, fields }: TokenRequest): Pick<Exchange, "url" | "method" | "headers" | "body"> {
  const form = new URLSearchParams(fields);
  if (method === "GET") {
    const target = new URL(url);
    for (const [name, value] of form) target.searchParams.append(name, value);
    return { url: target, method, headers };
  }
  const all = { accept: "application/json", "content-type": "application/x-www-form-urlencoded", ...headers };
  return {
    url,
    method,
    headers: all,
    body: /json/i.test(all["content-type"]) ? stringifyJson(fields) : form.toString(),
  };
}

function unavailable(message: string): KeywardError {
  return new KeywardError("provider_unavailable", message, "Check that the entry's `endpoint` is right, and up.");
}
