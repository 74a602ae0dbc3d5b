import { setImmediate as nextTurn } from "node:timers/promises";

/** A resolve takes about six turns of the event loop, and waits for a slice in each. */
const SLICE_MS = 1;

/** Long work that may be paused wherever it yields. */
export type Pausable<T> = Generator<undefined, T, undefined>;

export function atOnce<T>(work: Pausable<T>): T {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

/** Gives the event loop a turn before each slice, and so keeps no request waiting for long. */
export async function inSlices<T>(work: Pausable<T>): Promise<T> {
  for (;;) {
    await nextTurn();
    const end = performance.now() + SLICE_MS;
    do {
      const step = work.next();
      if (step.done) return step.value;
    } while (performance.now() < end);
  }
}

export function* mapPausing<T, U>(items: Iterable<T>, change: (item: T, index: number) => U): Pausable<U[]> {
  const changed: U[] = [];
  for (const item of items) {
    changed.push(change(item, changed.length));
    yield;
  }
  return changed;
}
