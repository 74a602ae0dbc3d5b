import { once } from "node:events";
import { type OnReadOpts, type Socket, isIP } from "node:net";
import { type ConnectionOptions, type SecureContext, TLSSocket, connect } from "node:tls";
import { systemCode } from "../../core/errors.js";
import { RelayError } from "../placeholders.js";

/** Copies bytes both ways. A broken side resets the other, so that a cut-off download does not look complete. */
export function splice(one: Socket, other: Socket): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    const closed = (): void => {
      if (from.readableEnded && from.writableFinished) return;
      if (from.readableEnded) to.destroySoon();
      else reset(to);
    };
    if (from.destroyed) closed();
    else from.once("close", closed).pipe(to);
  }
}

function reset(socket: Socket): void {
  // A reset fails on a socket that is shutting down, and leaves it open.
  if (socket instanceof TLSSocket || socket.writableEnded) socket.destroy();
  else socket.resetAndDestroy();
}

/** Reads a server into one large buffer that is used again, which takes a third of the processor time of `pipe`. */
export class DirectCopy {
  #ends: { readonly server: Socket; readonly client: Socket } | undefined;

  /** For `net.connect`. The socket must stay paused until `start`. */
  readonly onread: OnReadOpts = {
    buffer: Buffer.allocUnsafeSlow(2 ** 20),
    callback: (size, buffer) => {
      if (!this.#ends) return false;
      const { server, client } = this.#ends;
      let isWaiting = false;
      client.write(buffer.subarray(0, size), () => isWaiting && server.resume());
      // Reading stops until the kernel has taken all of the buffer.
      isWaiting = client.writableLength > 0;
      return !isWaiting;
    },
  };

  start(server: Socket, client: Socket): void {
    this.#ends = { server, client };
    splice(client, server);
  }
}

/**
 * The next bytes to arrive, or undefined once the socket has ended or `signal` has fired. It is left paused, and
 * all but the first `taken` bytes stay to be read.
 */
export function nextChunk(socket: Socket, taken: number, signal?: AbortSignal): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    const settle = (chunk?: Buffer): void => {
      socket.pause().off("data", settle).off("end", stop).off("close", stop);
      signal?.removeEventListener("abort", stop);
      // At once, since a socket whose sender has closed would otherwise end without them.
      if (chunk && chunk.length > taken) socket.unshift(chunk.subarray(taken));
      resolve(chunk);
    };
    const stop = (): void => settle();
    if (!socket.readable) {
      resolve(undefined);
      return;
    }
    signal?.addEventListener("abort", stop);
    socket.on("data", settle).on("end", stop).on("close", stop).resume();
  });
}

export async function readBytes(socket: Socket, count: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for (let size = 0; size < count;) {
    const chunk = await nextChunk(socket, count - size);
    if (!chunk) throw new ConnectionEnded();
    chunks.push(chunk);
    size += chunk.length;
  }
  return Buffer.concat(chunks, count);
}

export class ConnectionEnded extends Error {}

/** Answers code's TLS handshake. */
export function acceptTls(socket: Socket, secureContext: SecureContext, ALPNProtocols?: string[]): TLSSocket {
  const secured = new TLSSocket(socket, { isServer: true, secureContext, ALPNProtocols });
  // Outside a `tls.Server`, a failed handshake does not close the socket.
  return secured.on("error", () => secured.destroy()).on("_tlsError", () => secured.destroy());
}

/** Starts TLS towards a server, whose certificate must be for `host` unless `options` says otherwise. */
export async function startTls(socket: Socket, host: string, options: ConnectionOptions): Promise<TLSSocket> {
  const secured = connect({ ...options, socket, host, ...(isIP(host) === 0 && { servername: host }) });
  secured.on("error", () => undefined);
  try {
    await Promise.race([
      once(secured, "secureConnect"),
      once(secured, "close").then(() => Promise.reject(new ConnectionEnded())),
    ]);
    return secured;
  } catch (error) {
    throw new RelayError(`TLS to ${host} failed (${systemCode(error) ?? "closed"}), so nothing was sent.`);
  }
}
