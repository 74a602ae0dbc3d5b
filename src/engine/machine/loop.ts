import { localsAround, resumeBody, startBody } from "./body.js";
import { notifyIssued } from "./command-events.js";
import { at } from "./outline.js";
import { noteUnfinished } from "./positions.js";
import {
  type BodyPosition,
  type LoopPosition,
  type Completion,
  type RunFault,
  type Items,
  type LoopPlan,
  type CompositeValue,
  itemRef,
} from "./protocol.js";
import type { BodyRun, CursorState, LoopFrame, LoopRun } from "./state.js";
import { type Turn, compose, existing, faultAt, issue, limitReached, stepOf } from "./turn.js";

/** A loop's error names this many of the items that failed. */
const MOST_NAMED_ITEMS = 10;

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
  turn.work.loops.put(loop);
  fillLoop(turn, loop);
}

/** Goes on with the items that an earlier execution did not finish, and then with those that it did not start. */
export function resumeLoop(
  turn: Turn,
  start: Pick<LoopRun, "id" | "run" | "iterator">,
  { frames: unstarted, cursor, ...counts }: LoopPosition,
  bodies: readonly BodyPosition[],
): void {
  const frames = new Map<string, Required<LoopFrame>>();
  for (const position of bodies.toReversed()) {
    const { items } = at(position.locals.items, 0);
    const frame = frames.get(items.ref) ?? { items, next: items.total, running: 0, again: [] };
    frame.again.push(position);
    frames.set(items.ref, frame);
  }
  const inOrder = new Map([...frames].reverse());
  for (const { items, next } of unstarted) {
    inOrder.set(items.ref, { items, next, running: 0, again: frames.get(items.ref)?.again ?? [] });
  }
  const loop: LoopRun = {
    ...start,
    ...counts,
    failed: 0,
    frames: [...inOrder.values()],
    cursor: cursor && { ...cursor, claiming: 0, dry: false },
  };
  turn.work.loops.put(loop);
  fillLoop(turn, loop);
}

export function itemEnded(turn: Turn, loop: LoopRun, body: BodyRun, { result, fault }: Completion): void {
  const { id, locals, item } = body;
  const { items, index } = at(locals.items, locals.items.length - 1);
  for (const frame of loop.frames) if (frame.items.ref === items.ref) frame.running--;
  if (fault) loop.failed++;
  else loop.success++;
  if (fault) {
    const named = item === undefined ? undefined : `\`${item}\``;
    const place = loop.cursor
      ? named && `Item ${named}`
      : named
        ? `Item ${named} at index ${index}`
        : `At index ${index}`;
    const placed = place === undefined ? fault : faultAt(place, fault);
    if (named && loop.failed <= MOST_NAMED_ITEMS) (loop.failedItems ??= []).push(named);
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
    // A retry may begin with more frames than may be open at once.
    if (loop.cursor && loop.frames.indexOf(frame) >= loop.cursor.maxFrames) break;
    while (!isStopped(loop) && frame.running < loop.width && hasItems(frame)) startItem(turn, loop, frame);
    if (frame.running > 0) continue;
    if (hasItems(frame)) (loop.stoppedFrames ??= []).push(frame);
    loop.frames.splice(loop.frames.indexOf(frame), 1);
    // A frame's work may have queued more rows, so an earlier empty claim no longer proves the end.
    if (loop.cursor) loop.cursor.dry = false;
  }
  if (loop.cursor) claimMore(turn, loop, loop.cursor);
  if (loop.frames.length === 0 && !loop.cursor?.claiming) endLoop(turn, loop);
}

function hasItems({ items, next, again = [] }: LoopFrame): boolean {
  return next < items.total || again.length > 0;
}

function startItem(turn: Turn, loop: LoopRun, frame: LoopFrame): void {
  const { state } = turn;
  frame.running++;
  const unfinished = frame.again?.pop();
  if (unfinished) {
    notifyIssued(turn, stepOf(turn, loop.run).name, unfinished.id);
    resumeBody(turn, { run: loop.run, owner: { is: "loop", id: loop.id } }, unfinished);
    return;
  }
  const parent = loop.parent === undefined ? undefined : existing(state.bodies, loop.parent);
  const outer = localsAround(turn, loop);
  const item = { iterator: loop.iterator, items: frame.items, index: frame.next++ };
  const id = itemRef(loop.id, loop.started++);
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
  const skipped = total - success - failed;
  const stats = { total, success, failed, ...(skipped > 0 && { skipped }) };
  if (loop.parent === undefined) noteUnfinished(turn.state, existing(turn.state.steps, loop.run), []);
  const composite: CompositeValue = loop.cursor
    ? { of: "cursor", frames: loop.cursor.filled, stats }
    : { of: loop.parent === undefined ? "loop" : "iterator", loop: loop.id, stats, started };
  const ending = { result: compose(turn, `${loop.id}.loop`, composite), fault: summarise(loop, total, skipped) };
  turn.finished.push({ what: "loop", id: loop.id, ending });
}

function summarise({ fault, failed, failedItems = [] }: LoopRun, total: number, skipped: number): RunFault | undefined {
  if (!fault || (fault.hard && skipped === 0)) return fault;
  const more = failed > failedItems.length ? ` and ${failed - failedItems.length} more` : "";
  const names = failedItems.length > 1 ? `: ${failedItems.join(", ")}${more}` : "";
  const message = fault.hard
    ? `${fault.error.message} (${skipped} of ${total} items did not run.)`
    : `${failed} of ${total} items failed${names}. ${fault.error.message}`;
  return { ...fault, error: { ...fault.error, message } };
}

function noteFault(loop: LoopRun, fault: RunFault | undefined): void {
  if (fault && (!loop.fault || (fault.hard && !loop.fault.hard))) loop.fault = fault;
}

function isStopped(loop: LoopRun): boolean {
  return loop.fault?.hard === true;
}
