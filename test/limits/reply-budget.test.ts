import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { ReplyBudget } from "../../src/engine/tools/reply-budget.js";
import { testEngine } from "../engine/support.js";
import { startHttp } from "../support/http.js";

const MIB = 2 ** 20;

test("readers wait once the budget is passed, one goes on, and a small reply never waits", async () => {
  const budget = new ReplyBudget(2 * MIB);
  const [first, second, small] = [1, 2, 3].map(() => budget.reserve("1"));
  expect([first.add(MIB), second.add(MIB), first.add(1)]).toEqual([undefined, undefined, undefined]);
  const resumed = vi.fn();
  void second.add(1)?.then(resumed);
  expect(small.add(64 * 2 ** 10)).toBeUndefined();
  const stored = budget.holdUntilStored(3 * MIB);
  first.release();
  await nextTurn();
  expect(resumed).not.toHaveBeenCalled();
  stored();
  await expect.poll(() => resumed).toHaveBeenCalled();
});

test("a reader is refused after a minute in which no reply ended", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const budget = new ReplyBudget(MIB);
  void budget.reserve("1").add(2 * MIB);
  const refused = vi.fn();
  budget.reserve("2").add(MIB)?.catch(refused);
  await vi.advanceTimersByTimeAsync(59_999);
  expect(refused).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1);
  expect(refused).toHaveBeenCalledWith(expect.objectContaining({ code: "overloaded" }));
});

test("calls of every kind that wait for room get their whole replies", async () => {
  await using api = await startHttp((_, response) => void response.end("x".repeat(MIB)));
  const { run } = await testEngine({
    engine: { sandbox: "off", tool_limits: { buffered_bytes: 1 }, network: { allow: ["127.0.0.1"] } },
    env: { PATH: process.env.PATH! },
  });
  const result = await run(`
workflow:
  - step: start
    loop: { in: "{{ 3 }}", iterator: n, spec: { mode: parallel } }
    tool:
      - { name: a, kind: http, url: "${api.url}" }
      - { name: b, kind: shell, command: "head -c 300000 /dev/zero | tr '\\\\0' x" }
      - { name: c, kind: python, code: "print('x' * 299_999); result = {'text': 'y' * 400_000}" }
      - { name: sizes, kind: noop, result: { sizes: "{{ [a.data | length, b.stdout | length, c.text | length] }}" } }
    next: end
  - { step: end, tool: { kind: noop, result: "{{ start.results | map(attribute='sizes') | list }}" } }`);
  expect(result.error).toBeFalsy();
  expect(result.steps.end.data).toEqual(Array(3).fill([MIB, 300_000, 400_000]));
});
