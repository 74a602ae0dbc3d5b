import type { JsonObject } from "../../core/json.js";
import type { Ref, CallTrace } from "../machine/protocol.js";
import type { Task } from "../playbook/model.js";
import { authorsOf } from "./authors.js";
import { checkpointFor } from "./checkpoint.js";
import type { StoredLabel } from "./data-labels.js";
import type { FlowEvaluator } from "./evaluator.js";
import { usesFiles } from "./files/work-directory.js";
import type { TaskLog } from "./log.js";
import { resultsFor } from "./result-refs.js";
import { type ScopeContext, loadAll, loadScope, loopNames, notingLabels, workloadOf } from "./scope.js";
import type { TaskResult } from "./settle.js";

const MOST_NOTES = 1_000;
/** These send what they are given to a service or database. */
const OUTBOUND_KINDS = "duckdb ducklake gateway gcs generate http nats postgres snowflake transfer".split(" ");

export interface ToolRun {
  /** The command's id, under which the result is stored. */
  readonly id: Ref;
  /** The id of the failed attempt whose idempotency key it has. */
  readonly repeats?: string;
  readonly step: string;
  readonly task: Task;
  readonly stepInput: JsonObject;
  readonly from: ScopeContext;
  readonly signal: AbortSignal;
  readonly log: TaskLog;
}

/** What a command leaves besides its reply. It fills up as the command runs, so a failure loses none of it. */
export interface SideEffects {
  readonly entries: CallTrace["entries"][number][];
  readonly notes: CallTrace["notes"][number][];
  readonly afterJournal: (() => Promise<void>)[];
  secretsFound: number;
}

export function keyOf(executionId: string, commandId: string): string {
  return `${executionId}.${commandId}`;
}

/** Calls a tool with the starter's current grants, and stores its result beside the masked view. */
export function runTool(evaluator: FlowEvaluator, run: ToolRun, effects: SideEffects): Promise<TaskResult> {
  const { id, workspace } = evaluator.execution;
  // Only once the result counts in its place.
  return callAndStore(evaluator, run, effects).finally(() => workspace.holding(keyOf(id, run.id)).release());
}

async function callAndStore(evaluator: FlowEvaluator, run: ToolRun, effects: SideEffects): Promise<TaskResult> {
  const { execution } = evaluator;
  const { runtime, definition, values, secrets } = execution;
  const { id, step, task, stepInput, signal, log } = run;
  const storedLabels: StoredLabel[] = [];
  const from = notingLabels({ ...run.from, outbound: OUTBOUND_KINDS.includes(task.kind) }, storedLabels);
  const { items, args } = from.locals;
  if (usesFiles(task)) await execution.workDirectory.prepare();
  const caller = runtime.callerOf(definition.inherited.starter);
  const { outcome, maskedData, labels, foundSecrets, used, request } = await runtime.callTool({
    executionId: execution.id,
    step,
    task,
    stepInput,
    signal,
    key: keyOf(execution.id, id),
    idempotencyKey: keyOf(execution.id, run.repeats ?? id),
    recordedAt: definition.recordedAt,
    workspace: execution.workspace,
    inputValues: { ...(await loadAll(from.execution, args)), ...(await loopNames(from.execution, items, "input")) },
    caller,
    earlierStarters: definition.inherited.earlierStarters?.map((starter) => runtime.callerOf(starter)),
    authors: await authorsOf(execution, caller.region),
    entries: execution.entries,
    workload: await workloadOf(execution),
    fixtures: definition.inherited.fixtures,
    knownSecrets: secrets,
    storedLabels,
    history: execution.callHistory,
    noteHandedToCode: (handed) => execution.workDirectory.noteHandedToCode(handed),
    results: resultsFor(execution.id, values, () => evaluator.newRef(), definition.retry?.earlier),
    checkpoint: checkpointFor(execution, id),
    onUndefined: evaluator.undefinedPolicy(from),
    lenient: definition.policy.lenient,
    scope: (needs) => loadScope(from, needs),
    afterJournal: (action) => effects.afterJournal.push(action),
    output(stream, chunk) {
      log.write(stream, chunk);
      runtime.output(execution.id, step, stream, chunk);
    },
    emit(type, context) {
      if (effects.notes.length < MOST_NOTES) effects.notes.push({ type, context: evaluator.keep(context) });
    },
  });
  signal.throwIfAborted();
  if (usesFiles(task)) execution.workDirectory.id.noteFiles();
  if (outcome.status === "error")
    log.noteExchange(request, outcome.facts?.http === undefined ? null : (maskedData ?? outcome.data));

  effects.entries.push(...used.map(({ name, requestId, outcome }) => ({ name, request_id: requestId, outcome })));
  effects.secretsFound += secrets.keep(foundSecrets);
  values.put(id, outcome.data, maskedData, labels);
  values.countUntilStored(id);
  return {
    result: id,
    fault: outcome.status === "error" ? { error: outcome.error, hard: outcome.hard } : undefined,
    facts: outcome.facts,
  };
}
