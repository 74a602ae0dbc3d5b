import type { Server, ServerResponse } from "node:http";
import { Server as TlsServer } from "node:https";
import type { Socket } from "node:net";
import { FIRST_REQUEST_GRACE_MS, Shortcut, type ShortcutOptions } from "./shortcut.js";

/** A server's open connections, and the ways to end them. */
export class Connections {
  /** Each that can carry requests, with its newest reply if Node's server has made one. */
  readonly #open = new Map<Socket, ServerResponse | undefined>();
  readonly #handshakes = new Map<string, Socket>();
  readonly #shortcuts = new Set<Shortcut>();
  readonly #distrusted = new WeakSet<Socket>();
  #windingDownSince: number | undefined;

  /** Puts a `Shortcut` between each new connection and the listener with which Node starts to parse it. */
  constructor(
    private readonly server: Server,
    shortcutOptions: () => Omit<ShortcutOptions, "handOver">,
  ) {
    const event = server instanceof TlsServer ? "secureConnection" : "connection";
    if (server instanceof TlsServer) this.#watchHandshakes(server);
    const nodeListeners = server.listeners(event);
    server.removeAllListeners(event).on(event, (socket: Socket) => {
      const shortcut = new Shortcut(socket, {
        ...shortcutOptions(),
        handOver: () => {
          this.#shortcuts.delete(shortcut);
          for (const listener of nodeListeners) listener.call(server, socket);
        },
      });
      this.#handshakes.delete(endsOf(socket));
      this.#shortcuts.add(shortcut);
      this.#open.set(socket, undefined);
      socket.once("close", () => {
        this.#shortcuts.delete(shortcut);
        this.#open.delete(socket);
      });
    });
  }

  /** False, having ended the connection, if it may make no more requests. */
  track(socket: Socket, reply: ServerResponse): boolean {
    if (this.#distrusted.has(socket) || !this.#open.has(socket)) {
      reply.destroy();
      return false;
    }
    this.#open.set(socket, reply);
    if (this.#windingDownSince !== undefined) makeLast(reply);
    return true;
  }

  closeIdleShortcuts(): void {
    for (const shortcut of this.#shortcuts) shortcut.closeIfIdle(Date.now());
  }

  /** Lets requests in progress finish, and takes no other on any connection that has been accepted so far. */
  distrust(): void {
    this.#endHandshakes();
    for (const socket of this.#open.keys()) this.#distrusted.add(socket);
    for (const shortcut of this.#shortcuts) shortcut.retire();
    this.#endWithTheirReplies();
  }

  /** Call it until none is left, as a busy connection may fall idle. */
  windDown(): void {
    const now = Date.now();
    this.#windingDownSince ??= now;
    if (now > this.#windingDownSince + FIRST_REQUEST_GRACE_MS) this.#endHandshakes();
    for (const shortcut of this.#shortcuts) shortcut.windDown(now);
    this.#endWithTheirReplies();
  }

  destroy(): void {
    for (const socket of this.#open.keys()) socket.destroy();
    this.#endHandshakes();
  }

  #endHandshakes(): void {
    for (const socket of this.#handshakes.values()) socket.destroy();
  }

  #endWithTheirReplies(): void {
    for (const reply of this.#open.values()) if (reply) makeLast(reply);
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

/** What a TLS socket has in common with the one beneath it. */
function endsOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return [localAddress, remoteAddress, remotePort].join();
}

function makeLast(reply: ServerResponse): void {
  if (!reply.headersSent) reply.setHeader("connection", "close");
}
