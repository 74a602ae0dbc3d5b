import { localsAround, startBody } from "./body.js";
import { notifyIssued } from "./command-events.js";
import { at } from "./outline.js";
import { type Completion, type RunFault, type Items, type LoopPlan, type CompositeValue, itemRef } from "./protocol.js";
import type { BodyRun, CursorState, LoopFrame, LoopRun } from "./state.js";
import { type Turn, compose, existing, faultAt, issue, limitReached, stepOf } from "./turn.js";

export function startLoop(
  turn: Turn,
  start: Pick<LoopRun, "id" | "run" | "parent" | "iterator">,
  plan: LoopPlan,
): void {
  const source =
    "items" in plan
      ? { frames: [{ items: plan.items, next: 0, running: 0 }], total: plan.items.total }
      : {
          frames: [],
          cursor: { maxFrames: plan.frames, maxRows: plan.maxRows, claims: 0, claiming: 0, filled: 0, dry: false },
        };
  const loop: LoopRun = { ...start, ...source, width: plan.width, started: 0, success: 0, failed: 0 };
  turn.state.loops[loop.id] = loop;
  fillLoop(turn, loop);
}

export function itemEnded(turn: Turn, loop: LoopRun, { id, locals }: BodyRun, { result, fault }: Completion): void {
  const { items, index } = at(locals.items, locals.items.length - 1);
  for (const frame of loop.frames) if (frame.items.ref === items.ref) frame.running--;
  if (fault) loop.failed++;
  else loop.success++;
  if (fault) {
    const placed = loop.cursor ? fault : faultAt(`At index ${index}`, fault);
    // Only a hard failure stops the loop.
    noteFault(loop, stepOf(turn, loop.run).onItemError === "continue" ? { ...placed, hard: false } : placed);
  }
  if (!loop.cursor && result !== undefined) compose(turn, id, { of: "same", ref: result });
}

/** `rows` is undefined when the claim failed. */
export function claimEnded(turn: Turn, loop: LoopRun, rows: Items | undefined, fault: RunFault | undefined): void {
  const { cursor } = loop;
  if (!cursor) return;
  cursor.claiming--;
  cursor.dry = rows?.total === 0;
  noteFault(loop, fault && { ...fault, hard: true });
  if (!rows || cursor.dry) return;
  cursor.filled++;
  const whole = stepOf(turn, loop.run).loop?.wholeFrames;
  loop.frames.push({ items: whole ? { ref: rows.ref, total: 1, from: "frame" } : rows, next: 0, running: 0 });
}

/** Starts whatever there is room for, and ends the loop when nothing is left. */
export function fillLoop(turn: Turn, loop: LoopRun): void {
  for (const frame of [...loop.frames]) {
    while (!isStopped(loop) && frame.running < loop.width && frame.next < frame.items.total) {
      startItem(turn, loop, frame);
    }
    if (frame.running > 0) continue;
    loop.frames.splice(loop.frames.indexOf(frame), 1);
    // A frame's work may have queued more rows, so an earlier empty claim no longer proves the end.
    if (loop.cursor) loop.cursor.dry = false;
  }
  if (loop.cursor) claimMore(turn, loop, loop.cursor);
  if (loop.frames.length === 0 && !loop.cursor?.claiming) endLoop(turn, loop);
}

function startItem(turn: Turn, loop: LoopRun, frame: LoopFrame): void {
  const { state } = turn;
  const parent = loop.parent === undefined ? undefined : existing(state.bodies, loop.parent);
  const outer = localsAround(turn, loop);
  const item = { iterator: loop.iterator, items: frame.items, index: frame.next++ };
  const id = itemRef(loop.id, loop.started++);
  frame.running++;
  if (!parent) notifyIssued(turn, stepOf(turn, loop.run).name, id);
  startBody(turn, {
    id,
    run: loop.run,
    owner: { is: "loop", id: loop.id },
    path: parent ? [...parent.path, parent.task] : [],
    locals: { ...outer, items: [...outer.items, item] },
  });
}

function claimMore(turn: Turn, loop: LoopRun, cursor: CursorState): void {
  const { maxLoopItems } = turn.state.policy;
  if (loop.started > maxLoopItems) {
    const error = limitReached(`The cursor gave more than ${maxLoopItems} items.`, "max_loop_items");
    noteFault(loop, { error, hard: true });
  }
  // One claim at a time: two at once would take the same rows, unless the SQL guards against it.
  if (isStopped(loop) || cursor.dry || cursor.claiming > 0 || loop.frames.length >= cursor.maxFrames) return;
  const { step, token } = existing(turn.state.steps, loop.run);
  const id = `${loop.id}.claim${++cursor.claims}`;
  cursor.claiming++;
  notifyIssued(turn, stepOf(turn, loop.run).name, id);
  const waiter = { wants: "rows", owner: loop.id, run: loop.run } as const;
  issue(turn, waiter, { id, type: "claim", step, token, maxRows: cursor.maxRows });
}

function endLoop(turn: Turn, loop: LoopRun): void {
  const { started, total = started, success, failed } = loop;
  const stats = { total, success, failed, ...(total > started && { skipped: total - started }) };
  const recipe: CompositeValue = loop.cursor
    ? { of: "cursor", frames: loop.cursor.filled, stats }
    : { of: loop.parent === undefined ? "loop" : "iterator", loop: loop.id, stats };
  const ending = { result: compose(turn, `${loop.id}.loop`, recipe), fault: summarise(loop) };
  turn.finished.push({ what: "loop", id: loop.id, ending });
}

function summarise({ fault, failed, started, total = started }: LoopRun): RunFault | undefined {
  if (!fault || (fault.hard && started === total)) return fault;
  const message = fault.hard
    ? `${fault.error.message} (${total - started} of ${total} items did not run.)`
    : `${failed} of ${total} items failed. ${fault.error.message}`;
  return { ...fault, error: { ...fault.error, message } };
}

function noteFault(loop: LoopRun, fault: RunFault | undefined): void {
  if (fault && (!loop.fault || (fault.hard && !loop.fault.hard))) loop.fault = fault;
}

function isStopped(loop: LoopRun): boolean {
  return loop.fault?.hard === true;
}
