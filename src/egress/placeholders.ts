import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import type { Credential } from "../core/credential.js";
import type { TlsFiles } from "../core/network/index.js";
import type { Secret } from "../core/secret.js";
import type { AwsKey } from "../core/sigv4.js";
import { allowsDestination, originOf } from "./destinations.js";

/** Only letters and digits, so that no URL, JSON, SQL or shell quoting changes it. */
export const PLACEHOLDER = /keyward[0-9a-f]{32}/g;

export function newPlaceholder(): string {
  return `keyward${randomBytes(16).toString("hex")}`;
}

/** How keyward secures its own connection to a PostgreSQL server. */
export interface PostgresTls {
  /** Undefined when the credential names none. */
  readonly sslmode: string | undefined;
  /** What applies in its place to a server on another machine. */
  readonly offHostMode?: string | undefined;
  readonly channelBinding?: string;
  readonly files?: TlsFiles;
}

/** What code was given placeholders for. */
export interface WithheldValues {
  /** By placeholder. */
  readonly values: ReadonlyMap<string, Secret>;
  /** `placeholder` stands for the access key id. The secret key is only ever used to sign. */
  readonly aws?: { readonly placeholder: string; readonly key: AwsKey };
  postgres(): PostgresTls;
}

/** A credential that keyward holds for one call of code, which has only its placeholders. */
export class WithheldCredential {
  /** Each text in which a value was sent, with the text that code gets in its place. Both are bytes, as Latin-1. */
  readonly sentForms = new Map<string, string>();
  readonly #records = new Map<string, Promise<void>>();
  readonly #connections = new Set<Socket>();
  #revoked = false;

  constructor(
    readonly credential: Pick<Credential, "name" | "type" | "destinations">,
    readonly withheld: WithheldValues,
    private readonly recordUse: (destination: string) => Promise<void>,
  ) {}

  get wasUsed(): boolean {
    return this.#records.size > 0;
  }

  allows(destination: URL): boolean {
    // A database's `host:port` matches any scheme, and a plain request would get round its `sslmode`.
    if (this.credential.type === "postgres" && destination.protocol === "http:") return false;
    return allowsDestination(this.credential, destination);
  }

  /** A value may be sent on `connection` once this has resolved. The first use at each destination is recorded. */
  async authorize(destination: URL, connection: Socket): Promise<void> {
    const origin = originOf(destination);
    const record = this.#records.get(origin) ?? this.recordUse(origin);
    this.#records.set(origin, record);
    await record.catch((error: unknown) => {
      this.#records.delete(origin);
      throw error;
    });
    if (this.#revoked) throw new RelayError(`The call that named \`${this.credential.name}\` has ended.`);
    if (this.#connections.has(connection)) return;
    this.#connections.add(connection);
    connection.once("close", () => this.#connections.delete(connection));
  }

  /** Also ends the connections that it was used on, since a database session would otherwise stay logged in. */
  revoke(): void {
    this.#revoked = true;
    for (const connection of this.#connections) connection.destroy();
  }
}

/** Why keyward did not pass a request or a login on. Code gets the message, so it never holds a value. */
export class RelayError extends Error {}
