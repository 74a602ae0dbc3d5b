import * as z from "zod";
import { DURATION_FORMS, parseDuration } from "../../core/duration.js";
import { isObject } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { readLoop } from "./loops.js";
import type { Arc, Step } from "./model.js";
import type { Placed, ParseContext } from "./reading.js";
import { arcSchema, routerSchema, routerSpecSchema, stepSchema, stepSpecSchema, toolSchema } from "./schema.js";
import { readBody } from "./tasks.js";
import { placeEach } from "./written-tool.js";

// The tool is read apart, so that a fault in it does not hide one in the rest of the step.
const outerSchema = stepSchema.extend({ tool: z.unknown().optional() });

type WrittenStep = z.infer<typeof outerSchema>;
type WrittenArc = z.infer<typeof arcSchema>;

const MODES = ["exclusive", "inclusive"] as const;
const TOOL_KEYS = [...Object.keys(toolSchema.shape), "command"].filter(
  (key) => !(key in stepSchema.shape) && key !== "name",
);

export function readStep(
  reading: ParseContext,
  { value, path }: Placed<unknown>,
  stepNames: ReadonlySet<string>,
): Step | undefined {
  const step = reading.shape(outerSchema, value, path);
  if (!isObject(value)) return undefined;
  checkKeys(reading, value, path);
  const body = readBody(reading, { value: value.tool, path: [...path, "tool"] });
  if (!step) return undefined;

  const loop = step.loop && readLoop(reading, step.loop, [...path, "loop"]);
  return {
    name: step.step,
    ...(step.desc && { description: step.desc }),
    when: reading.condition(step.when, [...path, "when"]),
    input: {
      ...reading.block(step.args, [...path, "args"], "tool"),
      ...reading.block(step.input, [...path, "input"], "tool"),
    },
    ...(loop && { loop }),
    body,
    vars: reading.block(step.vars, [...path, "vars"]),
    set: reading.block(step.set, [...path, "set"]),
    inclusive: isInclusive(reading, step, path),
    arcs: writtenArcs(step.next, [...path, "next"]).map((arc) => readArc(reading, arc, stepNames)),
    ...readSpec(reading, step.spec, [...path, "spec"]),
  };
}

export function checkStepName(
  reading: ParseContext,
  { value: name, path }: Placed<string>,
  stepNames: ReadonlySet<string>,
): void {
  if (stepNames.has(name)) return;
  reading.error(
    path,
    `No step is named \`${name}\`.`,
    reading.suggest(name, stepNames) ?? "Declare it under `workflow`.",
  );
}

function checkKeys(reading: ParseContext, step: object, path: Path): void {
  reading.spelling(stepSchema, step, path);
  if ("case" in step) {
    const hint = "Route with `next.arcs` and `when`, and retry with `spec.policy.rules` on the tool.";
    reading.findings.push({ path: [...path, "case"], atKey: true, message: "A step may not have `case`.", hint });
  }
  for (const key of Object.keys(step)) {
    if (TOOL_KEYS.includes(key)) reading.ignoredKey([...path, key], "Move it under `tool`.");
    if (key in stepSpecSchema.shape) reading.ignoredKey([...path, key], "Move it under the step's `spec`.");
  }
}

function readSpec(
  reading: ParseContext,
  spec: WrittenStep["spec"],
  path: Path,
): Pick<Step, "admit" | "onError" | "timeoutMs"> {
  reading.spelling(stepSpecSchema, spec, path);
  const timeout = spec?.timeout ?? undefined;
  const timeoutMs = parseDuration(timeout);
  if (timeout !== undefined && !timeoutMs) {
    reading.error(
      [...path, "timeout"],
      "The time limit is not a duration above zero.",
      `Write it as ${DURATION_FORMS}.`,
    );
  }
  const rules = placeEach(spec?.policy?.admit?.rules ?? [], [...path, "policy", "admit", "rules"]);
  return {
    admit: rules.map(({ value: rule, path: rulePath }) => ({
      when: reading.condition(rule.when, [...rulePath, "when"]),
      allow: (rule.else?.then ?? rule.else ?? rule.then)?.allow ?? true,
    })),
    onError: reading.word(spec?.on_error, ["fail", "continue", "retry"], [...path, "on_error"]),
    ...(timeoutMs !== undefined && { timeoutMs }),
  };
}

function isInclusive(reading: ParseContext, { next, spec }: WrittenStep, path: Path): boolean {
  const stepMode = reading.word(spec?.next_mode, MODES, [...path, "spec", "next_mode"]);
  if (!next || typeof next === "string") return false;
  if (Array.isArray(next)) return next.every((item) => typeof item === "string") || stepMode === "inclusive";

  reading.spelling(routerSchema, next, [...path, "next"]);
  reading.spelling(routerSpecSchema, next.spec, [...path, "next", "spec"]);
  if ("mode" in next) reading.ignoredKey([...path, "next", "mode"], "Move it under `next.spec`.");
  if ("step" in next) reading.ignoredKey([...path, "next", "step"], "Make it an item of a list: `- step: ...`.");
  return reading.word(next.spec?.mode ?? stepMode, MODES, [...path, "next", "spec", "mode"]) === "inclusive";
}

function writtenArcs(next: WrittenStep["next"], path: Path): Placed<WrittenArc | string>[] {
  if (typeof next === "string") return [{ value: next, path }];
  return Array.isArray(next) ? placeEach(next, path) : placeEach(next?.arcs ?? [], [...path, "arcs"]);
}

function readArc(
  reading: ParseContext,
  { value, path }: Placed<WrittenArc | string>,
  stepNames: ReadonlySet<string>,
): Arc {
  const arc: WrittenArc = typeof value === "string" ? { step: value } : value;
  reading.spelling(arcSchema, arc, path);
  for (const key of ["cond", "condition", "if"]) {
    if (key in arc) reading.ignoredKey([...path, key], "Did you mean `when`? Without it the arc always matches.");
  }
  checkStepName(reading, { value: arc.step, path: [...path, "step"] }, stepNames);
  return {
    step: arc.step,
    when: reading.condition(arc.when, [...path, "when"]),
    set: reading.block(arc.set, [...path, "set"]),
    args: reading.block(arc.args, [...path, "args"]),
  };
}
