import { randomBytes } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { KeywardError } from "../../../src/core/errors.js";
import { ExecutionsTable } from "../../../src/store/engine/executions.js";
import { type World, type WorldOptions, gate } from "../support.js";
import { filesContract } from "./files-contract.js";
import { retryContract } from "./retry-contract.js";

const hanging =
  "workflow: [{ step: start, tool: { kind: probe, hang: true }, next: end }, { step: end, tool: { kind: noop } }]";
const twoProbes = `
workflow:
  - { step: start, tool: { kind: probe, result: 1 }, next: end }
  - { step: end, tool: { kind: probe, result: "{{ start + 1 }}" } }`;

/** What every driver promises. `open` gives an engine; two on one directory share their store. */
export function driverContract(open: (options?: WorldOptions) => Promise<World>) {
  retryContract(open);

  filesContract(open);

  test("runs a playbook to its end, and records the same events that it publishes", async () => {
    const { run, engine, events } = await open();
    const result = await run("workflow: [{ step: start, tool: { kind: noop, result: { n: 1 } } }]");
    expect(result).toEqual({
      execution_id: expect.stringMatching(/^\d+$/),
      status: "COMPLETED",
      steps: { start: { status: "success", data: { n: 1 } } },
    });
    const stored = (await engine.executions.events(result.execution_id, { limit: 100 })).events.reverse();
    expect(stored.map((event) => `${event.event_id} ${event.event_type} ${event.status}`)).toEqual([
      "1 playbook_started STARTED",
      "2 step.enter ENTERED",
      "3 command.issued PENDING",
      "4 command.claimed RUNNING",
      "5 command.started STARTED",
      "6 call.done COMPLETED",
      "7 command.completed success",
      "8 step.exit COMPLETED",
      "9 playbook.completed COMPLETED",
    ]);
    expect(stored[5]?.result.context).toMatchObject({ status: "success", data: { n: 1 } });
    expect(events).toEqual(stored);
  });

  test("runs loops, timers and children", async () => {
    const { run, register } = await open();
    await register("double", `workflow: [{ step: start, tool: { kind: noop, result: "{{ n * 2 }}" } }]`);
    const { steps } = await run(`
workflow:
  - step: start
    loop: { in: [1, 2, 3], iterator: n, spec: { mode: parallel } }
    tool:
      kind: playbook
      path: double
      input: { n: "{{ n * _attempt }}" }
      eval: [{ expr: "_attempt < 2", do: retry, delay: 0.02 }]`);
    expect(steps.start?.data).toMatchObject({ results: [4, 8, 12] });
  });

  test("a tool starts only once the results before it are durable", async () => {
    const world: World = await open({
      probe: async ({ executionId }) => (await world.engine.executions.progress(executionId)).steps.start?.data,
    });
    expect((await world.run(twoProbes)).steps.end?.data).toBe(1);
  });

  test("a tool's follow-up runs only once its result is durable", async () => {
    const seen: unknown[] = [];
    const world: World = await open({
      probe: ({ executionId, step, afterJournal }) =>
        void afterJournal(
          async () => void seen.push((await world.engine.executions.progress(executionId)).steps[step]?.data),
        ),
    });
    await world.run(twoProbes);
    expect(seen).toEqual([1, 2]);
  });

  test.each(["this", "another"])(
    "a cancel from %s engine aborts the tools of an execution and its children",
    async (which) => {
      const world = await open();
      await world.register("child", hanging);
      const id = await world.start("workflow: [{ step: start, tool: { kind: playbook, path: child } }]");
      await world.called(1);
      const { engine } = which === "this" ? world : await open({ directory: world.directory });
      const ids = await engine.cancel(id, "No longer needed.");
      expect(ids).toEqual([id, world.calls[0]?.executionId]);
      for (const each of ids) {
        expect(await engine.result(each)).toMatchObject({ status: "CANCELLED", steps: { start: { status: "error" } } });
        expect((await engine.executions.events(each, { limit: 1 })).events[0]?.event_type).toBe("playbook_cancelled");
      }
      expect((await engine.result(id)).error?.message).toBe("No longer needed.");
      await expect.poll(() => world.calls[0]?.signal.aborted, { timeout: 20_000 }).toBe(true);
      await expect(engine.cancel(id)).rejects.toMatchObject({ code: "conflict" });
    },
  );

  test("a cancel reaches an `async` child that began after it was asked for", async () => {
    const world = await open();
    await world.register("child", hanging);
    const id = await world.start(`
workflow:
  - { step: start, tool: { kind: playbook, path: child, async: true }, next: end }
  - { step: end, tool: { kind: probe, hang: true } }`);
    await world.called(2);
    const tooEarly = vi.spyOn(ExecutionsTable.prototype, "unfinishedDescendants").mockResolvedValueOnce([]);
    onTestFinished(() => tooEarly.mockRestore());
    expect(await world.engine.cancel(id)).toEqual([id]);
    const statuses = async () => (await world.engine.executions.list({})).map(({ status }) => status);
    await expect.poll(statuses, { timeout: 20_000 }).toEqual(["CANCELLED", "CANCELLED"]);
  });

  test("a call that cannot read the store is no failure of the playbook, and is made again", async () => {
    const world: World = await open({
      probe() {
        if (world.calls.length === 1) throw new KeywardError("store_unavailable", "Down.");
      },
    });
    const id = await world.start(twoProbes);
    await world.engine.result(id).catch(() => undefined);
    expect((await world.engine.result(id)).steps.end?.data).toBe(2);
    expect(world.calls[1]?.key).toBe(world.calls[0]?.key);
  });

  test("a result can be stored under any name", async () => {
    const name = `\0${randomBytes(4_000).toString("hex")}`;
    const { run } = await open({
      probe: ({ step, results }) => (step === "start" ? results.put(7, name).then(() => 1) : results.get(name)),
    });
    expect((await run(twoProbes)).steps.end?.data).toBe(7);
  });

  test.each(['path: "a\\0"', "path: a, version: 1e30"])("a child with %s is not found", async (name) => {
    const { run } = await open();
    expect((await run(`workflow: [{ step: start, tool: { kind: playbook, ${name} } }]`)).error?.code).toBe("not_found");
  });

  test("another engine waits for the result without driving the execution", async () => {
    const held = gate();
    const first = await open({ probe: () => held.opened });
    const id = await first.start(twoProbes);
    await first.called(1);
    const second = await open({ directory: first.directory });
    const result = second.engine.result(id);
    expect(await second.engine.resume()).toEqual([]);
    held.open();
    expect((await result).steps.end?.data).toBe(2);
    expect(first.calls.length + second.calls.length).toBe(2);
  });

  test("closing lets a running call end, and the next engine does not repeat it", async () => {
    const held = gate();
    const first = await open({ probe: () => held.opened });
    const id = await first.start(twoProbes);
    await first.called(1);
    const closed = first.engine.close();
    held.open();
    await closed;
    const second = await open({ directory: first.directory });
    await second.engine.resume();
    expect((await second.engine.result(id)).steps.end?.data).toBe(2);
    expect([first, second].map(({ calls }) => calls.map((call) => call.step))).toEqual([["start"], ["end"]]);
  });

  test("a call that outlasts the closing runs again under the same key, and its parent finds the same child", async () => {
    const first = await open({
      engine: { shutdown_grace: 0 },
      probe: ({ signal }) => new Promise((_, reject) => signal.addEventListener("abort", reject)),
    });
    await first.register("child", twoProbes);
    const id = await first.start("workflow: [{ step: start, tool: { kind: playbook, path: child } }]");
    await first.called(1);
    await first.engine.close();
    const second = await open({ directory: first.directory });
    await second.engine.resume(id);
    expect((await second.engine.result(id)).steps.start?.data).toBe(2);
    const { key, recordedAt } = first.calls[0]!;
    expect(second.calls[0]).toMatchObject({ key, recordedAt });
    const { executions } = second.engine;
    const both = await executions.list({});
    expect(both).toHaveLength(2);
    expect(await executions.list({ olderThan: both[0] })).toMatchObject([{ execution_id: id }]);
    expect([await executions.count({}), await executions.count({ parentId: id })]).toEqual([2, 1]);
  });

  test("an unknown id is not found", async () => {
    const { engine } = await open();
    for (const ask of [
      engine.result,
      engine.cancel,
      engine.resume,
      engine.executions.get,
      engine.executions.progress,
    ]) {
      await expect(ask("404")).rejects.toMatchObject({ code: "not_found" });
    }
  });
}
