import { setTimeout as sleep } from "node:timers/promises";
import type { V1Job, V1JobCondition, V1Pod } from "@kubernetes/client-node";
import { ToolError, toolError } from "../errors.js";
import type { ToolCall } from "../tool.js";
import type { Job } from "./job.js";
import { type PendingReason, pendingReasonIn, reportsOf } from "./pending-reasons.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2_000;

export interface EndedJob {
  readonly state: V1Job;
  readonly condition: V1JobCondition;
  readonly pod: V1Pod | undefined;
}

/** Polls a Job, and keeps polling while the API server is unreachable. */
export class JobWatch {
  #blocked: { readonly reason: PendingReason; readonly since: number } | undefined;
  #outage: ToolError | undefined;

  constructor(
    private readonly call: ToolCall,
    private readonly job: Job,
    private readonly startTimeoutMs: number,
  ) {}

  async untilEnded(signal: AbortSignal): Promise<EndedJob> {
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 1.5, LONGEST_PAUSE_MS)) {
      await sleep(pause, undefined, { signal });
      this.#outage = undefined;
      const ended = await this.#poll(signal).catch((error: unknown) => {
        if (signal.aborted || !(error instanceof ToolError) || !error.failure.retryable) throw error;
        this.#outage = error;
      });
      if (ended) return ended;
    }
  }

  /** Adds to a time-out the reason that the Job did not start or could not be polled. */
  withCause(error: unknown): unknown {
    const cause = this.#outage?.failure ?? this.#blocked?.reason.failure;
    if (!cause || !(error instanceof ToolError) || error.failure.code !== "TIMEOUT") return error;
    return toolError("timeout", "TIMEOUT", `${error.message} ${cause.message}`, cause.hint);
  }

  async #poll(signal: AbortSignal): Promise<EndedJob | undefined> {
    const { job } = this;
    const state = await job.read(signal);
    if (!state) throw jobDeleted(job);
    const pod = await job.newestPod(state, signal);
    const condition = state.status?.conditions?.find(
      ({ type, status }) => status === "True" && (type === "Complete" || type === "Failed"),
    );
    if (condition) return { state, condition, pod };
    this.#checkPending(await this.#pendingReason(state, pod, signal));
    return undefined;
  }

  /** Only events report that a pod could not be created or a volume mounted. */
  async #pendingReason(state: V1Job, pod: V1Pod | undefined, signal: AbortSignal): Promise<PendingReason | undefined> {
    if (pod && pod.status?.phase !== "Pending") return undefined;
    return (
      (pod && pendingReasonIn(reportsOf(pod))) ??
      pendingReasonIn([(await this.job.latestEvent(pod ?? state, signal)) ?? {}])
    );
  }

  #checkPending(reason: PendingReason | undefined): void {
    const before = this.#blocked;
    this.#blocked = reason && { reason, since: before?.since ?? performance.now() };
    if (!this.#blocked) return;
    const { failure, final } = this.#blocked.reason;
    if (final || performance.now() - this.#blocked.since >= this.startTimeoutMs) throw new ToolError(failure);
    if (!before) this.call.emit("warning", { message: failure.message, hint: failure.hint ?? "" });
  }
}

export function jobDeleted({ name, namespace }: Job): ToolError {
  const message = `The Job ${name} was deleted from \`${namespace}\` before it ended.`;
  return toolError("unknown", "JOB_DELETED", message, "The cluster's audit log says by whom.");
}
