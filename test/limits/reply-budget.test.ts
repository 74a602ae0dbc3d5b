import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { InputBudget } from "../../src/engine/tools/input-budget.js";
import { ReplyBudget } from "../../src/engine/tools/reply-budget.js";
import { gate, testEngine } from "../engine/support.js";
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

test("behind queued transfers, further first chunks wait as inputs do, and running calls read on", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const budget = new ReplyBudget(4 * MIB);
  const running = budget.inputs.holdingOf("1", "running");
  running.tryTake(2 * MIB);
  void budget.inputs.holdingOf("1", "queued").take(3 * MIB, new AbortController().signal, MIB);
  const [admitted, refused] = [vi.fn(), vi.fn()];
  void budget.reserveFirstChunk("1", "own").add(MIB)?.then(admitted);
  budget.reserveFirstChunk("2", "foreign").add(MIB)?.catch(refused);
  for (const reply of [budget.reserve("1"), budget.reserve("2"), budget.reserveFirstChunk("1", "running")]) {
    expect(reply.add(MIB)).toBeUndefined();
    reply.release();
  }
  await vi.advanceTimersByTimeAsync(179_999);
  expect(refused).toHaveBeenCalledWith(expect.objectContaining({ code: "overloaded" }));

  const stored = budget.holdUntilStored(MIB);
  const late = budget.reserve("2");
  const room = late.add(MIB);
  await vi.advanceTimersByTimeAsync(59_999);
  stored();
  await expect(room).resolves.toBeUndefined();
  late.release();
  expect(admitted).not.toHaveBeenCalled();
  running.release();
  await vi.advanceTimersByTimeAsync(0);
  expect(admitted).toHaveBeenCalled();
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

test.each([
  ["HTTP", (url: string) => `{ type: http, url: "${url}/records" }`],
  ["DuckDB", () => `{ type: duckdb, query: "SELECT range AS n, repeat('x', 1000) AS note FROM range(900)" }`],
])("transfers from %s take turns behind a call with a large input, which gets its reply", async (_, source) => {
  const records = Array.from({ length: 900 }, (_, n) => ({ n, note: "x".repeat(1_000) }));
  const [posted, queued] = [gate(), gate()];
  const holdingOf = InputBudget.prototype.holdingOf;
  vi.spyOn(InputBudget.prototype, "holdingOf").mockImplementation(function (this: InputBudget, ...names) {
    const holding = holdingOf.apply(this, names);
    return { ...holding, take: (...args) => (queued.open(), holding.take(...args)) };
  });
  await using api = await startHttp(({ url }) =>
    url === "/records" ? records : (posted.open(), queued.opened.then(() => "y".repeat(MIB))),
  );
  const { run } = await testEngine({
    engine: { sandbox: "off", tool_limits: { buffered_bytes: MIB }, network: { allow: ["127.0.0.1"] } },
    probe: () => posted.opened,
  });
  const result = await run(`
workflow:
  - step: start
    tool: { kind: duckdb, command: "CREATE TABLE t (n INT, note TEXT)" }
    next: { spec: { mode: inclusive }, arcs: [{ step: post }, { step: copy }] }
  - { step: post, tool: { kind: http, method: POST, url: "${api.url}", body: "{{ 'x' * 400000 }}" } }
  - step: copy
    loop: { in: "{{ 4 }}", iterator: n, spec: { mode: parallel } }
    tool:
      - { name: a, kind: probe }
      - { name: b, kind: transfer, chunk_size: 400, source: ${source(api.url)}, target: { type: duckdb, table: t } }
    next: count
  - { step: count, tool: { kind: duckdb, query: "SELECT count(*) AS n FROM t" } }`);
  expect(result.error).toBeFalsy();
  expect((result.steps.post.data as any).data).toHaveLength(MIB);
  expect(result.steps.count.data).toMatchObject({ rows: [{ n: 3_600 }] });
});

test("a transfer counts the records that gave it the columns, however small its chunks are", async () => {
  await using api = await startHttp(() => Array.from({ length: 900 }, (_, n) => ({ n, note: "x".repeat(1_000) })));
  const { run } = await testEngine({ engine: { sandbox: "off", network: { allow: ["127.0.0.1"] } } });
  let most = 0;
  const holdingOf = InputBudget.prototype.holdingOf;
  vi.spyOn(InputBudget.prototype, "holdingOf").mockImplementation(function (this: InputBudget, ...names) {
    const holding = holdingOf.apply(this, names);
    return { ...holding, release: () => ((most = Math.max(most, this.held)), holding.release()) };
  });
  const result = await run(`
workflow:
  - { step: start, tool: { kind: duckdb, command: "CREATE TABLE t (n INT)" }, next: copy }
  - step: copy
    tool: { kind: transfer, source: { type: http, url: "${api.url}" }, target: { type: duckdb, table: t, mapping: { n: n } } }`);
  expect(result.steps.copy.data).toMatchObject({ rows_transferred: 900 });
  expect(most).toBeGreaterThan(900_000);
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
