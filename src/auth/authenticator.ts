import type { Caller } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import type { Log } from "../core/log.js";
import { isLoopback } from "../core/loopback.js";
import { CertificateCallers } from "./certificates.js";
import type { OidcCallers } from "./oidc.js";
import type { RequestHead } from "./request-head.js";
import type { AuthSettings } from "./settings.js";
import { TokenIndex, digestOf, ensureTokenFile } from "./tokens.js";

/** Tells who sent a request, under one version of the configuration. */
export class Authenticator {
  readonly #settings: AuthSettings;
  readonly #tokens: TokenIndex;
  readonly #certificates: CertificateCallers;
  readonly #oidc: OidcCallers | undefined;
  readonly #lastTokens = new WeakMap<RequestHead, { token: string; digest: string }>();
  readonly #localCallers = new WeakMap<Caller, Caller>();

  private constructor(settings: AuthSettings, oidc: OidcCallers | undefined, log: Log) {
    this.#settings = settings;
    this.#tokens = new TokenIndex(settings.clients, log);
    this.#certificates = new CertificateCallers(settings.clients);
    this.#oidc = oidc;
  }

  /** Throws `invalid_config` when a token or key cannot be read. */
  static async create(settings: AuthSettings, log: Log): Promise<Authenticator> {
    if (settings.adminTokenFile) ensureTokenFile(settings.adminTokenFile);
    const module = settings.clients.some((client) => client.oidc) ? await import("./oidc.js") : undefined;
    return new Authenticator(settings, module && new module.OidcCallers(settings.clients), log);
  }

  /** A token decides when there is one, and a certificate otherwise. Only a new OIDC token needs a wait. */
  identify(arrival: RequestHead, token: string | undefined): Caller | Promise<Caller> {
    if (token === undefined) return this.#located(this.#byCertificate(arrival), arrival);
    if (this.#settings.tls?.require_certificate && !this.#certificates.isPresented(arrival.socket)) {
      throw new KeywardError(
        "unauthenticated",
        "This server needs a client certificate.",
        "Present one with the token.",
      );
    }
    const digest = this.#digestOf(arrival, token);
    const caller = this.#tokens.find(digest) ?? this.#oidc?.remembered(digest);
    return caller ? this.#located(caller, arrival) : this.#bySignature(arrival, token, digest);
  }

  /** Requests with the very same head share an `Arrival`, and one hashing. Whose token it is, is looked up each time. */
  #digestOf(arrival: RequestHead, token: string): string {
    let last = this.#lastTokens.get(arrival);
    if (last?.token !== token) this.#lastTokens.set(arrival, (last = { token, digest: digestOf(token) }));
    return last.digest;
  }

  async #bySignature(arrival: RequestHead, token: string, digest: string): Promise<Caller> {
    const caller = await this.#oidc?.verify(token, digest);
    if (!caller) throw new KeywardError("unauthenticated", "The token is not that of a configured client.");
    return this.#located(caller, arrival);
  }

  #byCertificate({ socket, method, headers }: RequestHead): Caller {
    const caller = this.#certificates.identify(socket);
    if (!caller) throw new KeywardError("unauthenticated", "The request has no bearer token or client certificate.");
    // A browser adds its certificate even to a request that another site's page makes.
    if (method !== "GET" && headers.origin !== undefined && headers["sec-fetch-site"] !== "same-origin") {
      throw new KeywardError("unauthenticated", "A certificate does not vouch for a request from another site's page.");
    }
    return caller;
  }

  /** A client with no region of its own is in the server's only if it connects straight over loopback. */
  #located(caller: Caller, arrival: RequestHead): Caller {
    const { region, behind_proxy: behindProxy } = this.#settings;
    if (caller.regionSource !== undefined || behindProxy || !isStraightFromLoopback(arrival)) return caller;
    let local = this.#localCallers.get(caller);
    if (!local) this.#localCallers.set(caller, (local = { ...caller, region, regionSource: "local" }));
    return local;
  }
}

export function bearerToken({ headers: { authorization } }: RequestHead): string | undefined {
  return authorization === undefined ? undefined : /^bearer +(\S+)$/i.exec(authorization)?.[1];
}

/** A proxy on this machine connects over loopback too, and most give themselves away by a header. */
function isStraightFromLoopback({ socket, headers }: RequestHead): boolean {
  const relayed = headers.forwarded ?? headers["x-forwarded-for"] ?? headers["x-real-ip"] ?? headers.via;
  return relayed === undefined && isLoopback(socket.remoteAddress ?? "");
}
