import { KeywardError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import { isExposed } from "../../core/loopback.js";
import { Secret } from "../../core/secret.js";
import { ProviderFailure, garbled } from "../failure.js";
import type { Reading } from "../provider.js";
import { isAddress } from "../setting-types.js";
import { type Sender, replyObject } from "./http.js";

export interface AccessToken {
  readonly token: Secret;
  readonly expiresAt?: number;
}

/** Posts a form to an OAuth 2 token endpoint. */
export async function requestGrant(
  http: Sender,
  url: string,
  form: Readonly<Record<string, string>>,
  signal: AbortSignal,
): Promise<JsonObject> {
  if (!isAddress(url) || isExposed(url)) {
    throw new KeywardError("invalid_value", "The login's token endpoint is not an https address.", "Correct it.");
  }
  const headers = { "content-type": "application/x-www-form-urlencoded", accept: "application/json" };
  const reply = await http.send({ url, method: "POST", headers, body: new URLSearchParams(form).toString(), signal });
  if (reply.status === 400 || reply.status === 401) throw loginRefused(reply.status);
  if (reply.status === 404) throw noTokenEndpoint();
  return replyObject(reply);
}

/** Asks a metadata service, at an address that the operator named, for the machine's token. */
export async function metadataToken(
  http: Sender,
  url: string,
  headers: Readonly<Record<string, string>>,
  signal: AbortSignal,
): Promise<AccessToken> {
  const reply = await http.send({ url, headers, signal, direct: true });
  if (reply.status === 404) throw noTokenEndpoint();
  return tokenIn(replyObject(reply));
}

export function tokenIn({ access_token, expires_in }: JsonObject): AccessToken {
  if (typeof access_token !== "string" || access_token === "") throw garbled();
  // Azure's metadata service sends the number as text.
  const seconds = typeof expires_in === "string" || typeof expires_in === "number" ? Number(expires_in) : NaN;
  const expiresAt = Number.isFinite(seconds) ? Date.now() + seconds * 1_000 : undefined;
  return { token: new Secret(access_token), expiresAt };
}

export function bearer({ token }: AccessToken): string {
  return `Bearer ${token.revealText()}`;
}

export function tokenReading({ token, expiresAt }: AccessToken): Reading {
  return { content: token, type: "bearer", expiresAt };
}

export function loginRefused(status: number): ProviderFailure {
  const hint = "Check that the login's key or secret is current, and that this machine's clock is right.";
  return new ProviderFailure("denied", `the login was refused (${status})`, { hint });
}

/** The SDKs that search for the machine's identity do not say, in a stable way, why they found none. */
export function noAmbientLogin(logins: string): ProviderFailure {
  const hint = `Set ${logins}, or run keyward where the machine has an identity.`;
  return new ProviderFailure("broken", "no login is configured, and the machine's own could not be had", { hint });
}

function noTokenEndpoint(): ProviderFailure {
  return new ProviderFailure("broken", "the token endpoint does not exist (404)");
}
