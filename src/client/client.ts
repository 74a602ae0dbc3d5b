import { openCredential } from "../core/credential-object.js";
import { revealForTemplate } from "../core/credential.js";
import { KeywardError, asKeywardError, isErrorCode, systemCode } from "../core/errors.js";
import { type Json, type JsonObject, isObject, parseJson, stringifyJson } from "../core/json.js";
import { type Envelope, type KeyPair, newKeyPair, unopenable } from "../core/sealed.js";

const DEFAULT_TIMEOUT_MS = 30_000;

export interface ClientOptions {
  /** The server's base URL. */
  readonly url: string;
  /** A function is called before each request, for tokens that rotate. */
  readonly token?: string | (() => string | Promise<string>);
  /** Default: true. Only a sealed reply can be brokered from another region. */
  readonly sealed?: boolean;
  readonly timeoutMs?: number;
  /** For a client certificate, a private CA or a proxy. */
  readonly fetch?: typeof fetch;
}

/** One entry to resolve. */
export interface EntryRequest {
  readonly name: string;
  readonly workload?: JsonObject;
  readonly executionId?: string;
}

export interface Resolved<Data = Json> {
  readonly name: string;
  /** An object for a `map` entry, else the value. Bytes are `{base64}`, and an integer past 2^53 is a bigint. */
  readonly data: Data;
  readonly outcome: "allowed" | "advisory" | "brokered";
  /** The secret's home region. */
  readonly region: string | undefined;
  readonly expiresAt: Date | undefined;
  /** Finds the audit record. */
  readonly requestId: string;
}

interface Reply {
  readonly data?: Json;
  readonly sealed?: Envelope;
  readonly outcome: Resolved["outcome"];
  readonly region: string | null;
  readonly expires_at?: string;
  readonly request_id: string;
}

/** Asks a keyward server for credentials. It keeps nothing: the server caches, and records every use. */
export class KeywardClient {
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  async resolve<Data = Json>(
    name: string,
    { signal, ...rest }: Omit<EntryRequest, "name"> & { readonly signal?: AbortSignal } = {},
  ): Promise<Resolved<Data>> {
    const keys = this.#newKeys();
    const reply = await this.#post("/v1/resolve", bodyOf({ ...rest, name }, keys), signal);
    return readReply(name, reply, keys) as Resolved<Data>;
  }

  /** One round trip. Each entry succeeds or fails by itself, and the results are in the order of the entries. */
  async resolveAll(entries: readonly EntryRequest[], signal?: AbortSignal): Promise<(Resolved | KeywardError)[]> {
    const keys = entries.map(() => this.#newKeys());
    const requests = entries.map((entry, index) => bodyOf(entry, keys[index]));
    const { results } = await this.#post("/v1/resolve/batch", { requests }, signal);
    if (!Array.isArray(results)) throw notKeyward();
    return entries.map(({ name }, index) => {
      try {
        return readReply(name, checkReply(results[index]), keys[index]);
      } catch (error) {
        return asKeywardError(error);
      }
    });
  }

  /** A key for each request, so that an envelope made for any other request does not open. */
  #newKeys(): KeyPair | undefined {
    return this.#options.sealed === false ? undefined : newKeyPair();
  }

  async #post(path: string, body: object, signal: AbortSignal | undefined): Promise<JsonObject> {
    const { url, token, timeoutMs = DEFAULT_TIMEOUT_MS, fetch: send = fetch } = this.#options;
    const bearer = (typeof token === "function" ? await token() : token)?.trim();
    const deadline = AbortSignal.timeout(timeoutMs);
    let text: string;
    try {
      const response = await send(url.replace(/\/+$/, "") + path, {
        method: "POST",
        headers: { "content-type": "application/json", ...(bearer && { authorization: `Bearer ${bearer}` }) },
        body: stringifyJson(body),
        redirect: "manual",
        signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
      });
      text = await response.text();
    } catch (error) {
      signal?.throwIfAborted();
      // The error itself is dropped: one about a malformed header quotes the token.
      const reason = deadline.aborted
        ? "no answer in time"
        : (systemCode((error as Error).cause) ?? "the request failed");
      throw unreachable(`keyward could not be reached (${reason}).`);
    }
    return checkReply(parseJson(text));
  }
}

function bodyOf({ name, workload, executionId }: EntryRequest, keys: KeyPair | undefined): object {
  return { name, workload, execution_id: executionId, recipient: keys?.publicKey };
}

function checkReply(reply: Json | undefined): JsonObject {
  if (!isObject(reply)) throw notKeyward();
  const { error, code, hint } = reply;
  if (typeof error !== "string") return reply;
  throw isErrorCode(code) ? new KeywardError(code, error, typeof hint === "string" ? hint : undefined) : notKeyward();
}

function readReply(name: string, json: JsonObject, keys: KeyPair | undefined): Resolved {
  if (typeof json.request_id !== "string") throw notKeyward();
  const { data = null, sealed, outcome, region, expires_at: expiry, request_id: requestId } = json as unknown as Reply;
  const facts = { name, outcome, region: region ?? undefined, requestId };
  if (!keys) return { ...facts, data, expiresAt: expiry === undefined ? undefined : new Date(expiry) };
  if (!sealed) throw unopenable("is missing from the reply");
  const credential = openCredential(sealed, keys.privateKey, { name, requestId });
  const expiresAt = credential.expiresAt === undefined ? undefined : new Date(credential.expiresAt);
  return { ...facts, data: revealForTemplate(credential), expiresAt };
}

function notKeyward(): KeywardError {
  return unreachable("The reply is not keyward's.");
}

function unreachable(message: string): KeywardError {
  return new KeywardError("provider_unavailable", message, "Check that `url` is keyward's own, and that it is up.");
}
