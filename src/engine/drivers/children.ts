import { isConflict } from "../../store/statements.js";
import type { Failure } from "../machine/outcome.js";
import type { ChildRequest, End } from "../machine/protocol.js";
import { beginChild, childTimedOut } from "../task/child.js";
import { faultOf, throwIfInterrupted } from "../task/evaluator.js";
import type { Execution } from "../task/execution.js";
import { type Driver, TooManyExecutions } from "./driver.js";

// What a parent does to its children, under any driver. Each of these is safe to repeat.

/** Gives the reason why it cannot start. */
export async function startChild(
  driver: Driver,
  parent: Execution,
  child: ChildRequest,
  signal?: AbortSignal,
): Promise<Failure | undefined> {
  try {
    const created = await beginChild(parent, child);
    if (created && !signal?.aborted) await driver.start(created);
  } catch (error) {
    if (!(error instanceof TooManyExecutions)) throwIfInterrupted(error);
    // Another attempt may have just created it. A retry of a child is also refused with a conflict.
    const exists = isConflict(error) && (await parent.runtime.executions.has(child.executionId));
    if (!exists) return faultOf(parent, error).error;
  }
  return undefined;
}

/** Cancels a child that is out of time, and gives the error. One that has ended meanwhile keeps its work. */
export async function expireChild(
  driver: Driver,
  parent: Execution,
  child: ChildRequest,
): Promise<Failure | undefined> {
  if ((await parent.runtime.executions.find(child.executionId))?.status !== "RUNNING") return undefined;
  await driver.cancel(child.executionId, "It ran out of the time that its parent gave it.");
  return childTimedOut(child);
}

export function abandonChild(driver: Driver, { executionId }: ChildRequest): Promise<void> {
  return driver.cancel(executionId, "Its parent stopped waiting for it.");
}

/** Cancels the children too. The process that asked may have died, and cannot know of children that began later. */
export async function passOnCancel(driver: Driver, { id, runtime }: Execution, { status, error }: End): Promise<void> {
  if (!error || (status !== "CANCELLED" && error.code !== "PROCESS_CRASHED")) return;
  for (const each of await runtime.executions.unfinishedDescendants(id)) await driver.cancel(each, error.message);
}
