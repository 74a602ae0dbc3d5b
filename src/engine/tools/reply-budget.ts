import type { Readable } from "node:stream";
import { KeywardError } from "../../core/errors.js";

/** A reply this small never waits, so that large ones cannot hold ordinary calls up. */
const NEVER_WAITS_BYTES = 64 * 2 ** 10;
const STALLED_AFTER_MS = 60_000;

/** The bytes of one reply, while it is being read. */
export interface Reservation {
  /** How long it has waited for room so far. */
  readonly waitedMs: number;
  /** Counts bytes that have arrived. Await the promise, if there is one, before reading on. It may reject as `overloaded`. */
  add(bytes: number): Promise<void> | undefined;
  /** Also ends a wait. Bytes that are added afterwards are not counted. */
  release(): void;
}

interface Waiter {
  readonly call: unknown;
  readonly resolve: () => void;
  readonly reject: (error: KeywardError) => void;
}

/**
 * Bounds the replies that a process is reading and the results that it has yet to store. When it is full, readers
 * stop, and so their senders do. One call at a time may go past it: otherwise no half-read reply could ever end.
 */
export class ReplyBudget {
  /** By execution id, what to await before a large reply is read further. */
  readonly gates = new Map<string, () => Promise<void>>();
  readonly #waiters = new Set<Waiter>();
  #reading = 0;
  #unstored = 0;
  #overdrawing: unknown;
  #stalled: NodeJS.Timeout | undefined;

  constructor(private readonly limit: number) {}

  /** Streams that only end together, as those of one child do, must name the same `call`. */
  reserve(executionId: string, call: unknown = {}): Reservation {
    let [held, waitedMs, since, isReleased] = [0, 0, Infinity, false];
    let waiter: Waiter | undefined;
    let waiting: Promise<void> | undefined;
    const waited = (): number => waitedMs + Math.max(0, performance.now() - since);
    const room = (): Promise<void> | undefined => {
      if (isReleased || this.#admits(call)) return undefined;
      return (waiting ??= new Promise<void>((resolve, reject) => {
        since = performance.now();
        this.#enqueue((waiter = { call, resolve, reject }));
      }).finally(() => {
        [waitedMs, since, waiting] = [waited(), Infinity, undefined];
      }));
    };
    return {
      get waitedMs() {
        return waited();
      },
      add: (bytes) => {
        if (isReleased) return undefined;
        held += bytes;
        this.#reading += bytes;
        if (held <= NEVER_WAITS_BYTES) return undefined;
        return this.gates.get(executionId)?.().then(room) ?? room();
      },
      release: () => {
        if (isReleased) return;
        isReleased = true;
        this.#reading -= held;
        if (waiter) this.#waiters.delete(waiter);
        waiter?.resolve();
        if (this.#overdrawing === call) this.#overdrawing = undefined;
        this.#wake(held);
      },
    };
  }

  /** Counts a result until the returned function is called, once. */
  holdUntilStored(bytes: number): () => void {
    this.#unstored += bytes;
    return () => {
      this.#unstored -= bytes;
      this.#wake(bytes);
    };
  }

  #admits(call: unknown): boolean {
    if (this.#reading + this.#unstored <= this.limit) return true;
    if (this.#unstored <= this.limit) this.#overdrawing ??= call;
    return this.#overdrawing === call;
  }

  #enqueue(waiter: Waiter): void {
    this.#waiters.add(waiter);
    this.#stalled ??= setTimeout(() => this.#refuseWaiters(), STALLED_AFTER_MS).unref();
  }

  #wake(freed: number): void {
    for (const waiter of this.#waiters) {
      if (!this.#admits(waiter.call)) continue;
      this.#waiters.delete(waiter);
      waiter.resolve();
    }
    if (this.#waiters.size > 0) {
      if (freed > NEVER_WAITS_BYTES) this.#stalled?.refresh();
      return;
    }
    clearTimeout(this.#stalled);
    this.#stalled = undefined;
  }

  #refuseWaiters(): void {
    const message = `Unfinished replies have filled this process's ${this.limit} bytes for a minute.`;
    const hint = "Run fewer large calls at once, or raise `engine.tool_limits.buffered_bytes`.";
    for (const waiter of this.#waiters) waiter.reject(new KeywardError("overloaded", message, hint));
    this.#waiters.clear();
    this.#stalled = undefined;
  }
}

/** Pauses a flowing stream while there is no room. The returned function stops that, and releases the reservation. */
export function meter(stream: Readable, reservation: Reservation, refused: (error: Error) => void): () => void {
  const count = (chunk: Buffer): void => {
    const room = reservation.add(chunk.length);
    if (!room) return;
    stream.pause();
    void room.catch(refused).then(() => stream.resume());
  };
  stream.on("data", count);
  return () => {
    stream.off("data", count);
    reservation.release();
  };
}
