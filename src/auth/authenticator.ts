import type { IncomingMessage } from "node:http";
import type { Caller } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import type { Log } from "../core/log.js";
import { CertificateCallers } from "./certificates.js";
import type { OidcCallers } from "./oidc.js";
import type { AuthSettings } from "./settings.js";
import { TokenIndex, digestOf, ensureTokenFile } from "./tokens.js";

/** Tells who sent a request, under one version of the configuration. */
export class Authenticator {
  readonly #settings: AuthSettings;
  readonly #tokens: TokenIndex;
  readonly #certificates: CertificateCallers;
  readonly #oidc: OidcCallers | undefined;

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

  /** A token decides when there is one, and a certificate otherwise. */
  async identify(incoming: IncomingMessage, token: string | undefined): Promise<Caller> {
    if (token === undefined) return this.#byCertificate(incoming);
    if (this.#settings.tls?.require_certificate && !this.#certificates.isPresented(incoming.socket)) {
      throw new KeywardError(
        "unauthenticated",
        "This server needs a client certificate.",
        "Present one with the token.",
      );
    }
    const digest = digestOf(token);
    const caller = this.#tokens.find(digest) ?? (await this.#oidc?.identify(token, digest));
    if (!caller) throw new KeywardError("unauthenticated", "The token is not that of a configured client.");
    return caller;
  }

  tokenOf(client: string): string | undefined {
    return this.#tokens.tokenOf(client);
  }

  #byCertificate({ socket, method, headers }: IncomingMessage): Caller {
    const caller = this.#certificates.identify(socket);
    if (!caller) throw new KeywardError("unauthenticated", "The request has no bearer token or client certificate.");
    // A browser adds its certificate even to a request that another site's page makes.
    if (method !== "GET" && headers.origin !== undefined && headers["sec-fetch-site"] !== "same-origin") {
      throw new KeywardError("unauthenticated", "A certificate does not vouch for a request from another site's page.");
    }
    return caller;
  }
}

export function bearerToken({ headers: { authorization } }: IncomingMessage): string | undefined {
  return authorization === undefined ? undefined : /^bearer +(\S+)$/i.exec(authorization)?.[1];
}
