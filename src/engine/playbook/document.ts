import * as z from "zod";
import { type Json, type JsonObject, isObject, mapValues } from "../../core/json.js";
import { checkEntries } from "../../keychain/entries/check.js";
import { type Entry, entrySchema } from "../../keychain/entries/schema.js";
import { MAX_NAME_LENGTH, isStorableName } from "../../store/names.js";
import { checkCapabilities } from "./capabilities.js";
import { checkLoop } from "./loop-checks.js";
import type { Playbook, Step } from "./model.js";
import { readOutputs } from "./outputs.js";
import type { Placed, ParseContext } from "./parse-context.js";
import { handOnResults } from "./previous-result.js";
import {
  executorSchema,
  executorSpecSchema,
  metadataSchema,
  playbookSchema,
  requiresSchema,
  workbookEntrySchema,
} from "./schema.js";
import { checkStepName, readStep } from "./steps.js";
import { checkUncalledEntries } from "./tasks.js";
import { type NamePath, ROOTS, checkTemplates } from "./templates.js";
import { checkVariables } from "./variables.js";
import { placeEach } from "./written-tool.js";

// The lists are read item by item, so that one faulty item does not hide the faults of the others.
const items = z.array(z.unknown());
const outerSchema = playbookSchema.extend({
  keychain: items.nullish(),
  workbook: items.nullish(),
  outputs: z.unknown().optional(),
  workflow: items,
});
const outerWorkbookSchema = workbookEntrySchema.extend({ tool: z.unknown().optional() });

type Executor = z.infer<typeof executorSchema>;

/** Reports every fault to `context`. What it returns is whole only when none is an error. */
export function readDocument(context: ParseContext, document: Json | undefined): Playbook | undefined {
  const outer = context.shape(outerSchema, document, []);
  if (!isObject(document)) return undefined;
  context.spelling(playbookSchema, document, []);

  const keychain = readKeychain(context, itemsOf(document, "keychain"));
  readWorkbook(context, itemsOf(document, "workbook"));
  const workflow = itemsOf(document, "workflow");
  const stepNames = readStepNames(context, workflow);
  const steps = workflow.flatMap((step) => readStep(context, step, stepNames) ?? []);
  checkUncalledEntries(context);
  const workload = context.block(isObject(document.workload) ? document.workload : {}, ["workload"]);
  const vars = context.block(isObject(document.vars) ? document.vars : {}, ["vars"]);
  context.findings.push(...checkCapabilities(outer?.executor ?? {}, context.kinds, context.host));
  const reads = checkTemplates(context, keychain, workload);
  checkVariables(context, { steps, workload }, reads);
  warnOfMisplacedInputs(context, document, reads);
  if (!outer) return undefined;

  const { metadata } = outer;
  context.spelling(metadataSchema, metadata, ["metadata"]);
  const pathKey = typeof metadata.path === "string" ? "path" : "name";
  checkStorable(context, { value: metadata.path ?? metadata.name, path: ["metadata", pathKey] });
  const outputs = readOutputs(context, document.outputs);
  const playbook: Playbook = {
    name: metadata.name,
    path: metadata.path ?? metadata.name,
    ...(metadata.description && { description: metadata.description }),
    labels: mapValues(metadata.labels ?? {}, (label) => String(label)),
    workload,
    vars,
    keychain,
    ...(outputs.length > 0 && { outputs }),
    steps: handOnResults(steps),
    ...readExecutor(context, outer.executor ?? {}, stepNames),
  };
  if (steps.length !== workflow.length) return playbook;
  warnOfUnreachedSteps(context, playbook);
  const isOuterName = (name: string): boolean => context.variables.has(name) || stepNames.has(name);
  for (const [index, step] of steps.entries()) checkLoop(context, step, ["workflow", index], isOuterName);
  return playbook;
}

/** No template sees an unknown top-level key, such as `spec`, so a guard that reads one is false. */
function warnOfMisplacedInputs(context: ParseContext, document: JsonObject, reads: readonly Placed<NamePath>[]): void {
  const roots = new Set(reads.map(({ value: [root] }) => root));
  for (const key of Object.keys(document)) {
    if (Object.hasOwn(playbookSchema.shape, key) || context.names.has(key) || ROOTS.has(key)) continue;
    if (roots.has(key)) context.ignoredKey([key], "Templates read it but cannot see it. Move it under `workload`.");
  }
}

function itemsOf(document: JsonObject, key: string): Placed<Json>[] {
  const list = document[key];
  return Array.isArray(list) ? placeEach(list, [key]) : [];
}

function readKeychain(context: ParseContext, written: readonly Placed<Json>[]): Entry[] {
  const entries = written.flatMap(({ value, path }) => context.shape(entrySchema, value, path) ?? []);
  // The findings count entries, so they can be placed only when none was left out.
  if (entries.length === written.length) {
    for (const finding of checkEntries(entries)) {
      context.findings.push({ ...finding, path: ["keychain", ...finding.path] });
    }
  }
  return entries;
}

function readWorkbook(context: ParseContext, written: readonly Placed<Json>[]): void {
  for (const { value, path } of written) {
    const entry = context.shape(outerWorkbookSchema, value, path);
    if (!entry) continue;
    if (entry.sink) context.ignoredKey([...path, "sink"], "Save the data with a later task of the pipeline.");
    if (context.workbook.has(entry.name)) {
      context.warn([...path, "name"], `An earlier workbook entry is named \`${entry.name}\`, and wins.`, "Rename one.");
    } else {
      const tool = entry.assert && isObject(entry.tool) ? { assert: entry.assert, ...entry.tool } : entry.tool;
      context.workbook.set(entry.name, { value: tool, path: [...path, "tool"] });
    }
  }
}

function readStepNames(context: ParseContext, workflow: readonly Placed<Json>[]): Set<string> {
  const names = new Set<string>();
  for (const { value, path } of workflow) {
    const name = isObject(value) ? value.step : undefined;
    if (typeof name !== "string") continue;
    checkStorable(context, { value: name, path: [...path, "step"] });
    if (names.has(name)) context.error([...path, "step"], `Two steps are named \`${name}\`.`, "Rename one of them.");
    names.add(name);
    context.names.add(name);
  }
  return names;
}

/** A name that the store refuses would fail every commit of an execution, as an outage does. */
function checkStorable(context: ParseContext, { value, path }: Placed<string>): void {
  if (value === "" || isStorableName(value)) return;
  const message = `The name has more than ${MAX_NAME_LENGTH} characters, or a control character.`;
  context.error(path, message, "Choose another.");
}

function readExecutor(
  context: ParseContext,
  executor: Executor,
  stepNames: ReadonlySet<string>,
): Pick<Playbook, "entryStep" | "finalStep" | "noNextIsError"> {
  const { spec } = executor;
  const path = ["executor", "spec"];
  context.spelling(executorSchema, executor, ["executor"]);
  context.spelling(requiresSchema, executor.requires, ["executor", "requires"]);
  context.spelling(executorSpecSchema, spec, path);
  if (spec?.entry_step) {
    checkStepName(context, { value: spec.entry_step, path: [...path, "entry_step"] }, stepNames);
  } else if (!stepNames.has("start")) {
    const hint = "Name the first step `start`, or name it in `executor.spec.entry_step`.";
    context.error(["workflow"], "No step is named `start`.", hint);
  }
  if (spec?.final_step) checkStepName(context, { value: spec.final_step, path: [...path, "final_step"] }, stepNames);
  return {
    entryStep: spec?.entry_step ?? "start",
    ...(spec?.final_step && { finalStep: spec.final_step }),
    noNextIsError: spec?.no_next_is_error ?? false,
  };
}

function warnOfUnreachedSteps(context: ParseContext, { steps, entryStep, finalStep }: Playbook): void {
  const byName = new Map<string | undefined, Step>(steps.map((step) => [step.name, step]));
  const reached = new Set([entryStep, finalStep]);
  for (const name of reached) {
    const step = byName.get(name);
    // A misspelt name has its own error, and would make all that follows it look cut off.
    if (!step && name !== undefined) return;
    for (const arc of step?.arcs ?? []) reached.add(arc.step);
  }
  for (const [index, { name }] of steps.entries()) {
    if (reached.has(name)) continue;
    const hint = "Name it in another step's `next`: steps do not run in the order that they are written.";
    context.warn(["workflow", index, "step"], `No arc leads to the step \`${name}\`, so it never runs.`, hint);
  }
}
