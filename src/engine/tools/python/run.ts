import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { untilAborted } from "../../../core/http-exchange.js";
import { type Json, type JsonObject, mapValues, parseVerbatim, stringifyJson } from "../../../core/json.js";
import { Secret } from "../../../core/secret.js";
import { type FailureKind, type Outcome, failure } from "../../machine/outcome.js";
import { textOrBytes } from "../bytes.js";
import { childVariables } from "../child-environment.js";
import { captureOutput, captureReply } from "../child-output.js";
import { credentialText, keysOf, ownCredentials } from "../credentials.js";
import { untilSettled, withDeadline } from "../deadline.js";
import { anyJson, jsonObject, parseFields, text, timeoutFields, timeoutOf } from "../fields.js";
import { decodeProgram, loadScript } from "../scripts/index.js";
import type { ToolCall } from "../tool.js";
import { ForkServer, type PythonWorker } from "./fork-server.js";
import type { PythonInterpreter } from "./interpreter.js";
import { warnOfReportedFailure } from "./reported-failure.js";

const DEFAULT_TIMEOUT_MS = 3_600_000;
const DRAIN_MS = 2_000;

const schema = z.object({
  code: text.optional(),
  code_b64: z.string().optional(),
  code_base64: z.string().optional(),
  libs: z.union([jsonObject, z.array(anyJson).transform(() => ({}))]).default({}),
  env: jsonObject.default({}),
  cwd: text.optional(),
  deps: z.object({ sys_path: z.array(z.string()).optional(), venv_path: z.string().optional() }).default({}),
  ...timeoutFields,
});

const replySchema = z.object({
  result: anyJson.optional(),
  exit: z.number().optional(),
  error: z
    .object({
      exception: z.string(),
      kind: z.enum(["parse", "schema", "unknown"]),
      message: z.string(),
      traceback: z.string(),
    })
    .optional(),
});

type Fields = z.output<typeof schema>;
type Reply = z.output<typeof replySchema>;

export async function runPython(call: ToolCall, interpreter: () => Promise<PythonInterpreter>): Promise<Outcome> {
  const fields = parseFields(schema, call.fields);
  const request = stringifyJson(await requestOf(call, fields));
  const { workspace } = call;
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "The Python code" };
  const server = await workspace.shared("python", async () =>
    ForkServer.open(...(await Promise.all([workspace.sandbox(), interpreter()]))),
  );
  const taking = server.take();
  const worker = await untilAborted(taking, call.signal).catch((error: unknown) => {
    taking.then((unused) => unused.kill()).catch(() => undefined);
    throw error;
  });
  return withDeadline(deadline, (signal) => converse(call, worker, request, signal)).finally(() => worker.kill());
}

async function converse(call: ToolCall, worker: PythonWorker, request: string, signal: AbortSignal): Promise<Outcome> {
  const output = captureOutput(call, worker);
  const reply = captureReply(call, "The result", worker, worker.channel);
  worker.channel.end(request);
  await untilSettled(signal, () => worker.kill(), drained(worker));
  if (signal.aborted) await Promise.race([worker.exited, sleep(DRAIN_MS, undefined, { ref: false })]);
  signal.throwIfAborted();
  const { stdout, stderr } = output();
  const answered = replySchema.safeParse(parseVerbatim(reply.text()));
  const ended: Reply = answered.data ?? { exit: await untilAborted(worker.exited, signal) };
  if (!ended.exit) warnOfReportedFailure(call, ended.result);
  return outcomeOf(ended, { stdout: textOrBytes(stdout), stderr });
}

/** A worker that crashed may have left a process behind that holds its connections open. */
async function drained(worker: PythonWorker): Promise<void> {
  const closed = (socket: Socket): Promise<unknown> =>
    socket.closed ? Promise.resolve() : new Promise((resolve) => socket.once("close", resolve));
  let waiting = true;
  void worker.exited.then(() => waiting && setTimeout(() => worker.kill(), DRAIN_MS).unref());
  await Promise.all([worker.channel, worker.stdout, worker.stderr].map(closed));
  waiting = false;
}

async function requestOf(call: ToolCall, fields: Fields): Promise<JsonObject> {
  const encoded = fields.code_b64 ?? fields.code_base64;
  const code =
    (await loadScript(call)) ?? (encoded === undefined ? fields.code : decodeProgram("code_b64", encoded)) ?? "";
  return {
    code,
    input: call.input,
    // The context holds every earlier result, which is costly to load and to send.
    context: /\b(context|variables)\b/.test(code) ? await call.context() : null,
    execution_id: call.executionId,
    step: call.step,
    libs: fields.libs,
    env: childVariables(call, fields.env),
    google_key: googleKey(call),
    cwd: fields.cwd ?? null,
    deps: fields.deps,
  };
}

/** Google's clients take a service account's key only as a file. */
function googleKey(call: ToolCall): string | null {
  for (const [, credential] of ownCredentials(call)) {
    const embedded = credentialText(credential, "service_account_json");
    if (embedded !== undefined) return embedded;
    if (credentialText(credential, "type") !== "service_account") continue;
    return credential.value instanceof Secret
      ? credential.value.revealText()
      : stringifyJson(mapValues(keysOf(credential), (secret) => secret.revealJson()));
  }
  return null;
}

function outcomeOf({ result, exit = 0, error }: Reply, printed: Json): Outcome {
  const failed = (kind: FailureKind, code: string, message: string, hint: string): Outcome => ({
    status: "error",
    hard: false,
    error: failure(kind, code, message, hint),
    data: printed,
  });
  if (error) {
    const { exception, kind, message, traceback } = error;
    const hint =
      exception === "ModuleNotFoundError"
        ? "Install it for the interpreter that `engine.python` names."
        : "The traceback is in the step's `stderr`.";
    return { ...failed(kind, `PY_${exception}`, message, hint), facts: { py: { exception, traceback } } };
  }
  if (exit !== 0)
    return failed("unknown", `EXIT_${exit}`, `Python exited with status ${exit}.`, "Its `stderr` may say why.");
  return { status: "success", data: result ?? printed };
}
