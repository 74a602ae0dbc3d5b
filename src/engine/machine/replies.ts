import {
  attemptId,
  awaitChild,
  endBody,
  runTask,
  settleNested,
  locationOf,
  taskOf,
  taskSettled,
  waiter,
} from "./body.js";
import { notifyCompleted } from "./command-events.js";
import { claimEnded, itemEnded, fillLoop, startLoop } from "./loop.js";
import { itemCountsOf, positionOf } from "./positions.js";
import type { Completion, CommandReply } from "./protocol.js";
import type { BodyRun, LoopRun, Pending, StepRun } from "./state.js";
import { closingFailed, endStep, stepClosed, stepOpened, stepSkipped, stepTimedOut, writeVariables } from "./step.js";
import { type Finished, type Turn, ask, existing, notify, stepOf } from "./turn.js";

/** Hands a reply to the step run, loop or body that is waiting for it. */
export function deliver(turn: Turn, pending: Pending, reply: CommandReply): void {
  const { steps, loops, bodies } = turn.state;
  // A timer may have fired while its step was being closed.
  if (!steps[pending.run]) return;
  for (const { type, context } of reply.traces?.notes ?? []) {
    notify(turn, { type, status: "INFO", step: stepOf(turn, pending.run).name, note: context });
  }
  switch (pending.wants) {
    case "opening":
      toOpeningStep(turn, existing(steps, pending.owner), reply);
      break;
    case "closing":
      toClosingStep(turn, existing(steps, pending.owner), reply);
      break;
    case "timeout":
      stepTimedOut(turn, existing(steps, pending.owner));
      break;
    case "rows":
      toCursor(turn, existing(loops, pending.owner), pending.command.id, reply);
      break;
    case "retry":
      runTask(turn, existing(bodies, pending.owner));
      break;
    case "task":
      toBody(turn, existing(bodies, pending.owner), pending, reply);
  }
}

/** Tells its owner that a body or loop has ended. */
export function reportEnd(turn: Turn, { what, id, ending }: Finished): void {
  const { steps, loops, bodies } = turn.state;
  if (what === "body") {
    bodyEnded(turn, existing(bodies, id), ending);
    return;
  }
  const { run, parent } = existing(loops, id);
  turn.work.loops.take(id);
  if (parent === undefined) endStep(turn, existing(steps, run), ending);
  else settleNested(turn, existing(bodies, parent), ending);
}

function toOpeningStep(turn: Turn, run: StepRun, reply: CommandReply): void {
  if (reply.type === "opened") stepOpened(turn, run, reply.loop);
  else if (reply.type === "failed") endStep(turn, run, { fault: reply.fault });
  else stepSkipped(turn, run, reply.type === "routed" ? reply : undefined);
}

function toClosingStep(turn: Turn, run: StepRun, reply: CommandReply): void {
  if (reply.type === "routed") stepClosed(turn, run, reply);
  else if (reply.type === "failed") closingFailed(turn, run, reply.fault);
}

function toCursor(turn: Turn, loop: LoopRun, id: string, reply: CommandReply): void {
  const rows = reply.type === "claimed" ? reply.rows : undefined;
  const fault = reply.type === "failed" ? reply.fault : undefined;
  const entries = reply.traces?.entries ?? [];
  notifyCompleted(turn, stepOf(turn, loop.run).name, { id, result: rows?.ref, fault, entries });
  claimEnded(turn, loop, rows, fault);
  fillLoop(turn, loop);
}

function toBody(turn: Turn, body: BodyRun, { command }: Pending, reply: CommandReply): void {
  turn.work.noteEntries(body, reply.traces?.entries ?? []);
  if (reply.item !== undefined) body.item = reply.item;
  if (reply.type === "settled") {
    taskSettled(turn, body, reply);
  } else if (reply.type === "failed") {
    endBody(turn, body, reply.fault);
  } else if (reply.type === "child") {
    awaitChild(turn, body, reply.child);
  } else if (reply.type === "waited" && command.type === "child") {
    ask(turn, waiter(body), {
      ask: "child",
      location: locationOf(turn, body),
      child: command.child,
      error: reply.error,
    });
  } else if (reply.type === "opened" && reply.loop) {
    const iterator = taskOf(turn, body).element ?? "";
    startLoop(turn, { id: attemptId(body), run: body.run, parent: body.id, iterator }, reply.loop);
  }
}

function bodyEnded(turn: Turn, body: BodyRun, ending: Completion): void {
  const { steps, loops, bodies } = turn.state;
  const { id, owner, entries } = body;
  turn.work.removeBody(id);
  const loop = owner.is === "loop" ? existing(loops, owner.id) : undefined;
  if (loop) itemEnded(turn, loop, body, ending);

  const parentId = owner.is === "task" ? owner.id : loop?.parent;
  const parent = parentId === undefined ? undefined : existing(bodies, parentId);
  if (parent) {
    parent.locals = { ...parent.locals, ctx: { ...body.locals.ctx } };
    turn.work.noteEntries(parent, entries);
  } else {
    const { name } = stepOf(turn, body.run);
    const { run } = body;
    const position = body.failedAt ?? positionOf(body);
    const checkpoint = ending.fault && ({ of: "failed body", run, position } as const);
    notifyCompleted(turn, name, { id, ...ending, entries, checkpoint, items: loop && itemCountsOf(loop) });
    writeVariables(turn, name, body.locals.ctx, { of: "variables", run, afterFailure: ending.fault !== undefined });
    // The step's `set` or arcs may still fail.
    if (!loop && !ending.fault) existing(steps, run).unfinished = { bodies: [{ ...position, finished: true }] };
  }

  if (loop) fillLoop(turn, loop);
  else if (parent) settleNested(turn, parent, ending);
  else endStep(turn, existing(steps, body.run), ending);
}
