import type { Batch } from "../protocol.js";

/** No more than this go along with a task, so that a wide loop does not repeat the same batches in every call. */
const MOST_CARRIED_BATCHES = 4;
const MOST_UNSAVED_EVENTS = 1_000;

/**
 * The reports that the store may not have yet. Each activity that carries them takes all, oldest first, so the
 * stored events have no gaps in whatever order the activities finish.
 */
export class UnsavedReports {
  #closed: Batch[] = [];
  #open: Batch = { events: [], composites: [] };
  #dropped = false;

  add({ events, composites }: Batch): void {
    for (const event of events) this.#open.events.push(event);
    for (const composite of composites) this.#open.composites.push(composite);
  }

  get isEmpty(): boolean {
    return this.#closed.length === 0 && !this.#hasNew;
  }

  /** Some are not on their way to the store with any activity. */
  get needsCarrier(): boolean {
    return this.#hasNew || (this.#dropped && this.#closed.length > 0);
  }

  get fitsInTask(): boolean {
    return this.#closed.length < MOST_CARRIED_BATCHES;
  }

  get isFull(): boolean {
    return this.#open.events.length > MOST_UNSAVED_EVENTS;
  }

  /** A step has started or ended, which the store must hold before the next tool runs. */
  get isUrgent(): boolean {
    return this.#all.some(({ events }) => events.some(({ stepStatus }) => stepStatus));
  }

  /** Without the events, for an evaluation that may read what they make. */
  get composites(): Batch {
    return { events: [], composites: this.#all.flatMap(({ composites }) => composites) };
  }

  /** `send` resolves only once the batches are stored. */
  async carry<T>(send: (batches: readonly Batch[]) => Promise<T>): Promise<T> {
    if (this.#hasNew) this.#closed.push(this.#open);
    this.#open = { events: [], composites: [] };
    this.#dropped = false;
    const batches = [...this.#closed];
    try {
      const result = await send(batches);
      this.#closed = this.#closed.filter((batch) => !batches.includes(batch));
      return result;
    } catch (error) {
      this.#dropped = true;
      throw error;
    }
  }

  get #all(): Batch[] {
    return [...this.#closed, this.#open];
  }

  get #hasNew(): boolean {
    return this.#open.events.length + this.#open.composites.length > 0;
  }
}
