import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { KeywardError } from "../../../src/core/errors.js";
import { directly } from "../../store/support.js";
import { gate, testEngine } from "../support.js";
import { driverContract } from "./contract.js";

const chain = (length: number) =>
  `workflow:\n${Array.from({ length }, (_, index) => {
    const next = index + 1 < length ? `next: [{ step: s${index + 1}, when: "n > 0" }]` : "";
    return `  - { step: ${index ? `s${index}` : "start"}, tool: { kind: probe }, set: { n: ${index + 1} }, ${next} }`;
  }).join("\n")}`;

describe("the local driver", () => {
  driverContract(testEngine);

  test("commits once for each step, guards and variables included", async () => {
    const { run, store } = await testEngine();
    const commit = vi.spyOn(store.database, "commit");
    expect((await run(chain(50))).status).toBe("COMPLETED");
    expect(commit.mock.calls.length).toBeLessThanOrEqual(53);
  });

  test("gives every step of a long playbook, in the order in which they ran, with its own result", async () => {
    const names = Array.from({ length: 520 }, (_, index) => (index ? `s${index}` : "start"));
    const workflow = names.map((step, n) => ({ step, tool: { kind: "noop", result: { n } }, next: names[n + 1] }));
    const { steps } = await (await testEngine()).run(`workflow: ${JSON.stringify(workflow)}`);
    expect(Object.entries(steps)).toMatchObject(names.map((name, n) => [name, { data: { n } }]));
  });

  test("keeps its lease through a call that is longer than the lease", async () => {
    const held = gate();
    const first = await testEngine({ engine: { lease: "1500ms" }, probe: () => held.opened });
    const id = await first.start(chain(1));
    const expiry = () =>
      directly(first.store.directory).prepare("SELECT expires_at FROM execution_leases").pluck().get() as number;
    const original = expiry();
    await expect.poll(expiry, { timeout: 10_000 }).toBeGreaterThan(original);
    held.open();
    expect((await first.engine.result(id)).status).toBe("COMPLETED");
  });

  test("an engine that lost its lease writes nothing more, and of two that resume only one drives", async () => {
    const held = gate();
    const stalled = await testEngine({ probe: () => held.opened.then(() => "stale") });
    const others = [
      await testEngine({ directory: stalled.directory }),
      await testEngine({ directory: stalled.directory }),
    ];
    const id = await stalled.start(chain(2));
    await stalled.called(1);
    directly(stalled.store.directory).exec("UPDATE execution_leases SET expires_at = 0");
    const resumed = await Promise.all(others.map(({ engine }) => engine.resume()));
    held.open();
    expect(resumed.flat()).toEqual([id]);
    expect((await stalled.engine.result(id)).steps).toEqual({
      start: { status: "success", data: {} },
      s1: { status: "success", data: {} },
    });
    expect([stalled.calls.length, others.flatMap(({ calls }) => calls).length]).toEqual([1, 2]);
  });

  test("an execution that nothing drives can be cancelled, and runs no tool on the way", async () => {
    const first = await testEngine({ engine: { shutdown_grace: 0 } });
    const id = await first.start("workflow: [{ step: start, tool: { kind: probe, hang: true } }]");
    await first.called(1);
    await first.engine.close();
    const second = await testEngine({ directory: first.directory });
    await second.engine.cancel(id);
    expect([(await second.engine.result(id)).status, second.calls]).toEqual(["CANCELLED", []]);
  });

  test("an engine that cannot read an execution leaves it to one that can", async () => {
    const first = await testEngine({ engine: { shutdown_grace: 0 } });
    const id = await first.start("workflow: [{ step: start, tool: { kind: probe, hang: true } }]");
    await first.called(1);
    await first.engine.close();
    const keyless = await testEngine({ directory: first.directory });
    vi.spyOn(keyless.store.dataKeys, "open").mockRejectedValue(new KeywardError("decryption_failed", "No key."));
    expect(await keyless.engine.resume()).toEqual([]);
    const able = await testEngine({ directory: first.directory, engine: { shutdown_grace: 0 } });
    expect(await able.engine.resume()).toEqual([id]);
  });

  test("a brief outage of the store repeats no call", async () => {
    const world = await testEngine({
      probe() {
        const outage = new KeywardError("store_unavailable", "Down.");
        if (world.calls.length === 1) vi.spyOn(world.store.database, "commit").mockRejectedValueOnce(outage);
      },
    });
    expect((await world.run(chain(2))).status).toBe("COMPLETED");
    expect(world.calls).toHaveLength(2);
  });

  test("the journal stays short however long the loop, and is gone at the end", async () => {
    let entries = 0;
    const world = await testEngine({ probe: ({ input }) => void (input.x === 2_099 && (entries = count())) });
    const count = () =>
      directly(world.store.directory).prepare("SELECT count(*) FROM execution_journal").pluck().get() as number;
    await world.run("workflow: [{ step: start, loop: { in: '{{ 2100 }}', iterator: x }, tool: { kind: probe } }]");
    expect(entries).toBeGreaterThan(0);
    expect(entries).toBeLessThan(200);
    expect(count()).toBe(0);
  });

  test("the time that it lay interrupted does not count against a step's or a child's timeout", async () => {
    const first = await testEngine({ engine: { shutdown_grace: 0 }, env: { HANG: "1" } });
    await first.register("child", `workflow: [{ step: start, tool: { kind: probe, hang: "{{ env.HANG }}" } }]`);
    const flow = "workflow: [{ step: start, spec: { timeout: 1m }, tool: { kind: playbook, path: child } }]";
    const id = await first.start(flow, { host: { passEnv: ["HANG"] } });
    await first.called(1);
    await first.engine.close();
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 3_600_000, shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    const second = await testEngine({ directory: first.directory, probe: () => sleep(50) });
    expect(await second.engine.result(id)).toMatchObject({ status: "COMPLETED" });
    expect(second.events[0]).toMatchObject({ execution_id: id, event_type: "playbook.resumed" });
  });

  test("closing waits for a parent's own call although its child has stopped", async () => {
    const held = gate();
    const first = await testEngine({ probe: () => held.opened });
    const waiting = "{ kind: noop, eval: [{ expr: '_attempt < 2', do: retry, delay: 60 }] }";
    await first.register("child", `workflow: [{ step: start, tool: ${waiting} }]`);
    const id = await first.start(`
workflow:
  - { step: start, tool: { kind: noop }, next: [own, child] }
  - { step: own, tool: { kind: probe } }
  - { step: child, tool: { kind: playbook, path: child } }`);
    await expect.poll(() => first.events.map((event) => event.event_type), { timeout: 20_000 }).toContain("task.retry");
    const closed = first.engine.close();
    await sleep(100);
    held.open();
    await closed;
    expect((await first.engine.executions.progress(id)).steps.own?.status).toBe("success");
  });

  test("refuses executions and children past its limit", async () => {
    const { run, start, register, called } = await testEngine({ engine: { max_running: 1, shutdown_grace: 0 } });
    await register("child", chain(1));
    expect((await run("workflow: [{ step: start, tool: { kind: playbook, path: child } }]")).error?.code).toBe(
      "overloaded",
    );
    await start("workflow: [{ step: start, tool: { kind: probe, hang: true } }]");
    await called(1);
    await expect(start(chain(1))).rejects.toMatchObject({ code: "overloaded" });
  });

  test("a closed engine starts nothing", async () => {
    const { engine, start } = await testEngine();
    await engine.close();
    await expect(start(chain(1))).rejects.toMatchObject({ code: "overloaded" });
  });
});

test("what `keyward run` began is resumed only on request", async () => {
  const first = await testEngine({ engine: { shutdown_grace: 0 } });
  const flow = `workflow: [{ step: start, tool: { kind: probe, hang: true } }]`;
  const served = await first.start(flow);
  const byHand = await first.start(flow, { host: { directory: first.directory } });
  await first.called(2);
  await first.engine.close();

  const { engine } = await testEngine({ directory: first.directory, engine: { shutdown_grace: 0 } });
  expect(await engine.resume()).toEqual([served]);
  expect(await engine.resume()).toEqual([]);
  expect(await engine.resume(undefined, { includeRuns: true })).toEqual([byHand]);
});
