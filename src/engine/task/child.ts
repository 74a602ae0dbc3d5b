import { dirname } from "node:path";
import { distinct } from "../../core/collections.js";
import { formatDuration, parseDuration } from "../../core/duration.js";
import { KeywardError } from "../../core/errors.js";
import { derivedId } from "../../core/ids.js";
import { type Json, type JsonObject, isObject, plainNumber } from "../../core/json.js";
import { readSteps } from "../../store/engine/steps.js";
import { Budget } from "../../template/budget.js";
import { isTruthy } from "../../template/values.js";
import { type Failure, failure } from "../machine/outcome.js";
import { isEmpty } from "../machine/outline.js";
import type { ChildRequest, Evaluation, Ref } from "../machine/protocol.js";
import { checkChildInput, registeredAuthors } from "./authors.js";
import { begin } from "./begin.js";
import { endOf } from "./ending.js";
import type { FlowEvaluator } from "./evaluator.js";
import { Execution } from "./execution.js";
import { retryChild } from "./retry/index.js";
import { type SideEffects, keyOf } from "./run-tool.js";
import type { TaskResult } from "./settle.js";
import { type CatalogQuery, sourceOfChild } from "./sources.js";
import type { StoredValue } from "./values.js";

/** `request` is the task's command id, so a task that runs again after a crash finds the same child. */
export async function childOf(parent: Execution, request: Ref): Promise<ChildRequest> {
  const fields = await fieldsOf(parent, request);
  const timeout = plainNumber(fields.timeout ?? undefined);
  const timeoutMs = parseDuration(timeout);
  if (timeout !== undefined && timeoutMs === undefined) {
    throw new KeywardError("invalid_value", "The child's `timeout` is not a duration.", "Write seconds, such as 300.");
  }
  return { executionId: derivedId(keyOf(parent.id, request)), request, detached: isOn(fields.async), timeoutMs };
}

/** The child as a new execution, or undefined if an earlier attempt has started it. */
export async function beginChild(
  parent: Execution,
  { executionId, request }: ChildRequest,
): Promise<Execution | undefined> {
  const { runtime, definition } = parent;
  if (await runtime.executions.find(executionId)) return undefined;
  const limit = runtime.settings.max_child_depth;
  if (definition.depth >= limit) {
    const hint = "Check that no playbook calls itself without end, or raise `engine.max_child_depth`.";
    throw new KeywardError("too_large", `Child playbooks are nested more than ${limit} deep.`, hint);
  }
  const fields = await fieldsOf(parent, request);
  const source = await sourceOfChild(parent, queryOf(fields));
  const { authors = [] } = source;
  const input = await parent.values.get(request);
  if (authors.length > 0) await checkChildInput(parent, authors, input);
  const { inherited } = definition;
  const host =
    source.file === undefined ? inherited.host : { ...inherited.host, playbookDirectory: dirname(source.file) };
  const child = {
    ...source,
    authors: distinct([...authors, ...(await registeredAuthors(parent))]),
    id: executionId,
    parentId: parent.id,
    depth: definition.depth + 1,
    inherited: { ...inherited, host },
  };
  const retried = await retryChild(runtime, child, definition.retry?.children[request] ?? []);
  return (
    retried ??
    begin(runtime, {
      ...child,
      payload: [fields.input, fields.payload].filter(isObject).find((given) => !isEmpty(given)) ?? {},
      secrets: parent.secrets.own,
      payloadLabels: input.labels,
    })
  );
}

export function childTimedOut({ executionId, timeoutMs = 0 }: ChildRequest): Failure {
  const message = `The child execution ${executionId} did not end within ${formatDuration(timeoutMs)}.`;
  return failure("timeout", "CHILD_TIMEOUT", message, "Raise the task's `timeout`, or set `async: true`.");
}

/** How a `playbook` task ended, once its driver has stopped waiting. */
export async function childOutcome(
  evaluator: FlowEvaluator,
  { child, error }: Evaluation & { ask: "child" },
  effects: SideEffects,
): Promise<TaskResult> {
  const parent = evaluator.execution;
  if (error) return { result: evaluator.keep(null), fault: { error, hard: true } };
  const execution = await Execution.open(parent.runtime, child.executionId);
  const { id, definition } = execution;
  if (child.detached) {
    return {
      result: evaluator.keep({ status: "started", execution_id: id, path: definition.playbook.path, async: true }),
    };
  }

  const fields = await fieldsOf(parent, child.request);
  const { status, error: cause } = await endOf(execution);
  const { intact, shown, labels } = await resultOf(execution, fields.result_step ?? fields.return_step);
  const complete = (data: Json): Json =>
    isObject(data) || data === null ? { status, ...data, execution_id: id } : data;
  effects.secretsFound += parent.secrets.keep(execution.secrets.own);
  const result = parent.values.put(evaluator.newRef(), complete(intact), parent.secrets.mask(complete(shown)), labels);
  if (status === "COMPLETED") return { result };

  const where = cause?.step === undefined ? "" : ` in step \`${cause.step}\``;
  const what = status === "CANCELLED" ? "was cancelled" : `failed${where}`;
  const lead = `The child playbook \`${definition.playbook.path}\` ${what}: `;
  // A playbook that calls itself would say this once for each level.
  const message = cause?.message.startsWith(lead) ? cause.message : `${lead}${cause?.message ?? ""}`;
  const reported = failure(cause?.kind ?? "unknown", cause?.code ?? status, message, cause?.hint);
  return { result, fault: { error: { ...reported, details: { execution_id: id } }, hard: isOn(fields.return_result) } };
}

/** The data of the step named, else of the last step that returned any. */
async function resultOf({ rows, values }: Execution, named: Json | undefined): Promise<StoredValue> {
  const steps = (await readSteps(rows)).reverse();
  for (const step of [...steps.filter(({ name }) => name === named), ...steps]) {
    const value = await values.get(step.result);
    if (value.intact !== null) return value;
  }
  return values.get(undefined);
}

function queryOf({ path, catalog_id: catalogId, version }: JsonObject): CatalogQuery {
  const isId = typeof catalogId === "string" || typeof catalogId === "number" || typeof catalogId === "bigint";
  if (isId && catalogId !== "") return { catalogId: String(catalogId) };
  const number =
    version === undefined || version === null || version === "latest" ? undefined : Number(plainNumber(version));
  if (typeof path === "string" && path !== "" && (number === undefined || Number.isInteger(number))) {
    return { path, version: number };
  }
  const hint = "Give the `path` of a playbook, with a whole number as its `version` if it needs one.";
  throw new KeywardError("invalid_value", "The `playbook` task does not name a playbook.", hint);
}

async function fieldsOf({ values }: Execution, request: Ref): Promise<JsonObject> {
  return (await values.get(request)).intact as JsonObject;
}

function isOn(flag: Json | undefined): boolean {
  return isTruthy(flag, new Budget());
}
