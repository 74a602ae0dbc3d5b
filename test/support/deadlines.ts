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
