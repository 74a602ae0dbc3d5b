import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../core/duration.js";
import { ProviderFailure, asFailure, isFailure } from "../failure.js";

export interface RetryPolicy {
  /** For all attempts together, in milliseconds. */
  readonly timeout: number;
  readonly attempts: number;
}

export const DEFAULT_RETRY_POLICY: RetryPolicy = { timeout: 10_000, attempts: 4 };

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2_000;

type Work<T> = (signal: AbortSignal) => Promise<T>;

/** Runs `work` until it succeeds, fails for good or runs out of time. Whatever it throws, this throws a coded error. */
export async function withRetry<T>(action: string, patience: RetryPolicy, work: Work<T>): Promise<T> {
  try {
    return await withDeadline(patience.timeout, (signal) => retry(patience, work, signal));
  } catch (error) {
    const failure = asFailure(error);
    throw failure instanceof ProviderFailure ? failure.toError(action) : failure.at(action);
  }
}

/** Ends on time even when `work` ignores its signal, as some SDKs do. */
export async function withDeadline<T>(timeout: number, work: Work<T>): Promise<T> {
  const controller = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(new ProviderFailure("transient", `it did not answer within ${formatDuration(timeout)}`));
      controller.abort();
    }, timeout);
  });
  try {
    return await Promise.race([late, work(controller.signal)]);
  } finally {
    clearTimeout(timer);
  }
}

async function retry<T>({ timeout, attempts }: RetryPolicy, work: Work<T>, signal: AbortSignal): Promise<T> {
  const deadline = performance.now() + timeout;
  for (let attempt = 1; ; attempt++) {
    try {
      return await work(signal);
    } catch (error) {
      const failure = asFailure(error);
      if (!isFailure(failure, "transient") || attempt >= attempts) throw failure;
      const pause = (failure.advice.retryAfterMs ?? 0) + jitteredPause(attempt);
      if (performance.now() + pause >= deadline) throw failure;
      await sleep(pause, undefined, { signal });
    }
  }
}

/** Random, so that callers throttled together do not come back together. */
function jitteredPause(attempt: number): number {
  const ceiling = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (attempt - 1));
  return (ceiling * (1 + Math.random())) / 2;
}
