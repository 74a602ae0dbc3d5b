import { KeywardError } from "../../../core/errors.js";
import { allEvents } from "../../../store/engine/events.js";
import type { BodyPosition, CallTrace, Event, Refs, StepCheckpoint, StepStatus } from "../../machine/protocol.js";
import type { Execution } from "../execution.js";

const NOT_RELEASED = ["denied", "forbidden", "failed"];

export interface PastRun extends StepCheckpoint {
  readonly step: string;
  readonly stepStatus: StepStatus;
}

/** Variables that the tasks of a step run wrote. `before` are those that a failed body wrote before its failed task. */
export interface PastWrite {
  readonly of: "variables";
  readonly run: string;
  readonly values: Refs;
  readonly before?: Refs;
}

/** What an execution did, as far as a retry needs to know. */
export interface History {
  /** In the order in which they happened. */
  readonly changes: readonly (PastRun | PastWrite)[];
  /** By step run. */
  readonly failedBodies: ReadonlyMap<string, readonly BodyPosition[]>;
  /** The entries that its calls were given. */
  readonly released: readonly string[];
  readonly stepRuns: number;
  readonly commands: number;
}

export async function readHistory({ id, rows }: Execution): Promise<History> {
  const changes: (PastRun | PastWrite)[] = [];
  const failedBodies = new Map<string, BodyPosition[]>();
  const released = new Set<string>();
  let hasStart = false;
  for await (const event of allEvents(rows)) {
    const { checkpoint, step = "", stepStatus, values = {}, context } = event as Event;
    for (const { name, outcome } of (context?.entries ?? []) as unknown as CallTrace["entries"]) {
      if (!NOT_RELEASED.includes(outcome)) released.add(name);
    }
    if (checkpoint?.of === "start") {
      hasStart = true;
    } else if (checkpoint?.of === "step" && stepStatus) {
      changes.push({ ...checkpoint, step, stepStatus });
    } else if (checkpoint?.of === "failed body") {
      const bodies = failedBodies.get(checkpoint.run) ?? [];
      bodies.push(checkpoint.position);
      failedBodies.set(checkpoint.run, bodies);
    } else if (checkpoint?.of === "variables") {
      const { run, afterFailure } = checkpoint;
      const before = afterFailure ? failedBodies.get(run)?.at(-1)?.locals.ctx : undefined;
      changes.push({ of: "variables", run, values, before });
    } else if (checkpoint?.of === "end" && hasStart) {
      return { changes, failedBodies, released: [...released], ...checkpoint };
    }
  }
  throw new KeywardError(
    "conflict",
    `Execution ${id} has no record of where it stopped: an older keyward began it, or Temporal lost its workflow.`,
    "Run the playbook again.",
  );
}
