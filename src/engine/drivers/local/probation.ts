import { setTimeout as sleep } from "node:timers/promises";
import type { Statement } from "../../../store/database.js";
import type { ExecutionLease, LeasesTable } from "../../../store/engine/leases.js";
import { type Failure, failure } from "../../machine/outcome.js";
import type { Command } from "../../machine/protocol.js";
import type { MachineState } from "../../machine/state.js";

/** After this many crashes with the same commands unanswered, an execution works alone and under a mark. */
const CRASHES_BEFORE_MARKING = 2;
const SAMPLE_MS = 25;
const IDLE_BELOW = 0.3;
/** A process that other executions keep busy is never idle. */
const MOST_SAMPLES = 200;

/** Whether the lease's holder stopped without giving it up. */
export function endedInCrash(lease: ExecutionLease, self: string): boolean {
  return lease.expires_at !== 0 && lease.holder !== self;
}

/** The error of an execution whose process died while it was marked. */
export function crashFailure(lease: ExecutionLease, self: string): Failure | undefined {
  if (!endedInCrash(lease, self) || lease.marked === 0) return undefined;
  const message = `Its process died ${lease.crashes + 1} times at the same place, the last time during this execution's work.`;
  const hint = "It has probably run out of memory. Run fewer items at once or return less, then use `keyward retry`.";
  return failure("unknown", "PROCESS_CRASHED", message, hint);
}

/** What the executions on probation in one process share. */
export interface ProbationHost {
  readonly leases: LeasesTable;
  /** Settles when the execution that was marked last has been unmarked. */
  lastTurn: Promise<unknown>;
}

/**
 * Finds out whether an execution is what keeps killing its process. A crash interrupts every execution there, and
 * a kill by the operator looks the same, so counting crashes would fail innocent ones. Instead, each in turn marks
 * its lease from when it starts a command or reads a large reply until the process is idle again.
 */
export class Probation {
  readonly #interrupted: readonly string[];
  #isOver = false;
  #marking: Promise<void> | undefined;

  constructor(
    private readonly host: ProbationHost,
    private readonly lease: Pick<ExecutionLease, "execution_id" | "epoch" | "crashes">,
    { pending }: MachineState,
  ) {
    const commands = Object.values(pending).map(({ command }) => command);
    this.#interrupted = commands.filter(isWork).map(({ id }) => id);
  }

  async beforeStart(command: Command): Promise<void> {
    if (isWork(command)) await this.mark();
  }

  /** For the next commit. The one that stores the last of the interrupted commands' replies ends the probation. */
  takeWrites({ pending }: MachineState): Statement[] {
    if (this.#isOver || this.#interrupted.some((id) => pending[id])) return [];
    this.#isOver = true;
    return [this.host.leases.forgetCrashes(this.lease.execution_id)];
  }

  /** Resolves once the mark is durable. */
  mark(): Promise<void> {
    if (this.#isOver || this.lease.crashes < CRASHES_BEFORE_MARKING) return Promise.resolve();
    if (this.#marking) return this.#marking;
    const { host, lease } = this;
    const marking = host.lastTurn.then(() => host.leases.mark(lease, true));
    host.lastTurn = marking
      .then(() => this.#untilIdle())
      .finally(() => (this.#marking = undefined))
      .then(() => host.leases.mark(lease, false))
      // A store that is down shows in the run's next commit.
      .catch(() => undefined);
    return (this.#marking = marking);
  }

  async #untilIdle(): Promise<void> {
    for (let sample = 0; sample < MOST_SAMPLES && !this.#isOver; sample++) {
      const before = performance.eventLoopUtilization();
      await sleep(SAMPLE_MS);
      if (performance.eventLoopUtilization(before).utilization < IDLE_BELOW) return;
    }
  }
}

function isWork({ type }: Command): boolean {
  return type !== "timer" && type !== "child";
}
