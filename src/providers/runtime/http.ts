import type { Dispatcher } from "undici";
import { type JsonObject, isObject, parseJson } from "../../core/json.js";
import { isLoopbackUrl } from "../../core/loopback.js";
import { ProviderFailure, garbled, statusFailure } from "../failure.js";

const MAX_REPLY_MIB = 8;
export const MAX_REPLY_BYTES = MAX_REPLY_MIB * 1024 * 1024;
const CONNECTIONS_PER_ORIGIN = 64;

export interface HttpRequest {
  readonly url: string;
  readonly method?: string;
  readonly headers?: Readonly<Record<string, string | undefined>>;
  readonly body?: string | Uint8Array;
  readonly signal: AbortSignal | undefined;
  /** Goes past any proxy, as a call to the machine's own metadata service must. */
  readonly direct?: boolean;
}

export interface HttpReply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Buffer;
}

export interface ConnectionOptions {
  readonly ca?: string | Buffer;
  readonly cert?: string | Buffer;
  readonly key?: string | Buffer;
  readonly servername?: string;
  readonly rejectUnauthorized?: boolean;
  /** The proxy variables apply when this is absent. */
  readonly proxy?: string;
}

/**
 * The transport under every SDK. Their own differ in what they do with redirects, proxies, private
 * authorities, cancellation and endless replies, and some put the token in their errors.
 */
export class Http {
  readonly #connection: () => ConnectionOptions;
  readonly #dispatchers = new Map<boolean, Dispatcher>();

  constructor(connection: () => ConnectionOptions = () => ({})) {
    this.#connection = connection;
  }

  get connection(): ConnectionOptions {
    return this.#connection();
  }

  /** Follows no redirect. Resolves for any status. */
  async send(request: HttpRequest): Promise<HttpReply> {
    return sendThrough(await this.#dispatcher(request.direct ?? isLoopbackUrl(request.url)), request);
  }

  /** Lets requests in flight finish. */
  async close(): Promise<void> {
    const dispatchers = [...this.#dispatchers.values()];
    this.#dispatchers.clear();
    await Promise.all(dispatchers.map((dispatcher) => dispatcher.close()));
  }

  async #dispatcher(direct: boolean): Promise<Dispatcher> {
    const { Agent, EnvHttpProxyAgent } = await import("undici");
    const existing = this.#dispatchers.get(direct);
    if (existing) return existing;
    const { proxy, ...tls } = this.connection;
    const options = { connect: tls, connections: CONNECTIONS_PER_ORIGIN };
    const dispatcher =
      direct && proxy === undefined
        ? new Agent(options)
        : new EnvHttpProxyAgent({ ...options, requestTls: tls, httpProxy: proxy, httpsProxy: proxy });
    this.#dispatchers.set(direct, dispatcher);
    return dispatcher;
  }
}

export type Sender = Pick<Http, "send">;

export async function sendThrough(dispatcher: Dispatcher, request: HttpRequest): Promise<HttpReply> {
  const { url, method = "GET", headers, body, signal } = request;
  const { origin, pathname, search } = new URL(url);
  const reply = await dispatcher.request({ origin, path: pathname + search, method, headers, body, signal });
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of reply.body as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_REPLY_BYTES) throw new ProviderFailure("broken", `the reply is larger than ${MAX_REPLY_MIB} MiB`);
    chunks.push(chunk);
  }
  const received = Object.entries(reply.headers).map(([name, value]) => [name, String(value)] as const);
  return { status: reply.statusCode, headers: Object.fromEntries(received), body: Buffer.concat(chunks) };
}

export function replyFailure({ status, headers }: HttpReply): ProviderFailure {
  return statusFailure(status, headers["retry-after"]);
}

/** The JSON object in a successful reply. */
export function replyObject(reply: HttpReply): JsonObject {
  if (reply.status !== 200) throw replyFailure(reply);
  const json = parseJson(reply.body.toString());
  if (!isObject(json)) throw garbled();
  return json;
}

/** For telling one refusal from another. Empty when the body is not a JSON object. */
export function errorObject(reply: HttpReply): JsonObject {
  const json = parseJson(reply.body.toString());
  return isObject(json) ? json : {};
}
