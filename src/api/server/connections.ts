import type { Server, ServerResponse } from "node:http";
import { Server as TlsServer } from "node:https";
import type { Socket } from "node:net";
import { KeywardError } from "../../core/errors.js";
import { errorReply, sendText } from "./reply.js";

/** How long a shutdown waits for the first request of a connection that has just been accepted. */
const FIRST_REQUEST_GRACE_MS = 1_000;
const MAX_PIPELINED = 1_024;
const MAX_PIPELINED_IN_PROCESS = 16_384;

interface Connection {
  /** The reply to the request in progress, or to the last one. */
  reply?: ServerResponse;
  /** Requests that wait for the replies before theirs. */
  pipelined: number;
  trusted: boolean;
  /** It sent something that is not HTTP, and ends after its earlier requests. */
  malformed?: true;
}

/** A server's open connections, the order of their requests, and the ways to end them. */
export class Connections {
  readonly #open = new Map<Socket, Connection>();
  readonly #handshakes = new Map<string, Socket>();
  #pipelined = 0;
  #stoppingSince: number | undefined;

  constructor(
    private readonly server: Server,
    private readonly sendTimeout: () => number,
  ) {
    if (server instanceof TlsServer) this.#watchHandshakes(server);
    server.on(server instanceof TlsServer ? "secureConnection" : "connection", (socket: Socket) => {
      const connection: Connection = { pipelined: 0, trusted: true };
      this.#handshakes.delete(endsOf(socket));
      this.#open.set(socket, connection);
      socket.once("close", () => {
        this.#pipelined -= connection.pipelined;
        this.#open.delete(socket);
      });
    });
  }

  /**
   * Calls `handle` once the connection's earlier replies have been sent. Node would start every pipelined request at
   * once, and hold all their replies for a client that does not read.
   */
  inTurn(reply: ServerResponse, handle: () => void): void {
    const { socket } = reply.req;
    const connection = this.#open.get(socket);
    if (!connection) return void socket.destroy();
    if (!reply.socket) {
      this.#enqueue(connection, reply, handle);
      return;
    }
    if (!connection.trusted) return void socket.destroy();
    connection.reply = reply;
    if (this.#stoppingSince !== undefined) makeLast(reply);
    handle();
  }

  /** Ends the connection with `text`, once it has answered every request that it received whole. */
  endWith(socket: Socket, text: string): void {
    const connection = this.#open.get(socket);
    if (!connection) return void socket.destroy();
    // Node reports each further chunk as another error.
    if (connection.malformed) return;
    connection.malformed = true;
    const endIfAnswered = (): void => {
      const { reply, pipelined } = connection;
      if (socket.destroyed) return;
      if (reply?.req.complete && !reply.closed) reply.once("close", () => setImmediate(endIfAnswered));
      else if (reply?.req.complete && pipelined > 0) setImmediate(endIfAnswered);
      else socket.setTimeout(this.sendTimeout()).end(text, () => socket.destroy());
    };
    endIfAnswered();
  }

  /** Lets requests in progress finish, and takes no other on any connection that has been accepted so far. */
  distrust(): void {
    this.#endHandshakes();
    for (const connection of this.#open.values()) connection.trusted = false;
    this.#endUnused();
    this.#endAfterReplies();
  }

  /** Call it until no connection is left, as a busy one may fall idle. */
  windDown(): void {
    this.#stoppingSince ??= performance.now();
    if (performance.now() > this.#stoppingSince + FIRST_REQUEST_GRACE_MS) {
      this.#endHandshakes();
      this.#endUnused();
    }
    this.#endAfterReplies();
  }

  destroy(): void {
    for (const socket of this.#open.keys()) socket.destroy();
    this.#endHandshakes();
  }

  #enqueue(connection: Connection, reply: ServerResponse, handle: () => void): void {
    if (connection.pipelined >= MAX_PIPELINED || this.#pipelined >= MAX_PIPELINED_IN_PROCESS) {
      // Node stops reading from a connection once a few such replies are waiting on it.
      const message = "Too many pipelined requests are waiting.";
      const error = new KeywardError("overloaded", message, "Read the replies before sending more.");
      sendText(reply.setTimeout(this.sendTimeout()), errorReply(error), JSON.stringify(error));
      return;
    }
    connection.pipelined++;
    this.#pipelined++;
    reply.once("socket", () =>
      // Node is still in the middle of assigning the socket.
      process.nextTick(() => {
        if (!this.#open.has(reply.req.socket)) return;
        connection.pipelined--;
        this.#pipelined--;
        this.inTurn(reply, handle);
      }),
    );
  }

  #endHandshakes(): void {
    for (const socket of this.#handshakes.values()) socket.destroy();
  }

  /** Node does not count a connection as idle before its first request. */
  #endUnused(): void {
    for (const socket of this.#open.keys()) if (socket.bytesRead === 0) socket.destroy();
  }

  #endAfterReplies(): void {
    for (const { reply } of this.#open.values()) if (reply) makeLast(reply);
    this.server.closeIdleConnections();
  }

  #watchHandshakes(server: Server): void {
    server.on("connection", (socket) => {
      const ends = endsOf(socket);
      this.#handshakes.set(ends, socket);
      socket.once("close", () => this.#handshakes.get(ends) === socket && this.#handshakes.delete(ends));
    });
  }
}

/** What a TLS socket has in common with the TCP socket beneath it. */
function endsOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return [localAddress, remoteAddress, remotePort].join();
}

function makeLast(reply: ServerResponse): void {
  if (!reply.headersSent) reply.setHeader("connection", "close");
}
