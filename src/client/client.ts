import { revealForTemplate } from "../core/credential.js";
import { type KeywardError, asKeywardError } from "../core/errors.js";
import type { Json, JsonObject } from "../core/json.js";
import { type KeyPair, newKeyPair } from "../core/sealed.js";
import { type ResolveReply, asResolveReply, openReply } from "./resolve-reply.js";
import { Transport, type TransportOptions, checkReply, notKeyward } from "./transport.js";

export interface ClientOptions extends TransportOptions {
  /** Default: true. Only a sealed reply can be brokered from another region. */
  readonly sealed?: boolean;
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
  readonly outcome: ResolveReply["outcome"];
  /** The secret's home region. */
  readonly region: string | undefined;
  readonly expiresAt: Date | undefined;
  /** The provider is down, and the value is past its `ttl`. */
  readonly stale: boolean;
  /** Finds the audit record. */
  readonly requestId: string;
}

/** Asks a keyward server for credentials. It keeps nothing: the server caches, and records every use. */
export class KeywardClient {
  readonly #transport: Transport;
  readonly #sealed: boolean;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
    this.#sealed = options.sealed ?? true;
  }

  async resolve<Data = Json>(
    name: string,
    { signal, ...rest }: Omit<EntryRequest, "name"> & { readonly signal?: AbortSignal } = {},
  ): Promise<Resolved<Data>> {
    const keys = this.#newKeys();
    const reply = await this.#transport.json("/v1/resolve", { body: bodyOf({ ...rest, name }, keys), signal });
    return readReply(name, reply, keys) as Resolved<Data>;
  }

  /** One round trip. Each entry succeeds or fails by itself, and the results are in the order of the entries. */
  async resolveAll(entries: readonly EntryRequest[], signal?: AbortSignal): Promise<(Resolved | KeywardError)[]> {
    const keys = entries.map(() => this.#newKeys());
    const requests = entries.map((entry, index) => bodyOf(entry, keys[index]));
    const { results } = checkReply(await this.#transport.json("/v1/resolve/batch", { body: { requests }, signal }));
    if (!Array.isArray(results)) throw notKeyward();
    return entries.map(({ name }, index) => {
      try {
        return readReply(name, results[index], keys[index]);
      } catch (error) {
        return asKeywardError(error);
      }
    });
  }

  /** A key for each request, so that an envelope made for any other request does not open. */
  #newKeys(): KeyPair | undefined {
    return this.#sealed ? newKeyPair() : undefined;
  }
}

function bodyOf({ name, workload, executionId }: EntryRequest, keys: KeyPair | undefined): object {
  return { name, workload, execution_id: executionId, recipient: keys?.publicKey };
}

function readReply(name: string, json: Json | undefined, keys: KeyPair | undefined): Resolved {
  const reply = asResolveReply(json);
  const { data = null, outcome, region, expires_at: expiry, stale = false, request_id: requestId } = reply;
  const facts = { name, outcome, region: region ?? undefined, stale, requestId };
  if (!keys) return { ...facts, data, expiresAt: expiry === undefined ? undefined : new Date(expiry) };
  const credential = openReply(reply, name, keys);
  const expiresAt = credential.expiresAt === undefined ? undefined : new Date(credential.expiresAt);
  return { ...facts, data: revealForTemplate(credential), expiresAt };
}
