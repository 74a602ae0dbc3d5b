import type { ValueStore } from "./values.js";

const LEAST_BYTES = 256 * 2 ** 20;

/** Bounds the values that all the running executions of a process keep in memory. They can be read again. */
export class ValueCaches {
  /** The least recently used comes first. */
  readonly #sizes = new Map<ValueStore, number>();
  readonly #limit: number;
  #total = 0;

  constructor(maxResultBytes: number) {
    this.#limit = Math.max(LEAST_BYTES, 2 * maxResultBytes);
  }

  noteUse(used: ValueStore): void {
    this.remove(used);
    this.#sizes.set(used, used.cachedBytes);
    this.#total += used.cachedBytes;
    if (this.#total <= this.#limit) return;
    for (const values of this.#sizes.keys()) {
      if (this.#total <= this.#limit || values === used) return;
      values.clearCache();
      this.remove(values);
    }
  }

  remove(values: ValueStore): void {
    this.#total -= this.#sizes.get(values) ?? 0;
    this.#sizes.delete(values);
  }
}
