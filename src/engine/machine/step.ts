import { formatDuration } from "../../core/duration.js";
import { setOwn } from "../../core/json.js";
import { firstAttemptId, localsOf, startBody } from "./body.js";
import { notifyIssued } from "./command-events.js";
import { startLoop } from "./loop.js";
import { at, isEmpty } from "./outline.js";
import { noteUnfinished } from "./positions.js";
import type {
  RetryCheckpoint,
  Completion,
  ItemCounts,
  RunFault,
  LoopPlan,
  Refs,
  Routed,
  StepToken,
} from "./protocol.js";
import type { StepRun, Waiter } from "./state.js";
import {
  ON_ERROR_ATTEMPTS,
  type Turn,
  abort,
  ask,
  hardFault,
  limitReached,
  notify,
  startTimer,
  stepOf,
} from "./turn.js";

export function startStep(turn: Turn, index: number, token: StepToken, failed?: StepRun): void {
  const { state } = turn;
  const attempt = (failed?.attempt ?? 0) + 1;
  const step = at(state.outline.steps, index);
  const { maxStepRuns } = state.policy;
  if (state.counts.stepRuns >= maxStepRuns) {
    const error = limitReached(`The execution ran more than ${maxStepRuns} steps.`, "max_step_runs");
    state.failure ??= { ...error, step: step.name };
    return;
  }
  const id = `s${++state.counts.stepRuns}`;
  const run: StepRun = {
    id,
    step: index,
    token,
    attempt,
    startedAt: turn.now,
    entered: false,
    repeats: failed?.repeats,
  };
  turn.active.addRun(run);
  state.visited[index] = true;
  const guarded = step.guarded && attempt === 1;
  if (guarded || step.loop) ask(turn, waiter(run, "opening"), { ask: "open", step: index, token, guarded });
  else stepOpened(turn, run, undefined);
}

export function stepOpened(turn: Turn, run: StepRun, plan: LoopPlan | undefined): void {
  const { id } = run;
  const { name, loop } = stepOf(turn, id);
  enterStep(turn, run, plan && { done: 0, failed: 0, ...("items" in plan && { total: plan.items.total }) });
  if (loop && plan) {
    startLoop(turn, { id, run: id, iterator: loop.iterator }, plan);
  } else {
    notifyIssued(turn, name, id);
    startBody(turn, {
      id,
      run: id,
      owner: { is: "step" },
      path: [],
      locals: localsOf(run.token),
      repeats: run.repeats,
    });
  }
}

/** Announces the step, and starts its time. */
export function enterStep(turn: Turn, run: StepRun, items: ItemCounts | undefined): void {
  const { timeoutMs } = stepOf(turn, run.id);
  enter(turn, run, items);
  if (timeoutMs !== undefined) run.timer = startTimer(turn, waiter(run, "timeout"), timeoutMs);
}

/** A step whose `when` is false still routes. One that was refused admission does not. */
export function stepSkipped(turn: Turn, run: StepRun, routed?: Routed): void {
  notifySkipped(turn, run.step, routed, { of: "step", run: run.id, routed });
  if (routed) follow(turn, run, routed);
  turn.active.removeRun(run);
}

export function notifySkipped(turn: Turn, index: number, routed?: Routed, checkpoint?: RetryCheckpoint): void {
  const step = at(turn.state.outline.steps, index).name;
  const context = routed && { next: targetsOf(turn, index, routed) };
  notify(turn, {
    type: "step.skipped",
    status: "SKIPPED",
    step,
    context,
    stepStatus: { status: "skipped" },
    checkpoint,
  });
}

export function stepTimedOut(turn: Turn, run: StepRun): void {
  if (run.ending) return;
  const { timeoutMs = 0, onItemError } = stepOf(turn, run.id);
  const [loops, bodies] = [turn.work.loops.of(run.id), turn.work.bodies.of(run.id)];
  // A cursor's next attempt claims its rows anew.
  const hasFinishedWork =
    !loops.some(({ cursor }) => cursor) &&
    (loops.some(({ success }) => success > 0) || bodies.some(({ task, order }) => task > 0 || order.length > 1));
  const own = turn.state.bodies[run.id];
  run.repeats = own && firstAttemptId(own);
  abandonWork(turn, run);
  const message = `The step did not end within ${formatDuration(timeoutMs)}.`;
  const fault = hardFault("timeout", "STEP_TIMEOUT", message, "Raise the step's `spec.timeout`.");
  // Another attempt of the step would repeat that work.
  endStep(turn, run, { fault: hasFinishedWork && onItemError === "retry" ? { ...fault, retried: true } : fault });
}

/** The step's work is over: run it again, or bind its result and find the arcs to take. */
export function endStep(turn: Turn, run: StepRun, ending: Completion): void {
  const step = stepOf(turn, run.id);
  // A step whose guard failed was never admitted, so it must not be run again as if it had been.
  const mayRetry = run.entered && step.onError === "retry" && run.attempt < ON_ERROR_ATTEMPTS && !turn.state.failure;
  if (!run.entered) enter(turn, run, undefined);
  if (run.timer !== undefined) abort(turn, run.timer);
  if (ending.fault && !ending.fault.retried && mayRetry) {
    exit(turn, run, ending);
    startStep(turn, run.step, run.token, run);
  } else {
    close(turn, run, ending);
  }
}

/** An error in the step's `set` or arcs is the step's own failure, which its arcs get one chance to handle. */
export function closingFailed(turn: Turn, run: StepRun, fault: RunFault): void {
  if (run.ending?.fault?.hard) {
    turn.state.failure ??= { ...fault.error, step: stepOf(turn, run.id).name };
    exit(turn, run, run.ending);
  } else {
    close(turn, run, { result: run.ending?.result, fault });
  }
}

export function stepClosed(turn: Turn, run: StepRun, routed: Routed): void {
  const { state } = turn;
  const step = stepOf(turn, run.id);
  let { fault } = run.ending ?? {};
  const unmatched = routed.taken.length === 0;
  let unhandled = unmatched && fault !== undefined && !isTolerated(turn, run, fault);
  if (unmatched && !unhandled && step.arcs.length > 0 && state.outline.noNextIsError) {
    const hint = "Add an arc without `when`, or remove `no_next_is_error`.";
    fault = hardFault("schema", "NO_NEXT", "None of the step's arcs matched.", hint);
    unhandled = true;
  }
  if (unhandled && fault) state.failure ??= { ...fault.error, step: step.name };
  follow(turn, run, routed);
  exit(turn, run, { result: run.ending?.result, fault }, routed);
}

export function writeVariables(turn: Turn, step: string, values: Refs, checkpoint?: RetryCheckpoint): void {
  if (isEmpty(values)) return;
  for (const [name, ref] of Object.entries(values)) setOwn(turn.state.names.variables, name, ref);
  notify(turn, { type: "ctx.updated", status: "CONTEXT", step, context: { step }, values, checkpoint });
}

/** Drops all that a step run has under way, and aborts its commands. */
export function abandonWork(turn: Turn, run: StepRun): void {
  const { bodies, loops, pending, questions, inbox } = turn.work;
  noteUnfinished(turn.state, run, bodies.of(run.id));
  for (const { id } of bodies.of(run.id)) turn.work.removeBody(id);
  for (const { id } of loops.of(run.id)) loops.take(id);
  for (const { command } of pending.of(run.id)) abort(turn, command.id);
  questions.drop(run.id);
  inbox.drop(run.id);
}

export function exit(turn: Turn, run: StepRun, ending: Completion, routed?: Routed): void {
  const { result, fault } = ending;
  const { token, unfinished, items } = run;
  const error = fault?.error;
  const failed = fault && { token, unfinished, stepRuns: turn.state.counts.stepRuns };
  notify(turn, {
    type: "step.exit",
    status: fault ? "FAILED" : "COMPLETED",
    step: stepOf(turn, run.id).name,
    context: { duration_ms: turn.now - run.startedAt, next: targetsOf(turn, run.step, routed) },
    error,
    stepStatus: { status: fault ? "error" : "success", result, error, items },
    checkpoint: { of: "step", run: run.id, ending, routed, failed },
  });
  turn.active.removeRun(run);
}

/** The targets of a step's arcs count as skipped, unless something else leads to them. */
export function passOver({ state }: Turn, step: number): void {
  for (const { to } of at(state.outline.steps, step).arcs) {
    if (!state.tokens[to] && !state.visited[to] && !state.passedOver.includes(to)) state.passedOver.push(to);
  }
}

function targetsOf({ state: { outline } }: Turn, step: number, routed: Routed | undefined): string[] {
  const { arcs } = at(outline.steps, step);
  return routed?.taken.map(({ index }) => at(outline.steps, at(arcs, index).to).name) ?? [];
}

function enter(turn: Turn, run: StepRun, items: ItemCounts | undefined): void {
  const { name, loop } = stepOf(turn, run.id);
  const context = {
    ...(loop && { iterator_var: loop.iterator }),
    ...(items?.total !== undefined && { iterations_expected: items.total }),
  };
  run.entered = true;
  notify(turn, {
    type: "step.enter",
    status: "ENTERED",
    step: name,
    context,
    stepStatus: { status: "running", items },
  });
}

function close(turn: Turn, run: StepRun, ending: Completion): void {
  const step = stepOf(turn, run.id);
  const { fault } = ending;
  run.ending = ending;
  setOwn(turn.state.names.results, step.name, ending);
  const open = !fault || isTolerated(turn, run, fault);
  const arcs = step.arcs.flatMap((arc, index) => (open || arc.readsOutcome ? [index] : []));
  const considered = step.inclusive || !step.arcs[arcs[0] ?? -1]?.plain ? arcs : arcs.slice(0, 1);
  if ((!step.writes || fault?.hard) && considered.every((index) => at(step.arcs, index).plain)) {
    const taken = considered.map((index) => ({ index, args: {} }));
    stepClosed(turn, run, { type: "routed", variables: {}, vars: {}, taken });
    return;
  }
  const counts = fault && !(step.loop && isForgiven(turn, fault));
  const event = counts ? "call.error" : step.loop ? "loop.done" : "call.done";
  ask(turn, waiter(run, "closing"), { ask: "close", step: run.step, token: run.token, event, ending, arcs });
}

function follow(turn: Turn, run: StepRun, { variables, vars, taken }: Routed): void {
  const { state } = turn;
  const step = stepOf(turn, run.id);
  for (const [name, ref] of Object.entries(vars)) setOwn(state.names.vars, name, ref);
  writeVariables(turn, step.name, variables);
  for (const { index, args } of taken) {
    const { to } = at(step.arcs, index);
    if (turn.active.runsOf(to) > (to === run.step ? 1 : 0)) continue;
    const held = state.tokens[to];
    const { result, fault } = run.ending ?? {};
    turn.active.giveToken(to, { args: { ...held?.args, ...args }, result, error: fault?.error ?? held?.error });
  }
  passOver(turn, run.step);
}

function isTolerated(turn: Turn, run: StepRun, fault: RunFault): boolean {
  return stepOf(turn, run.id).onError === "continue" || isForgiven(turn, fault);
}

function isForgiven({ state }: Turn, fault: RunFault): boolean {
  return state.policy.lenient && !fault.hard;
}

function waiter(run: StepRun, wants: Waiter["wants"]): Waiter {
  return { wants, owner: run.id, run: run.id };
}
