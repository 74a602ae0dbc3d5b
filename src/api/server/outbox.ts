import type { ServerResponse } from "node:http";
import { KeywardError } from "../../core/errors.js";
import type { Limits } from "../settings.js";
import { type Reply, type ReplyStream, sendText } from "./reply.js";

/** A reply this small is always sent, so that clients which stop reading cannot block everyone's resolves. */
const SMALL_REPLY = 64 * 1024;

/** Sends replies, and bounds the memory and time that clients can take by not reading them. */
export class Outbox {
  readonly #streams = new Set<AbortController>();
  #unsentBytes = 0;
  #stopping = false;

  constructor(private readonly limits: () => Limits) {}

  get unsentBytes(): number {
    return this.#unsentBytes;
  }

  /** Throws `overloaded` if the reply is large and the budget is used up. */
  checkRoom({ body }: Reply): void {
    if (typeof body !== "string" || this.#unsentBytes === 0) return;
    const bytes = Buffer.byteLength(body);
    if (bytes <= SMALL_REPLY || this.#unsentBytes + bytes <= this.limits().reply_bytes) return;
    throw new KeywardError(
      "overloaded",
      `Replies that clients have not read yet fill the server's ${this.limits().reply_bytes} bytes for them.`,
      "Try again shortly, or raise `limits.reply_bytes`.",
    );
  }

  /** Rejects, having closed the connection, if a stream fails. */
  send(outgoing: ServerResponse, reply: Reply): Promise<void> | undefined {
    if (typeof reply.body !== "string") return this.#stream(outgoing, reply, reply.body);
    sendText(outgoing, reply, reply.body);
    if (outgoing.writableLength > 0) void this.#awaitReader(outgoing, "finish", reply.body);
    return undefined;
  }

  endStreams(): void {
    this.#stopping = true;
    for (const stream of this.#streams) stream.abort();
  }

  async #stream(outgoing: ServerResponse, { status, headers }: Reply, chunks: ReplyStream): Promise<void> {
    const { socket } = outgoing.req;
    const closed = new AbortController();
    const abort = (): void => closed.abort();
    if (this.#stopping || socket.destroyed) abort();
    this.#streams.add(closed);
    // Without a write, a client that has left shows only as the end of its input.
    socket.once("end", abort).once("close", abort);
    try {
      outgoing.writeHead(status, headers).flushHeaders();
      for await (const chunk of chunks(closed.signal)) {
        if (socket.destroyed) return;
        if (!outgoing.write(chunk)) await this.#awaitReader(outgoing, "drain", chunk);
      }
      outgoing.end();
    } catch (error) {
      // The status has been sent, so only a broken connection can say that the reply is incomplete.
      socket.destroy();
      if (!closed.signal.aborted) throw error;
    } finally {
      socket.off("end", abort).off("close", abort);
      this.#streams.delete(closed);
    }
  }

  /** Counts `unsent` until `event`, and closes the connection after `limits.send`. */
  #awaitReader(outgoing: ServerResponse, event: "finish" | "drain", unsent: string | Uint8Array): Promise<void> {
    const { socket } = outgoing.req;
    if (socket.destroyed) return Promise.resolve();
    // `writableLength` counts a text's characters, and not its bytes.
    const bytes = Buffer.byteLength(unsent);
    this.#unsentBytes += bytes;
    const timer = setTimeout(() => socket.destroy(), this.limits().send);
    return new Promise((resolve) => {
      const release = (): void => {
        outgoing.off(event, release).off("close", release);
        clearTimeout(timer);
        this.#unsentBytes -= bytes;
        resolve();
      };
      outgoing.on(event, release).on("close", release);
    });
  }
}
