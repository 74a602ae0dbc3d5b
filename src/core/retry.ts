import { setTimeout as sleep } from "node:timers/promises";

export interface RetryOptions {
  /** Whether another attempt may succeed. `attempt` counts from 1. */
  readonly retryIf: (error: unknown, attempt: number) => boolean;
  /** Including the first. Default: no limit. */
  readonly attempts?: number;
  /** No attempt starts later than this after the first. Default: no limit. */
  readonly withinMs?: number;
  /** The first pause, which doubles up to `maxPauseMs`. Default: none. */
  readonly pauseMs?: number;
  /** Default: `pauseMs`. */
  readonly maxPauseMs?: number;
  /** Added to the pause, for a server's Retry-After. */
  readonly retryAfterMs?: (error: unknown) => number | undefined;
  /** Ends a pause, which then throws an `AbortError`. */
  readonly signal?: AbortSignal;
}

/** Runs `work` until it succeeds. When no further attempt is allowed, throws the last error. */
export async function retry<T>(work: (attempt: number) => T | Promise<T>, options: RetryOptions): Promise<T> {
  const { retryIf, attempts = Infinity, withinMs = Infinity, pauseMs = 0, maxPauseMs = pauseMs, signal } = options;
  const deadline = performance.now() + withinMs;
  for (let attempt = 1, ceiling = pauseMs; ; attempt++, ceiling = Math.min(ceiling * 2, maxPauseMs)) {
    try {
      return await work(attempt);
    } catch (error) {
      if (!retryIf(error, attempt) || attempt >= attempts) throw error;
      // Between half and all of the ceiling, so that callers that failed together do not retry together.
      const pause = (options.retryAfterMs?.(error) ?? 0) + (ceiling * (1 + Math.random())) / 2;
      if (performance.now() + pause >= deadline) throw error;
      if (pause > 0) await sleep(pause, undefined, { signal });
    }
  }
}
