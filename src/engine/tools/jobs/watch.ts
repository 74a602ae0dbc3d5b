import { setTimeout as sleep } from "node:timers/promises";
import type { V1Job, V1JobCondition, V1Pod } from "@kubernetes/client-node";
import { ToolError, toolError } from "../errors.js";
import type { ToolCall } from "../tool.js";
import type { Job } from "./job.js";
import { type PendingReason, obstacleIn, reportsOf } from "./pending-reasons.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2_000;

export interface Ended {
  readonly state: V1Job;
  readonly verdict: V1JobCondition;
  readonly pod: V1Pod | undefined;
}

/** Polls a Job. While the API server is away the Job goes on, and so does the wait for it. */
export class JobWatch {
  #blocked: { readonly obstacle: PendingReason; readonly since: number } | undefined;
  #outage: ToolError | undefined;

  constructor(
    private readonly call: ToolCall,
    private readonly job: Job,
    private readonly startTimeoutMs: number,
  ) {}

  async untilEnded(signal: AbortSignal): Promise<Ended> {
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 1.5, LONGEST_PAUSE_MS)) {
      await sleep(pause, undefined, { signal });
      this.#outage = undefined;
      const ended = await this.#look(signal).catch((error: unknown) => {
        if (signal.aborted || !(error instanceof ToolError) || !error.failure.retryable) throw error;
        this.#outage = error;
      });
      if (ended) return ended;
    }
  }

  /** A time-out says what the Job was held up by. */
  explained(error: unknown): unknown {
    const cause = this.#outage?.failure ?? this.#blocked?.obstacle.failure;
    if (!cause || !(error instanceof ToolError) || error.failure.code !== "TIMEOUT") return error;
    return toolError("timeout", "TIMEOUT", `${error.message} ${cause.message}`, cause.hint);
  }

  async #look(signal: AbortSignal): Promise<Ended | undefined> {
    const { job } = this;
    const state = await job.read(signal);
    if (!state) throw jobDeleted(job);
    const pod = await job.newestPod(state, signal);
    const verdict = state.status?.conditions?.find(
      ({ type, status }) => status === "True" && (type === "Complete" || type === "Failed"),
    );
    if (verdict) return { state, verdict, pod };
    this.#note(await this.#obstacle(state, pod, signal));
    return undefined;
  }

  /** That a pod could not be made, or a volume mounted, is told only in events. */
  async #obstacle(state: V1Job, pod: V1Pod | undefined, signal: AbortSignal): Promise<PendingReason | undefined> {
    if (pod && pod.status?.phase !== "Pending") return undefined;
    return (
      (pod && obstacleIn(reportsOf(pod))) ?? obstacleIn([(await this.job.latestEvent(pod ?? state, signal)) ?? {}])
    );
  }

  #note(obstacle: PendingReason | undefined): void {
    const before = this.#blocked;
    this.#blocked = obstacle && { obstacle, since: before?.since ?? performance.now() };
    if (!this.#blocked) return;
    const { failure, final } = this.#blocked.obstacle;
    if (final || performance.now() - this.#blocked.since >= this.startTimeoutMs) throw new ToolError(failure);
    if (!before) this.call.emit("warning", { message: failure.message, hint: failure.hint ?? "" });
  }
}

export function jobDeleted({ name, namespace }: Job): ToolError {
  const message = `The Job ${name} was deleted from \`${namespace}\` before it ended.`;
  return toolError("unknown", "JOB_DELETED", message, "The cluster's audit log says by whom.");
}
