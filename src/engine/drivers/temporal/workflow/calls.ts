import {
  ActivityFailure,
  type ActivityOptions,
  TimeoutFailure,
  scheduleActivity,
  scheduleLocalActivity,
} from "@temporalio/workflow";
import type { CommandReply } from "../../../machine/protocol.js";
import {
  type Activities,
  type ArgumentOf,
  type SentJob,
  type Packed,
  type ResultOf,
  type WorkflowSettings,
  pack,
  unpack,
} from "../protocol.js";

/** An activity fails only when its worker or the store does, so it is tried until it succeeds. */
const retry = { initialInterval: 200, maximumInterval: 5_000 };

/** Tools and steps have their own time limits, and heartbeats show a dead worker. */
export const FOR_EVER_MS = 10 * 365 * 86_400_000;
const LONGEST_EVALUATION_MS = 600_000;

/** Without it, an activity waits for any worker of the execution's home region. */
export type ActivityQueue = Pick<ActivityOptions, "taskQueue" | "scheduleToStartTimeout">;

export async function call<Name extends keyof Activities>(
  { executionId, lease }: WorkflowSettings,
  name: Name,
  argument: ArgumentOf<Name>,
  destination?: ActivityQueue,
): Promise<ResultOf<Name>> {
  const options: ActivityOptions = {
    ...destination,
    retry,
    startToCloseTimeout: FOR_EVER_MS,
    heartbeatTimeout: lease,
    // A worker can tell a cancel from a lost connection only while the history is open.
    cancellationType: "WAIT_CANCELLATION_COMPLETED",
  };
  return unpack(await scheduleActivity<Packed<ResultOf<Name>>>(name, [pack([executionId, argument])], options));
}

export async function evaluate({ executionId }: WorkflowSettings, job: SentJob): Promise<CommandReply> {
  const options = { retry, startToCloseTimeout: LONGEST_EVALUATION_MS };
  return unpack(await scheduleLocalActivity<Packed<CommandReply>>("evaluate", [pack([executionId, job])], options));
}

/** For `catch`: gives undefined when no worker took the activity in time. */
export function unlessUntaken(error: unknown): undefined {
  if (error instanceof ActivityFailure && error.cause instanceof TimeoutFailure) return undefined;
  throw error;
}
