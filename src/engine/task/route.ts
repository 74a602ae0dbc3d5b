import { type Json, isObject } from "../../core/json.js";
import { at } from "../machine/outline.js";
import type { Completion, Evaluation, Refs, CommandReply, Routed, TakenArc } from "../machine/protocol.js";
import type { Step } from "../playbook/model.js";
import { type FlowEvaluator, byScope } from "./evaluator.js";
import { planLoop } from "./loop-plan.js";
import { type Root, type ScopeContext, viewOf, withFallbacks } from "./scope.js";

/** Decides whether a step runs, and over what. */
export async function openStep(
  evaluator: FlowEvaluator,
  step: Step,
  guarded: boolean,
  from: ScopeContext,
): Promise<CommandReply> {
  if (guarded && !(await isAdmitted(evaluator, step, from))) return { type: "refused" };
  if (guarded && !(await evaluator.holds(step.when, from, "`when`"))) {
    return takeArcs(evaluator, { ...step, inclusive: false }, [...step.arcs.keys()], from);
  }
  return { type: "opened", loop: step.loop && (await planLoop(evaluator, step.loop, from)) };
}

/** Applies a step's `vars` and `set`, and then finds the arcs to take. */
export async function closeStep(
  evaluator: FlowEvaluator,
  step: Step,
  { ending, event, arcs }: Evaluation & { ask: "close" },
  outside: ScopeContext,
): Promise<Routed> {
  const roots = outcomeRoots(ending, { name: event, step: step.name });
  // From here on `error` is the step's own, and no longer that of the step that led to it.
  let from: ScopeContext = { ...outside, roots, locals: { ...outside.locals, error: ending.fault?.error } };
  if (!ending.fault?.hard) {
    from = { ...from, vars: await evaluator.block(step.vars, from, "`vars`") };
    from = withVariables(from, await evaluator.block(step.set, from, "`set`"));
  }
  return takeArcs(evaluator, step, arcs, from);
}

async function isAdmitted(evaluator: FlowEvaluator, { admit }: Step, from: ScopeContext): Promise<boolean> {
  for (const [index, { when, allow }] of admit.entries()) {
    if (await evaluator.holds(when, from, `Admission rule ${index + 1}`)) return allow;
  }
  return true;
}

async function takeArcs(
  evaluator: FlowEvaluator,
  step: Step,
  considered: readonly number[],
  before: ScopeContext,
): Promise<Routed> {
  const taken: TakenArc[] = [];
  let after = before;
  for (const index of considered) {
    const arc = at(step.arcs, index);
    const place = `The arc to \`${arc.step}\``;
    if (!(await evaluator.holds(arc.when, before, place))) continue;
    after = withVariables(after, await evaluator.block(arc.set, after, place));
    taken.push({ index, args: await evaluator.block(arc.args, after, place) });
    if (!step.inclusive) break;
  }
  return { type: "routed", variables: after.locals.ctx, vars: after.vars ?? {}, taken };
}

/** On a step or an arc, every scope of `set` means the execution. */
function withVariables(from: ScopeContext, written: Refs): ScopeContext {
  const { ctx, iter } = byScope(written);
  return { ...from, locals: { ...from.locals, ctx: { ...from.locals.ctx, ...iter, ...ctx } } };
}

function outcomeRoots({ result, fault }: Completion, event: Json): Record<string, Root> {
  const error = fault?.error as Json | undefined;
  const view: Root = (keys, execution) => viewOf(execution, result, keys);
  const output: Root = async (keys, execution) => {
    const viewed = await viewOf(execution, result, keys);
    const envelope = { status: fault ? "error" : "success", error };
    if (isObject(viewed)) return withFallbacks(viewed, envelope);
    // An array or a scalar has no keys of its own, so a template that reads one means the envelope's.
    const readsEnvelope = keys?.some((key) => ["status", "error", "data", "result"].includes(key));
    return readsEnvelope ? withFallbacks({ data: viewed, result: viewed }, envelope) : viewed;
  };
  return { output, outcome: output, result: view, response: view, event: () => event };
}
