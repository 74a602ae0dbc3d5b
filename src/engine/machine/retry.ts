import { setOwn } from "../../core/json.js";
import { resumeBody } from "./body.js";
import { notifyIssued } from "./command-events.js";
import { resumeLoop } from "./loop.js";
import { at } from "./outline.js";
import type { RetryPosition, UnfinishedStep } from "./protocol.js";
import type { StepRun } from "./state.js";
import { enterStep, passOver } from "./step.js";
import { type Turn, notify } from "./turn.js";

/** Starts an execution where an earlier one stopped. Unfinished runs keep their ids, which name their items' results. */
export function beginRetry(turn: Turn, position: RetryPosition): void {
  const { state } = turn;
  const indexes = new Map(state.outline.steps.map(({ name }, index) => [name, index]));
  const indexOf = (name: string): number => indexes.get(name) ?? -1;
  state.counts.stepRuns = position.stepRuns;
  state.counts.commands = position.commands;
  for (const [name, ref] of Object.entries(position.variables)) setOwn(state.names.variables, name, ref);
  for (const [name, ref] of Object.entries(position.vars)) setOwn(state.names.vars, name, ref);
  for (const { step, stepStatus, ending, next } of position.kept) {
    state.visited[indexOf(step)] = true;
    if (ending) setOwn(state.names.results, step, ending);
    notify(turn, { type: "step.kept", status: "KEPT", step, context: { next: [...next] }, stepStatus });
  }
  for (const { step, token } of position.waiting) turn.active.giveToken(indexOf(step), token);
  for (const unfinished of position.unfinished) resumeStep(turn, indexOf(unfinished.step), unfinished);
  for (const { step } of position.kept) passOver(turn, indexOf(step));
}

function resumeStep(turn: Turn, index: number, { run: id, token, bodies, loop }: UnfinishedStep): void {
  const { state } = turn;
  const step = at(state.outline.steps, index);
  const run: StepRun = { id, step: index, token, attempt: 1, startedAt: turn.now, entered: false };
  turn.active.addRun(run);
  state.visited[index] = true;
  enterStep(turn, run, loop && { done: loop.success, failed: 0, total: loop.total });
  if (loop && step.loop) {
    resumeLoop(turn, { id, run: id, iterator: step.loop.iterator }, loop, bodies);
  } else {
    notifyIssued(turn, step.name, id);
    resumeBody(turn, { run: id, owner: { is: "step" } }, at(bodies, 0));
  }
}
