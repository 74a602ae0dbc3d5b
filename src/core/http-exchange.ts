import type { Dispatcher } from "undici";
import { KeywardError, systemCode } from "./errors.js";
import { readAtMost } from "./streams.js";

export interface Exchange {
  readonly url: URL;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
  readonly dispatcher: Dispatcher;
  /** For the whole exchange, from connecting to the reply's last byte. */
  readonly timeoutMs: number;
  readonly maxBytes: number;
}

/**
 * One request with a small reply, with no redirect and no retry.
 * `fail` makes the error from a phrase such as "did not answer in time", which quotes nothing.
 */
export async function exchange(
  { url, method, headers, body, dispatcher, timeoutMs, maxBytes }: Exchange,
  fail: (why: string) => KeywardError,
): Promise<{ status: number; text: string }> {
  const signal = AbortSignal.timeout(Math.ceil(timeoutMs));
  const send = async (): Promise<{ status: number; text: string }> => {
    const path = url.pathname + url.search;
    const reply = await dispatcher.request({ origin: url.origin, path, method, headers, body, signal });
    const bytes = await readAtMost(reply.body, maxBytes);
    if (!bytes) throw fail(`answered with more than ${maxBytes} bytes`);
    return { status: reply.statusCode, text: bytes.toString() };
  };
  try {
    // undici does not heed the signal while it connects.
    return await untilAborted(send(), signal);
  } catch (error) {
    if (error instanceof KeywardError) throw error;
    throw fail(
      signal.aborted ? "did not answer in time" : `could not be reached (${systemCode(error) ?? "no reason"})`,
    );
  }
}

/** Stops waiting when the signal fires. The work goes on, and its result is dropped. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
