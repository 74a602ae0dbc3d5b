import type { V1ContainerStateTerminated, V1Pod } from "@kubernetes/client-node";
import { type Failure, type Outcome, failure } from "../../machine/outcome.js";
import { ToolError } from "../errors.js";
import type { ToolCall } from "../tool.js";
import type { Job } from "./job.js";
import { CONTAINER } from "./manifests.js";
import type { EndedJob } from "./watch.js";

const MOST_LINES = 10_000;
const MOST_BYTES = 4 * 2 ** 20;

type Exit = V1ContainerStateTerminated | undefined;

export async function outcomeOf(call: ToolCall, job: Job, ended: EndedJob): Promise<Outcome> {
  const { state, condition, pod } = ended;
  const container = pod?.status?.containerStatuses?.find(({ name }) => name === CONTAINER);
  const exit = container?.state?.terminated ?? container?.lastState?.terminated;
  const log = await logOf(call, job, pod);
  call.output("stdout", Buffer.from(log.output));
  const { startTime, succeeded = 0, failed = 0 } = state.status ?? {};
  const { lastTransitionTime: endTime } = condition;
  const data = {
    status: condition.type === "Complete" ? "completed" : "failed",
    job_name: job.name,
    job_uid: state.metadata?.uid ?? null,
    namespace: job.namespace,
    labels: state.metadata?.labels ?? {},
    pod_name: pod?.metadata?.name ?? null,
    exit_code: exit?.exitCode ?? null,
    execution_time: startTime && endTime ? (endTime.getTime() - startTime.getTime()) / 1_000 : null,
    succeeded,
    failed,
    ...log,
  };
  if (condition.type === "Complete") return { status: "success", data };
  const error = failureOf(ended, exit);
  return { status: "error", hard: !/^(EXIT_|OOM_KILLED)/.test(error.code), error, data };
}

function failureOf({ condition, pod }: EndedJob, exit: Exit): Failure {
  if (condition.reason === "DeadlineExceeded") {
    return failure("timeout", "TIMEOUT", "The Job passed its deadline.", "Raise the tool's `timeout`.");
  }
  if (exit?.reason === "OOMKilled") {
    return failure("unknown", "OOM_KILLED", "The container ran out of memory.", "Raise `resources.limits.memory`.");
  }
  if (exit?.reason === "StartError") {
    // The runtime's message quotes the command, and is masked like any other.
    const message = `The container could not start: ${exit.message ?? "no details"}.`;
    return failure("unknown", "POD_NOT_STARTED", message, "Check that the image has the step's `command`.");
  }
  const evicted = pod?.status?.reason === undefined ? undefined : pod.status;
  if (exit?.exitCode && !evicted) {
    const message = `The container exited with status ${exit.exitCode}.`;
    return failure("unknown", `EXIT_${exit.exitCode}`, message, "Its `output` may say why.");
  }
  const { reason = "no reason", message = "no details" } = evicted ?? condition;
  const text = `The Job failed (${reason}): ${message.replace(/\.$/, "")}.`;
  return failure("unknown", "JOB_FAILED", text, "Look at it with `kubectl describe job`.");
}

/** The Job's work is done, so a log that is too long or cannot be had does not fail the step. */
async function logOf(
  call: ToolCall,
  job: Job,
  pod: V1Pod | undefined,
): Promise<{ output: string; output_truncated: boolean }> {
  if (!pod) return { output: "", output_truncated: true };
  const most = Math.min(MOST_BYTES, call.workspace.settings.tool_limits.output_bytes);
  try {
    const text = await job.log(pod, { tailLines: MOST_LINES + 1, limitBytes: most + 1 }, call.signal);
    // A line that the limit cut may end in the first half of a secret, which the masker would not know.
    const whole = Buffer.byteLength(text) > most ? text.slice(0, text.slice(0, -1).lastIndexOf("\n") + 1) : text;
    const lines = whole.split(/(?<=\n)/);
    const output = lines.slice(-MOST_LINES).join("");
    return { output, output_truncated: output !== text };
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    call.emit("warning", { message: error.message, hint: "The step's `output` is empty." });
    return { output: "", output_truncated: true };
  }
}
