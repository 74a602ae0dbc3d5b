import * as z from "zod";
import { type Json, type JsonObject, isObject, mapValues } from "../../core/json.js";
import { checkEntries } from "../../keychain/entries/check.js";
import { type Entry, entrySchema } from "../../keychain/entries/schema.js";
import { MAX_NAME_LENGTH, isStorableName } from "../../store/names.js";
import { checkCapabilities } from "./capabilities.js";
import type { Playbook, Step } from "./model.js";
import { handOnResults } from "./previous-result.js";
import type { Placed, ParseContext } from "./reading.js";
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
import { checkTemplates } from "./templates.js";
import { placeEach } from "./written-tool.js";

// The lists are read item by item, so that one faulty item does not hide the faults of the others.
const items = z.array(z.unknown());
const outerSchema = playbookSchema.extend({ keychain: items.nullish(), workbook: items.nullish(), workflow: items });
const outerWorkbookSchema = workbookEntrySchema.extend({ tool: z.unknown().optional() });

type Executor = z.infer<typeof executorSchema>;

/** Reports every fault to `reading`. What it returns is whole only when none is an error. */
export function readDocument(reading: ParseContext, document: Json | undefined): Playbook | undefined {
  const outer = reading.shape(outerSchema, document, []);
  if (!isObject(document)) return undefined;
  reading.spelling(playbookSchema, document, []);

  const keychain = readKeychain(reading, itemsOf(document, "keychain"));
  readWorkbook(reading, itemsOf(document, "workbook"));
  const workflow = itemsOf(document, "workflow");
  const stepNames = readStepNames(reading, workflow);
  const steps = workflow.flatMap((step) => readStep(reading, step, stepNames) ?? []);
  checkUncalledEntries(reading);
  const workload = reading.block(isObject(document.workload) ? document.workload : {}, ["workload"]);
  const vars = reading.block(isObject(document.vars) ? document.vars : {}, ["vars"]);
  const { errors, warnings } = checkCapabilities(outer?.executor ?? {}, reading.kinds, reading.host);
  reading.findings.push(...errors, ...warnings);
  checkTemplates(reading, keychain, workload);
  if (!outer) return undefined;

  const { metadata } = outer;
  reading.spelling(metadataSchema, metadata, ["metadata"]);
  const pathKey = typeof metadata.path === "string" ? "path" : "name";
  checkStorable(reading, { value: metadata.path ?? metadata.name, path: ["metadata", pathKey] });
  const playbook: Playbook = {
    name: metadata.name,
    path: metadata.path ?? metadata.name,
    ...(metadata.description && { description: metadata.description }),
    labels: mapValues(metadata.labels ?? {}, (label) => String(label)),
    workload,
    vars,
    keychain,
    steps: handOnResults(steps),
    ...readExecutor(reading, outer.executor ?? {}, stepNames),
  };
  if (steps.length === workflow.length) warnOfUnreachedSteps(reading, playbook);
  return playbook;
}

function itemsOf(document: JsonObject, key: string): Placed<Json>[] {
  const list = document[key];
  return Array.isArray(list) ? placeEach(list, [key]) : [];
}

function readKeychain(reading: ParseContext, written: readonly Placed<Json>[]): Entry[] {
  const entries = written.flatMap(({ value, path }) => reading.shape(entrySchema, value, path) ?? []);
  // The findings count entries, so they can be placed only when none was left out.
  if (entries.length === written.length) {
    for (const finding of checkEntries(entries)) {
      reading.findings.push({ ...finding, path: ["keychain", ...finding.path] });
    }
  }
  return entries;
}

function readWorkbook(reading: ParseContext, written: readonly Placed<Json>[]): void {
  for (const { value, path } of written) {
    const entry = reading.shape(outerWorkbookSchema, value, path);
    if (!entry) continue;
    if (entry.sink) reading.ignoredKey([...path, "sink"], "Save the data with a later task of the pipeline.");
    if (reading.workbook.has(entry.name)) {
      reading.warn([...path, "name"], `An earlier workbook entry is named \`${entry.name}\`, and wins.`, "Rename one.");
    } else {
      reading.workbook.set(entry.name, { value: entry.tool, path: [...path, "tool"] });
    }
  }
}

function readStepNames(reading: ParseContext, workflow: readonly Placed<Json>[]): Set<string> {
  const names = new Set<string>();
  for (const { value, path } of workflow) {
    const name = isObject(value) ? value.step : undefined;
    if (typeof name !== "string") continue;
    checkStorable(reading, { value: name, path: [...path, "step"] });
    if (names.has(name)) reading.error([...path, "step"], `Two steps are named \`${name}\`.`, "Rename one of them.");
    names.add(name);
    reading.names.add(name);
  }
  return names;
}

/** A name that the store refuses would fail every commit of an execution, as an outage does. */
function checkStorable(reading: ParseContext, { value, path }: Placed<string>): void {
  if (value === "" || isStorableName(value)) return;
  const message = `The name has more than ${MAX_NAME_LENGTH} characters, or a control character.`;
  reading.error(path, message, "Choose another.");
}

function readExecutor(
  reading: ParseContext,
  executor: Executor,
  stepNames: ReadonlySet<string>,
): Pick<Playbook, "entryStep" | "finalStep" | "noNextIsError"> {
  const { spec } = executor;
  const path = ["executor", "spec"];
  reading.spelling(executorSchema, executor, ["executor"]);
  reading.spelling(requiresSchema, executor.requires, ["executor", "requires"]);
  reading.spelling(executorSpecSchema, spec, path);
  if (spec?.entry_step) {
    checkStepName(reading, { value: spec.entry_step, path: [...path, "entry_step"] }, stepNames);
  } else if (!stepNames.has("start")) {
    const hint = "Name the first step `start`, or name it in `executor.spec.entry_step`.";
    reading.error(["workflow"], "No step is named `start`.", hint);
  }
  if (spec?.final_step) checkStepName(reading, { value: spec.final_step, path: [...path, "final_step"] }, stepNames);
  return {
    entryStep: spec?.entry_step ?? "start",
    ...(spec?.final_step && { finalStep: spec.final_step }),
    noNextIsError: spec?.no_next_is_error ?? false,
  };
}

function warnOfUnreachedSteps(reading: ParseContext, { steps, entryStep, finalStep }: Playbook): void {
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
    reading.warn(["workflow", index, "step"], `No arc leads to the step \`${name}\`, so it never runs.`, hint);
  }
}
