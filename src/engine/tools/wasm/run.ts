import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import * as z from "zod";
import { asKeywardError, systemCode } from "../../../core/errors.js";
import { type Json, type JsonObject, isObject, parseVerbatim, stringifyJson } from "../../../core/json.js";
import { programPath } from "../../../core/programs.js";
import { type FailureKind, type Outcome, failure } from "../../machine/outcome.js";
import { bytesAsJson } from "../bytes.js";
import { withDeadline } from "../deadline.js";
import { toolError } from "../errors.js";
import { parseFields, text, timeoutFields, timeoutOf } from "../fields.js";
import { readSandboxedFile } from "../sandboxed-file.js";
import type { ToolCall } from "../tool.js";
import type { Effect, FaultCode, WasmJob, WasmReport } from "./messages.js";

const DEFAULT_TIMEOUT_MS = 30_000;
const THREAD_HEAP_MB = 128;

const FAULTS: Readonly<Record<FaultCode, readonly [FailureKind, hint: string]>> = {
  WASM_INVALID: ["schema", "Compare the module's imports and exports with docs/tools/wasm.md."],
  WASM_TRAP: ["unknown", "Check the module, and the input that it was given."],
  WASM_MEMORY: ["unknown", "Give it less to do, or raise `engine.tool_limits.wasm_memory_bytes`."],
  WASM_OUTPUT: ["unknown", "Put out less at a time; `engine.tool_limits.response_bytes` limits the size."],
};

const plugin = z.object({ path: text, version: text.nullish(), entry: z.string().default("run") });
const schema = z.object({ plugin, ...timeoutFields });

export async function runWasm(call: ToolCall): Promise<Outcome> {
  const fields = parseFields(schema, call.fields);
  const limits = call.workspace.settings.tool_limits;
  const job: WasmJob = {
    module: await readModule(call, fields.plugin),
    entry: fields.plugin.entry,
    // Encoded apart, since a small Buffer shares its pool with other values, and the whole pool would be sent.
    input: new TextEncoder().encode(stringifyJson(call.input)),
    maxMemoryBytes: limits.wasm_memory_bytes,
    maxOutputBytes: limits.response_bytes,
  };
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "The module" };
  const report = await withDeadline(deadline, (signal) => runInThread(job, signal));
  if ("code" in report) throw toolError(FAULTS[report.code][0], report.code, report.message, FAULTS[report.code][1]);

  const flush = await applyEffects(call, report.effects);
  const output = Buffer.from(report.output);
  const data = { output_b64: output.toString("base64"), output: jsonIn(output) ?? null, flush };
  if (flush.errors.length === 0) return { status: "success", data };
  const message = `${flush.errors.length} of the module's effects failed. ${flush.errors[0] ?? ""}`;
  return {
    status: "error",
    hard: false,
    data,
    error: failure("unknown", "WASM_FLUSH", message, "See `flush.errors`."),
  };
}

async function readModule(call: ToolCall, { path, version }: z.output<typeof plugin>): Promise<Uint8Array> {
  const file = path.endsWith(".wasm") ? path : `${path}${version ? `@${version}` : ""}.wasm`;
  return new Uint8Array(await readSandboxedFile(call, file, "module"));
}

async function runInThread(job: WasmJob, signal: AbortSignal): Promise<WasmReport> {
  const resourceLimits = { maxOldGenerationSizeMb: THREAD_HEAP_MB };
  const thread = new Worker(programPath("wasm.js"), { workerData: job, env: {}, execArgv: [], resourceLimits });
  try {
    const [report] = (await once(thread, "message", { signal })) as [WasmReport];
    return report;
  } catch (error) {
    if (systemCode(error) !== "ERR_WORKER_OUT_OF_MEMORY") throw error;
    return { code: "WASM_MEMORY", message: "The module ran out of memory." };
  } finally {
    await thread.terminate();
  }
}

async function applyEffects(call: ToolCall, effects: readonly Effect[]): Promise<JsonObject & { errors: string[] }> {
  const applied = { result: 0, object: 0, event: 0 };
  const errors: string[] = [];
  for (const effect of effects) {
    const error = await apply(call, effect).catch((thrown: unknown) => asKeywardError(thrown).message);
    if (error === undefined) applied[effect.kind]++;
    else errors.push(error);
  }
  return { results_stored: applied.result, objects_stored: applied.object, events_published: applied.event, errors };
}

/** Gives the reason when the effect is malformed. */
async function apply(call: ToolCall, effect: Effect): Promise<string | undefined> {
  const bytes = Buffer.from(effect.data);
  const value = effect.kind === "object" ? bytesAsJson(bytes) : jsonIn(bytes);
  if (value === undefined) return `A published ${effect.kind} is not JSON.`;
  if (effect.kind === "event") call.emit("wasm.event", isObject(value) ? value : { value });
  else await call.results.put(value, effect.key);
  return undefined;
}

function jsonIn(bytes: Buffer): Json | undefined {
  return isUtf8(bytes) ? parseVerbatim(bytes.toString()) : undefined;
}
