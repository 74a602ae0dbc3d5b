import type { Socket } from "node:net";
import { type PeerCertificate, TLSSocket } from "node:tls";
import { LRUCache } from "lru-cache";
import type { Caller } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import { type JsonObject, parseJson } from "../core/json.js";
import { callerFor, selectClaims } from "./clients/caller.js";
import type { ClientSettings } from "./clients/settings.js";

/** Node writes a name as a JSON string when it holds a comma or a quote, so that it cannot pose as two. */
const ALTERNATIVE_NAME = /([^:]+):("(?:[^"\\]|\\.)*"|[^,]*)(?:, |$)/gy;

const MAX_CACHED_CERTIFICATES = 10_000;

interface Presented {
  readonly claims: JsonObject;
  readonly expiresAt: number;
  caller?: Caller;
}

/** Identifies callers by certificates that the client CA signed. */
export class CertificateCallers {
  readonly #clients: readonly ClientSettings[];
  /** By the certificate's SHA-256 fingerprint. */
  readonly #parsed = new LRUCache<string, Presented>({ max: MAX_CACHED_CERTIFICATES });

  constructor(clients: readonly ClientSettings[]) {
    this.#clients = clients.filter((client) => client.certificate);
  }

  isPresented(socket: Socket): boolean {
    return this.#presented(socket) !== undefined;
  }

  /** Undefined when the connection has no certificate. The first client that it matches is the caller. */
  identify(socket: Socket): Caller | undefined {
    const presented = this.#presented(socket);
    return presented && (presented.caller ??= this.#match(presented.claims));
  }

  #presented(socket: Socket): Presented | undefined {
    if (!(socket instanceof TLSSocket)) return undefined;
    const fingerprint = socket.getPeerX509Certificate()?.fingerprint256;
    if (fingerprint === undefined) return undefined;
    if (!socket.authorized) throw untrusted(String(socket.authorizationError));
    const presented = this.#parsed.get(fingerprint) ?? parseCertificate(socket.getPeerCertificate());
    // A connection can outlive its certificate.
    if (Date.now() > presented.expiresAt) throw untrusted("CERT_HAS_EXPIRED");
    this.#parsed.set(fingerprint, presented);
    return presented;
  }

  #match(payload: JsonObject): Caller {
    for (const client of this.#clients) {
      const claims = selectClaims(client, payload);
      if (claims) return callerFor(client, claims);
    }
    throw new KeywardError(
      "unauthenticated",
      "No client is configured for this certificate.",
      "Compare its names with `certificate` under `clients`.",
    );
  }
}

function parseCertificate(certificate: PeerCertificate): Presented {
  return { claims: claimsOf(certificate), expiresAt: Date.parse(certificate.valid_to) };
}

function claimsOf({ subject, subjectaltname = "", fingerprint256 }: PeerCertificate): JsonObject {
  const names = [...subjectaltname.matchAll(ALTERNATIVE_NAME)];
  const namesOfKind = (wanted: string): string[] =>
    names
      .filter(([, kind]) => kind === wanted)
      .map(([, , name = ""]) => (name.startsWith('"') ? (parseJson(name) as string) : name));
  // A SPIFFE certificate may have no subject at all.
  const fields = subject as Partial<Record<string, string | string[]>> | undefined;
  return {
    uri: namesOfKind("URI"),
    dns: namesOfKind("DNS"),
    common_name: fields?.CN ?? null,
    organization: fields?.O ?? null,
    organizational_unit: fields?.OU ?? null,
    sha256: fingerprint256.replaceAll(":", "").toLowerCase(),
  };
}

function untrusted(cause: string): KeywardError {
  return new KeywardError(
    "unauthenticated",
    `The client certificate is not trusted (${cause}).`,
    "Present a current certificate that `tls.client_ca` signed.",
  );
}
