import { type Json, type JsonObject, isObject } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import type { Body, Task } from "./model.js";
import type { Placed, ParseContext } from "./parse-context.js";
import { type PipelinePosition, readRetryKey, readRule, warnOfRulesAfterElse } from "./rules.js";
import { checkFields } from "./tool-fields.js";
import { type WrittenTool, placeEach, readTool } from "./written-tool.js";

/** Counted after workbook entries are substituted, since entries that call each other twice multiply. */
export const MAX_TASKS = 10_000;

const REQUIRED_FIELDS: ReadonlyMap<string, readonly string[]> = new Map([
  ["secrets", ["name"]],
  ["task_sequence", ["tasks"]],
  ["iterator", ["collection", "task"]],
]);

type Labelled = Placed<unknown> & { readonly label: string };

/** One tool, or a pipeline of them. Faulty tasks are reported and left out. */
export function readBody(context: ParseContext, written: Placed<unknown>, through: readonly string[] = []): Body {
  const { value, path } = written;
  const pipeline = Array.isArray(value);
  if (pipeline && value.length === 0)
    context.error(path, "The pipeline has no task.", "Add one, such as `kind: noop`.");
  const items = pipeline
    ? placeEach(value, path).flatMap((item, index) => unnest(context, item, index))
    : [labelled(written, 0)];
  const labels = items.map(({ label }) => label);
  warnOfRepeatedLabels(context, items);
  const tasks = items.flatMap((item, index) => readTask(context, item, { labels, index }, through) ?? []);
  return { pipeline, tasks };
}

/** A workbook entry that a step calls was checked there, along with the fields that its caller adds. */
export function checkUncalledEntries(context: ParseContext): void {
  for (const [name, tool] of context.workbook) {
    if (!context.called.has(name)) readTask(context, { ...tool, label: name }, undefined, [name]);
  }
}

function warnOfRepeatedLabels(context: ParseContext, items: readonly Labelled[]): void {
  const seen = new Set<string>();
  for (const { label, value, path } of items) {
    // A workbook call is labelled by its entry, which may well be called twice.
    if (seen.has(label) && !(isObject(value) && value.kind === "workbook")) {
      context.warn(path, `An earlier task is named \`${label}\`, and loses its result to this one.`, "Rename one.");
    }
    seen.add(label);
  }
}

function labelled(item: Placed<unknown>, index: number): Labelled {
  const name = isObject(item.value) ? item.value.name : undefined;
  return { ...item, label: typeof name === "string" && name !== "" ? name : `task_${index}` };
}

/** `{get: {kind: http}}` is the task `get`. Anything else is read as a flat task. */
function unnest(context: ParseContext, item: Placed<unknown>, index: number): Labelled[] {
  const entries = isObject(item.value) && !("kind" in item.value) ? Object.entries(item.value) : [];
  const [nested] = entries;
  if (!nested || !isObject(nested[1])) return [labelled(item, index)];
  if (entries.length > 1) {
    const hint = "Start each task with `- `, and indent its fields under its label.";
    context.error(item.path, `A task without \`kind\` must have its label as its only key.`, hint);
    return [];
  }
  return [{ label: nested[0], value: nested[1], path: [...item.path, nested[0]] }];
}

function readTask(
  context: ParseContext,
  item: Labelled,
  position: PipelinePosition,
  through: readonly string[],
): Task | undefined {
  if (context.kinds.length > MAX_TASKS) return undefined;
  const tool = readTool(context, item, through);
  context.kinds.push(tool?.kind ?? { value: "workbook", path: item.path });
  if (context.kinds.length > MAX_TASKS) {
    context.error(
      item.path,
      `The playbook has more than ${MAX_TASKS} tasks.`,
      "Use a loop, or split it into children.",
    );
  }
  if (tool) checkFields(context, tool);
  if (!tool || !hasRequiredFields(context, tool)) return undefined;

  context.names.add(item.label);
  warnOfRulesAfterElse(context, tool.rules);
  const nested = readNested(context, tool);
  if (tool.assert && (nested || tool.kind.value === "playbook")) {
    context.refusedKey(tool.assert.path, "Check the result in a rule with `do: fail`.");
  }
  const { expects, returns } = tool.assert?.value ?? {};
  const place = tool.iterator ? { labels: [item.label], index: 0 } : position;
  const task: Task = {
    label: item.label,
    kind: tool.kind.value,
    fields: nested ? {} : readFields(context, tool),
    input: tool.input,
    set: tool.set,
    rules: [...readRetryKey(context, tool.retry), ...tool.rules.map((rule) => readRule(context, rule, place))],
    ...(tool.assert && { assert: { expects: expects ?? [], returns: returns ?? [] } }),
    ...(nested && { nested }),
  };
  return tool.iterator ? forEachItem(context, task, tool.iterator) : task;
}

/** A tool's `iterator` is a shorter spelling of the kind `iterator` around that tool. */
function forEachItem(context: ParseContext, task: Task, { value, path }: NonNullable<WrittenTool["iterator"]>): Task {
  const each = { collection: value.items as Json, element: value.item ?? "item" };
  context.names.add(each.element);
  context.templates.push({ use: "flow", value: each.collection, path: [...path, "items"] });
  const nested = { body: { pipeline: false, tasks: [task] }, each };
  return { label: task.label, kind: "iterator", fields: {}, input: {}, set: {}, rules: [], nested };
}

function hasRequiredFields(context: ParseContext, { kind, fields, path }: WrittenTool): boolean {
  if (kind.value === "playbook" && !fields.has("path") && !fields.has("catalog_id")) {
    // NoETL accepts such a playbook, and fails only when the step runs.
    context.warn(path, "The `playbook` tool has no `path`, so this step would fail.", "Add `path` or `catalog_id`.");
  }
  const missing = (REQUIRED_FIELDS.get(kind.value) ?? []).filter((key) => !fields.has(key));
  for (const key of missing) context.error(path, `The \`${kind.value}\` tool has no \`${key}\`.`, `Add \`${key}\`.`);
  return missing.length === 0;
}

function readFields(context: ParseContext, tool: WrittenTool): JsonObject {
  const fields = Object.fromEntries([...tool.fields].map(([key, { value }]) => [key, value]));
  for (const field of tool.fields.values()) context.templates.push({ use: "tool", ...field });
  const kind = context.host.kinds.get(tool.kind.value);
  for (const finding of kind?.check?.(fields) ?? []) {
    context.findings.push({ ...finding, path: whereWritten(tool, finding.path) });
  }
  return fields;
}

/** A field may have come from under `spec` or from the workbook. */
function whereWritten(tool: WrittenTool, path: Path): Path {
  const field = tool.fields.get(String(path[0]));
  return field ? [...field.path, ...path.slice(1)] : [...tool.path, ...path];
}

function readNested(context: ParseContext, { kind, fields, through }: WrittenTool): Task["nested"] {
  const tasks = fields.get("tasks");
  if (kind.value === "task_sequence" && tasks) return { body: readBody(context, tasks, through) };

  const task = fields.get("task");
  const collection = fields.get("collection");
  if (kind.value !== "iterator" || !task || !collection) return undefined;
  const written = fields.get("element")?.value;
  const element = typeof written === "string" ? written : "item";
  context.names.add(element);
  context.templates.push({ use: "flow", ...collection });
  return { body: readBody(context, task, through), each: { collection: collection.value, element } };
}
