import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { testEngine } from "../support.js";

const looping = (loop: string, tool: string, rest = "") =>
  `workflow:\n  - { step: start, loop: { iterator: x, ${loop} }, tool: ${tool}, ${rest} }`;

describe("loops", () => {
  test.each([
    [
      [1, "two"],
      [1, "two"],
    ],
    [{ a: 1 }, [{ key: "a", value: 1 }]],
    [3, [0, 1, 2]],
    ["[1, 2]", [1, 2]],
    [" a, b\nc,, ", ["a", "b", "c"]],
    [[], []],
  ])("%j gives the items %j", async (given, results) => {
    const { run } = await testEngine();
    const { steps } = await run(looping("in: given", "{ kind: probe, result: '{{ x }}' }"), { payload: { given } });
    const stats = { total: results.length, success: results.length, failed: 0 };
    expect(steps.start?.data).toEqual({ results, data: results, stats });
  });

  test.each([[null], [true], [1.5], [-1]])("%j is refused as a collection", async (given) => {
    const { run } = await testEngine();
    const { error } = await run(looping("in: '{{ given }}'", "{ kind: noop }"), { payload: { given } });
    expect(error).toMatchObject({ code: "invalid_value", message: expect.stringContaining("`loop.in` gives") });
  });

  test("too many items are refused before any runs", async () => {
    const { run, calls } = await testEngine();
    const { error } = await run(looping("in: '{{ 1000000000000 }}'", "{ kind: probe }"));
    expect([error?.code, calls.length]).toEqual(["too_large", 0]);
  });

  test("the body sees its item and position, and the tool gets them as input", async () => {
    const { run, calls } = await testEngine();
    const result = "'{{ [iter.x, x, iter._index, loop_index, _total, iter._first, iter._last] }}'";
    const { steps } = await run(looping("in: [a, b]", `{ kind: probe, result: ${result} }`));
    expect(steps.start?.data).toMatchObject({
      results: [
        ["a", "a", 0, 0, 2, true, false],
        ["b", "b", 1, 1, 2, false, true],
      ],
    });
    expect(calls[1]?.input).toEqual({ x: "b", _index: 1, _total: 2 });
  });

  test.each([
    ["mode: sequential", 1],
    ["mode: parallel, max_in_flight: '{{ 1 + 2 }}'", 3],
    ["mode: parallel", 5],
    ["mode: parallel, max_in_flight: 100", 5],
  ])("with %s, %i run at once and results keep their order", async (spec, width) => {
    let [running, most] = [0, 0];
    const { run } = await testEngine({
      engine: { max_in_flight: 5 },
      async probe({ input }) {
        most = Math.max(most, ++running);
        await sleep(20 - Number(input.x));
        running--;
        return input.x;
      },
    });
    const { steps } = await run(looping(`in: '{{ 10 }}', spec: { ${spec} }`, "{ kind: probe }"));
    expect(most).toBe(width);
    expect(steps.start?.data).toMatchObject({ results: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] });
  });

  test("a soft failure is counted and the loop goes on; a hard one starts no more", async () => {
    const { run } = await testEngine();
    const flow = looping("in: given", "{ kind: probe, fail: '{{ x }}', result: '{{ _index }}' }");
    const soft = await run(flow, { payload: { given: ["", "soft", ""] } });
    expect(soft.error?.message).toBe("1 of 3 items failed. Item `soft` at index 1: The probe failed.");
    expect(soft.steps.start?.data).toMatchObject({ results: [0, 1, 2], stats: { total: 3, success: 2, failed: 1 } });
    const hard = await run(flow, { payload: { given: ["", "hard", ""] } });
    expect(hard).toMatchObject({ status: "FAILED", steps: { start: { data: { results: [0, 1] } } } });
  });

  test("a lenient loop with failed items ends with loop.done", async () => {
    const { run } = await testEngine();
    const next = `next: [{ step: end, when: "event.name == 'loop.done' and output.stats.failed == 2" }]`;
    const flow = `${looping("in: [1, 2]", "{ kind: probe, fail: soft }", next)}\n  - { step: end, tool: { kind: noop } }`;
    expect((await run(flow, { lenient: true })).steps.end?.status).toBe("success");
  });

  test("a sequential loop accumulates in ctx, and its events tell how far it is", async () => {
    const { run, events } = await testEngine();
    const tool = "[{ kind: noop, set: { ctx.sum: '{{ (ctx.sum or 0) + x }}' } }]";
    const { steps } = await run(
      `${looping("in: [1, 2, 3]", tool, "next: end")}\n  - { step: end, tool: { kind: noop, result: "{{ sum }}" } }`,
    );
    expect(steps.end?.data).toBe(6);
    const contexts = (type: string) =>
      events.filter((e) => e.event_type === type && e.node_name === "start").map((e) => e.result.context);
    expect(contexts("step.enter")).toEqual([{ iterator_var: "x", iterations_expected: 3 }]);
    expect(contexts("command.completed")).toMatchObject([1, 2, 3].map((done) => ({ done, total: 3 })));
  });

  test("results come back whole from the store after they have left the cache", async () => {
    const { run } = await testEngine();
    const { steps } = await run(`
workflow:
  - step: start
    loop: { in: "{{ 2500 }}", iterator: x, spec: { mode: parallel } }
    tool: [{ name: a, kind: noop, result: { n: "{{ x }}" } }]
    next: end
  - { step: end, tool: { kind: noop, result: "{{ start.results }}" } }`);
    expect(steps.end?.data).toEqual(Array.from({ length: 2500 }, (_, n) => ({ a: { n }, n })));
  });

  test("results that are too large together fail only a step that reads them", async () => {
    const { run } = await testEngine({ engine: { max_result_bytes: 10_000 } });
    const { steps } = await run(`
workflow:
  - { step: start, loop: { in: "{{ 20 }}", iterator: x }, tool: { kind: noop, result: "{{ 'x' * 1000 }}" }, next: count }
  - { step: count, tool: { kind: noop, result: "{{ start.stats.total }}" }, next: read }
  - { step: read, tool: { kind: noop, result: "{{ start.results | length }}" } }`);
    expect([steps.count?.data, steps.read?.error?.code]).toEqual([20, "too_large"]);
    expect(steps.start?.data).toHaveProperty("_ref");
  });
});

describe("`on_error` in a loop", () => {
  const failing = (when: string) => `{ kind: probe, result: "{{ x }}", fail: "{{ 'hard' if ${when} }}" }`;

  test.each(["sequential", "parallel"])("`continue` runs every item past a hard failure: %s", async (mode) => {
    const { run, calls } = await testEngine();
    const rest = `spec: { on_error: continue }, set: { failed: "{{ output.stats.failed }}" }, next: end`;
    const { status, steps } =
      await run(`${looping(`in: "{{ 200 }}", spec: { mode: ${mode} }`, failing("x == 20"), rest)}
  - { step: end, tool: { kind: noop, result: "{{ [failed, start.results[199]] }}" } }`);
    expect([status, calls.length, steps.end?.data]).toEqual(["COMPLETED", 200, [1, 199]]);
    expect(steps.start).toMatchObject({ status: "error", data: { stats: { total: 200, success: 199, failed: 1 } } });
    expect(steps.start?.error?.message).toBe("1 of 200 items failed. Item `20` at index 20: The probe failed.");
  });

  test("`fail` counts the items that never ran", async () => {
    const { run } = await testEngine();
    const { steps, error } = await run(looping(`in: "{{ 200 }}"`, failing("x == 20")));
    expect(steps.start?.data).toMatchObject({ stats: { total: 200, success: 20, failed: 1, skipped: 179 } });
    expect(error?.message).toContain("179 of 200 items did not run");
  });

  test("`retry` repeats only the item that failed, under its key, and drops its first attempt's variables", async () => {
    let failures = 1;
    const { run, calls } = await testEngine({
      probe: ({ input }) => {
        if (input.x === 2 && failures-- > 0) throw new Error("once");
      },
    });
    const pipeline = `[{ kind: noop, set: { ctx.sum: "{{ (sum or 0) + x }}" } }, { kind: probe }]`;
    const { steps } = await run(`${looping(`in: "{{ 4 }}"`, pipeline, "spec: { on_error: retry }, next: end")}
  - { step: end, tool: { kind: noop, result: "{{ [sum, start.stats] }}" } }`);
    expect(calls.map(({ input }) => input.x)).toEqual([0, 1, 2, 2, 3]);
    expect(new Set(calls.map(({ key }) => key)).size).toBe(5);
    expect(new Set(calls.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(4);
    expect(steps.end?.data).toEqual([6, { total: 4, success: 4, failed: 0 }]);
  });

  test.each([
    ["a loop", looping(`in: [0, 1, 2]`, failing("x == 1"), "spec: { on_error: retry }")],
    [
      "an iterator",
      `workflow: [{ step: start, spec: { on_error: retry },
        tool: { kind: iterator, collection: [0, 1, 2], element: x, task: ${failing("x == 1")} } }]`,
    ],
  ])("`retry` gives up on an item of %s after three attempts, and repeats no other", async (_, flow) => {
    const { run, calls } = await testEngine();
    expect((await run(flow)).status).toBe("FAILED");
    expect(calls.map(({ input }) => input.x)).toEqual([0, 1, 1, 1]);
  });

  test("`retry` does not repeat finished items after the step's timeout", async () => {
    const { run, calls } = await testEngine();
    const tool = `{ kind: probe, hang: "{{ x == 1 }}" }`;
    const { error } = await run(looping("in: [0, 1]", tool, "spec: { on_error: retry, timeout: 1s }"));
    expect(error?.code).toBe("STEP_TIMEOUT");
    expect(calls.filter(({ input }) => input.x === 0)).toHaveLength(1);
  });
});

describe("cursor loops", () => {
  const cursor = (frame: string, spec = "") =>
    looping(
      `cursor: { kind: probe, claim: "{{ __frame_max_rows }}" }, spec: { mode: cursor, frame: { ${frame} }, ${spec} }`,
      "{ kind: probe }",
    );
  const queueOf = (queue: number[]) => ({
    probe: ({ fields }: { fields: any }) =>
      fields.command ? { rows: queue.splice(0, Number(fields.command)) } : undefined,
  });

  test("claims frames until one is empty, and counts positions within each", async () => {
    const { run, calls } = await testEngine(queueOf([1, 2, 3]));
    const { steps } = await run(cursor("max_rows: 2"));
    expect(steps.start?.data).toEqual({ cursor: "drained", frames: 2, stats: { total: 3, success: 3, failed: 0 } });
    expect(calls.filter((call) => !call.fields.command).map((call) => call.input)).toEqual([
      { x: 1, _index: 0, _total: 2 },
      { x: 2, _index: 1, _total: 2 },
      { x: 3, _index: 0, _total: 1 },
    ]);
  });

  test("`process: frame` runs the body once for all of a frame's rows", async () => {
    const { run, calls } = await testEngine(queueOf([1, 2, 3]));
    await run(cursor("max_rows: 2, process: frame"));
    expect(calls.flatMap(({ input }) => (input.x ? [input.x] : []))).toEqual([[1, 2], [3]]);
  });

  test("with several frames open, rows that a running frame queues are still claimed", async () => {
    const queue = [3];
    const { run } = await testEngine({
      async probe(call) {
        if (call.fields.command) return queueOf(queue).probe(call);
        await sleep(20);
        if (call.input.x !== 0) queue.push(Number(call.input.x) - 1);
      },
    });
    expect((await run(cursor("", "max_in_flight: 3"))).steps.start?.data).toMatchObject({ frames: 4 });
  });

  test("a claim that never runs dry stops at the limit, and one without rows says so", async () => {
    const endless = await testEngine({ engine: { max_loop_items: 10 }, probe: () => ({ rows: [1] }) });
    expect((await endless.run(cursor(""))).error?.message).toBe("The cursor gave more than 10 items.");
    const rowless = await testEngine();
    expect((await rowless.run(cursor(""))).error?.message).toBe("The cursor's claim gave no `rows`.");
  });
});
