import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { ReplyBudget } from "../../src/engine/tools/reply-budget.js";
import { testEngine } from "../engine/support.js";
import { startHttp } from "../support/http.js";

const MIB = 2 ** 20;

test("readers wait once the budget is passed, one goes on, and a small reply never waits", async () => {
  const budget = new ReplyBudget(4 * MIB);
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

test("large inputs wait their turn, and only those behind another execution's are refused after a minute", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { inputs } = new ReplyBudget(4 * MIB);
  const { signal } = new AbortController();
  const [first, own, foreign] = [inputs.holdingOf("1", "a"), inputs.holdingOf("1", "b"), inputs.holdingOf("2", "c")];
  expect([first.tryTake(2 * MIB), own.tryTake(MIB), foreign.tryTake(64 * 2 ** 10)]).toEqual([true, false, true]);
  const [admitted, refused] = [vi.fn(), vi.fn()];
  void own.take(MIB, signal).then(admitted);
  foreign.take(MIB, signal).catch(refused);
  await vi.advanceTimersByTimeAsync(180_000);
  expect(refused).toHaveBeenCalledWith(expect.objectContaining({ code: "overloaded" }));
  expect(admitted).not.toHaveBeenCalled();
  first.release();
  await vi.advanceTimersByTimeAsync(0);
  expect(admitted).toHaveBeenCalled();
  expect(() => foreign.grow(3 * MIB + 1)).toThrow("has grown");
  foreign.grow(3 * MIB);
});

test("calls whose templates make more than the budget run one at a time, and their variables come back whole", async () => {
  let [open, most] = [0, 0];
  await using api = await startHttp(async ({ body }) => {
    most = Math.max(most, ++open);
    await sleep(20);
    open--;
    return { length: body.length };
  });
  const { run } = await testEngine({
    engine: { tool_limits: { buffered_bytes: MIB }, network: { allow: ["127.0.0.1"] } },
  });
  const result = await run(`
workflow:
  - step: start
    loop: { in: "{{ 4 }}", iterator: n, spec: { mode: parallel } }
    tool:
      - { name: a, kind: http, method: POST, url: "${api.url}", body: "{{ 'x' * (400000 + n) }}" }
      - { name: b, kind: noop, set: { wide: "{{ 'é😀' * 150000 ~ n }}", same: "{{ n }}" } }
      - { name: c, kind: noop, result: { seen: "{{ [a.data.length, wide == 'é😀' * 150000 ~ n] }}" } }
    next: end
  - { step: end, tool: { kind: noop, result: "{{ start.results | map(attribute='seen') | list }}" } }`);
  expect(result.error).toBeFalsy();
  expect(result.steps.end.data).toEqual([0, 1, 2, 3].map((n) => [400_000 + n, true]));
  expect(most).toBe(1);
});

test("transfers whose chunks are over the budget take turns, and each copies all its rows", async () => {
  const records = Array.from({ length: 300 }, (_, n) => ({ n, note: "x".repeat(1_000) }));
  await using api = await startHttp(() => records);
  const { run } = await testEngine({
    engine: { sandbox: "off", tool_limits: { buffered_bytes: 1 }, network: { allow: ["127.0.0.1"] } },
  });
  const result = await run(`
workflow:
  - { step: start, tool: { kind: duckdb, command: "CREATE TABLE t (n INT, note TEXT)" }, next: copy }
  - step: copy
    loop: { in: "{{ 3 }}", iterator: n, spec: { mode: parallel } }
    tool: { kind: transfer, chunk_size: 100, source: { type: http, url: "${api.url}" }, target: { type: duckdb, table: t } }
    next: end
  - { step: end, tool: { kind: duckdb, query: "SELECT count(*) AS n FROM t" } }`);
  expect(result.error).toBeFalsy();
  expect(result.steps.end.data).toMatchObject({ rows: [{ n: 900 }] });
});

test("a retry copies large and many earlier values ahead of its first commit, and reads them whole", async () => {
  await using api = await startHttp(
    (_, response) => void response.writeHead(api.requests.length > 1 ? 200 : 400).end(),
  );
  const { run, engine, store } = await testEngine({ engine: { network: { allow: ["127.0.0.1"] } } });
  const failed = await run(`
workflow:
  - { step: start, tool: { kind: noop, result: "{{ 'x' * 2000000 }}" }, next: many }
  - step: many
    loop: { in: "{{ 60 }}", iterator: n }
    tool: { kind: noop, result: "{{ 'y' * 200000 ~ n }}" }
    next: call
  - { step: call, tool: { kind: http, url: "${api.url}" }, next: end }
  - { step: end, tool: { kind: noop, result: "{{ [start | length, many.results | length, many.results[0][-2:], many.results[59][-3:]] }}" } }`);
  const commit = vi.spyOn(store.database, "commit");
  const id = await engine.retry({ id: failed.execution_id, retrier: { kind: "operator" } });
  const bytes = commit.mock.calls.map(([statements]) =>
    statements
      .flatMap(({ params = [] }) => params)
      .reduce((sum: number, one) => sum + (Buffer.isBuffer(one) ? one.length : 0), 0),
  );
  expect(Math.max(...bytes)).toBeLessThan(9 * MIB);
  const result = await engine.result(id);
  expect(result.error).toBeFalsy();
  expect(result.steps.end.data).toEqual([2_000_000, 60, "y0", "y59"]);
});
