import { formatDuration } from "../../core/duration.js";
import { toolError } from "./errors.js";
import type { Reservation } from "./reply-budget.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The reason for aborting a command whose work is no longer wanted, as opposed to one that will be resumed. */
export const UNWANTED = new DOMException("The step was cancelled or ran out of time.", "AbortError");

/** How long a tool gets to stop after its signal fires, before its workspace is closed. */
export const ABORT_GRACE_MS = 5_000;

interface Deadline {
  readonly signal: AbortSignal;
  readonly ms: number;
  readonly what: string;
  readonly code?: string;
  /** The time that it waits for room is keyward's doing, and does not count. */
  readonly reservation?: Pick<Reservation, "waitedMs">;
}

/**
 * Runs `work` with a signal that also fires after `ms`, or when `work` aborts it. Whatever `work` then throws, a time-out is
 * reported as one, and a cancellation as the reason of the outer signal.
 */
export async function withDeadline<T>(
  { signal, ms, what, code = "TIMEOUT", reservation }: Deadline,
  work: (signal: AbortSignal, abort: (reason: Error) => void) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const controller = new AbortController();
  const abort = (reason: Error): void => controller.abort(reason);
  let extendedMs = 0;
  const expire = (): void => {
    const owedMs = (reservation?.waitedMs ?? 0) - extendedMs;
    if (owedMs > 0) {
      extendedMs += owedMs;
      timer = setTimeout(expire, owedMs);
      return;
    }
    const message = `${what} did not finish within ${formatDuration(ms)}.`;
    abort(toolError("timeout", code, message, "Raise the tool's `timeout`, or give it less to do."));
  };
  let timer = setTimeout(expire, Math.min(ms, LONGEST_TIMER_MS));
  try {
    return await untilSettled(signal, () => abort(signal.reason as Error), work(controller.signal, abort));
  } catch (error) {
    controller.signal.throwIfAborted();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** Calls `stop` if the signal fires before `work` settles, and waits for `work` either way. */
export async function untilSettled<T>(signal: AbortSignal, stop: () => void, work: Promise<T>): Promise<T> {
  if (signal.aborted) stop();
  else signal.addEventListener("abort", stop, { once: true });
  try {
    return await work;
  } finally {
    signal.removeEventListener("abort", stop);
  }
}
