import type { BodyPosition, ItemCounts, Unfinished } from "./protocol.js";
import type { BodyRun, LoopRun, MachineState, StepRun } from "./state.js";

// What the events say of work that stopped, so that a retry can go on from there.

export function positionOf({ id, locals, task, taskRuns, order }: BodyRun): BodyPosition {
  return { id, locals, task, taskRuns, order };
}

export function itemCountsOf({ success, failed, total }: LoopRun): ItemCounts {
  return { done: success + failed, failed, ...(total !== undefined && { total }) };
}

/** Notes on the step run what it has under way or has yet to start. Items that failed have events of their own. */
export function noteUnfinished(state: MachineState, run: StepRun, bodies: readonly BodyRun[]): void {
  const loop = state.loops[run.id];
  const underWay = bodies.filter((body) => body.path.length === 0).map(positionOf);
  if (loop) {
    run.unfinished = unfinishedLoop(loop, underWay);
    run.items = itemCountsOf(loop);
  } else if (underWay.length > 0) {
    run.unfinished = { bodies: underWay };
  }
}

function unfinishedLoop(loop: LoopRun, underWay: readonly BodyPosition[]): Unfinished {
  const { width, started, success, total, cursor } = loop;
  const all = [...(loop.stoppedFrames ?? []), ...loop.frames];
  const frames = all.filter(({ items, next }) => next < items.total).map(({ items, next }) => ({ items, next }));
  return {
    bodies: [...underWay, ...all.flatMap(({ again = [] }) => again)],
    loop: { width, started, success, total, frames, cursor },
  };
}
