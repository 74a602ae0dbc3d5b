import type { Dispatcher } from "undici";
import type { Credential, SecretMap } from "../../core/credential.js";
import { Network } from "../../core/network/index.js";
import { Secret } from "../../core/secret.js";
import type { Reading } from "../backend.js";
import { Http, type Sender, sendThrough } from "../runtime/http.js";
import { Login } from "../runtime/login.js";
import { type AccessToken, versionByExpiry } from "../runtime/oauth.js";
import { DEFAULT_RETRY_POLICY, withRetry } from "../runtime/retry.js";
import { CLOUD_PLATFORM, accessToken, idToken, libraryToken, noGoogleIdentity, tokenEndpoint } from "./tokens.js";

/** A service-account key or an OAuth credential, as a map of fields or as JSON text. */
type Key = Pick<Credential, "name" | "value">;

/** `{access_token, token_type}`. With no key, for the machine's own identity. */
export async function mintAccessToken(
  key: Key | undefined,
  scopes: readonly string[] = [CLOUD_PLATFORM],
  dispatcher?: Dispatcher,
): Promise<Reading> {
  const minted = await mint("an access token", dispatcher, (http, signal) =>
    key
      ? accessToken(http, new Login(key), scopes, signal)
      : libraryToken(http, scopes, signal).then((token) => token ?? noGoogleIdentity()),
  );
  return readingOf(minted, {});
}

/** `{id_token, access_token, token_type, audience}`, where the two tokens are the same. */
export async function mintIdToken(key: Key, audience: string, dispatcher?: Dispatcher): Promise<Reading> {
  const minted = await mint("an ID token", dispatcher, (http, signal) =>
    idToken(http, new Login(key), audience, signal),
  );
  return readingOf(minted, { id_token: minted.token, audience: new Secret(audience) });
}

/** Where the key is sent, for checking against its destinations. */
export function googleTokenEndpoint(key: Key): string {
  return tokenEndpoint(new Login(key));
}

async function mint(
  what: string,
  dispatcher: Dispatcher | undefined,
  request: (http: Sender, signal: AbortSignal) => Promise<AccessToken>,
): Promise<AccessToken> {
  const own = new Http(new Network({}));
  // Only the machine's own credentials lead to a metadata service, which the guard would refuse.
  const http: Sender = {
    send: (outgoing) =>
      dispatcher && outgoing.route !== "metadata" ? sendThrough(dispatcher, outgoing) : own.send(outgoing),
  };
  try {
    return await withRetry(`Google did not issue ${what}`, DEFAULT_RETRY_POLICY, (signal) => request(http, signal));
  } finally {
    await own.close();
  }
}

function readingOf({ token, expiresAt }: AccessToken, more: SecretMap): Reading {
  return {
    content: { access_token: token, token_type: new Secret("Bearer"), ...more },
    type: "bearer",
    expiresAt,
    version: versionByExpiry(expiresAt),
  };
}
