import type * as z from "zod";
import { type Json, type JsonObject, isObject } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import type { Placed, ParseContext } from "./parse-context.js";
import type { WrittenRetry, WrittenRule } from "./rules.js";
import { type assertSchema, taskPolicySchema, type toolIteratorSchema, toolSchema } from "./schema.js";

/** A tool with `spec` folded in and any workbook entry substituted. Each part remembers where it was written. */
export interface WrittenTool {
  readonly kind: Placed<string>;
  readonly path: Path;
  readonly fields: ReadonlyMap<string, Placed<Json>>;
  readonly input: JsonObject | string;
  readonly set: JsonObject;
  readonly retry?: Placed<WrittenRetry>;
  readonly assert?: Placed<z.infer<typeof assertSchema>>;
  readonly iterator?: Placed<z.infer<typeof toolIteratorSchema>>;
  readonly rules: readonly Placed<WrittenRule>[];
  /** The workbook entries that it was reached through. */
  readonly through: readonly string[];
}

export const MAX_WORKBOOK_DEPTH = 32;

/** Keys that the engine reads, or that are only notes. A tool is not handed them. */
const NOT_FIELDS = [
  "kind",
  "spec",
  "policy",
  "set",
  "eval",
  "retry",
  "desc",
  "assert",
  "iterator",
  "sink",
  "output",
  "output_select",
];

/** Undefined when the tool is faulty. */
export function readTool(
  context: ParseContext,
  written: Placed<unknown>,
  through: readonly string[],
): WrittenTool | undefined {
  const { path } = written;
  const tool = context.shape(toolSchema, written.value, path);
  if (!tool) return undefined;
  checkIgnoredKeys(context, tool, path);

  const fields = new Map([...fieldsOf(tool.spec ?? {}, [...path, "spec"]), ...fieldsOf(tool, path)]);
  const own: WrittenTool = {
    kind: { value: tool.kind === "playbooks" ? "playbook" : tool.kind, path: [...path, "kind"] },
    path,
    input: takeInput(context, fields, tool.kind),
    fields,
    set: context.block(tool.set, [...path, "set"]),
    ...(tool.retry !== undefined && tool.retry !== null && { retry: { value: tool.retry, path: [...path, "retry"] } }),
    ...(tool.assert && { assert: { value: tool.assert, path: [...path, "assert"] } }),
    ...(tool.iterator && { iterator: { value: tool.iterator, path: [...path, "iterator"] } }),
    rules: [
      ...placeEach(tool.spec?.policy?.rules ?? [], [...path, "spec", "policy", "rules"]),
      ...placeEach(tool.eval ?? [], [...path, "eval"]),
    ],
    through,
  };
  return tool.kind === "workbook" ? substitute(context, own) : own;
}

export function placeEach<T>(values: readonly T[], path: Path): Placed<T>[] {
  return values.map((value, index) => ({ value, path: [...path, index] }));
}

function checkIgnoredKeys(context: ParseContext, tool: z.infer<typeof toolSchema>, path: Path): void {
  context.spelling(taskPolicySchema, tool.spec?.policy, [...path, "spec", "policy"]);
  if ("policy" in tool) context.refusedKey([...path, "policy"], "Move it under `spec`.");
  if (isObject(tool.loop)) context.refusedKey([...path, "loop"], "Give the step a `loop`, with `in` and `iterator`.");
  if (isObject(tool.sink)) context.refusedKey([...path, "sink"], "Save the data with a later task of the pipeline.");
  for (const key of ["when", "next"]) {
    if (key in tool) context.refusedKey([...path, key], "Move it to the step. Within a pipeline, write a rule.");
  }
}

function fieldsOf(object: object, path: Path): [string, Placed<Json>][] {
  return Object.entries(object as JsonObject)
    .filter(([key, value]) => value !== null && !NOT_FIELDS.includes(key))
    .map(([key, value]) => [key, { value, path: [...path, key] }]);
}

/** Takes `input` out of the fields, with `args` under it wherever that is not an argument list. */
function takeInput(context: ParseContext, fields: Map<string, Placed<Json>>, kind: string): JsonObject | string {
  let input: JsonObject | string = {};
  for (const key of kind === "container" ? ["input"] : ["args", "input"]) {
    const { value, path } = fields.get(key) ?? { value: null, path: [] };
    if (isObject(value)) context.block(value, path, "tool");
    else if (typeof value === "string") context.templates.push({ use: "tool", value, path });
    else continue;
    input = layInput(input, value);
    fields.delete(key);
  }
  return input;
}

/** A template that yields the whole input cannot be merged before it is rendered, so it replaces or is replaced. */
function layInput(under: JsonObject | string, over: JsonObject | string): JsonObject | string {
  if (typeof over === "string") return over;
  if (typeof under !== "string") return { ...under, ...over };
  return Object.keys(over).length > 0 ? over : under;
}

function substitute(context: ParseContext, caller: WrittenTool): WrittenTool | undefined {
  const entry = calledEntry(context, caller);
  if (!entry) return undefined;
  return {
    ...entry,
    fields: new Map([...entry.fields, ...[...caller.fields].filter(([key]) => key !== "name")]),
    input: layInput(entry.input, caller.input),
    set: { ...entry.set, ...caller.set },
    retry: caller.retry ?? entry.retry,
    assert: caller.assert ?? entry.assert,
    iterator: caller.iterator ?? entry.iterator,
    rules: [...caller.rules, ...entry.rules],
  };
}

function calledEntry(context: ParseContext, { fields, path, through }: WrittenTool): WrittenTool | undefined {
  const name = fields.get("name")?.value;
  const at = fields.get("name")?.path ?? path;
  if (typeof name !== "string") {
    context.error(at, "The `workbook` tool names no entry.", "Add `name`, with the name of an entry under `workbook`.");
    return undefined;
  }
  const entry = context.workbook.get(name);
  if (!entry) {
    const hint = context.suggest(name, context.workbook.keys()) ?? "Declare it under `workbook`.";
    context.error(at, `The workbook has no entry \`${name}\`.`, hint);
  } else if (through.includes(name)) {
    const circle = [...through.slice(through.indexOf(name)), name].join(" -> ");
    context.error(at, `Workbook entries call each other in a circle: ${circle}.`, "Repeat work with a loop or an arc.");
  } else if (through.length >= MAX_WORKBOOK_DEPTH) {
    context.error(
      at,
      `Workbook entries call each other more than ${MAX_WORKBOOK_DEPTH} deep.`,
      "Call the last one directly.",
    );
  } else {
    context.called.add(name);
    return readTool(context, entry, [...through, name]);
  }
  return undefined;
}
