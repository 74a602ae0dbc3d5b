import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { RateLimited } from "../../auth/rate-limiter.js";
import type { KeywardError } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";

interface ReplyOptions {
  readonly type?: string;
  readonly status?: number;
  readonly headers?: OutgoingHttpHeaders;
}

/** Yields the chunks of a reply. It must end once `closed` is aborted: the client has left, or the server is stopping. */
export type ReplyStream = (closed: AbortSignal) => AsyncIterable<string | Uint8Array>;

/** What a route returns when its reply is other than 200 with JSON. */
export class Reply {
  readonly status: number;
  readonly headers: OutgoingHttpHeaders;

  constructor(
    readonly body: string | ReplyStream,
    { type = "application/json", status = 200, headers }: ReplyOptions = {},
  ) {
    this.status = status;
    // Any reply may hold a secret, so none may be cached.
    this.headers = { "content-type": type, "cache-control": "no-store", ...headers };
  }
}

/** An error in keyward's own shape. */
export function errorReply(error: KeywardError): Reply {
  return new Reply(stringifyJson(error), { status: error.status, headers: errorHeaders(error) });
}

export function errorHeaders(error: KeywardError): OutgoingHttpHeaders {
  if (error.status === 401) return { "www-authenticate": 'Bearer realm="keyward"' };
  if (error instanceof RateLimited) return { "retry-after": String(error.retryAfterSeconds) };
  return error.status === 429 || error.status === 503 ? { "retry-after": "1" } : {};
}

export function sendText(outgoing: ServerResponse, { status, headers }: Reply, text: string): void {
  if (status !== 204) headers["content-length"] = Buffer.byteLength(text);
  outgoing.writeHead(status, headers).end(text);
}

/** For an app that answers with Hono's own helpers, so that its replies are bounded like all others. */
export async function replyOf(response: Response): Promise<Reply> {
  const headers = { ...Object.fromEntries(response.headers), "set-cookie": response.headers.getSetCookie() };
  const { body, status } = response;
  if (body && response.headers.has("content-disposition")) return new Reply(() => body, { status, headers });
  return new Reply(await response.text(), { type: "text/plain", status, headers });
}
