import { createHash } from "node:crypto";
import { type Json, type JsonObject, isObject, stringifyJson } from "../../core/json.js";
import { checkChoice, choose } from "./choices.js";
import { configError, toolError } from "./errors.js";
import type { Tool, ToolCall } from "./tool.js";

const ACTIONS = { get, put };
/** What an action needs may be in `input`, which `check` does not see. */
const CHOICES = { get: [], put: [] };

/** Reads and writes the execution's result store. */
export const artifact: Tool = {
  kind: "artifact",
  fields: ["action", "result_ref", "ref", "uri", "data"],
  check: ({ action }) => checkChoice({ action: action ?? "get" }, "action", CHOICES),
  async run(call) {
    const fields = { ...call.input, ...call.fields };
    const action = choose({ action: fields.action ?? "get" }, "action", CHOICES);
    return { status: "success", data: await ACTIONS[action](fields, call.results) };
  },
};

async function get(fields: JsonObject, results: ToolCall["results"]): Promise<Json> {
  const given = fields.result_ref ?? fields.ref ?? fields.uri;
  const ref = isObject(given) ? (given.ref ?? given._ref) : given;
  if (typeof ref !== "string" || ref === "") {
    throw configError("`result_ref` is missing or is not a reference.", 'Write `result_ref: "{{ <step>._ref }}"`.');
  }
  const value = await results.get(ref);
  if (value !== undefined) return value;
  throw toolError(
    "not_found",
    "NOT_FOUND",
    `This execution has no result ${ref}.`,
    "Use the `_ref` of a finished step.",
  );
}

async function put({ data, uri }: JsonObject, results: ToolCall["results"]): Promise<Json> {
  if (data === undefined) throw configError("`data` is missing.", "Add the value to store as `data`.");
  const bytes = Buffer.from(stringifyJson(data));
  return {
    status: "success",
    uri: await results.put(data, typeof uri === "string" ? uri : undefined),
    size_bytes: bytes.length,
    sha256: createHash("sha256").update(bytes).digest("hex"),
    compressed: false,
  };
}
