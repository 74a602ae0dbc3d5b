import type { Statement } from "../../../store/database.js";
import type { ExecutionLease, LeasesTable } from "../../../store/engine/leases.js";
import type { Failure } from "../../machine/outcome.js";
import type { Command } from "../../machine/protocol.js";
import type { MachineState } from "../../machine/state.js";
import { CRASHES_BEFORE_MARKING, CrashMark, type MarkTurns, processCrashed } from "../crash-mark.js";

/** Whether the lease's holder stopped without giving it up. */
export function endedInCrash(lease: ExecutionLease, self: string): boolean {
  return lease.expires_at !== 0 && lease.holder !== self;
}

/** The error of an execution whose process died while it was marked. */
export function crashFailure(lease: ExecutionLease, self: string): Failure | undefined {
  return endedInCrash(lease, self) && lease.marked !== 0 ? processCrashed(lease.crashes + 1) : undefined;
}

/** What the executions on probation in one process share. */
export interface ProbationHost extends MarkTurns {
  readonly leases: LeasesTable;
}

/** An execution that a crash interrupted, until the commands that were unanswered then have ended. Its lease has the mark. */
export class Probation {
  readonly #interrupted: readonly string[];
  readonly #mark: CrashMark;

  constructor(
    private readonly host: ProbationHost,
    private readonly lease: Pick<ExecutionLease, "execution_id" | "epoch" | "crashes">,
    { pending }: MachineState,
  ) {
    const commands = Object.values(pending).map(({ command }) => command);
    this.#interrupted = commands.filter(isWork).map(({ id }) => id);
    this.#mark = new CrashMark(host, (isMarked) => host.leases.mark(lease, isMarked));
  }

  async beforeStart(command: Command): Promise<void> {
    if (isWork(command)) await this.mark();
  }

  /** For the next commit. The one that stores the last of the interrupted commands' replies ends the probation. */
  takeWrites({ pending }: MachineState): Statement[] {
    if (this.#mark.isOver || this.#interrupted.some((id) => pending[id])) return [];
    this.#mark.isOver = true;
    return [this.host.leases.forgetCrashes(this.lease.execution_id)];
  }

  /** Resolves once the mark is durable. */
  mark(): Promise<void> {
    return this.lease.crashes < CRASHES_BEFORE_MARKING ? Promise.resolve() : this.#mark.set();
  }
}

export function isWork({ type }: Command): boolean {
  return type !== "timer" && type !== "child";
}
