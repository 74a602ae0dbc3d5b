import { own, setOwn } from "../../core/json.js";
import { failure } from "./outcome.js";
import { type BodyOutline, type TaskOutline, at } from "./outline.js";
import { positionOf } from "./positions.js";
import type {
  BodyPosition,
  ChildRequest,
  Completion,
  RunFault,
  Locals,
  Move,
  Ref,
  Retry,
  Settled,
  TaskLocation,
  StepToken,
} from "./protocol.js";
import type { BodyRun, LoopRun, OwnLocals, Waiter } from "./state.js";
import {
  ON_ERROR_ATTEMPTS,
  type Turn,
  ask,
  compose,
  existing,
  faultAt,
  issue,
  limitReached,
  notify,
  startTimer,
  stepOf,
} from "./turn.js";

// A body runs its tasks one after another, as each attempt's rules direct.

/** Keeps an exponential delay finite, so that its end can be stored as JSON. */
const MOST_DOUBLINGS = 40;

export function localsOf(token: StepToken): Locals {
  return { ...token, items: [], labels: {}, iter: {}, ctx: {} };
}

/** The names that a loop's items start with. */
export function localsAround({ state }: Turn, loop: LoopRun): Locals {
  return loop.parent === undefined
    ? localsOf(existing(state.steps, loop.run).token)
    : existing(state.bodies, loop.parent).locals;
}

export function startBody(
  turn: Turn,
  start: Pick<BodyRun, "id" | "run" | "owner" | "path" | "locals" | "repeats">,
): void {
  const body: BodyRun = {
    ...start,
    locals: copyOf(start.locals),
    task: 0,
    attempt: 1,
    taskRuns: 0,
    order: [],
    entries: [],
  };
  turn.work.bodies.put(body);
  runTask(turn, body);
}

/** Goes on at the task that an earlier execution did not finish. */
export function resumeBody(turn: Turn, start: Pick<BodyRun, "run" | "owner">, position: BodyPosition): void {
  const { finished, called, order, ...place } = position;
  const body: BodyRun = {
    ...start,
    ...place,
    locals: copyOf(place.locals),
    order: [...order],
    path: [],
    attempt: 1,
    entries: [],
  };
  turn.work.bodies.put(body);
  if (finished) {
    endBody(turn, body);
  } else if (called) {
    const { result, facts } = called;
    ask(turn, waiter(body), { ask: "settle", location: locationOf(turn, body), ending: { result }, facts });
  } else {
    runTask(turn, body);
  }
}

export function runTask(turn: Turn, body: BodyRun): void {
  const { maxTaskRuns } = turn.state.policy;
  if (++body.taskRuns > maxTaskRuns) {
    const error = limitReached(`The pipeline ran more than ${maxTaskRuns} tasks.`, "max_task_runs");
    endBody(turn, body, { error, hard: true });
    return;
  }
  const task = taskOf(turn, body);
  const location = locationOf(turn, body);
  const id = attemptId(body);
  if (task.element !== undefined) {
    ask(turn, waiter(body), { ask: "items", location });
  } else if (task.nested) {
    startBody(turn, {
      id,
      run: body.run,
      owner: { is: "task", id: body.id },
      path: location.path,
      locals: body.locals,
    });
  } else {
    issue(turn, waiter(body), {
      id,
      type: "task",
      location,
      ...(body.repeats !== undefined && { repeats: body.repeats }),
    });
  }
}

export function awaitChild(turn: Turn, body: BodyRun, child: ChildRequest): void {
  const until = child.timeoutMs === undefined ? undefined : turn.now + child.timeoutMs;
  issue(turn, waiter(body), { id: `${attemptId(body)}.child`, type: "child", child, until });
}

/** Applies the `set` and rules of a task that ran other tasks. */
export function settleNested(turn: Turn, body: BodyRun, ending: Completion): void {
  ask(turn, waiter(body), { ask: "settle", location: locationOf(turn, body), ending });
}

export function taskSettled(turn: Turn, body: BodyRun, settled: Settled): void {
  const { move, fault, result, facts } = settled;
  if (endsInFailure(move, body.attempt)) {
    const before = { locals: copyOf(body.locals), order: [...body.order] };
    body.failedAt = { ...positionOf(body), ...before, ...(facts !== undefined && { called: { result, facts } }) };
  }
  body.repeats = fault ? firstAttemptId(body) : undefined;
  remember(body, taskOf(turn, body).label, settled);
  switch (move.do) {
    case "continue":
      goTo(turn, body, body.task + 1);
      break;
    case "jump":
      goTo(turn, body, move.to);
      break;
    case "break":
      endBody(turn, body);
      break;
    case "fail":
      endBody(turn, body, fault ?? ruleFault("RULE_FAILED", "a rule failed it"));
      break;
    case "retry":
      if (body.attempt < move.attempts) retry(turn, body, pauseAfter(body.attempt, move), fault);
      else endBody(turn, body, fault ?? ruleFault("RETRIES_SPENT", `a rule retried all ${body.attempt} attempts`));
  }
}

export function endsInFailure(move: Move, attempt: number): boolean {
  return move.do === "fail" || (move.do === "retry" && attempt >= move.attempts);
}

export function endBody(turn: Turn, body: BodyRun, cause?: RunFault): void {
  let fault = cause;
  if (fault && !fault.retried && stepOf(turn, body.run).onItemError === "retry") {
    if (body.failedAt?.called) {
      // The tool has had its effect, and its `set` or rules would fail in the same way again.
      fault = { ...fault, retried: true };
    } else if (body.owner.is === "step" && !outlineOf(turn, body).pipeline) {
      // A lone tool runs again with its step, and so gets the step's whole timeout.
      existing(turn.state.steps, body.run).repeats = body.repeats;
    } else if ((body.restarts ?? 0) + 1 < ON_ERROR_ATTEMPTS && !turn.state.failure) {
      restartTask(turn, body, fault);
      return;
    } else {
      fault = { ...fault, retried: true };
    }
  }
  const placed =
    fault && outlineOf(turn, body).pipeline ? faultAt(`Task \`${taskOf(turn, body).label}\``, fault) : fault;
  turn.finished.push({ what: "body", id: body.id, ending: { result: resultOf(turn, body), fault: placed } });
}

export function locationOf(turn: Turn, body: BodyRun): TaskLocation {
  const { step } = existing(turn.state.steps, body.run);
  return { step, path: [...body.path, body.task], attempt: body.attempt, locals: body.locals };
}

export function taskOf(turn: Turn, body: BodyRun): TaskOutline {
  return at(outlineOf(turn, body).tasks, body.task);
}

/** The step run, the loop item and the task-run number. */
export function attemptId(body: BodyRun): string {
  return `${body.id}.t${body.taskRuns}`;
}

/** Makes the idempotency key. An attempt that failed may still have had its effect, so its repeats share its key. */
export function firstAttemptId(body: BodyRun): string {
  return body.repeats ?? attemptId(body);
}

export function waiter(body: BodyRun, wants: "task" | "retry" = "task"): Waiter {
  return { wants, owner: body.id, run: body.run };
}

function remember(body: BodyRun, label: string, { result, fault, ctx, iter }: Settled): void {
  const { locals, order } = body;
  if (result !== undefined) {
    if (Object.hasOwn(locals.labels, label) && order.includes(label)) order.splice(order.lastIndexOf(label), 1);
    order.push(label);
    setOwn(locals.labels, label, result);
  }
  for (const [name, ref] of Object.entries(iter)) setOwn(locals.iter, name, ref);
  for (const [name, ref] of Object.entries(ctx)) setOwn(locals.ctx, name, ref);
  if (!fault) body.locals = { ...locals, previous: result };
}

function copyOf(locals: Locals): OwnLocals {
  return { ...locals, labels: { ...locals.labels }, iter: { ...locals.iter }, ctx: { ...locals.ctx } };
}

function goTo(turn: Turn, body: BodyRun, task: number): void {
  if (task < outlineOf(turn, body).tasks.length) {
    Object.assign(body, { task, attempt: 1, restarts: undefined, repeats: undefined } satisfies Partial<BodyRun>);
    runTask(turn, body);
  } else {
    endBody(turn, body);
  }
}

function retry(turn: Turn, body: BodyRun, delayMs: number, fault: RunFault | undefined): void {
  const context = { command_id: body.id, task: taskOf(turn, body).label, attempt: ++body.attempt, delay_ms: delayMs };
  const step = stepOf(turn, body.run).name;
  notify(turn, { type: "task.retry", status: "RETRYING", step, context, error: fault?.error });
  if (delayMs > 0) startTimer(turn, waiter(body, "retry"), delayMs);
  else runTask(turn, body);
}

/** The failed attempt's variables are dropped, so that it counts once. */
function restartTask(turn: Turn, body: BodyRun, { error }: RunFault): void {
  const restarts = (body.restarts ?? 0) + 1;
  const context = { command_id: body.id, task: taskOf(turn, body).label, attempt: restarts + 1, delay_ms: 0 };
  notify(turn, { type: "task.retry", status: "RETRYING", step: stepOf(turn, body.run).name, context, error });
  const { locals, order } = body.failedAt ?? body;
  Object.assign(body, {
    restarts,
    locals: copyOf(locals),
    attempt: 1,
    order: [...order],
    failedAt: undefined,
  } satisfies Partial<BodyRun>);
  runTask(turn, body);
}

function pauseAfter(attempt: number, { backoff, delayMs }: Retry): number {
  const factor = { none: 0, fixed: 1, linear: attempt, exponential: 2 ** Math.min(attempt - 1, MOST_DOUBLINGS) };
  return delayMs * factor[backoff];
}

function resultOf(turn: Turn, body: BodyRun): Ref | undefined {
  const parts = body.order.flatMap((label) => {
    const result = own(body.locals.labels, label);
    return result === undefined ? [] : [[label, result] as const];
  });
  if (!outlineOf(turn, body).pipeline) return parts[0]?.[1];
  return compose(turn, `${body.id}.all`, { of: "pipeline", parts });
}

function ruleFault(code: string, cause: string): RunFault {
  const message = `The tool reported no error, but ${cause}.`;
  return { error: failure("unknown", code, message, "Compare its result with its rules."), hard: false };
}

function outlineOf(turn: Turn, { run, path }: BodyRun): BodyOutline {
  return path.reduce((body, index) => at(body.tasks, index).nested ?? body, stepOf(turn, run).body);
}
