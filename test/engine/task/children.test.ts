import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readJournal } from "../../../src/store/engine/journal.js";
import { ExecutionRows } from "../../../src/store/engine/rows.js";
import { scratch } from "../../support/scratch.js";
import { operator, playbook, testEngine } from "../support.js";

const calling = (fields: string) => `workflow: [{ step: start, tool: { kind: playbook, ${fields} } }]`;
const giving = (result: string) => `workflow: [{ step: start, tool: { kind: noop, result: ${result} } }]`;
const hanging = "workflow: [{ step: start, tool: { kind: probe, hang: true } }]";

describe("a child playbook", () => {
  test.each([
    ["input: { n: 2 }, payload: { n: 3 }", { last: 2 }],
    ["payload: { n: 3 }", { last: 3 }],
    ["return_step: start", { first: 1, status: "own" }],
    ["return_step: end", { last: 1 }],
  ])("with %s gives %j", async (fields, data) => {
    const { run, register, engine } = await testEngine();
    await register(
      "child",
      `
workload: { n: 1 }
workflow:
  - { step: start, tool: { kind: noop, result: { first: "{{ n }}", status: own } }, next: last }
  - { step: last, tool: { kind: noop, result: { last: "{{ n }}" } } }`,
    );
    const { execution_id, steps } = await run(calling(`path: child, ${fields}`));
    const [child] = await engine.executions.list({ path: "child" });
    expect(steps.start?.data).toEqual({ status: "COMPLETED", ...data, execution_id: child?.execution_id });
    expect(child?.parent_execution_id).toBe(execution_id);
  });

  test("is found beside the file, then under the catalog directory, then in the store", async () => {
    const directory = scratch({
      "flows/near.yaml": playbook(giving("beside"), "other"),
      "flows/sibling.yaml": playbook(giving("sibling"), "named"),
      "catalog/near.yaml": playbook(giving("hidden"), "near"),
      "catalog/deep/any.yml": playbook(giving("catalog"), "far"),
    });
    const { engine, register } = await testEngine();
    await register("far", giving("hidden"));
    await register("stored", giving("old"));
    await register("stored", giving("store"));
    const content = playbook(`
workflow:
  - step: start
    loop: { in: [near, ./near.yaml, named, far, stored], iterator: name }
    tool: { kind: playbook, path: "{{ name }}" }`);
    const file = join(directory, "flows/parent.yaml");
    const id = await engine.start({
      playbook: { content, file },
      starter: operator,
      catalogDirectory: join(directory, "catalog"),
    });
    expect((await engine.result(id)).steps.start?.data).toMatchObject({
      results: ["beside", "beside", "sibling", "catalog", "store"],
    });
  });

  test("is not read from a file outside the directories that the starter opened", async () => {
    const directory = scratch({ "outside.yaml": playbook(giving("1")), "flows/empty": "" });
    const { engine, run } = await testEngine();
    const flow = calling(`path: ${join(directory, "outside.yaml")}`);
    const source = { content: playbook(flow), file: join(directory, "flows/parent.yaml") };
    expect((await run(flow)).error?.code).toBe("not_found");
    expect((await run(flow, { playbook: source })).error?.code).toBe("not_found");
    const id = await engine.start({ playbook: source, starter: operator, host: { directory } });
    expect((await engine.result(id)).status).toBe("COMPLETED");
  });

  test("can be named by id or by version", async () => {
    const { run, register } = await testEngine();
    const { catalogId } = await register("child", giving("old"));
    await register("child", giving("new"));
    expect((await run(calling(`catalog_id: "${catalogId}"`))).steps.start?.data).toBe("old");
    expect((await run(calling("path: child, version: 1"))).steps.start?.data).toBe("old");
  });

  test("that fails is a soft failure with its cause, or a hard one with `return_result`", async () => {
    const { run, register } = await testEngine();
    await register("child", "workflow: [{ step: start, tool: { kind: probe, fail: hard } }]");
    const { error } = await run(calling("path: child"));
    expect(error).toMatchObject({
      code: "PROBE",
      message: "The child playbook `child` failed in step `start`: The probe failed.",
    });
    expect((await run(calling("path: child"), { lenient: true })).status).toBe("COMPLETED");
    expect((await run(calling("path: child, return_result: true"), { lenient: true })).status).toBe("FAILED");
  });

  test.each([
    ["its own timeout", calling("path: child, timeout: 0.5"), "CHILD_TIMEOUT"],
    [
      "the step's",
      "workflow: [{ step: start, spec: { timeout: 0.5 }, tool: { kind: playbook, path: child } }]",
      "STEP_TIMEOUT",
    ],
  ])("is cancelled at %s", async (_, flow, code) => {
    const { run, register, engine } = await testEngine();
    await register("child", hanging);
    expect((await run(flow)).error?.code).toBe(code);
    const [child] = await engine.executions.list({ path: "child" });
    expect((await engine.result(child!.execution_id)).status).toBe("CANCELLED");
  });

  test("with `async: true` outlives its parent", async () => {
    const { run, register, engine } = await testEngine();
    await register("child", hanging);
    const { status, steps } = await run(calling("path: child, async: true"));
    const [child] = await engine.executions.list({ status: "RUNNING" });
    expect(status).toBe("COMPLETED");
    expect(steps.start?.data).toEqual({
      status: "started",
      execution_id: child?.execution_id,
      path: "child",
      async: true,
    });
    await engine.cancel(child!.execution_id);
  });

  test("that calls itself stops at the depth limit", async () => {
    const { run, register, engine } = await testEngine({ engine: { max_child_depth: 3 } });
    await register("again", calling("path: again"));
    expect((await run(calling("path: again"))).error).toMatchObject({
      code: "too_large",
      message: expect.stringMatching(
        /^The child playbook `again` failed in step `start`: [^:]*nested more than 3 deep/,
      ),
    });
    expect(await engine.executions.list({ path: "again" })).toHaveLength(3);
  });
});

test("a child has no time limit unless it is given one", async () => {
  const { start, register, store, called } = await testEngine({ engine: { shutdown_grace: 0 } });
  await register("child", hanging);
  const id = await start(calling("path: child"));
  await called(1);
  const journal = await readJournal(await ExecutionRows.open(store.database, store.dataKeys, id));
  const requests = journal.flatMap(({ entry }: any) => entry.events.flatMap(({ reply }: any) => reply?.child ?? []));
  expect(requests).toEqual([{ executionId: expect.any(String), request: "s1.t1", detached: false }]);
});
