import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, own } from "../../core/json.js";
import { needsOf, needsOfCondition } from "../../template/index.js";
import { type Needs, type Wrapped, wrapped } from "../../template/types.js";
import type { RunFault, Move, Ref, Refs, Settled, TaskLocation } from "../machine/protocol.js";
import type { Action, Step, Task } from "../playbook/model.js";
import { type FlowEvaluator, abridged, byScope, faultOf, throwIfInterrupted } from "./evaluator.js";
import { type ExecutionData, type Root, type ScopeContext, withFallbacks } from "./scope.js";

/** How a task's attempt ended, before its `set` and rules. */
export interface TaskResult {
  readonly result?: Ref;
  readonly fault?: RunFault;
  readonly facts?: JsonObject;
}

/** A task, with its step and the names that it sees. */
export interface TaskInContext {
  readonly step: Step;
  readonly task: Task;
  readonly from: ScopeContext;
}

/** The names that a pipeline gives each of its tasks. */
export function taskRoots(task: Task, { attempt, locals }: TaskLocation): Record<string, Root> {
  return {
    _prev: async (_, execution) =>
      locals.previous === undefined ? undefined : (await execution.values.get(locals.previous)).intact,
    _task: () => task.label,
    _attempt: () => attempt,
  };
}

/** Binds the task's label, applies its `set`, and finds what its first matching rule says to do. */
export async function settle(evaluator: FlowEvaluator, located: TaskInContext, attempt: TaskResult): Promise<Settled> {
  const { result } = attempt;
  const fault = attempt.fault && { ...attempt.fault, error: abridged(attempt.fault.error) };
  try {
    return { type: "settled", result, fault, ...(await applyRules(evaluator, located, attempt)) };
  } catch (error) {
    throwIfInterrupted(error);
    return {
      type: "settled",
      result,
      fault: faultOf(evaluator.execution, error),
      ctx: {},
      iter: {},
      move: { do: "fail" },
      facts: fault ? undefined : evaluator.keep(attempt.facts ?? {}),
    };
  }
}

/** A lone tool's result is its step's, so authors read it by the step's name in the tool's `set` and rules. */
function withOwnStep({ step, task, from }: TaskInContext, { result, fault }: TaskResult): ScopeContext {
  if (step.loop || step.body.pipeline || step.body.tasks[0] !== task) return from;
  return { ...from, results: { [step.name]: { result, fault } } };
}

async function applyRules(
  evaluator: FlowEvaluator,
  located: TaskInContext,
  attempt: TaskResult,
): Promise<Pick<Settled, "ctx" | "iter" | "move">> {
  const { task } = located;
  const { result, fault } = attempt;
  const otherwise = { do: fault ? "fail" : "continue" } as const;
  if (task.rules.length === 0 && Object.keys(task.set).length === 0) return { ctx: {}, iter: {}, move: otherwise };
  const outside = withOwnStep(located, attempt);
  const data = async ({ values }: ExecutionData): Promise<Json> => (await values.get(result)).intact;
  const checkWhole = (body: Json): void => {
    const message = "A whole `output.data` could be the HTTP result or its body.";
    const hint = "For the body, write `output.data.body`. For the result, write the task's name.";
    // Taking the result for a mapping shows as an undefined name. Counting or printing it as a list or text does not.
    if (body === null || body === "" || isObject(body)) evaluator.warn(outside, `${message} It is the result. ${hint}`);
    else refuseAmbiguity(evaluator, outside, message, hint);
  };
  const envelope: Root = async (_, execution) => envelopeOf(attempt, await data(execution), checkWhole);
  const labels = result === undefined ? {} : { [task.label]: result };
  const seeing = (output: Root, written: Refs): ScopeContext => {
    return {
      ...outside,
      locals: { ...outside.locals, result },
      written: { labels, ...byScope(written) },
      roots: { ...outside.roots, output, outcome: envelope },
    };
  };

  const raw = seeing(async (_, execution) => rawOutput(await data(execution)), {});
  const written = fault?.hard ? {} : await evaluator.block(task.set, raw, "`set`");
  for (const [index, rule] of task.rules.entries()) {
    const from = seeing(envelope, written);
    const place = rule.isRetryKey ? "`retry`" : `Rule ${index + (task.rules[0]?.isRetryKey ? 0 : 1)}`;
    const check = async (needs: Needs): Promise<void> => {
      if (attempt.facts?.http !== undefined) checkHiddenKeys(evaluator, needs, await data(from.execution), from, place);
    };
    await check(needsOfCondition(rule.when));
    if (!(await evaluator.holds(rule.when, from, place))) continue;
    await check(needsOf(rule.set));
    const ruleWritten = await evaluator.block(rule.set, from, place);
    return { ...byScope({ ...written, ...ruleWritten }), move: await moveOf(evaluator, rule.action, from, place) };
  }
  return { ...byScope(written), move: otherwise };
}

/** Authors write `output.data.x` in a `set` as they do in a rule. */
function rawOutput(data: Json): Json {
  return isObject(data) ? withFallbacks(data, { data, result: data, response: data }) : data;
}

/** Refuses `output.data.url` where the body has a `url` too, since the request's would be read in its place. */
function checkHiddenKeys(
  evaluator: FlowEvaluator,
  needs: Needs,
  result: Json,
  from: ScopeContext,
  place: string,
): void {
  if (!isObject(result) || !isObject(result.data)) return;
  for (const [root, view = "", key = "", ...below] of needs.paths) {
    if (!["output", "outcome"].includes(root) || !["data", "result", "response"].includes(view)) continue;
    const [ofResult, ofBody] = [valueAt(result, [key, ...below]), valueAt(result.data, [key, ...below])];
    // `output.data.data.x` is keyward's own spelling, and `output.data.body` always the body.
    const meansBody = key === "body" || (key === "data" && below.length > 0 && ofResult !== undefined);
    if (!Object.hasOwn(result, key) || ofBody === undefined || ofBody === ofResult || meansBody) continue;
    const message = `${place}: \`${root}.${view}.${key}\` could be the \`${key}\` of the HTTP result or that of its body.`;
    const hint = `For the body's, write \`${root}.data.body.${key}\`. For the result's, write the task's name, then \`.${key}\`.`;
    refuseAmbiguity(evaluator, from, message, hint);
  }
}

/** A lenient run gets a warning, and reads the result. */
function refuseAmbiguity(evaluator: FlowEvaluator, from: ScopeContext, message: string, hint: string): void {
  if (!evaluator.execution.definition.policy.lenient) throw new KeywardError("invalid_template", message, hint);
  evaluator.warn(from, `${message} ${hint}`);
}

function valueAt(root: Json, keys: readonly string[]): Json | undefined {
  const step = (value: Json | undefined, key: string): Json | undefined =>
    isObject(value) ? own(value, key) : Array.isArray(value) ? value[Number(key)] : undefined;
  return keys.reduce(step, root);
}

function envelopeOf({ fault, facts }: TaskResult, data: Json, checkWhole: (body: Json) => void): Json {
  const error = fault && { error: fault.error as unknown as Json };
  const around = (view: Json): JsonObject => {
    return { ...facts, status: fault ? "error" : "success", data: view, result: view, response: view, ...error };
  };
  const plain = around(data);
  if (facts?.http === undefined || !isObject(data)) return plain;
  // A variable must not hold the view, which would answer differently once it has been read back from the store.
  return wrapping(around(withBody(data, checkWhole)), { value: plain, passOn: () => plain });
}

/** NoETL's authors read an HTTP body as `output.data`. The result's own keys, such as `headers`, come first. */
function withBody(result: JsonObject, checkWhole: (body: Json) => void): JsonObject {
  const body = result.data ?? null;
  const passOn = (): JsonObject => {
    checkWhole(body);
    return result;
  };
  const keys = isObject(body) || Array.isArray(body) ? (body as JsonObject) : {};
  return wrapping(withFallbacks(result, keys), { value: body, passOn });
}

function wrapping(wrapper: JsonObject, value: Wrapped): JsonObject {
  return Object.defineProperty(wrapper, wrapped, { value });
}

async function moveOf(evaluator: FlowEvaluator, action: Action, from: ScopeContext, place: string): Promise<Move> {
  if (action.do !== "retry") return action;
  const attempts = await evaluator.number(action.attempts, from, `${place}: \`attempts\``, 0);
  const delay = await evaluator.number(action.delay, from, `${place}: \`delay\``, 0);
  return { do: "retry", attempts, backoff: action.backoff, delayMs: Math.round(delay * 1000) };
}
