import type { LookupAddress } from "node:dns";
import { isIP } from "node:net";
import { promisify } from "node:util";
import { Connection, type SASLOptions, saslPlain, saslScramSha } from "@platformatic/kafka";
import { untilAborted } from "../../../../core/http-exchange.js";
import { isLoopback } from "../../../../core/loopback.js";
import { retry } from "../../../../core/retry.js";
import { originOf } from "../../../../egress/destinations.js";
import { bareHost } from "../../../../egress/guard.js";
import { ToolError, connectionError } from "../../errors.js";
import { parseServers } from "../../sockets.js";
import type { ToolCall } from "../../tool.js";
import { kafkaError } from "./errors.js";
import type { KafkaLogin } from "./login.js";
import { type BrokerAddress, saslAuthenticate } from "./requests.js";

const CONNECT_TIMEOUT_MS = 10_000;
/** Enough to outlast a brief election, or the creation of the offsets topic. The rest is for the playbook's policy. */
const RETRIES = { attempts: 6, pauseMs: 50, maxPauseMs: 800 };

type Dialler = Pick<ToolCall, "admit" | "workspace">;

/** Runs `work`, which must be safe to repeat, on new connections. They are closed when it ends or the signal fires. */
export function withCluster<T>(
  call: Dialler,
  login: KafkaLogin,
  signal: AbortSignal,
  work: (cluster: KafkaCluster) => Promise<T>,
): Promise<T> {
  const attempt = async (): Promise<T> => {
    const cluster = new KafkaCluster(call, login);
    try {
      return await untilAborted(work(cluster), signal);
    } catch (error) {
      signal.throwIfAborted();
      throw kafkaError(error, "Kafka");
    } finally {
      cluster.close();
    }
  };
  const retryIf = (error: unknown): boolean => error instanceof ToolError && error.failure.kind === "server_error";
  return retry(attempt, { ...RETRIES, retryIf, signal });
}

/** One connection to each broker that is asked for. Each passes `admit` and the network guard. */
export class KafkaCluster {
  readonly #byBroker = new Map<string, Promise<Connection>>();
  readonly #opened: Connection[] = [];
  #closed = false;

  constructor(
    private readonly call: Dialler,
    private readonly login: KafkaLogin,
  ) {}

  /** The first of the login's brokers that answers. */
  anyBroker(): Promise<Connection> {
    return firstReachable(this.login.brokers, (server) => this.#connection(server));
  }

  broker({ host, port }: BrokerAddress): Promise<Connection> {
    const [server] = parseServers(`${isIP(host) === 6 ? `[${host}]` : host}:${port}`, ["kafka"], port) as [URL];
    return this.#connection(server);
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#opened) {
      connection.close(() => undefined);
      connection.socket.destroy();
    }
  }

  #connection(server: URL): Promise<Connection> {
    const connection = this.#byBroker.get(server.host) ?? this.#open(server);
    this.#byBroker.set(server.host, connection);
    return connection;
  }

  /** The library takes no socket and no `lookup`, so it is given an address that the guard has resolved. */
  async #open(server: URL): Promise<Connection> {
    const { network } = this.call.workspace;
    const reached = await this.call.admit(server);
    const host = bareHost(reached.hostname);
    network.checkLiteral(host);
    const addresses = await promisify(network.lookup)(host, { all: true }).catch((error: unknown) => {
      throw connectionError(error, originOf(server));
    });
    const { sasl, needsTlsOffHost } = this.login;
    const tls = this.login.tls ?? (needsTlsOffHost && !isLoopback(host) ? {} : undefined);
    const options = {
      connectTimeout: CONNECT_TIMEOUT_MS,
      tls: tls && { secureContext: network.trust.secureContext(tls), ...(isIP(host) === 0 && { servername: host }) },
      sasl: sasl && saslOptions(sasl),
    };
    return firstReachable(addresses as LookupAddress[], async ({ address }) => {
      if (this.#closed) throw connectionError(undefined, originOf(server));
      const connection = new Connection("keyward", options).on("error", () => undefined);
      const connecting = connection.connect(address, Number(reached.port || server.port));
      this.#opened.push(connection);
      await connecting?.catch((error: unknown) => {
        throw kafkaError(error, originOf(server));
      });
      return connection;
    });
  }
}

function firstReachable<T>(places: readonly T[], open: (place: T) => Promise<Connection>): Promise<Connection> {
  const retryIf = (error: unknown): boolean => error instanceof ToolError && error.failure.retryable;
  return retry((attempt) => open(places[attempt - 1] as T), { attempts: places.length, retryIf });
}

function saslOptions({ mechanism, username, password }: NonNullable<KafkaLogin["sasl"]>): SASLOptions {
  return {
    mechanism,
    authenticate(_mechanism, connection, _api, _username, _password, _token, done): void {
      const hash = mechanism === "SCRAM-SHA-256" ? "SHA-256" : "SHA-512";
      const { defaultCrypto } = saslScramSha;
      if (mechanism === "PLAIN") saslPlain.authenticate(saslAuthenticate, connection, username, password, done);
      else saslScramSha.authenticate(saslAuthenticate, connection, hash, username, password, defaultCrypto, done);
    },
  };
}
