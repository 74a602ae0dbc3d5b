import type { IncomingMessage } from "node:http";
import type { TLSSocket } from "node:tls";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { identityOf } from "../../audit/identity.js";
import { bearerToken } from "../../auth/authenticator.js";
import type { Caller, Role } from "../../core/caller.js";
import { KeywardError } from "../../core/errors.js";
import { LoginSessions } from "../../store/sessions.js";
import type { HttpContext } from "../endpoint.js";
import type { RequestGuard } from "../server/request-guard.js";
import { ROOT } from "./page.js";

const LIFETIME_MS = 8 * 3_600_000;
/** Browsers drop a cookie of more than 4,096 bytes silently. This much fits once it is encrypted. */
const MAX_PACKED_BYTES = 2_900;

/** The roles that have a page to see. */
export const VIEWERS: readonly Role[] = ["audit", "execute"];

/** A session holds the token itself, encrypted. The token is checked on every request, so the session ends when the token does. */
export class ConsoleSessions {
  readonly #sessions: LoginSessions;
  #cookie: string | undefined;

  constructor(private readonly guard: RequestGuard) {
    this.#sessions = new LoginSessions(guard.services.store);
  }

  /** A host's ports share their cookies, so each store's console has a cookie of its own name. */
  async #cookieName(): Promise<string> {
    return (this.#cookie ??= `keyward_session_${(await identityOf(this.guard.services.store)).name}`);
  }

  async signIn(context: HttpContext, token: string): Promise<void> {
    const { incoming } = context.env;
    await this.guard.acceptRequest(incoming, token, VIEWERS);
    const packed = deflateRawSync(token);
    if (packed.length > MAX_PACKED_BYTES) {
      throw new KeywardError("too_large", "The token is too long for a cookie.", "Ask its issuer for fewer claims.");
    }
    await this.#sessions.end(getCookie(context, await this.#cookieName()) ?? "");
    const ticket = await this.#sessions.begin(packed, LIFETIME_MS);
    // `Lax` lets a link from a ticket or a mail open its page. No GET changes anything.
    setCookie(context, await this.#cookieName(), ticket, {
      path: ROOT,
      httpOnly: true,
      sameSite: "Lax",
      secure: isOverTls(incoming),
    });
  }

  async signOut(context: HttpContext): Promise<void> {
    const ticket = getCookie(context, await this.#cookieName());
    if (ticket === undefined) return;
    await this.#sessions.end(ticket);
    deleteCookie(context, await this.#cookieName(), { path: ROOT });
  }

  hasSession(context: HttpContext): boolean {
    return this.#cookie !== undefined && getCookie(context, this.#cookie) !== undefined;
  }

  /** Undefined for a visitor who offers no proof: that is no failed authentication, and leaves no record. */
  async identify(context: HttpContext, roles: readonly Role[]): Promise<Caller | undefined> {
    const { incoming } = context.env;
    const packed = await this.#sessions.open(getCookie(context, await this.#cookieName()) ?? "");
    const token = packed ? inflateRawSync(packed).toString() : bearerToken(incoming);
    if (token === undefined && !(incoming.socket as Partial<TLSSocket>).authorized) return undefined;
    return this.guard.acceptRequest(incoming, token, roles);
  }
}

/** Behind a proxy that ends TLS, the browser's `Origin` still shows the scheme. */
function isOverTls({ socket, headers }: IncomingMessage): boolean {
  return "encrypted" in socket || headers.origin?.startsWith("https:") === true;
}

/** A browser always says where a form came from. A request with neither header is not a browser's, so it cannot be a forged one. */
export function refuseOtherOrigins({ headers }: IncomingMessage): void {
  const { origin, host = "", "sec-fetch-site": site } = headers;
  const isOwn = site ? site === "same-origin" : [undefined, `http://${host}`, `https://${host}`].includes(origin);
  if (!isOwn) throw new KeywardError("forbidden", "This form was sent from another site.", "Use the form here.");
}
