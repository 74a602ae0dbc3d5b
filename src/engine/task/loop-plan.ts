import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, isObject, parseVerbatim, plainNumber } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { labelParsed } from "../../template/labels/json.js";
import { labelParts } from "../../template/labels/operations.js";
import type { Items, LoopPlan } from "../machine/protocol.js";
import type { Count, Loop } from "../playbook/model.js";
import type { DataLabels } from "./data-labels.js";
import type { FlowEvaluator } from "./evaluator.js";
import { gapMarks } from "./gap-paths.js";
import type { ScopeContext } from "./scope.js";

/** Keys by which the results of SQL, HTTP, a shell and a loop are known. The first holds what authors mean to loop over. */
const WHOLE_RESULTS = [
  ["rows", "columns", "row_count", "affected_rows"],
  ["data", "status_code", "headers", "elapsed"],
  ["stdout", "exit_code", "returncode"],
  ["results", "data", "stats"],
];

export async function planLoop(evaluator: FlowEvaluator, loop: Loop, from: ScopeContext): Promise<LoopPlan> {
  const most = evaluator.execution.runtime.settings.max_in_flight;
  const count = async (written: Count, field: string): Promise<number> =>
    Math.floor(await evaluator.number(written, from, `The loop's \`${field}\``, 1));
  if (loop.mode === "cursor") {
    return {
      frames: Math.min(most, await count(loop.maxInFlight ?? 1, "max_in_flight")),
      maxRows: await count(loop.maxRows, "max_rows"),
      width: Math.min(most, await count(loop.rowConcurrency, "row_concurrency")),
    };
  }
  const width = loop.mode === "parallel" ? Math.min(most, await count(loop.maxInFlight ?? most, "max_in_flight")) : 1;
  return { items: await collectItems(evaluator, loop.in, from, "`loop.in`"), width };
}

export async function collectItems(
  evaluator: FlowEvaluator,
  written: Json,
  from: ScopeContext,
  place: string,
): Promise<Items> {
  const { maxLoopItems } = evaluator.execution.definition.policy;
  const { value: given, labels, gaps } = await evaluator.value(written, { ...from, outbound: true }, place);
  const value = plainNumber(given);
  const items =
    typeof value === "number" && Number.isInteger(value) && value >= 0 ? value : listOf(value, labels, place);
  const total = typeof items === "number" ? items : items.length;
  if (total > maxLoopItems) {
    const hint = "Loop over batches, or raise `engine.max_loop_items`.";
    throw new KeywardError("too_large", `${place} gives ${total} items, and the limit is ${maxLoopItems}.`, hint);
  }
  const list = typeof items === "number" ? Array.from({ length: total }, (_, index) => index) : items;
  const { secrets, values } = evaluator.execution;
  secrets.keep(labels.derivedIn(list));
  // Nothing shows the list itself, so it needs no masked view.
  return {
    ref: values.put(
      evaluator.newRef() + gapMarks(isObject(value) ? gapsInEntries(value, gaps) : gaps),
      list,
      null,
      labels.toStore(list),
    ),
    total,
    from: "list",
  };
}

/** A loop over a mapping has each value under `value`. */
function gapsInEntries(mapping: JsonObject, gaps: readonly Path[]): Path[] {
  const indexes = new Map(Object.keys(mapping).map((key, index) => [key, index]));
  return gaps.map(([key, ...below]) => [indexes.get(String(key)) ?? "", "value", ...below]);
}

function listOf(value: Json | undefined, labels: DataLabels, place: string): Json[] {
  if (Array.isArray(value)) return value;
  const whole = isObject(value) && WHOLE_RESULTS.find((keys) => keys.every((key) => Object.hasOwn(value, key)));
  if (whole) {
    const message = `${place} gives a whole result, whose own keys would be the items.`;
    throw new KeywardError("invalid_value", message, `Add \`.${whole[0]}\`.`);
  }
  if (isObject(value)) return Object.entries(value).map(([key, item]) => ({ key, value: item }));
  if (typeof value === "string") {
    const parsed = parseVerbatim(value);
    if (Array.isArray(parsed)) {
      labelParsed(labels, value);
      return parsed;
    }
    if (/^\s*[[{]/.test(value)) {
      const hint = "Give the list itself, or text that is a list in JSON. To split other text, apply `split`.";
      throw new KeywardError(
        "invalid_value",
        `${place} gives text that opens with a bracket, and is no JSON list.`,
        hint,
      );
    }
    const parts = value
      .split(/[,\n]/)
      .map((part) => part.trim())
      .filter(Boolean);
    labelParts(labels, parts, value);
    return parts;
  }
  const given =
    value === undefined || value === null
      ? "nothing"
      : typeof value === "boolean"
        ? "a boolean"
        : "a number that is not a count";
  const hint = "Check the name, or add `| default([])` if there may be no items.";
  throw new KeywardError("invalid_value", `${place} gives ${given}, and a loop needs a list.`, hint);
}
