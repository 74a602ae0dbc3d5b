import type { NatsConnection } from "@nats-io/transport-node";
import { untilAborted } from "../../../core/http-exchange.js";
import { isLoopback } from "../../../core/loopback.js";
import { ToolError } from "../errors.js";
import { Sockets } from "../sockets.js";
import type { ToolCall } from "../tool.js";
import { natsError } from "./errors.js";
import type { NatsLogin } from "./login.js";
import { type NatsTransport, connectBy } from "./transport.js";

const GREETING_TIMEOUT_MS = 10_000;

/** Runs `work` on a new connection, which is closed when it ends or the signal fires. Errors are classified. */
export async function withNats<T>(
  call: Pick<ToolCall, "admit" | "workspace">,
  login: NatsLogin,
  signal: AbortSignal,
  work: (connection: NatsConnection) => Promise<T>,
): Promise<T> {
  const sockets = new Sockets(call);
  const connectAndWork = async (): Promise<T> => {
    const connection = await connectToAny(sockets, login);
    try {
      return await untilAborted(work(connection), signal);
    } finally {
      await untilAborted(connection.close(), signal);
    }
  };
  try {
    return await untilAborted(connectAndWork(), signal);
  } catch (error) {
    signal.throwIfAborted();
    throw natsError(error);
  } finally {
    sockets.close();
  }
}

async function connectToAny(sockets: Sockets, login: NatsLogin): Promise<NatsConnection> {
  let failure: unknown;
  for (const server of login.servers) {
    try {
      return await connectTo(server, sockets, login);
    } catch (error) {
      failure = natsError(error);
      if (!(failure instanceof ToolError && failure.failure.retryable)) break;
    }
  }
  throw failure;
}

function connectTo(server: URL, sockets: Sockets, login: NatsLogin): Promise<NatsConnection> {
  let dialled = server;
  const route: NatsTransport = {
    async dial() {
      const { socket, reached } = await sockets.dial(server);
      dialled = reached;
      return socket;
    },
    needsTls: () => login.tls !== undefined || (login.needsTlsOffHost && !isLoopback(dialled.hostname)),
    secure: (socket) => sockets.secure(socket, dialled, login.tls),
  };
  return connectBy(route, login, GREETING_TIMEOUT_MS);
}
