import { type Json, isObject, stringifyJson } from "../../core/json.js";
import type { ExecutionResult, StepResult } from "../../engine/drivers/engine-types.js";
import { describeItems } from "../../engine/drivers/item-counts.js";
import { exitStatus, formatError, wasRefused } from "../failure.js";
import { printTable } from "../table.js";
import { counted, print, printJson, remark, styled, warn } from "../terminal.js";

const PREVIEW_LENGTH = 90;
const OUTPUTS_SHOWN = 20;

const STATUS_STYLES = { RUNNING: "cyan", COMPLETED: "green", FAILED: "red", CANCELLED: "yellow" } as const;

export async function printResult(result: ExecutionResult, json: boolean | undefined): Promise<void> {
  const { execution_id, status, steps, error } = result;
  if (json) {
    await printJson(result);
  } else {
    const rows = Object.entries(steps).map(([name, step]) => [name, statusOf(step), preview(step)]);
    if (rows.length > 0) await printTable(["step", "status", "result"], rows);
    await printOutputs(result);
    await print(`${styled(STATUS_STYLES[status], status, process.stdout)} execution ${execution_id}`);
  }
  for (const { message, hint } of result.warnings ?? []) if (message !== error?.message) warn(message, hint);
  if (error) {
    const where = error.step === undefined ? "" : `Step \`${error.step}\`: `;
    remark(formatError({ ...error, message: `${where}${error.message}` }));
  }
}

async function printOutputs({ execution_id: id, outputs = [] }: ExecutionResult): Promise<void> {
  if (outputs.length === 0) return;
  const rows = outputs.slice(0, OUTPUTS_SHOWN).map(({ name, size }) => [name, size.toLocaleString("en")]);
  await printTable(["output", "bytes"], rows);
  remark(`Save ${counted(outputs.length, "output")} with \`keyward executions download ${id} --out DIR\`.`);
}

export function exitStatusOf({ status, error }: ExecutionResult): number {
  if (status === "COMPLETED") return exitStatus.done;
  return wasRefused(error?.code) ? exitStatus.refused : exitStatus.failed;
}

function statusOf({ status, items }: StepResult): string {
  return items ? `${status} (${describeItems(items)})` : status;
}

function preview({ data, error, waiting }: StepResult): string {
  const message = error?.message ?? waiting;
  let text = message ?? "";
  for (const piece of message === undefined && data !== undefined ? piecesOf(data) : []) {
    text += piece;
    if (text.length > PREVIEW_LENGTH) break;
  }
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH - 1)}…` : text;
}

/** A value's JSON from its start, so that a preview costs the same however large the result is. */
function* piecesOf(value: Json): Generator<string> {
  if (!Array.isArray(value) && !isObject(value)) {
    yield stringifyJson(typeof value === "string" ? value.slice(0, PREVIEW_LENGTH) : value);
    return;
  }
  const isList = Array.isArray(value);
  let separator = "";
  yield isList ? "[" : "{";
  for (const [key, item] of isList ? value.entries() : Object.entries(value)) {
    yield isList ? separator : `${separator}${stringifyJson(key)}:`;
    yield* piecesOf(item);
    separator = ",";
  }
  yield isList ? "]" : "}";
}
