import type { IncomingMessage } from "node:http";
import { decodeJwt } from "jose";
import { bearerToken } from "../../auth/authenticator.js";
import type { Caller } from "../../core/caller.js";
import { KeywardError, hasCode, orUndefined } from "../../core/errors.js";
import { isObject } from "../../core/json.js";
import { LoginSessions } from "../../store/sessions.js";
import { parseBody, readUnauthenticatedBody } from "../server/body.js";
import type { RequestGuard } from "../server/request-guard.js";
import { secondsUntil, vaultError, vaultReply } from "./wire.js";

const LOGIN_PREFIX = "kwl.";
const LONGEST_LOGIN_MS = 8 * 3_600_000;

/**
 * A Vault token is a client's own token, or the result of a login. A login's token holds the JWT, encrypted, and the JWT
 * is checked on every request. Returning the JWT itself would put it in the files where clients keep their token.
 */
export class VaultTokens {
  readonly #sessions: LoginSessions;

  constructor(private readonly guard: RequestGuard) {
    this.#sessions = new LoginSessions(guard.services.store);
  }

  identify(incoming: IncomingMessage): Promise<Caller> {
    const ticket = ticketOf(incoming);
    const proof = ticket === undefined ? tokenOf(incoming) : () => this.#jwtIn(ticket);
    return this.guard.acceptRequest(incoming, proof, ["resolve"]);
  }

  /** The JWT's claims choose the client, as on every other route, so `role` is only echoed. */
  async logIn(incoming: IncomingMessage): Promise<object> {
    const body = parseBody(await readUnauthenticatedBody(incoming));
    const jwt = isObject(body) && typeof body.jwt === "string" ? body.jwt.trim() : "";
    const expiresAt = expiryOf(jwt);
    if (!isObject(body) || expiresAt === undefined) {
      const hint = "Use the `jwt` or `kubernetes` method, or set VAULT_TOKEN to a client's token.";
      throw new KeywardError("invalid_request", "A login needs a `jwt` that has an expiry.", hint);
    }
    try {
      const caller = await this.guard.acceptRequest(incoming, jwt, ["resolve"]);
      const seconds = secondsUntil(Math.min(expiresAt, Date.now() + LONGEST_LOGIN_MS));
      const ticket = await this.guard.inSlot(() => this.#sessions.begin(Buffer.from(jwt), seconds * 1000));
      const auth = {
        client_token: LOGIN_PREFIX + ticket,
        accessor: "",
        policies: [],
        token_type: "service",
        metadata: { client: caller.name, role: typeof body.role === "string" ? body.role : "" },
        lease_duration: seconds,
        renewable: false,
      };
      return vaultReply({ auth });
    } catch (error) {
      if (hasCode(error, "unauthenticated")) return vaultError(error, 400);
      throw error;
    }
  }

  async lookUp(incoming: IncomingMessage): Promise<object> {
    const caller = await this.identify(incoming);
    const [id = "", ticket] = [tokenOf(incoming), ticketOf(incoming)];
    const expiresAt = ticket === undefined ? expiryOf(id) : this.#sessions.expiryOf(ticket);
    const data = {
      id,
      accessor: "",
      type: "service",
      display_name: caller.name,
      policies: [],
      ttl: secondsUntil(expiresAt),
      expire_time: expiresAt === undefined ? null : new Date(expiresAt).toISOString(),
      renewable: false,
    };
    return vaultReply({ data });
  }

  async revoke(incoming: IncomingMessage): Promise<void> {
    await this.identify(incoming);
    const ticket = ticketOf(incoming);
    if (ticket !== undefined) return this.#sessions.end(ticket);
    const hint = "Ask the operator to change or remove the client.";
    throw new KeywardError("method_not_allowed", "Only a token that came from a login can be revoked.", hint);
  }

  async #jwtIn(ticket: string): Promise<string> {
    const jwt = await this.#sessions.open(ticket);
    if (jwt) return jwt.toString();
    throw new KeywardError("unauthenticated", "The token has expired or was revoked.", "Log in again.");
  }
}

function tokenOf(incoming: IncomingMessage): string | undefined {
  const token = incoming.headers["x-vault-token"];
  return typeof token === "string" && token !== "" ? token : bearerToken(incoming);
}

function ticketOf(incoming: IncomingMessage): string | undefined {
  const token = tokenOf(incoming);
  return token?.startsWith(LOGIN_PREFIX) ? token.slice(LOGIN_PREFIX.length) : undefined;
}

/** Undefined for a token that is not a JWT. The signature is not checked here. */
function expiryOf(token: string): number | undefined {
  const exp = orUndefined(() => decodeJwt(token).exp);
  return typeof exp === "number" ? exp * 1000 : undefined;
}
