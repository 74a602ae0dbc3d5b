import type { Readable } from "node:stream";
import type { KeywardError } from "../../core/errors.js";
import { untilAborted } from "../../core/http-exchange.js";
import { InputBudget, NEVER_WAITS_BYTES, STALLED_AFTER_MS, overloaded } from "./input-budget.js";

/** A call goes past the budget only when no more than this share of it is about to be freed anyway. */
const SOON_FREE_SHARE = 1 / 8;
/** Once the first chunks of waiting transfers take this share, no further one is read past the budget. */
const QUEUED_SHARE = 1 / 8;
/** A reply that has been read becomes a value, and the text of that value which is stored. */
const READ_COPIES = 2;

/** The bytes of one reply, while it is being read. */
export interface Reservation {
  /** How long it has waited for room so far. */
  readonly waitedMs: number;
  /** Counts bytes that have arrived. Await the promise, if there is one, before reading on. It may reject as `overloaded`. */
  add(bytes: number): Promise<void> | undefined;
  /** Also ends a wait. Bytes that are added afterwards are not counted. */
  release(): void;
}

interface Gate {
  readonly executionId: string;
  readonly pass: () => Promise<void>;
}

interface Reader {
  readonly executionId: string;
  readonly call: unknown;
  /** Its call may then wait for a turn among the inputs, with what it has read in memory. */
  readonly mayQueue: boolean;
}

interface Waiter extends Reader {
  readonly resolve: () => void;
  readonly reject: (error: KeywardError) => void;
}

/**
 * Bounds the replies that a process is reading, its calls' inputs and the results that it has yet to store. When it is
 * full, readers stop, and so their senders do. One call at a time may go past it: otherwise no half-read reply could end.
 */
export class ReplyBudget {
  readonly inputs: InputBudget;
  readonly #gates = new Set<Gate>();
  readonly #waiters = new Set<Waiter>();
  #reading = 0;
  #unstored = 0;
  /** The part of that which is on its way to the store, and needs no command to end first. */
  #storing = 0;
  readonly #stores = new Set<Promise<unknown>>();
  #overdrawing: unknown;
  #stalled: NodeJS.Timeout | undefined;

  constructor(private readonly limit: number) {
    this.inputs = new InputBudget(
      limit,
      () => this.#storing,
      (bytes) => this.#wake(bytes),
    );
  }

  get isFull(): boolean {
    return READ_COPIES * this.#reading + this.#unstored + this.inputs.held + this.inputs.queued > this.limit;
  }

  /** Has `pass` awaited before a large reply of the execution is read further, until the returned function is called. */
  addGate(executionId: string, pass: Gate["pass"]): () => void {
    const gate = { executionId, pass };
    this.#gates.add(gate);
    return () => this.#gates.delete(gate);
  }

  /** Streams that only end together, as those of one child do, must name the same `call`. */
  reserve(executionId: string, call: unknown = {}): Reservation {
    return this.#reserve({ executionId, call, mayQueue: false });
  }

  /** For what a transfer reads before it asks for its holding. It can wait for hours, so it must share no connection. */
  reserveFirstChunk(executionId: string, call: string): Reservation {
    return this.#reserve({ executionId, call, mayQueue: !this.inputs.hasCall(call) });
  }

  #reserve(reader: Reader): Reservation {
    const { executionId, call } = reader;
    let [held, waitedMs, since, isReleased] = [0, 0, Infinity, false];
    let waiter: Waiter | undefined;
    let waiting: Promise<void> | undefined;
    const waited = (): number => waitedMs + Math.max(0, performance.now() - since);
    const room = (): Promise<void> | undefined => {
      if (isReleased || this.#admits(reader)) return undefined;
      return (waiting ??= new Promise<void>((resolve, reject) => {
        since = performance.now();
        this.#enqueue((waiter = { ...reader, resolve, reject }));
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
        const gates = [...this.#gates].filter((gate) => gate.executionId === executionId);
        return gates.length === 0 ? room() : Promise.all(gates.map(({ pass }) => pass())).then(room);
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

  /** Counts a large value until `stored` resolves. */
  holdWhileStoring(bytes: number, stored: Promise<void>): void {
    const release = this.holdUntilStored(bytes);
    this.#storing += bytes;
    const ended = stored.then(() => {
      this.#stores.delete(ended);
      this.#storing -= bytes;
      release();
    });
    this.#stores.add(ended);
  }

  /** Calls `make` once the store has caught up, and with no pause between, so that one call's values hold the next up. */
  async whenStoreHasRoom<T>(make: () => T): Promise<T> {
    while (this.#storing > this.limit / 2) await this.#stores.values().next().value;
    return make();
  }

  #admits(reader: Reader): boolean {
    if (!this.isFull) return true;
    if (this.#unstored > this.limit * SOON_FREE_SHARE || this.#isBehindQueue(reader)) return false;
    return (this.#overdrawing ??= reader.call) === reader.call;
  }

  /** The queue moves only when running calls end. So it must hold up neither their replies nor the call that overdraws. */
  #isBehindQueue({ call, mayQueue }: Reader): boolean {
    return mayQueue && this.#overdrawing !== call && this.inputs.queued > this.limit * QUEUED_SHARE;
  }

  #enqueue(waiter: Waiter): void {
    // The time that transfers have spent behind the queue is no part of this reply's minute.
    if ([...this.#waiters].every((other) => this.#isBehindQueue(other))) this.#stalled?.refresh();
    this.#waiters.add(waiter);
    this.#stalled ??= setInterval(() => this.#refuseWaiters(), STALLED_AFTER_MS).unref();
  }

  #wake(freed: number): void {
    this.inputs.wake();
    for (const waiter of this.#waiters) {
      if (!this.#admits(waiter)) continue;
      this.#waiters.delete(waiter);
      waiter.resolve();
    }
    if (this.#waiters.size > 0) {
      if (freed > NEVER_WAITS_BYTES) this.#stalled?.refresh();
      return;
    }
    clearInterval(this.#stalled);
    this.#stalled = undefined;
  }

  #refuseWaiters(): void {
    const message = `Unfinished replies have filled this process's ${this.limit} bytes for a minute.`;
    const running = this.inputs.executions();
    for (const waiter of this.#waiters) {
      // It waits for its own execution's calls, as those in the queue do.
      if (this.#isBehindQueue(waiter) && running.has(waiter.executionId)) continue;
      this.#waiters.delete(waiter);
      waiter.reject(overloaded(message));
    }
    this.#wake(0);
  }
}

/** Counts bytes that have arrived, and resolves when more may be read. */
export async function counted(reservation: Reservation, bytes: number, signal: AbortSignal): Promise<void> {
  const room = reservation.add(bytes);
  if (room) await untilAborted(room, signal);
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
