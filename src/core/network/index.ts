import { type SecureContext, createSecureContext } from "node:tls";
import type { Agent, Dispatcher, buildConnector } from "undici";
import { KeywardError } from "../errors.js";
import { proxyFor } from "./proxy.js";
import { machineAuthorities } from "./trust.js";

/** In PEM. */
export interface TlsFiles {
  /** Replaces the machine's authorities. An intermediate certificate is enough. */
  readonly ca?: string | Buffer;
  readonly cert?: string | Buffer;
  readonly key?: string | Buffer;
}

export interface ConnectionOptions extends TlsFiles {
  readonly servername?: string;
  readonly rejectUnauthorized?: boolean;
  /** Used for every request, loopback included; `false` for none. The proxy variables apply when it is absent. */
  readonly proxy?: URL | false;
  /** For connecting, in milliseconds. */
  readonly timeout?: number;
}

type PoolLimits = Pick<Agent.Options, "connections" | "maxResponseSize">;

/** The machine's trust store and proxy rules, for every outgoing connection. Nothing is read before its first use. */
export class Network {
  readonly #env: Readonly<NodeJS.ProcessEnv>;
  #authorities: readonly string[] | undefined;
  #defaultContext: SecureContext | undefined;

  constructor(env: Readonly<NodeJS.ProcessEnv>) {
    this.#env = env;
  }

  /** In PEM. */
  get authorities(): readonly string[] {
    return (this.#authorities ??= machineAuthorities(this.#env));
  }

  /** Undefined for a direct connection. Throws `invalid_config` when the variable is malformed. */
  proxyFor(url: URL): URL | undefined {
    return proxyFor(url, this.#env);
  }

  /** For `tls.connect`. */
  secureContext({ ca, cert, key }: TlsFiles = {}): SecureContext {
    const create = (): SecureContext => {
      try {
        return createSecureContext({ ca: ca ?? [...this.authorities], cert, key, allowPartialTrustChain: true });
      } catch {
        const hint = "Give a certificate and its own private key, in PEM and without a passphrase.";
        throw new KeywardError("invalid_config", "The client certificate or its key cannot be used.", hint);
      }
    };
    return (ca ?? cert ?? key) === undefined ? (this.#defaultContext ??= create()) : create();
  }

  /** A new pool of HTTP connections, which the caller closes. */
  async dispatcher(options?: ConnectionOptions, limits?: PoolLimits): Promise<Dispatcher> {
    const { Agent } = await import("undici");
    return new Agent({ factory: await this.poolFactory(options, limits) });
  }

  /** Makes the pool for one origin, as the `factory` of an undici `Agent`. */
  async poolFactory(
    { ca, cert, key, proxy, ...socket }: ConnectionOptions = {},
    limits: PoolLimits = {},
  ): Promise<(origin: string | URL) => Dispatcher> {
    const { Pool, ProxyAgent, buildConnector } = await import("undici");
    return (origin) => {
      const url = new URL(origin);
      const connect = { ...socket, ...this.#tlsFor(url, { ca, cert, key }) };
      const via = proxy ?? this.proxyFor(url);
      if (!via) return new Pool(url.origin, { ...limits, connect: keepingAlerts(buildConnector(connect)) });
      // Plain HTTP is not tunnelled, since most proxies allow CONNECT to port 443 only.
      const route = { uri: via.href, proxyTunnel: false, proxyTls: this.#tlsFor(via, {}) };
      return new ProxyAgent({ ...limits, ...route, requestTls: connect });
    };
  }

  #tlsFor({ protocol }: URL, files: TlsFiles): { secureContext?: SecureContext } {
    return protocol === "https:" ? { secureContext: this.secureContext(files) } : {};
  }
}

/** In TLS 1.3 a client certificate is refused after the handshake, and undici reports only that the socket closed. */
function keepingAlerts(connect: buildConnector.connector): buildConnector.connector {
  return (options, done) =>
    connect(options, (...result) => {
      const [, socket] = result;
      socket?.once("error", (error: Error) => socket.destroy(error));
      done(...result);
    });
}
