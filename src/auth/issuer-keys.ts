import { type JSONWebKeySet, type JWTVerifyGetKey, createLocalJWKSet, errors } from "jose";
import { request } from "undici";
import { KeywardError, orUndefined, systemCode } from "../core/errors.js";
import { type Json, isObject, parseJson } from "../core/json.js";
import { type OidcSettings, isSafeUrl } from "./clients/settings.js";
import { readSettingFile } from "./setting-files.js";

const REFRESH_MS = 5 * 60_000;
/** Anyone can send a token with an unknown key id, so that may cause only so many calls to the issuer. */
const COOLDOWN_MS = 5_000;
/** How long known keys outlive an issuer that does not answer. */
const GRACE_MS = 60 * 60_000;
const DEADLINE_MS = 5_000;
const MAX_DOCUMENT_BYTES = 1024 * 1024;

/** The signing keys of one issuer, loaded again when they are old or a token names a new one. */
export class IssuerKeys {
  readonly #settings: OidcSettings;
  readonly #ca: string | undefined;
  #known: { keys: JWTVerifyGetKey; at: number } | undefined;
  #attempt: { keys: Promise<JWTVerifyGetKey>; at: number } | undefined;

  /** Throws `invalid_config` for a bad file. Calls nobody: an issuer that is down must not stop the server. */
  constructor(settings: OidcSettings) {
    this.#settings = settings;
    this.#ca = settings.ca && readSettingFile(settings.ca, "oidc.ca");
    if (settings.jwks_file) readKeysFile(settings.jwks_file);
  }

  readonly find: JWTVerifyGetKey = async (header, token) => {
    const fresh = this.#known && Date.now() - this.#known.at < REFRESH_MS ? this.#known.keys : await this.#refresh();
    try {
      return await fresh(header, token);
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      return (await this.#refresh())(header, token);
    }
  };

  /** When the known keys must be loaded again or, in an outage, stop counting. */
  get trustedUntil(): number {
    const at = this.#known?.at ?? 0;
    return at + (Date.now() - at < REFRESH_MS ? REFRESH_MS : GRACE_MS);
  }

  #refresh(): Promise<JWTVerifyGetKey> {
    if (!this.#attempt || Date.now() - this.#attempt.at >= COOLDOWN_MS) {
      this.#attempt = { keys: this.#load(), at: Date.now() };
    }
    return this.#attempt.keys.catch((error: unknown) => {
      if (!this.#known || Date.now() - this.#known.at >= GRACE_MS) throw error;
      return this.#known.keys;
    });
  }

  async #load(): Promise<JWTVerifyGetKey> {
    const { jwks_file: file } = this.#settings;
    this.#known = { keys: file ? readKeysFile(file) : await this.#download(), at: Date.now() };
    return this.#known.keys;
  }

  async #download(): Promise<JWTVerifyGetKey> {
    const keys = keySet(await this.#get(this.#settings.jwks_uri ?? (await this.#discover())));
    if (!keys) throw unavailable("its keys are not a JSON Web Key Set");
    return keys;
  }

  async #discover(): Promise<string> {
    const { issuer } = this.#settings;
    const document = await this.#get(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
    if (!isObject(document) || document.issuer !== issuer) throw unavailable("its discovery names another issuer");
    if (typeof document.jwks_uri === "string" && isSafeUrl(document.jwks_uri)) return document.jwks_uri;
    throw unavailable("its discovery has no https `jwks_uri`");
  }

  async #get(url: string): Promise<Json | undefined> {
    const token = this.#settings.token?.read().revealText();
    const dispatcher = await this.#settings.network.dispatcher(
      { ca: this.#ca },
      { maxResponseSize: MAX_DOCUMENT_BYTES },
    );
    try {
      const headers = token === undefined ? {} : { authorization: `Bearer ${token}` };
      const { statusCode, body } = await request(url, {
        dispatcher,
        headers,
        signal: AbortSignal.timeout(DEADLINE_MS),
      });
      const text = await body.text();
      if (statusCode !== 200) throw unavailable(`it answered ${statusCode}`);
      return parseJson(text);
    } catch (error) {
      throw error instanceof KeywardError ? error : unavailable(systemCode(error) ?? "it did not answer in time");
    } finally {
      await dispatcher.destroy();
    }
  }
}

function readKeysFile(file: string): JWTVerifyGetKey {
  const keys = keySet(parseJson(readSettingFile(file, "oidc.jwks_file")));
  if (keys) return keys;
  throw new KeywardError("invalid_config", `${file} is not a JSON Web Key Set.`, 'It should hold {"keys": [...]}.');
}

function keySet(document: unknown): JWTVerifyGetKey | undefined {
  return orUndefined(() => createLocalJWKSet(document as JSONWebKeySet));
}

function unavailable(cause: string): KeywardError {
  return new KeywardError(
    "provider_unavailable",
    `The token cannot be checked with its issuer: ${cause}.`,
    "Try again shortly. The operator can check the client's `oidc` settings: `issuer`, `jwks_uri`, `ca` and `token`.",
  );
}
