import { KeywardError } from "../../core/errors.js";
import { type JsonObject, isObject } from "../../core/json.js";
import { endsInFailure, localsOf } from "../machine/body.js";
import { at } from "../machine/outline.js";
import type { Command, Names, Evaluation, CommandReply, TaskLocation } from "../machine/protocol.js";
import type { Step } from "../playbook/model.js";
import { childOf, childOutcome } from "./child.js";
import { FlowEvaluator, abridged, faultOf, throwIfInterrupted } from "./evaluator.js";
import type { Execution } from "./execution.js";
import { nameOfItem } from "./item-name.js";
import { TaskLog } from "./log.js";
import { collectItems } from "./loop-plan.js";
import { closeStep, openStep } from "./route.js";
import { type SideEffects, runTool } from "./run-tool.js";
import type { ScopeContext } from "./scope.js";
import { type TaskInContext, settle, taskRoots } from "./settle.js";

/** The commands that need the store, a tool or a secret. Timers and children are the driver's. */
export type Work = Extract<Command, { type: "task" | "claim" | "evaluate" }>;

export interface Performed {
  readonly reply: CommandReply;
  /** To be run once the reply is durable. */
  readonly afterJournal: readonly (() => Promise<void>)[];
}

interface Context {
  readonly evaluator: FlowEvaluator;
  readonly names: Names;
  readonly signal: AbortSignal;
  readonly effects: SideEffects;
  readonly log: TaskLog;
}

/**
 * Carries out one command. The values that its reply refers to are among the execution's next writes.
 * It rejects only when aborted or when the store fails, and the command may then be performed again.
 */
export function perform(execution: Execution, command: Work, names: Names, signal: AbortSignal): Promise<Performed> {
  return execution.values.during(() => performAndLog(execution, command, names, signal));
}

async function performAndLog(
  execution: Execution,
  command: Work,
  names: Names,
  signal: AbortSignal,
): Promise<Performed> {
  const effects: SideEffects = { entries: [], notes: [], afterJournal: [], secretsFound: 0 };
  await execution.catchUp(names.secretsFound);
  const { step, location } = placeOf(command);
  const innermost = location?.locals.items.at(-1);
  const item = innermost && (await nameOfItem(execution, innermost));
  const log = new TaskLog(execution.log, { ...namesOf(execution, step, location), item, command_id: command.id });
  const evaluator = new FlowEvaluator(execution, command.id, effects.notes);
  let reply: CommandReply;
  try {
    reply = await replyTo(command, { evaluator, names, signal, effects, log });
  } catch (error) {
    if (signal.aborted) log.end(undefined, false);
    signal.throwIfAborted();
    throwIfInterrupted(error);
    reply = { type: "failed", fault: faultOf(execution, error) };
    // The journal will hold this failure, and not the result that the tool meant to follow up.
    effects.afterJournal.length = 0;
  }
  const failed =
    reply.type === "failed" || (reply.type === "settled" && endsInFailure(reply.move, location?.attempt ?? 1));
  const fault = reply.type === "failed" || reply.type === "settled" ? reply.fault : undefined;
  // A task that holds others only repeats the failure that one of them has logged.
  const isRepeat = command.type === "evaluate" && command.question.ask === "settle" && command.question.ending.fault;
  log.end(isRepeat ? undefined : fault?.error, !failed);
  if (failed) reply = { ...reply, item };
  if (!signal.aborted) execution.runtime.valueCaches.noteUse(execution.values);
  const { entries, notes, afterJournal, secretsFound } = effects;
  const traces = entries.length + notes.length > 0 ? { entries, notes } : undefined;
  return { reply: { ...reply, traces, secretsFound: secretsFound || undefined }, afterJournal };
}

function placeOf(command: Work): { step: number; location?: TaskLocation } {
  const asked = command.type === "evaluate" ? command.question : command;
  return "location" in asked ? { step: asked.location.step, location: asked.location } : { step: asked.step };
}

function namesOf(
  { definition }: Execution,
  index: number,
  location: TaskLocation | undefined,
): { step: string; task?: string } {
  const { name, body } = at(definition.playbook.steps, index);
  return { step: name, task: location && body.pipeline ? at(body.tasks, location.path[0]).label : undefined };
}

function replyTo(command: Work, context: Context): Promise<CommandReply> {
  switch (command.type) {
    case "task":
      return runTask(command, context);
    case "claim":
      return claimRows(command, context);
    case "evaluate":
      return answer(command.question, context);
  }
}

async function runTask({ id, location, repeats }: Work & { type: "task" }, context: Context): Promise<CommandReply> {
  const { evaluator, signal, effects, log } = context;
  const located = locate(location, context);
  const { step, task, stepInput, from } = located;
  const run = { id, repeats, step: step.name, task, stepInput, from, signal, log };
  const attempt = await runTool(evaluator, run, effects);
  if (task.kind === "playbook" && !attempt.fault)
    return { type: "child", child: await childOf(evaluator.execution, id) };
  return settle(evaluator, located, attempt);
}

async function claimRows({ id, maxRows, ...place }: Work & { type: "claim" }, context: Context): Promise<CommandReply> {
  const { evaluator, signal, effects, log } = context;
  const { step, from: outside } = locateStep(place, context);
  if (step.loop?.mode !== "cursor") throw new KeywardError("internal", "A step without a cursor was asked to claim.");
  const from = { ...outside, roots: { __frame_max_rows: () => maxRows } };
  const run = { id, step: step.name, task: step.loop.claim, stepInput: {}, from, signal, log };
  const { fault } = await runTool(evaluator, run, effects);
  if (fault) return { type: "failed", fault: { error: abridged(fault.error), hard: true } };
  const { intact } = await evaluator.execution.values.get(id);
  const rows = isObject(intact) ? intact.rows : undefined;
  if (Array.isArray(rows)) return { type: "claimed", rows: { ref: id, total: rows.length, from: "rows" } };
  const hint = "End the claim with a SELECT, or with an UPDATE that has RETURNING.";
  throw new KeywardError("invalid_value", "The cursor's claim gave no `rows`.", hint);
}

async function answer(question: Evaluation, context: Context): Promise<CommandReply> {
  const { evaluator, effects } = context;
  if (question.ask === "open" || question.ask === "close") {
    const { step, from } = locateStep(question, context);
    if (question.ask === "open") return openStep(evaluator, step, question.guarded, from);
    return closeStep(evaluator, step, question, from);
  }
  const located = locate(question.location, context);
  const { task, from } = located;
  switch (question.ask) {
    case "items": {
      const items = await collectItems(evaluator, task.nested?.each?.collection ?? null, from, "`collection`");
      return { type: "opened", loop: { items, width: 1 } };
    }
    case "settle": {
      const { intact: facts } = await evaluator.execution.values.get(question.facts);
      return settle(evaluator, located, { ...question.ending, ...(isObject(facts) && { facts }) });
    }
    case "child":
      return settle(evaluator, located, await childOutcome(evaluator, question, effects));
  }
}

function locateStep(
  { step, token }: Pick<Work & { type: "claim" }, "step" | "token">,
  { evaluator: { execution }, names }: Context,
): { step: Step; from: ScopeContext } {
  const found = at(execution.definition.playbook.steps, step);
  return { step: found, from: { execution, step: found.name, names, locals: localsOf(token) } };
}

function locate(location: TaskLocation, { evaluator, names }: Context): TaskInContext & { stepInput: JsonObject } {
  const { execution } = evaluator;
  const step = at(execution.definition.playbook.steps, location.step);
  let task = at(step.body.tasks, location.path[0]);
  let stepInput = step.input;
  for (const index of location.path.slice(1)) {
    // The input of a task that holds others supplies their defaults, as a step's does.
    if (isObject(task.input)) stepInput = { ...stepInput, ...task.input };
    task = at(task.nested?.body.tasks ?? [], index);
  }
  return {
    step,
    task,
    stepInput,
    from: { execution, step: step.name, names, locals: location.locals, roots: taskRoots(task, location) },
  };
}
