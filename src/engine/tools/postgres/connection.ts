import { createHash } from "node:crypto";
import { Socket } from "node:net";
import pg from "pg";
import { systemCode } from "../../../core/errors.js";
import { untilAborted } from "../../../core/http-exchange.js";
import type { NetworkGuard } from "../../../egress/guard.js";
import { configError } from "../errors.js";
import { openTransaction } from "../sql/statements.js";
import type { Workspace } from "../workspace.js";
import { PostgresClient } from "./client.js";
import { postgresError } from "./errors.js";
import type { PostgresLogin } from "./login.js";
import { exactTypes } from "./types.js";

const CANCEL_TIMEOUT_MS = 2_000;
const CANCEL_REQUEST = 80877102;
const IN_TRANSACTION = ["25001", "25P02"];

interface Borrower {
  readonly workspace: Workspace;
  readonly signal: AbortSignal;
  /** Work that needs two connections takes them from two pools, or a full pool would deadlock. */
  readonly pool?: string;
  readonly searchPath?: string;
}

/**
 * Runs `work` on a connection from the execution's own pool, and resets it afterwards. When the signal fires,
 * the server is told to stop. pg's errors are classified. A transaction that `work` leaves open is an error.
 */
export async function withConnection<T>(
  borrower: Borrower,
  login: PostgresLogin,
  work: (client: pg.PoolClient) => Promise<T>,
): Promise<T> {
  const { workspace, signal } = borrower;
  const client = await borrow(borrower, login);
  let clean = false;
  try {
    signal.throwIfAborted();
    await untilAborted((client as pg.Client as PostgresClient).prepare(borrower.searchPath), signal);
    const result = await untilAborted(work(client), signal);
    clean = await untilAborted(reset(client), signal);
    return result;
  } catch (error) {
    if (!signal.aborted) throw postgresError(error, login);
    await cancel(client, login, workspace.network);
    throw signal.reason;
  } finally {
    client.release(!clean);
  }
}

/** Counts bytes as they arrive, since pg holds every row before it gives any. The function returned stops counting. */
export function limitReceived(client: pg.PoolClient, limit: number, exceeded: () => void): () => void {
  const { stream } = client.connection;
  let received = 0;
  const count = (chunk: Buffer): void => {
    received += chunk.length;
    if (received <= limit) return;
    exceeded();
    stream.destroy();
  };
  stream.on("data", count);
  return () => stream.off("data", count);
}

async function borrow({ workspace, signal, pool = "" }: Borrower, login: PostgresLogin): Promise<pg.PoolClient> {
  workspace.network.checkLiteral(login.host);
  const key = `postgres:${pool}:${createHash("sha256").update(JSON.stringify(login)).digest("hex")}`;
  const connecting = workspace
    .shared(key, () => Promise.resolve(new Connections(workspace, login)))
    .then((connections) => connections.take());
  try {
    return await untilAborted(connecting, signal);
  } catch (error) {
    connecting.then((late) => late.release()).catch(() => undefined);
    signal.throwIfAborted();
    throw postgresError(error, login);
  }
}

/** One login's connections. pg cannot fall back from TLS, so `prefer` has a pool for each way. */
class Connections {
  readonly #sockets = new Set<Socket>();
  readonly #plain: pg.Pool;
  readonly #encrypted: pg.Pool;
  #useTls: boolean;

  constructor(
    private readonly workspace: Workspace,
    private readonly login: PostgresLogin,
  ) {
    this.#useTls = login.sslmode !== "disable";
    this.#plain = this.#pool(false);
    const verifies = login.sslmode.startsWith("verify");
    this.#encrypted = this.#pool({
      ...(verifies ? { secureContext: workspace.network.trust.secureContext(login.tls) } : login.tls),
      // pg names the server only when it is not an address, and Node would then check for `localhost`.
      host: login.host,
      rejectUnauthorized: verifies,
      ...(login.sslmode === "verify-ca" && { checkServerIdentity: () => undefined }),
    });
  }

  async take(): Promise<pg.PoolClient> {
    if (!this.#useTls) return this.#plain.connect();
    try {
      return await this.#encrypted.connect();
    } catch (error) {
      // pg gives this error no code.
      if (!(error instanceof Error && error.message === "The server does not support SSL connections")) throw error;
      if (!["allow", "prefer"].includes(this.login.sslmode)) {
        const message = `PostgreSQL at ${this.login.host} does not offer TLS, and \`sslmode\` demands it.`;
        const hint =
          "Turn TLS on at the server, or lower `sslmode` in the credential. With `destinations`, its default is verify-full.";
        throw configError(message, hint);
      }
      this.#useTls = false;
      return this.#plain.connect();
    }
  }

  async close(): Promise<void> {
    const ending = Promise.all([this.#plain.end(), this.#encrypted.end()]);
    await untilAborted(ending, AbortSignal.timeout(CANCEL_TIMEOUT_MS)).catch(() => undefined);
    for (const socket of this.#sockets) socket.destroy();
  }

  #pool(ssl: pg.PoolConfig["ssl"]): pg.Pool {
    const { login } = this;
    const { host, port, user, database } = login;
    const config = {
      ...{ host, port, user, database, ssl },
      sslnegotiation: "postgres" as const,
      enableChannelBinding: login.channelBinding !== "disable",
      types: exactTypes,
      stream: () => this.#socket(),
    };
    class Client extends PostgresClient {
      constructor() {
        super(config, login);
      }
    }
    // The pool drops an idle connection that breaks. Without a listener it would also end the process.
    return new pg.Pool({ Client, max: this.workspace.settings.tool_limits.connections }).on("error", () => undefined);
  }

  /** pg connects the socket itself, and offers no way to pass a `lookup`. */
  #socket(): Socket {
    const { host, port, connectTimeoutMs, keepaliveMs } = this.login;
    const socket = new Socket();
    const connect = socket.connect.bind(socket);
    const { lookup } = this.workspace.network;
    socket.connect = () => connect({ host, port, lookup }).setKeepAlive(true, keepaliveMs);
    const timedOut = Object.assign(new Error("No answer."), { code: "ETIMEDOUT" });
    const expire = (): unknown => socket.bytesRead === 0 && socket.destroy(timedOut);
    const timer = connectTimeoutMs > 0 ? setTimeout(expire, connectTimeoutMs) : undefined;
    this.#sockets.add(socket);
    return socket.once("close", () => {
      clearTimeout(timer);
      this.#sockets.delete(socket);
    });
  }
}

async function reset(client: pg.PoolClient): Promise<boolean> {
  try {
    await client.query("DISCARD ALL");
    return true;
  } catch (error) {
    // The work is done even if the reset fails, and then the connection is not used again.
    if (!IN_TRANSACTION.includes(systemCode(error) ?? "")) return false;
    throw openTransaction();
  }
}

/** Closing the connection is not enough: the server notices only when the statement has finished. */
async function cancel(client: pg.PoolClient, { host, port }: PostgresLogin, network: NetworkGuard): Promise<void> {
  const { processID, secretKey } = client as unknown as Record<"processID" | "secretKey", number>;
  const message = Buffer.alloc(16);
  [message.length, CANCEL_REQUEST, processID, secretKey].forEach((word, at) => message.writeInt32BE(word, at * 4));
  const socket = network.dial(host, port).on("error", () => undefined);
  socket.setTimeout(CANCEL_TIMEOUT_MS, () => socket.destroy()).resume();
  socket.write(message);
  await new Promise((resolve) => socket.once("close", resolve));
}
