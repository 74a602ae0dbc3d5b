import { KeywardError } from "../../core/errors.js";
import { type Json, isObject } from "../../core/json.js";

/** A call with no more than this never waits, so that large ones cannot hold ordinary calls up. */
export const NEVER_WAITS_BYTES = 64 * 2 ** 10;
export const STALLED_AFTER_MS = 60_000;
const BYTES_PER_ITEM = 16;

/** What one call keeps in memory for as long as it runs: its rendered fields, or a transfer's chunks. */
export interface Holding {
  /** Counts the bytes if there is room for them now. */
  tryTake(bytes: number): boolean;
  /** Resolves once they are counted. `inMemory` is what the call keeps while it waits. It may reject as `overloaded`. */
  take(bytes: number, signal: AbortSignal, inMemory?: number): Promise<void>;
  /** For a call that can no longer wait, as it may hold a lock. Throws `overloaded` if it has grown far past the room. */
  grow(bytes: number): void;
  release(): void;
}

interface Holder {
  readonly executionId: string;
  readonly key: string;
}

interface Waiter extends Holder {
  readonly bytes: number;
  readonly settle: (error?: Error) => void;
}

/** About the bytes that a value takes in memory, as far as its first `mostItems` show. */
export function roughSize(value: Json, mostItems: number = Infinity): number {
  let [size, left] = [0, mostItems];
  const add = (item: Json): void => {
    size += BYTES_PER_ITEM + (typeof item === "string" ? item.length : 0);
    for (const inner of Array.isArray(item) ? item : isObject(item) ? Object.values(item) : []) {
      if (--left < 0) return;
      add(inner);
    }
  };
  add(value);
  return size;
}

export function overloaded(message: string): KeywardError {
  const hint = "Run fewer large calls at once, or raise `engine.tool_limits.buffered_bytes`.";
  return new KeywardError("overloaded", message, hint);
}

/**
 * Admits large calls in the order that they came, while they fit into half of the process's budget. They may run for
 * an hour, so the other half stays for the replies that they wait for. A call of any size is admitted alone.
 */
export class InputBudget {
  held = 0;
  /** What the waiting calls have in memory. */
  queued = 0;
  /** By the call's key. */
  readonly #holders = new Map<string, Holder & { readonly bytes: number }>();
  readonly #waiters = new Set<Waiter>();
  #stalled: NodeJS.Timeout | undefined;

  constructor(
    private readonly limit: number,
    /** The results that are being stored, which large inputs often turn into. */
    private readonly storing: () => number,
    private readonly onFreed: (bytes: number) => void,
  ) {}

  holdingOf(executionId: string, key: string): Holding {
    const holder = { executionId, key };
    const tryTake = (bytes: number): boolean => {
      if (bytes <= NEVER_WAITS_BYTES) return true;
      if (!this.#holders.has(key) && (this.#waiters.size > 0 || !this.#fits(bytes))) return false;
      this.#count(holder, bytes);
      return true;
    };
    return {
      tryTake,
      take: (bytes, signal, inMemory = 0) =>
        tryTake(bytes) ? Promise.resolve() : this.#wait(holder, bytes, signal, inMemory),
      grow: (bytes) => {
        const own = this.#holders.get(key)?.bytes ?? 0;
        if (bytes <= Math.max(2 * own, NEVER_WAITS_BYTES)) return;
        if (this.held > own && this.held - own + bytes > this.limit)
          throw overloaded(`The call has grown, and others fill this process's ${this.limit} bytes.`);
        this.#count(holder, bytes);
      },
      release: () => {
        const { bytes = 0 } = this.#holders.get(key) ?? {};
        if (!this.#holders.delete(key)) return;
        this.held -= bytes;
        this.onFreed(bytes);
      },
    };
  }

  hasCall(key: string): boolean {
    return this.#holders.has(key);
  }

  /** Those whose calls hold room. */
  executions(): Set<string> {
    return new Set(Array.from(this.#holders.values(), ({ executionId }) => executionId));
  }

  wake(): void {
    for (const waiter of this.#waiters) {
      if (!this.#fits(waiter.bytes)) return;
      this.#count(waiter, waiter.bytes);
      this.#stalled?.refresh();
      waiter.settle();
    }
  }

  #fits(bytes: number): boolean {
    const used = this.held + this.storing();
    return used === 0 || used + bytes <= this.limit / 2;
  }

  #count({ executionId, key }: Holder, bytes: number): void {
    const own = this.#holders.get(key)?.bytes ?? 0;
    if (bytes <= own) return;
    this.held += bytes - own;
    this.#holders.set(key, { executionId, key, bytes });
  }

  async #wait(holder: Holder, bytes: number, signal: AbortSignal, inMemory: number): Promise<void> {
    signal.throwIfAborted();
    this.queued += inMemory;
    this.#stalled ??= setInterval(() => this.#refuseOthers(), STALLED_AFTER_MS).unref();
    const error = await new Promise<Error | undefined>((resolve) => {
      const abort = (): void => settle(signal.reason as Error);
      const settle = (cause?: Error): void => {
        this.#waiters.delete(waiter);
        signal.removeEventListener("abort", abort);
        resolve(cause);
      };
      const waiter = { ...holder, bytes, settle };
      this.#waiters.add(waiter);
      signal.addEventListener("abort", abort);
    });
    if (this.#waiters.size === 0) {
      clearInterval(this.#stalled);
      this.#stalled = undefined;
    }
    this.queued -= inMemory;
    this.onFreed(inMemory);
    if (error) throw error;
  }

  /** The items of a loop wait for one another however long they take, as they do under `max_in_flight`. */
  #refuseOthers(): void {
    const running = this.executions();
    const message = `Other executions' large calls have filled this process's ${this.limit} bytes for a minute.`;
    for (const waiter of this.#waiters) if (!running.has(waiter.executionId)) waiter.settle(overloaded(message));
  }
}
