import { KeywardError, isErrorCode, systemCode } from "../core/errors.js";
import { type Json, type JsonObject, isObject, parseJson, parseVerbatim, stringifyJson } from "../core/json.js";
import { isExposed } from "../core/loopback.js";

const DEFAULT_TIMEOUT_MS = 30_000;
/** The server writes to a stream at least every 15 s. */
const MAX_SILENCE_MS = 45_000;

export interface TransportOptions {
  /** The server's base URL. */
  readonly url: string;
  /** A function is called before each request, for tokens that rotate. */
  readonly token?: string | (() => string | undefined | Promise<string | undefined>);
  readonly timeoutMs?: number;
  /** Plain HTTP to a host other than loopback, as where a service mesh adds the TLS. */
  readonly allowHttp?: boolean;
  /** For a client certificate, a private CA or a proxy. */
  readonly fetch?: typeof fetch;
}

export interface SendOptions {
  /** With a body the request is a POST, and without one a GET. */
  readonly body?: object;
  readonly method?: "DELETE";
  readonly signal?: AbortSignal | undefined;
  /** Waits without a time limit, for work that grows with the audit log. */
  readonly slow?: boolean;
  /** Numbers in the reply keep their spelling. */
  readonly verbatim?: boolean;
}

/** No keyward answered, as opposed to one that answered with an error. */
export class ServerUnreachable extends KeywardError {
  constructor(message: string) {
    super("provider_unavailable", message, "Check that the URL is keyward's own, and that it is up.");
  }
}

/** Requests to a keyward server, with no redirect and no retry. An error reply is thrown with its code. */
export class Transport {
  readonly #options: TransportOptions;

  constructor(options: TransportOptions) {
    if (isExposed(options.url) && !options.allowHttp) {
      const message = `The token would go to ${URL.parse(options.url)?.host ?? "the server"} without TLS.`;
      const hint = "Use https. Where a mesh adds the TLS, set KEYWARD_ALLOW_HTTP=true, or in code `allowHttp`.";
      throw new KeywardError("invalid_config", message, hint);
    }
    this.#options = options;
  }

  async json(path: string, options: SendOptions = {}): Promise<Json> {
    const deadline = options.slow ? undefined : AbortSignal.timeout(this.#options.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    const response = await this.#send(path, options, deadline);
    return jsonIn(response, options, deadline);
  }

  /** The `data` of each line of a streamed reply. Throws unless the server marks the end. */
  async *stream(path: string, options: SendOptions = {}): AsyncGenerator<Json> {
    const decoder = new TextDecoder();
    let partial = "";
    for await (const chunk of this.bytes(path, options)) {
      const lines = decoder.decode(chunk, { stream: true }).split("\n");
      lines[0] = partial + (lines[0] ?? "");
      partial = lines.pop() ?? "";
      for (const line of lines.filter(Boolean)) {
        const { data, end } = checkReply(parseJson(line));
        if (end === true) return;
        if (data === undefined) throw notKeyward();
        yield data;
      }
    }
    throw new ServerUnreachable("keyward's reply broke off.");
  }

  /** A reply of any size, as it arrives. */
  async *bytes(path: string, options: SendOptions = {}): AsyncGenerator<Uint8Array> {
    const silence = new AbortController();
    const unlessSilent = <T>(work: Promise<T>): Promise<T> => {
      const timer = setTimeout(() => silence.abort(), MAX_SILENCE_MS);
      return work.finally(() => clearTimeout(timer));
    };
    try {
      const response = await unlessSilent(this.#send(path, options, silence.signal));
      if (!response.ok) await unlessSilent(jsonIn(response, options, silence.signal));
      if (!response.body) throw notKeyward();
      const reader = (response.body as ReadableStream<Uint8Array>).getReader();
      for (;;) {
        const { done, value } = await unlessSilent(reader.read()).catch(failure(options, silence.signal));
        if (done) return;
        yield value;
      }
    } finally {
      silence.abort();
    }
  }

  async #send(path: string, options: SendOptions, deadline: AbortSignal | undefined): Promise<Response> {
    const { url, token, fetch: send = fetch } = this.#options;
    const bearer = (typeof token === "function" ? await token() : token)?.trim();
    return send(url.replace(/\/+$/, "") + path, {
      method: options.method ?? (options.body ? "POST" : "GET"),
      ...(options.body && { body: stringifyJson(options.body) }),
      headers: { "content-type": "application/json", ...(bearer && { authorization: `Bearer ${bearer}` }) },
      redirect: "manual",
      signal: AbortSignal.any([options.signal, deadline].filter((signal) => signal !== undefined)),
    }).catch(failure(options, deadline));
  }
}

/** The reply, unless it is an error. */
export function checkReply(reply: Json | undefined): JsonObject {
  if (!isObject(reply)) throw notKeyward();
  const { error, code, hint } = reply;
  if (typeof error !== "string") return reply;
  throw isErrorCode(code) ? new KeywardError(code, error, typeof hint === "string" ? hint : undefined) : notKeyward();
}

export function notKeyward(): KeywardError {
  return new ServerUnreachable("The reply is not keyward's.");
}

async function jsonIn(response: Response, options: SendOptions, deadline: AbortSignal | undefined): Promise<Json> {
  const reply = (options.verbatim ? parseVerbatim : parseJson)(await response.text().catch(failure(options, deadline)));
  if (response.ok && typeof reply === "object") return reply;
  checkReply(reply);
  throw notKeyward();
}

function failure({ signal }: SendOptions, deadline: AbortSignal | undefined): (error: unknown) => never {
  return (error) => {
    signal?.throwIfAborted();
    const { cause } = error as Error;
    if (cause instanceof KeywardError) throw cause;
    // The error itself is dropped: one about a malformed header quotes the token.
    const reason = deadline?.aborted ? "no answer in time" : (systemCode(cause) ?? "the request failed");
    throw new ServerUnreachable(`keyward could not be reached (${reason}).`);
  };
}
