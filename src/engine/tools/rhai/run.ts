import { setImmediate } from "node:timers/promises";
import * as z from "zod";
import { revealForTemplate } from "../../../core/credential.js";
import { hasCode } from "../../../core/errors.js";
import { type Json, type JsonObject, own } from "../../../core/json.js";
import { needsOfScript, startScript } from "../../../template/rhai/index.js";
import type { Outcome } from "../../machine/outcome.js";
import { ownCredentials } from "../credentials.js";
import { withDeadline } from "../deadline.js";
import { toolError } from "../errors.js";
import { parseFields, text, timeoutFields, timeoutOf } from "../fields.js";
import type { ToolCall } from "../tool.js";
import { GOOGLE_ENTRY, hostArities, hostFunctions } from "./host.js";

const DEFAULT_TIMEOUT_MS = 300_000;

const schema = z.object({ code: text, ...timeoutFields });

export async function runRhai(call: ToolCall): Promise<Outcome> {
  const fields = parseFields(schema, call.fields);
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "The script" };
  try {
    const data = await withDeadline(deadline, (signal) => interpret({ ...call, signal }, fields.code));
    return { status: "success", data };
  } catch (error) {
    const isScriptError = hasCode(error, "invalid_template");
    throw isScriptError ? toolError("unknown", "RHAI_ERROR", error.message, error.hint) : error;
  }
}

async function interpret(call: ToolCall, code: string): Promise<Json> {
  const running = startScript(code, await scopeFor(call, needsOfScript(code, hostArities).variables), hostArities);
  let step = running.next();
  while (!step.done) {
    const { name = "", args = [] } = step.value ?? {};
    const reply = await own(hostFunctions, name)?.[1](call, ...args);
    // Other executions and requests get their turn, and a deadline can fire.
    await setImmediate(undefined, { signal: call.signal });
    step = running.next(reply);
  }
  return step.value;
}

async function scopeFor(call: ToolCall, variables: readonly string[]): Promise<JsonObject> {
  const named = ownCredentials(call).filter(([name]) => name !== GOOGLE_ENTRY);
  const credentials = Object.fromEntries(named.map(([name, credential]) => [name, revealForTemplate(credential)]));
  const auth = Object.hasOwn(credentials, "auth") || named.length === 0 ? credentials : { auth: credentials };
  const given = {
    execution_id: call.executionId,
    step: call.step,
    input: call.input,
    args: call.input,
    ...call.input,
    ...auth,
  };
  return variables.every((name) => Object.hasOwn(given, name)) ? given : { ...(await call.context()), ...given };
}
