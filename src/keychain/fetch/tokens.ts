import type { Dispatcher } from "undici";
import type { Credential } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import { Secret } from "../../core/secret.js";
import { allowsDestination, originOf } from "../../egress/destinations.js";
import type { NetworkGuard } from "../../egress/guard.js";
import type { Reading } from "../../providers/backend.js";
import { googleTokenEndpoint, mintAccessToken, mintIdToken } from "../../providers/gcp/mint.js";
import { loginDigest } from "../../providers/runtime/login.js";
import type { ResolveContext } from "../context.js";
import type { CompiledEntry } from "../entries/compiled-entry.js";
import type { CachedReads, ReadFor } from "./cached-reads.js";
import { refuseUnderFixtures, standInFor } from "./fixtures.js";
import { type TokenRequest, digestOf, requestToken } from "./oauth2.js";
import type { ResolvedValue } from "./resolved-value.js";

/** What a token says about itself. Masking these would blank words such as `Bearer`. */
const FACTS = ["token_type", "expires_in", "scope", "audience"];

export function isGoogleKey(type: string | undefined): boolean {
  return type === "google_oauth" || type === "google_service_account" || type === "gcp";
}

/** Throws, and notes the place for the record, unless each of the credentials may be sent to `url`. */
export function checkTokenDestination(context: ResolveContext, credentials: readonly Credential[], url: URL): void {
  const limited = credentials.find((credential) => !allowsDestination(credential, url));
  if (!limited) return;
  context.detail = { ...context.detail, destination: originOf(url) };
  throw new KeywardError("destination_forbidden", `\`${limited.name}\` may not be sent to ${originOf(url)}.`);
}

/** Gives a token the fields that every token form has, and the entry's own `token_type`. */
export function asToken({ entry }: CompiledEntry, resolved: ResolvedValue): ResolvedValue {
  const fields = resolved.value instanceof Secret ? { access_token: resolved.value } : resolved.value;
  const stated = entry.token_type === undefined ? undefined : new Secret(entry.token_type);
  const value = { ...fields, token_type: stated ?? fields.token_type ?? new Secret("Bearer") };
  return { ...resolved, value, type: "bearer", publicKeys: FACTS.filter((key) => Object.hasOwn(value, key)) };
}

/** Mints short-lived tokens. A cache key covers all that goes into the request, so a changed source gives a new token. */
export class TokenMinter {
  constructor(
    private readonly reads: CachedReads,
    private readonly network: NetworkGuard,
  ) {}

  oauth2(read: ReadFor, written: TokenRequest, sources: readonly Credential[]): Promise<ResolvedValue> {
    checkTokenDestination(read.context, sources, written.url);
    const request = { ...written, url: standInFor(written.url, read.context.request) };
    return this.#mint(read, "oauth2", digestOf(request), (dispatcher) => requestToken(request, dispatcher));
  }

  /** With no key, for keyward's own ambient identity. */
  googleAccess(read: ReadFor, key: Credential | undefined): Promise<ResolvedValue> {
    checkIssuer(read.context, key);
    const { scopes } = read.compiled.entry;
    const identity = `${key ? loginDigest(key) : "ambient"} ${String(scopes)}`;
    return this.#mint(read, "google_access_token", identity, (dispatcher) => mintAccessToken(key, scopes, dispatcher));
  }

  googleId(read: ReadFor, key: Credential, audience: string): Promise<ResolvedValue> {
    checkIssuer(read.context, key);
    const identity = `${loginDigest(key)} ${audience}`;
    return this.#mint(read, "google_id_token", identity, (dispatcher) => mintIdToken(key, audience, dispatcher));
  }

  /** A playbook can choose the endpoint, directly or through a key's `token_uri`, so every call is guarded. */
  async #mint(
    read: ReadFor,
    issuer: string,
    identity: string,
    mint: (dispatcher: Dispatcher) => Promise<Reading>,
  ): Promise<ResolvedValue> {
    const resolved = await this.reads.mint(issuer, identity, read, async () => {
      const dispatcher = await this.network.dispatcher();
      return mint(dispatcher).finally(() => dispatcher.destroy());
    });
    return asToken(read.compiled, resolved);
  }
}

function checkIssuer(context: ResolveContext, key: Credential | undefined): void {
  refuseUnderFixtures(context.request);
  if (!key) return;
  const url = URL.parse(googleTokenEndpoint(key));
  if (!url)
    throw new KeywardError("invalid_value", "The key's `token_uri` is not a URL.", "Use the key as Google issued it.");
  checkTokenDestination(context, [key], url);
}
