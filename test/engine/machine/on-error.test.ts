import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { testEngine } from "../support.js";

const retrying = (tool: string, step = "", spec = "") =>
  `workflow: [{ step: start, spec: { on_error: retry, ${spec} }, tool: ${tool}, ${step} }]`;

const FAILS_TWICE = `kind: probe, fail: "{{ 'soft' if _attempt < 3 else none }}"`;

describe("`on_error: retry`", () => {
  const tasks = `[{ kind: probe, result: insert }, { kind: probe, result: post, fail: soft }]`;

  test.each([
    ["a pipeline", retrying(tasks)],
    ["a loop item", retrying(tasks, "loop: { in: [1], iterator: n }")],
    ["a task_sequence", retrying(`{ kind: task_sequence, tasks: ${tasks} }`)],
  ])("repeats only the failed task of %s", async (_, flow) => {
    const { run, calls } = await testEngine();
    expect((await run(flow)).status).toBe("FAILED");
    expect(calls.map(({ fields }) => fields.result)).toEqual(["insert", "post", "post", "post"]);
  });

  test("gives each task its three runs, and keeps only the variables of those that succeed", async () => {
    let runs = 0;
    const { run } = await testEngine({
      probe: ({ fields }) => void (fields.fail = fields.flaky && ++runs % 3 > 0 ? "soft" : null),
    });
    const flaky = `{ kind: probe, flaky: true, set: { n: "{{ (n or 0) + 1 }}" } }`;
    const { steps } = await run(retrying(`[${flaky}, ${flaky}, { name: last, kind: noop, result: "{{ n }}" }]`));
    expect([runs, steps.start?.data]).toMatchObject([6, { last: 2 }]);
  });

  test("does not call a tool again whose `set` failed", async () => {
    const { run, calls } = await testEngine();
    const { status } = await run(retrying(`{ kind: probe, set: { n: "{{ 1 / 0 }}" } }`));
    expect([status, calls.length]).toEqual(["FAILED", 1]);
  });

  test("does not repeat finished tasks after the step's timeout", async () => {
    const { run, calls } = await testEngine();
    const { error } = await run(retrying("[{ kind: probe }, { kind: probe, hang: true }]", "", "timeout: 1s"));
    expect(error?.code).toBe("STEP_TIMEOUT");
    expect(calls.filter(({ fields }) => !fields.hang)).toHaveLength(1);
  });
});

describe("the idempotency key", () => {
  const sending = (tool: string) => `{ key: "{{ idempotency_key }}", ${tool} }`;
  const plain = (tool: string) => `workflow: [{ step: start, tool: ${tool} }]`;
  const polls = "kind: probe, eval: [{ expr: _attempt < 3, do: retry }]";

  test.each([
    ["a tool's `retry`", plain(sending(`${FAILS_TWICE}, retry: 3`)), 3, 1],
    ["`on_error`", retrying(sending("kind: probe, fail: hard")), 3, 1],
    ["`on_error` in a pipeline", retrying(`[${sending("kind: probe, fail: hard")}]`), 3, 1],
    ["a rule that polls", plain(sending(polls)), 3, 3],
    [
      "the task after a failure",
      plain(`[${sending("kind: probe, fail: soft, eval: [{ do: continue }]")}, ${sending("kind: probe")}]`),
      2,
      2,
    ],
  ])("is kept only by the repeats of a failed call: %s", async (_, flow, attempts, keys) => {
    const { run, calls } = await testEngine();
    await run(flow);
    expect([calls.length, new Set(calls.map(({ fields }) => fields.key)).size]).toEqual([attempts, keys]);
  });

  test("is kept after the step's timeout", async () => {
    let runs = 0;
    const { run, calls } = await testEngine({
      probe: async ({ signal }) => void (runs++ === 0 && (await once(signal, "abort"))),
    });
    const { status } = await run(retrying(sending("kind: probe"), "", "timeout: 1s"));
    expect([status, calls.at(-1)?.fields.key]).toEqual(["COMPLETED", calls[0]?.fields.key]);
    expect(calls.length).toBeGreaterThan(1);
  });
});
