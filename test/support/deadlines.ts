import { onTestFinished, vi } from "vitest";
import { type Handler, startHttp } from "./http.js";

/** Until the test ends, a deadline of exactly `ms` has passed as soon as it is set. */
export function hurry(ms: number) {
  const timeout = AbortSignal.timeout.bind(AbortSignal);
  const passed = AbortSignal.abort(new DOMException("The deadline has passed.", "TimeoutError"));
  const spy = vi.spyOn(AbortSignal, "timeout").mockImplementation((asked) => (asked === ms ? passed : timeout(asked)));
  onTestFinished(() => spy.mockRestore());
}

/** Gives the URL of a server that takes `ms` to answer. Until the test ends, deadlines pass by its time alone. */
export async function startSlowHttp(ms: number, answer: Handler) {
  const passing: AbortController[] = [];
  const spy = vi.spyOn(AbortSignal, "timeout").mockImplementation((asked) => {
    const deadline = new AbortController();
    if (asked <= ms) passing.push(deadline);
    return deadline.signal;
  });
  const server = await startHttp((request, response) => {
    for (const deadline of passing) deadline.abort(new DOMException("The deadline has passed.", "TimeoutError"));
    return answer(request, response);
  });
  onTestFinished(() => (spy.mockRestore(), server.stop()));
  return server.url;
}

/** Until the test ends, notes the timers that are set, so that a test can let their time pass. */
export function watchTimers() {
  const [set, cleared] = [vi.spyOn(globalThis, "setTimeout"), vi.spyOn(globalThis, "clearTimeout")];
  onTestFinished(() => [set, cleared].forEach((spy) => spy.mockRestore()));
  /** Those that have not been cleared, and whose delay is in this range. */
  const pending = (fromMs: number, toMs = fromMs) =>
    set.mock.calls.flatMap(([run, ms = 0], at) => {
      const timer = set.mock.results[at].value;
      const isCleared = cleared.mock.calls.some(([other]) => other === timer);
      return ms >= fromMs && ms <= toMs && !isCleared ? [{ timer, run }] : [];
    });
  /** Runs them now, and gives their number. */
  const fire = (fromMs: number, toMs = fromMs) =>
    pending(fromMs, toMs).map(({ timer, run }) => (clearTimeout(timer), run())).length;
  return { pending, fire };
}
