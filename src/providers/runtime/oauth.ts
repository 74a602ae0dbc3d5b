import { KeywardError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import { isExposed } from "../../core/loopback.js";
import { Secret } from "../../core/secret.js";
import { ProviderFailure, garbled } from "../failure.js";
import type { Reading } from "../provider.js";
import { isAddress } from "../setting-types.js";
import { type HttpReply, type Sender, errorObject, replyFailure, replyObject } from "./http.js";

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
  const body = new URLSearchParams(form).toString();
  const reply = await http.send({ url, method: "POST", headers, body, signal, route: "login" });
  if (reply.status === 404) throw new ProviderFailure("broken", "the token endpoint does not exist (404)");
  return loginObject(reply);
}

/** Asks a metadata service, at an address that the operator named, for the machine's token. */
export async function metadataToken(
  http: Sender,
  url: string,
  headers: Readonly<Record<string, string>>,
  signal: AbortSignal,
): Promise<AccessToken> {
  return tokenIn(loginObject(await http.send({ url, headers, signal, route: "metadata" })));
}

/** The JSON object in the reply to a login that succeeded. */
export function loginObject(reply: HttpReply): JsonObject {
  const failure = loginFailure(reply);
  if (failure) throw failure;
  return replyObject(reply);
}

/** Whether the reply to a login is a refusal or an outage. Undefined when it is neither. */
export function loginFailure(reply: HttpReply): ProviderFailure | undefined {
  const { status } = reply;
  // Some token endpoints, such as GitHub's and Slack's, answer 200 with an `error`.
  const { error } = errorObject(reply);
  if (status < 300 && !error) return undefined;
  // Azure's metadata service answers 410 while it is being updated.
  if (status === 410 || (status < 500 && isOAuthOutage(error))) {
    return new ProviderFailure("transient", `the login service is unavailable (${status})`);
  }
  if (status < 300) return loginRefused(status);
  const failure = replyFailure(reply);
  return failure.kind === "transient" || failure.kind === "broken" ? failure : loginRefused(status);
}

/** The values of a reply's `error` that ask the client to come back, and do not refuse it. */
export function isOAuthOutage(error: unknown): boolean {
  return error === "temporarily_unavailable" || error === "server_error" || error === "slow_down";
}

/** A metadata service may repeat a cached token's first `expires_in`, so the earlier of the two ends counts. */
export function tokenIn({ access_token, expires_in, expires_on }: JsonObject): AccessToken {
  if (typeof access_token !== "string" || access_token === "") throw garbled();
  const ends = [Date.now() + millisecondsIn(expires_in), millisecondsIn(expires_on)].filter(Number.isFinite);
  return { token: new Secret(access_token), expiresAt: ends.length > 0 ? Math.min(...ends) : undefined };
}

/** Azure's metadata service sends its numbers as text. */
function millisecondsIn(seconds: unknown): number {
  return typeof seconds === "number" || (typeof seconds === "string" && seconds !== "") ? Number(seconds) * 1_000 : NaN;
}

export function bearer({ token }: AccessToken): string {
  return `Bearer ${token.revealText()}`;
}

export function tokenReading({ token, expiresAt }: AccessToken): Reading {
  return { content: token, type: "bearer", expiresAt, version: versionByExpiry(expiresAt) };
}

/** An issuer gives a token no name, and its expiry is the one fact about it that is no secret. */
export function versionByExpiry(expiresAt: number | undefined): string | undefined {
  const date = new Date(expiresAt ?? NaN);
  return Number.isNaN(date.getTime()) ? undefined : date.toISOString();
}

export function loginRefused(status: number): ProviderFailure {
  const hint = "Check that the login's key or secret is current, and that this machine's clock is right.";
  return new ProviderFailure("denied", `the login was refused (${status})`, { hint });
}
