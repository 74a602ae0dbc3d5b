import { errors, jwtVerify } from "jose";
import { LRUCache } from "lru-cache";
import type { Caller } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import { type JsonObject, isObject, parseJson } from "../core/json.js";
import { callerFor, selectClaims } from "./clients/caller.js";
import type { ClientSettings, OidcSettings } from "./clients/settings.js";
import { IssuerKeys } from "./issuer-keys.js";

const CLOCK_SKEW_S = 30;
/** A signature costs more than a whole cached resolve, so each token is verified about once a minute. */
const REMEMBER_MS = 60_000;
const MAX_REMEMBERED = 10_000;

interface OidcClient {
  readonly client: ClientSettings;
  readonly oidc: OidcSettings;
  readonly keys: IssuerKeys;
}

/** Identifies callers by tokens that an issuer signed. */
export class OidcCallers {
  readonly #clients: readonly OidcClient[];
  /** Keyed by the digest of the token. */
  readonly #verified = new LRUCache<string, { caller: Caller; until: number }>({ max: MAX_REMEMBERED });

  constructor(clients: readonly ClientSettings[]) {
    const bySource = new Map<string, IssuerKeys>();
    this.#clients = clients.flatMap((client) => {
      const { oidc } = client;
      if (!oidc) return [];
      const source = [oidc.issuer, oidc.jwks_uri, oidc.jwks_file, oidc.ca, oidc.token && client.name].join("\n");
      const keys = bySource.get(source) ?? new IssuerKeys(oidc);
      bySource.set(source, keys);
      return [{ client, oidc, keys }];
    });
  }

  /** Undefined when the token is not a JWT. The first client whose conditions it meets is the caller. */
  async identify(token: string, digest: string): Promise<Caller | undefined> {
    const known = this.#verified.get(digest);
    if (known && Date.now() < known.until) return known.caller;
    const payload = unverifiedPayload(token);
    if (!payload) return undefined;
    for (const { client, oidc, keys } of this.#clients) {
      const claims = isMeantFor(oidc, payload) ? selectClaims(client, payload) : undefined;
      if (!claims) continue;
      const expiresAt = await checkSignature(token, keys);
      const caller = callerFor(client, claims);
      this.#verified.set(digest, { caller, until: Math.min(expiresAt, keys.trustedUntil, Date.now() + REMEMBER_MS) });
      return caller;
    }
    throw refusal("No client is configured for this token.", "Compare its `iss`, `aud` and `sub` with `oidc`.");
  }
}

/** Parsed here, and not by jose, so that a long numeric claim keeps its digits. */
function unverifiedPayload(token: string): JsonObject | undefined {
  const encoded = /^[\w-]+\.([\w-]+)\.[\w-]*$/.exec(token)?.[1];
  const payload = encoded && parseJson(Buffer.from(encoded, "base64url").toString());
  return isObject(payload) ? payload : undefined;
}

function isMeantFor({ issuer, audience }: OidcSettings, { iss, aud }: JsonObject): boolean {
  const audiences = Array.isArray(aud) ? aud : [aud];
  return iss === issuer && audience.some((wanted) => audiences.includes(wanted));
}

/** Gives the time at which the token expires. A key set accepts neither `none` nor a shared-secret algorithm. */
async function checkSignature(token: string, keys: IssuerKeys): Promise<number> {
  try {
    const { payload } = await jwtVerify(token, keys.find, { requiredClaims: ["exp"], clockTolerance: CLOCK_SKEW_S });
    return ((payload.exp ?? 0) + CLOCK_SKEW_S) * 1000;
  } catch (error) {
    if (error instanceof KeywardError) throw error;
    if (error instanceof errors.JWTExpired) throw refusal("The token has expired.", "Get a new one from its issuer.");
    if (error instanceof errors.JWTClaimValidationFailed) {
      throw refusal(`The token's \`${error.claim}\` is missing or not valid now.`, "Check the issuer and both clocks.");
    }
    throw refusal("The token is not signed with a key of its issuer.", "Get a new one from its issuer.");
  }
}

function refusal(message: string, hint: string): KeywardError {
  return new KeywardError("unauthenticated", message, hint);
}
