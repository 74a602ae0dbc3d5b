import { derivedId } from "../../../core/ids.js";
import type { ExecutionRow } from "../../../store/engine/executions.js";
import { at } from "../../machine/outline.js";
import type { Playbook, Task } from "../../playbook/model.js";
import type { RetryOrigin } from "../definition.js";
import { Execution } from "../execution.js";
import { keyOf } from "../run-tool.js";
import type { Runtime } from "../runtime.js";
import { type Correction, contradiction, firstMentioned, isSame } from "./correction.js";
import { didWork } from "./failures.js";
import { readHistory } from "./history.js";

/** They say how the parent waits for the child and reads its result, and change nothing that the child does. */
const PARENTS_FIELDS = ["timeout", "return_result", "result_step", "return_step"];

/**
 * A child that a task left unfinished is retried too. If the correction asks something else of it, it starts afresh,
 * which is refused once it has done work.
 */
export async function unfinishedChildren(
  { id: parentId, runtime, definition }: Execution,
  corrected: Playbook,
  { position, changedNames }: Correction,
): Promise<RetryOrigin["children"]> {
  const known = definition.retry?.children ?? {};
  const children: Record<string, string[]> = {};
  for (const { step, bodies } of position.unfinished) {
    const [before = [], after = []] = [definition.playbook, corrected].map(
      ({ steps }) => steps.find(({ name }) => name === step)?.body.tasks,
    );
    for (const { id, task, taskRuns } of bodies) {
      if (before[task]?.kind !== "playbook") continue;
      const [last, next] = [`${id}.t${taskRuns}`, `${id}.t${taskRuns + 1}`];
      // An earlier retry may have stopped before it reached the task, or before the task began its child.
      const candidates = [...(known[next] ?? []), derivedId(keyOf(parentId, last)), ...(known[last] ?? [])];
      const asked = requestOf(at(before, task));
      if (isSame(asked, requestOf(at(after, task))) && firstMentioned(asked, changedNames) === undefined) {
        children[next] = candidates;
        continue;
      }
      const child = await latestAttempt(runtime, candidates);
      if (child && (await hasDoneWork(runtime, child))) {
        throw contradiction(
          `changes what the step \`${step}\` asks of its child ${child.id}, which has already done work`,
          "Undo that change, or add `--restart` to run the child from its start.",
        );
      }
    }
  }
  return children;
}

/** The first of `candidates` that exists, or the latest retry of that. */
export async function latestAttempt(
  { executions }: Runtime,
  candidates: readonly string[],
): Promise<ExecutionRow | undefined> {
  let row: ExecutionRow | undefined;
  for (const id of candidates) row ??= await executions.find(id);
  return row && executions.latestRetry(row);
}

function requestOf({ kind, fields, input }: Task): unknown[] {
  return [kind, Object.fromEntries(Object.entries(fields).filter(([key]) => !PARENTS_FIELDS.includes(key))), input];
}

async function hasDoneWork(runtime: Runtime, { id, status, retry_of: earlier }: ExecutionRow): Promise<boolean> {
  if (status === "RUNNING") return true;
  const child = await Execution.open(runtime, id);
  const history = await readHistory(child);
  if (history.changes.some((run) => run.of === "step" && didWork(child.definition.playbook, history, run))) return true;
  for (const grandchild of await runtime.executions.list({ parentId: id, limit: Number.MAX_SAFE_INTEGER, offset: 0 })) {
    if (await hasDoneWork(runtime, grandchild)) return true;
  }
  if (earlier === null) return false;
  const row = await runtime.executions.find(earlier);
  return !row || hasDoneWork(runtime, row);
}
