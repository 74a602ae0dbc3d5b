import * as z from "zod";
import { DURATION_FORMS, parseDuration } from "../../core/duration.js";
import { isObject } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { readLoop } from "./loops.js";
import type { Arc, Step } from "./model.js";
import type { Placed, ParseContext } from "./parse-context.js";
import { arcSchema, routerSchema, routerSpecSchema, stepSchema, stepSpecSchema, toolSchema } from "./schema.js";
import { readBody } from "./tasks.js";
import { placeEach } from "./written-tool.js";

// The tool is read apart, so that a fault in it does not hide one in the rest of the step.
const outerSchema = stepSchema.extend({ tool: z.unknown().optional() });

type WrittenStep = z.infer<typeof outerSchema>;
type WrittenArc = z.infer<typeof arcSchema>;

const MODES = ["exclusive", "inclusive"] as const;
/** What other workflow languages call a guard. */
const GUARD_KEYS = ["if", "condition", "unless", "only_if", "run_if", "skip_if"];
/** What they call the keys that keyward spells another way. */
const FOREIGN_KEYS = new Map([
  ...["depends_on", "needs", "after"].map((key) => [key, "Name this step in the earlier step's `next`."] as const),
  ...["for_each", "foreach", "with_items"].map((key) => [key, "Write a `loop`, with `in` and `iterator`."] as const),
  ...["retry", "retries"].map((key) => [key, "Write `retry` under `tool`."] as const),
  ...["sink", "save"].map((key) => [key, "Save the data with a later task or step."] as const),
]);
const TOOL_KEYS = [...Object.keys(toolSchema.shape), "command"].filter(
  (key) => !(key in stepSchema.shape) && key !== "name",
);

export function readStep(
  context: ParseContext,
  { value, path }: Placed<unknown>,
  stepNames: ReadonlySet<string>,
): Step | undefined {
  const step = context.shape(outerSchema, value, path);
  if (!isObject(value)) return undefined;
  checkKeys(context, value, path);
  const body = readBody(context, { value: value.tool, path: [...path, "tool"] });
  if (!step) return undefined;

  const loop = step.loop && readLoop(context, step.loop, [...path, "loop"]);
  const inclusive = isInclusive(context, step, path);
  const arcs = writtenArcs(step.next, [...path, "next"]);
  if (!inclusive) warnOfSecondDefault(context, arcs);
  return {
    name: step.step,
    ...(step.desc && { description: step.desc }),
    when: context.condition(step.when, [...path, "when"]),
    input: {
      ...context.block(step.args, [...path, "args"], "tool"),
      ...context.block(step.input, [...path, "input"], "tool"),
    },
    ...(loop && { loop }),
    body,
    vars: context.block(step.vars, [...path, "vars"]),
    set: context.block(step.set, [...path, "set"]),
    inclusive,
    arcs: arcs.map((arc) => readArc(context, arc, stepNames)),
    ...readSpec(context, step.spec, [...path, "spec"]),
  };
}

export function checkStepName(
  context: ParseContext,
  { value: name, path }: Placed<string>,
  stepNames: ReadonlySet<string>,
): void {
  if (stepNames.has(name)) return;
  context.error(
    path,
    `No step is named \`${name}\`.`,
    context.suggest(name, stepNames) ?? "Declare it under `workflow`.",
  );
}

function checkKeys(context: ParseContext, step: object, path: Path): void {
  context.spelling(stepSchema, step, path);
  refuseGuardKeys(context, [...GUARD_KEYS, "cond"], step, path);
  if ("case" in step) {
    const hint = "Route with `next.arcs` and `when`, and retry with `spec.policy.rules` on the tool.";
    context.findings.push({ path: [...path, "case"], atKey: true, message: "A step may not have `case`.", hint });
  }
  for (const key of Object.keys(step)) {
    const foreign = FOREIGN_KEYS.get(key);
    if (foreign) context.refusedKey([...path, key], foreign);
    else if (key in stepSpecSchema.shape) context.refusedKey([...path, key], "Move it under the step's `spec`.");
    else if (TOOL_KEYS.includes(key)) context.refusedKey([...path, key], "Move it under `tool`.");
  }
}

function refuseGuardKeys(context: ParseContext, keys: readonly string[], written: object, path: Path): void {
  for (const key of keys) {
    if (key in written) context.refusedKey([...path, key], "Write the guard under `when`.");
  }
}

function readSpec(
  context: ParseContext,
  spec: WrittenStep["spec"],
  path: Path,
): Pick<Step, "admit" | "onError" | "timeoutMs"> {
  context.spelling(stepSpecSchema, spec, path);
  const timeout = spec?.timeout ?? undefined;
  const timeoutMs = parseDuration(timeout);
  if (timeout !== undefined && !timeoutMs) {
    context.error(
      [...path, "timeout"],
      "The time limit is not a duration above zero.",
      `Write it as ${DURATION_FORMS}.`,
    );
  }
  const rules = placeEach(spec?.policy?.admit?.rules ?? [], [...path, "policy", "admit", "rules"]);
  return {
    admit: rules.map(({ value: rule, path: rulePath }) => ({
      when: context.condition(rule.when, [...rulePath, "when"]),
      allow: (rule.else?.then ?? rule.else ?? rule.then)?.allow ?? true,
    })),
    onError: context.word(spec?.on_error, ["fail", "continue", "retry"], [...path, "on_error"]),
    ...(timeoutMs !== undefined && { timeoutMs }),
  };
}

function isInclusive(context: ParseContext, { next, spec }: WrittenStep, path: Path): boolean {
  const stepMode = context.word(spec?.next_mode, MODES, [...path, "spec", "next_mode"]);
  if (!next || typeof next === "string") return false;
  if (Array.isArray(next)) return next.every((item) => typeof item === "string") || stepMode === "inclusive";

  context.spelling(routerSchema, next, [...path, "next"]);
  context.spelling(routerSpecSchema, next.spec, [...path, "next", "spec"]);
  if ("when" in next) context.refusedKey([...path, "next", "when"], "Move it to an arc, beside its `step`.");
  if ("mode" in next) context.refusedKey([...path, "next", "mode"], "Move it under `next.spec`.");
  if ("step" in next) context.refusedKey([...path, "next", "step"], "Make it an item of a list: `- step: ...`.");
  return context.word(next.spec?.mode ?? stepMode, MODES, [...path, "next", "spec", "mode"]) === "inclusive";
}

function writtenArcs(next: WrittenStep["next"], path: Path): Placed<WrittenArc | string>[] {
  if (typeof next === "string") return [{ value: next, path }];
  return Array.isArray(next) ? placeEach(next, path) : placeEach(next?.arcs ?? [], [...path, "arcs"]);
}

function warnOfSecondDefault(context: ParseContext, arcs: readonly Placed<WrittenArc | string>[]): void {
  const [, second] = arcs.filter(
    ({ value }) => typeof value === "string" || (value.when ?? value.cond ?? null) === null,
  );
  if (!second) return;
  const hint = "To take both, set `next.spec.mode` or the step's `spec.next_mode` to `inclusive`.";
  context.warn(second.path, "This arc is never taken, since an earlier one has no `when`.", hint);
}

function readArc(
  context: ParseContext,
  { value, path }: Placed<WrittenArc | string>,
  stepNames: ReadonlySet<string>,
): Arc {
  const arc: WrittenArc = typeof value === "string" ? { step: value } : value;
  context.spelling(arcSchema, arc, path);
  refuseGuardKeys(context, GUARD_KEYS, arc, path);
  if (arc.cond !== undefined && arc.when !== undefined) context.refusedKey([...path, "cond"], "Join it to `when`.");
  const guard = arc.when === undefined ? "cond" : "when";
  context.comparedWords(arc[guard], "event.name", ["call.done", "call.error", "loop.done"], [...path, guard]);
  checkStepName(context, { value: arc.step, path: [...path, "step"] }, stepNames);
  return {
    step: arc.step,
    when: context.condition(arc[guard], [...path, guard]),
    set: context.block(arc.set, [...path, "set"]),
    args: context.block(arc.args, [...path, "args"]),
  };
}
