import { setTimeout as sleep } from "node:timers/promises";
import { type Failure, failure } from "../machine/outcome.js";

/** After this many crashes at the same place, work is done alone and under a mark. */
export const CRASHES_BEFORE_MARKING = 2;
const SAMPLE_MS = 25;
const IDLE_BELOW = 0.3;
/** A process that other executions keep busy is never idle. */
const MOST_SAMPLES = 200;

/** What the marks of one process share. */
export interface MarkTurns {
  /** Settles when the mark that was set last has been cleared. */
  lastTurn: Promise<unknown>;
}

export function processCrashed(crashes: number): Failure {
  const message = `Its process died ${crashes} times at the same place, the last time during this execution's work.`;
  const hint = "It has probably run out of memory. Run fewer items at once or return less, then use `keyward retry`.";
  return failure("unknown", "PROCESS_CRASHED", message, hint);
}

/**
 * Finds out which work keeps killing its process. A crash interrupts all the work there, and a kill by the operator
 * looks the same, so counting crashes would fail innocent work. Instead, each suspect in turn is marked in the store
 * from when it starts a command or reads a large reply until the process is idle again.
 */
export class CrashMark {
  /** The suspect has got past the place. */
  isOver = false;
  #marking: Promise<void> | undefined;
  #cleared: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly turns: MarkTurns,
    private readonly store: (isMarked: boolean) => Promise<void>,
    private readonly staysWhileIdle: boolean = false,
  ) {}

  /** Resolves once the mark is durable. */
  set(): Promise<void> {
    if (this.isOver) return Promise.resolve();
    if (this.#marking) return this.#marking;
    const marking = this.turns.lastTurn.then(() => this.store(true));
    this.turns.lastTurn = this.#cleared = marking
      .then(() => this.#untilIdle())
      .finally(() => (this.#marking = undefined))
      .then(() => this.store(false))
      // A store that is down shows in the next commit.
      .catch(() => undefined);
    return (this.#marking = marking);
  }

  /** Resolves once the mark is gone for good. */
  async end(): Promise<void> {
    this.isOver = true;
    await this.#cleared;
  }

  async #untilIdle(): Promise<void> {
    for (let sample = 0; sample < MOST_SAMPLES && !this.isOver; sample++) {
      const before = performance.eventLoopUtilization();
      await sleep(SAMPLE_MS);
      if (!this.staysWhileIdle && performance.eventLoopUtilization(before).utilization < IDLE_BELOW) return;
    }
  }
}
