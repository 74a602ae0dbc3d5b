import { formatDuration } from "../../core/duration.js";
import { untilAborted } from "../../core/http-exchange.js";
import { retry } from "../../core/retry.js";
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
export async function withRetry<T>(action: string, { timeout, attempts }: RetryPolicy, work: Work<T>): Promise<T> {
  try {
    return await withDeadline(timeout, (signal) =>
      retry(() => work(signal), {
        retryIf: (error) => isFailure(asFailure(error), "transient"),
        retryAfterMs: (error) => (error instanceof ProviderFailure ? error.advice.retryAfterMs : undefined),
        attempts,
        withinMs: timeout,
        pauseMs: FIRST_PAUSE_MS,
        maxPauseMs: LONGEST_PAUSE_MS,
        signal,
      }),
    );
  } catch (error) {
    const failure = asFailure(error);
    throw failure instanceof ProviderFailure ? failure.toError(action) : failure.at(action);
  }
}

/** Ends on time even when `work` ignores its signal, as some SDKs do. */
export async function withDeadline<T>(timeout: number, work: Work<T>): Promise<T> {
  const controller = new AbortController();
  const timer = setTimeout(() => {
    controller.abort(new ProviderFailure("transient", `it did not answer within ${formatDuration(timeout)}`));
  }, timeout);
  try {
    return await untilAborted(work(controller.signal), controller.signal);
  } finally {
    clearTimeout(timer);
  }
}
