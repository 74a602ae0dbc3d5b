import { createHash } from "node:crypto";
import { unescape } from "node:querystring";
import type { Readable } from "node:stream";
import type { Dispatcher } from "undici";
import { KeywardError, systemCode } from "../../../core/errors.js";
import { untilAborted } from "../../../core/http-exchange.js";
import type { TlsFiles } from "../../../core/network/index.js";
import { withDeadline } from "../deadline.js";
import { configError, connectionError, toolError } from "../errors.js";
import { byteBudget } from "../payload.js";
import type { Reservation } from "../reply-budget.js";
import type { ToolCall } from "../tool.js";
import { chunksOf } from "./chunks.js";

const MAX_REDIRECTS = 10;

export interface ToolHttpRequest {
  readonly url: string | URL;
  readonly method?: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string | Buffer;
  /** For the whole exchange, redirects and body included. Without it, only the call's own deadline applies. */
  readonly timeoutMs?: number;
  readonly followRedirects?: boolean;
  readonly verifyTls?: boolean;
  /** Used for the first origin only. */
  readonly tls?: TlsFiles;
  /** The local names of the credentials that it carries, when those are not all of the call's. */
  readonly only?: readonly string[];
}

export interface ToolHttpResponse<Body = Buffer> {
  readonly status: number;
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  /** Where the last hop went. */
  readonly url: URL;
  readonly body: Body;
}

export type Requester = Pick<ToolCall, "workspace" | "signal" | "admit" | "checkRedirect">;

interface Hop {
  readonly url: URL;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: ToolHttpRequest["body"];
}

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
/** A template can put a secret in any header, so only these follow a redirect to another origin. */
const HARMLESS_HEADERS = new Set(["accept", "accept-encoding", "accept-language", "content-type", "user-agent"]);
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;

/** One guarded exchange, read whole up to the size limit. Any status is a response; only transport failures throw. */
export function sendRequest(call: Requester, request: ToolHttpRequest): Promise<ToolHttpResponse> {
  const reservation = call.workspace.reserve();
  return readResponse(call, request, reservation).finally(() => reservation.release());
}

/** Like `sendRequest`, for a caller whose own deadline must know how long the reply waited for room. */
export function readResponse(
  call: Requester,
  request: ToolHttpRequest,
  reservation: Reservation,
): Promise<ToolHttpResponse> {
  const read = async (response: ToolHttpResponse<Readable>, signal: AbortSignal): Promise<ToolHttpResponse> => {
    const [spendSent, spendInflated] = [byteBudget(call, "The response"), byteBudget(call, "The response")];
    const chunks: Buffer[] = [];
    for await (const chunk of chunksOf(response, spendSent)) {
      spendInflated(chunk.length);
      chunks.push(chunk);
      const room = reservation.add(chunk.length);
      if (room) await untilAborted(room, signal);
    }
    return { ...response, body: Buffer.concat(chunks) };
  };
  return streamRequest(call, request, read, reservation);
}

/** Like `sendRequest`, for a body of any size. The deadline covers `consume`. */
export function streamRequest<T>(
  call: Requester,
  request: ToolHttpRequest,
  consume: (response: ToolHttpResponse<Readable>, signal: AbortSignal) => Promise<T>,
  reservation?: Reservation,
): Promise<T> {
  const ms = request.timeoutMs ?? Infinity;
  const deadline = { signal: call.signal, ms, what: "The request", code: "CONN_TIMEOUT", reservation };
  return withDeadline(deadline, async (signal) => {
    let hop = firstHop(request);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await send(call, request, hop, signal);
      try {
        const location = REDIRECTS.has(response.status) ? response.headers.location : undefined;
        if (location === undefined || request.followRedirects === false) return await consume(response, signal);
        const next = nextHop(hop, response.status, location);
        if (next.url.origin !== hop.url.origin) {
          // The host that is moving a request to HTTPS has seen its URL already.
          const isUpgrade = next.url.href === hop.url.href.replace(/^http:/, "https:");
          await call.checkRedirect(next.url, {
            url: isUpgrade ? "" : next.url.href,
            headers: next.headers,
            body: next.body,
          });
        }
        hop = next;
      } finally {
        response.body.on("error", () => undefined).destroy();
      }
    }
    const message = `The request was redirected more than ${MAX_REDIRECTS} times.`;
    throw toolError("client_error", "TOO_MANY_REDIRECTS", message, "Use the address that it should end at.");
  });
}

/** The message never quotes the URL, which may hold a secret. */
export function parseHttpUrl(url: string | URL, base?: URL): URL {
  const parsed = URL.canParse(String(url), base?.href) ? new URL(url, base) : undefined;
  if (parsed?.protocol === "http:" || parsed?.protocol === "https:") return parsed;
  throw configError(
    base ? `${base.origin} redirected to something other than an HTTP URL.` : "The URL is not a valid HTTP URL.",
    "It must start with http:// or https:// and name a host.",
  );
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
}

function firstHop({ url: given, method = "GET", headers = {}, body }: ToolHttpRequest): Hop {
  if (!TOKEN.test(method)) throw configError("`method` is not an HTTP method.", "Use GET, POST or the like.");
  const url = parseHttpUrl(given);
  const login = (url.username || url.password) && basicAuthorization(unescape(url.username), unescape(url.password));
  url.username = url.password = "";
  const checked = Object.fromEntries(Object.entries(headers).map(([name, value]) => checkedHeader(name, value)));
  const defaults = { accept: "*/*", "user-agent": "keyward", ...(login && { authorization: login }) };
  return { url, method: method.toUpperCase(), headers: { ...defaults, ...checked }, body };
}

function checkedHeader(name: string, value: string): [string, string] {
  if (!TOKEN.test(name)) throw configError("A header's name is not valid.", "Use letters, digits and hyphens.");
  if (/[^\t -~\u0080-\uffff]/.test(value)) {
    throw new KeywardError(
      "invalid_value",
      `The header \`${name}\` holds a line break or another control character.`,
      "A secret saved from a file often ends in a newline. Store it without one, or apply `| trim` in a template.",
    );
  }
  // Headers are written one byte for each character, so text is first spelt as its UTF-8 bytes.
  return [name.toLowerCase(), Buffer.from(value).toString("latin1")];
}

function nextHop(hop: Hop, status: number, location: string): Hop {
  // A header is read one character for each byte. Browsers and curl escape those bytes, and do not encode them again.
  const escaped = location.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
  const url = parseHttpUrl(escaped, hop.url);
  const becomesGet = status === 303 ? hop.method !== "HEAD" : status < 303 && hop.method === "POST";
  const headers = Object.entries(hop.headers)
    .filter(([name]) => url.origin === hop.url.origin || HARMLESS_HEADERS.has(name))
    .filter(([name]) => !(becomesGet && name.startsWith("content-")));
  return { ...hop, url, headers: Object.fromEntries(headers), ...(becomesGet && { method: "GET", body: undefined }) };
}

async function send(
  call: Requester,
  request: ToolHttpRequest,
  hop: Hop,
  signal: AbortSignal,
): Promise<ToolHttpResponse<Readable>> {
  const { origin, pathname, search } = await call.admit(hop.url, request.only);
  const isFirstOrigin = hop.url.origin === parseHttpUrl(request.url).origin;
  const tls = { rejectUnauthorized: request.verifyTls ?? true, ...(isFirstOrigin && request.tls) };
  const key = `http:${createHash("sha256").update(JSON.stringify(tls)).digest("hex")}`;
  const pool = await call.workspace.shared(key, async () => {
    const dispatcher = await call.workspace.network.dispatcher(tls);
    return { dispatcher, close: () => dispatcher.destroy() };
  });
  try {
    const reply = pool.dispatcher.request({
      origin,
      path: pathname + search,
      method: hop.method,
      headers: hop.headers,
      body: hop.body,
      signal,
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    // undici looks at the signal only once it has a connection.
    const { statusCode, headers, body } = await untilAborted(reply, signal);
    return { status: statusCode, headers: flatten(headers), url: hop.url, body };
  } catch (error) {
    if (!/^UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT_LENGTH)/.test(systemCode(error) ?? "")) {
      throw connectionError(error, hop.url.origin);
    }
    throw configError(`The request cannot be sent: ${(error as Error).message}.`, "Remove that header or method.");
  }
}

function flatten(headers: Dispatcher.ResponseData["headers"]): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, [value].flat().join(", ")]));
}
