import { describe, expect, test } from "vitest";
import { retry } from "../../src/core/retry.js";

const always = () => true;

function failing(times: number) {
  const calls: number[] = [];
  const work = (attempt: number) => {
    calls.push(performance.now());
    if (attempt <= times) throw new Error(`failure ${attempt}`);
    return attempt;
  };
  return { calls, work };
}

describe("retry", () => {
  test("returns the first success", async () => {
    expect(await retry(failing(2).work, { retryIf: always })).toBe(3);
  });

  test("throws the last error when the attempts are used up, or the error is final", async () => {
    await expect(retry(failing(9).work, { retryIf: always, attempts: 3 })).rejects.toThrow("failure 3");
    await expect(retry(failing(9).work, { retryIf: (_, attempt) => attempt < 2 })).rejects.toThrow("failure 2");
  });

  test("waits as long as the server asks, and gives up at once when that passes the deadline", async () => {
    const { calls, work } = failing(1);
    await retry(work, { retryIf: always, retryAfterMs: () => 30 });
    expect(calls[1]! - calls[0]!).toBeGreaterThanOrEqual(28);
    const late = retry(failing(1).work, { retryIf: always, withinMs: 60_000, retryAfterMs: () => 61_000 });
    await expect(late).rejects.toThrow("failure 1");
  });

  test("a signal ends the pause", async () => {
    const options = { retryIf: always, pauseMs: 60_000, signal: AbortSignal.timeout(1) };
    await expect(retry(failing(1).work, options)).rejects.toMatchObject({ name: "AbortError" });
  });
});
