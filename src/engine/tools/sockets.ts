import { once } from "node:events";
import { type Socket, isIP } from "node:net";
import { type TLSSocket, connect as connectTls } from "node:tls";
import { AUTHORITY_KEYS, type Credential } from "../../core/credential.js";
import { parseJson } from "../../core/json.js";
import type { TlsFiles } from "../../core/network/index.js";
import { originOf } from "../../egress/destinations.js";
import { bareHost } from "../../egress/guard.js";
import { checkAuthority } from "./authority.js";
import { credentialText, refuseUnapplied, switchesOff } from "./credentials.js";
import { configError, connectionError } from "./errors.js";
import type { ToolCall } from "./tool.js";

const MAX_SERVERS = 32;
const CONNECT_TIMEOUT_MS = 10_000;

const TLS_KEYS = {
  ca: AUTHORITY_KEYS,
  cert: ["ssl_cert", "tls_cert"],
  key: ["ssl_key", "tls_key"],
  demanded: ["tls", "ssl"],
} as const;

/** Undefined unless the credential asks for TLS. */
export function tlsOf(credential: Credential | undefined): TlsFiles | undefined {
  refuseUnapplied(credential, /^(ssl|tls|ca_?(cert|file)|client_?cert)/i, Object.values(TLS_KEYS).flat());
  const [ca, cert, key, demanded = ""] = Object.values(TLS_KEYS).map((names) => credentialText(credential, ...names));
  if (!/^(true|yes|on|1|required?|false|no|off|0|)$/i.test(demanded)) {
    throw configError("`tls` is not true or false.", "Give certificates as `ssl_ca`, `ssl_cert` and `ssl_key`.");
  }
  if ((cert === undefined) !== (key === undefined)) {
    throw configError("The credential has only one of `ssl_cert` and `ssl_key`.", "Give both, or neither.");
  }
  if ([ca, cert, key].some((pem) => pem?.includes("-----BEGIN") === false)) {
    throw configError("`ssl_ca`, `ssl_cert` or `ssl_key` is not PEM.", "Give the file's text, and not a path.");
  }
  const isAsked = !/^(false|no|off|0|)$/i.test(demanded);
  return isAsked || (ca ?? cert) !== undefined ? { ca, cert, key } : undefined;
}

/** Refuses an authority that the playbook chose, unless each bound credential `declines` to have the server verified. */
export function withCheckedAuthority(
  call: Pick<ToolCall, "carried">,
  files: TlsFiles | undefined,
  declines: (credential: Credential) => boolean,
): TlsFiles | undefined {
  checkAuthority(files?.ca?.toString(), call.carried(), {
    caOf: (credential) => credentialText(credential, ...TLS_KEYS.ca),
    wantsVerified: (credential) => !declines(credential),
  });
  return files;
}

/** Whether the credential says `tls: false`. */
export function declinesTls(credential: Credential): boolean {
  return switchesOff(credential, ...TLS_KEYS.demanded);
}

/** Reads servers that are separated by commas or written as a JSON list. The message quotes none: one may hold a login. */
export function parseServers(servers: string, schemes: readonly [string, ...string[]], defaultPort: number): URL[] {
  const listed = parseJson(servers);
  const names = Array.isArray(listed) ? listed.filter((name) => typeof name === "string") : servers.split(",");
  const urls = names.map((name) => URL.parse(name.includes("://") ? name.trim() : `${schemes[0]}://${name.trim()}`));
  const valid = urls.filter((url): url is URL => Boolean(url?.hostname && schemes.includes(url.protocol.slice(0, -1))));
  if (valid.length === 0 || valid.length < urls.length || valid.length > MAX_SERVERS) {
    const hint = `Write each as ${schemes[0]}://host:${defaultPort}, with commas between them.`;
    throw configError(`The address is not that of a server, or of up to ${MAX_SERVERS}.`, hint);
  }
  if (valid.some(({ pathname, search }) => pathname.length > 1 || search)) {
    throw configError(
      "A server's address has a path or parameters, which cannot be applied.",
      "Give settings as keys of the credential.",
    );
  }
  return valid.map((url) => Object.assign(url, { port: url.port || String(defaultPort) }));
}

/** The TCP connections of one call. Each passes `admit` and the network guard, and all are closed together. */
export class Sockets {
  readonly #open = new Set<Socket>();
  #closed = false;

  constructor(private readonly call: Pick<ToolCall, "admit" | "workspace">) {}

  /** Gives the socket and the server that it leads to, which differs only under fixtures. */
  async dial(server: URL): Promise<{ socket: Socket; reached: URL }> {
    const reached = await this.call.admit(server);
    if (this.#closed) throw connectionError(undefined, originOf(server));
    const socket = this.call.workspace.network.dial(reached.hostname, Number(reached.port || server.port));
    await this.#ready(socket.setNoDelay(), "connect", server);
    return { socket, reached };
  }

  /** The certificate is always checked, against the name that was dialled. */
  async secure(socket: Socket, server: URL, files: TlsFiles = {}): Promise<TLSSocket> {
    const host = bareHost(server.hostname);
    let secured: TLSSocket;
    try {
      const secureContext = this.call.workspace.network.trust.secureContext(files);
      secured = connectTls({ secureContext, socket, host, ...(isIP(host) === 0 && { servername: host }) });
    } catch {
      throw configError("`ssl_cert` or `ssl_key` cannot be used.", "Give a certificate and its own unencrypted key.");
    }
    await this.#ready(secured, "secureConnect", server);
    return secured;
  }

  close(): void {
    this.#closed = true;
    // With an error, so that whoever waits on one is told. Client libraries remove listeners, so each gets another.
    for (const socket of this.#open) socket.on("error", () => undefined).destroy(new Error("Closed."));
  }

  async #ready(socket: Socket, event: string, server: URL): Promise<void> {
    this.#open.add(socket.on("error", () => undefined));
    const timedOut = (): Socket => socket.destroy(Object.assign(new Error("No answer."), { code: "ETIMEDOUT" }));
    const timer = setTimeout(timedOut, CONNECT_TIMEOUT_MS);
    try {
      await once(socket, event);
    } catch (error) {
      throw connectionError(error, originOf(server));
    } finally {
      clearTimeout(timer);
    }
  }
}
