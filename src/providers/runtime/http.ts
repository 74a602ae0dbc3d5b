import type { Dispatcher } from "undici";
import { type JsonObject, isObject, parseJson } from "../../core/json.js";
import type { ConnectionOptions, Network } from "../../core/network/index.js";
import { readAtMost } from "../../core/streams.js";
import { ProviderFailure, garbled, statusFailure } from "../failure.js";

const MAX_REPLY_MIB = 8;
export const MAX_REPLY_BYTES = MAX_REPLY_MIB * 1024 * 1024;
const CONNECTIONS_PER_ORIGIN = 64;

type HttpRoute = "provider" | "login" | "metadata";

export interface HttpRequest {
  readonly url: string;
  readonly method?: string;
  readonly headers?: Readonly<Record<string, string | string[] | undefined>>;
  readonly body?: string | Uint8Array;
  readonly signal: AbortSignal | undefined;
  /**
   * Default: `provider`. A `login` goes to another host, so it gets no client certificate and may chain to `ca` or to
   * the machine's authorities. A `metadata` request is a login that also bypasses every proxy.
   */
  readonly route?: HttpRoute;
}

export interface HttpReply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Buffer;
}

/**
 * The transport under every SDK. Their own differ in what they do with redirects, proxies, private
 * authorities, cancellation and endless replies, and some put the token in their errors.
 */
export class Http {
  readonly #connection: () => ConnectionOptions;
  readonly #pools = new Map<HttpRoute, { readonly files: string; readonly dispatcher: Promise<Dispatcher> }>();

  constructor(
    readonly network: Network,
    connection: () => ConnectionOptions = () => ({}),
  ) {
    this.#connection = connection;
  }

  get connection(): ConnectionOptions {
    return this.#connection();
  }

  /** Follows no redirect. Resolves for any status. */
  async send(request: HttpRequest): Promise<HttpReply> {
    return sendThrough(await this.#dispatcher(request.route ?? "provider"), request);
  }

  /** Lets requests in flight finish. */
  async close(): Promise<void> {
    const pools = [...this.#pools.values()];
    this.#pools.clear();
    await Promise.all(pools.map(async ({ dispatcher }) => (await dispatcher).close()));
  }

  /** A renewed certificate gets a new pool. */
  #dispatcher(route: HttpRoute): Promise<Dispatcher> {
    const connection = this.connection;
    const files = [connection.ca, connection.cert, connection.key].join("\n");
    const known = this.#pools.get(route);
    if (known?.files === files) return known.dispatcher;
    void known?.dispatcher.then((old) => old.close());
    const options = route === "provider" ? connection : this.#forLogin(connection, route);
    const dispatcher = this.network.dispatcher(options, { connections: CONNECTIONS_PER_ORIGIN });
    this.#pools.set(route, { files, dispatcher });
    return dispatcher;
  }

  #forLogin({ ca, proxy }: ConnectionOptions, route: HttpRoute): ConnectionOptions {
    return { ca: ca && [ca, ...this.network.authorities].join("\n"), proxy: route === "metadata" ? false : proxy };
  }
}

export type Sender = Pick<Http, "send">;

export async function sendThrough(dispatcher: Dispatcher, request: HttpRequest): Promise<HttpReply> {
  const { url, method = "GET", headers, body, signal } = request;
  const { origin, pathname, search } = new URL(url);
  const reply = await dispatcher.request({ origin, path: pathname + search, method, headers, body, signal });
  const bytes = await readAtMost(reply.body, MAX_REPLY_BYTES);
  if (!bytes) throw new ProviderFailure("broken", `the reply is larger than ${MAX_REPLY_MIB} MiB`);
  const received = Object.entries(reply.headers).map(([name, value]) => [name, String(value)] as const);
  return { status: reply.statusCode, headers: Object.fromEntries(received), body: bytes };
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
