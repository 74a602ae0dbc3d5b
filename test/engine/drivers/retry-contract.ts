import { expect, test } from "vitest";
import type { ToolCall } from "../../../src/engine/tools/tool.js";
import { pruneExecutions } from "../../../src/store/engine/prune.js";
import { type World, type WorldOptions, operator, playbook } from "../support.js";

export async function retried({ engine }: World, id: string, body?: string, restart?: boolean) {
  const corrected = body === undefined ? undefined : { content: playbook(body) };
  return engine.result(await engine.retry({ id, retrier: operator, playbook: corrected, restart }));
}

/** The `note` of each call since the last look. */
export const notes = ({ calls }: World) => calls.splice(0).map(({ fields }: ToolCall) => fields.note);

/** What every driver promises of retries and logs. */
export function retryContract(open: (options?: WorldOptions) => Promise<World>) {
  const nightly = (broken: string) => `
workflow:
  - step: start
    tool: { kind: probe, note: list, result: [{ name: acme }, { name: bolt }, { name: cora }, { name: dune }] }
    set: { ctx.began: "{{ now() }}", ctx.loaded: 0 }
    next: load
  - step: load
    loop: { in: "{{ start }}", iterator: tenant }
    tool:
      - insert: { kind: probe, note: "insert {{ tenant.name }}", result: "{{ tenant.name }}", set: { ctx.loaded: "{{ ctx.loaded + 1 }}" } }
      - mark: { kind: probe, note: "mark {{ tenant.name }}", result: "{{ insert }}!", fail: "{{ 'soft' if tenant.name in ${broken} else '' }}" }
    next: end
  - step: end
    tool: { kind: probe, note: end, result: ["{{ load.results | map(attribute='mark') | list }}", "{{ ctx.loaded }}", "{{ execution_id }}", "{{ ctx.began }}"] }`;

  test("a retry repeats no finished step, item or task, and can itself be retried", async () => {
    const world = await open();
    const first = await world.run(nightly("['bolt', 'dune']"));
    expect(first.error?.message).toBe(
      "2 of 4 items failed: `bolt`, `dune`. Item `bolt` at index 1: Task `mark`: The probe failed.",
    );
    expect(first.steps.load?.items).toEqual({ done: 4, failed: 2, total: 4 });
    const began = world.events.find(({ event_type }) => event_type === "ctx.updated")?.result.context.values;
    notes(world);

    const second = await retried(world, first.execution_id, nightly("['dune']"));
    expect(notes(world)).toEqual(["mark bolt", "mark dune"]);
    expect(second.steps.load?.items).toEqual({ done: 4, failed: 1, total: 4 });
    await expect(retried(world, first.execution_id)).rejects.toThrow(`already been retried, as ${second.execution_id}`);

    const third = await retried(world, second.execution_id, nightly("[]"));
    expect(notes(world)).toEqual(["mark dune", "end"]);
    expect(third.status).toBe("COMPLETED");
    expect(third.steps.start?.data).toHaveLength(4);
    expect(third.steps.end?.data).toEqual([
      ["acme!", "bolt!", "cora!", "dune!"],
      4,
      first.execution_id,
      (began as { began: string }).began,
    ]);
    await expect(retried(world, third.execution_id)).rejects.toThrow("nothing to retry");
  });

  test("a retry of a parent goes on inside the child that failed", async () => {
    const world = await open();
    const child = (fail: string) => `
workflow:
  - { step: start, tool: { kind: probe, note: "fetch {{ n }}", result: 1 }, next: end }
  - { step: end, tool: { kind: probe, note: "load {{ n }}", result: "{{ n * 10 }}", fail: "{{ '${fail}' if n == 2 else '' }}" } }`;
    await world.register("child", child("soft"));
    const first = await world.run(`
workflow:
  - { step: start, loop: { in: [1, 2, 3], iterator: n }, tool: { kind: playbook, path: child, input: { n: "{{ n }}" } } }`);
    notes(world);
    await world.register("child", child(""));
    const second = await retried(world, first.execution_id);
    expect(notes(world)).toEqual(["load 2"]);
    expect(second.steps.start?.data).toMatchObject({ results: [10, 20, 30], stats: { success: 3, failed: 0 } });
  });

  test("neither a correction nor pruning makes a descendant repeat its work", async () => {
    const world = await open();
    const leaf = (fail: string) => `
workflow:
  - { step: start, tool: { kind: probe, note: "insert {{ table }}" }, next: end }
  - { step: end, tool: { kind: probe, note: mark, fail: "${fail}" } }`;
    const calling = (path: string, table: string, timeout: number) => `
workload: { table: ${table} }
workflow:
  - { step: start, tool: { kind: playbook, path: ${path}, timeout: ${timeout}, input: { table: "{{ table }}" } } }`;
    await world.register("leaf", leaf("soft"));
    await world.register("middle", calling("leaf", "none", 600));
    const { execution_id: first } = await world.run(calling("middle", "orders", 600));
    await expect(retried(world, first, calling("middle", "sales", 600))).rejects.toThrow("has already done work");

    // This retry fails before it reaches its child, so the next one needs the first run's.
    await world.register("middle", calling("other", "none", 600));
    const before = new Date().toISOString();
    const second = await retried(world, first, calling("middle", "orders", 900));
    expect(second.error?.message).toContain("The corrected playbook");
    expect(await pruneExecutions(world.store, { before }, async () => {})).toBe(0);

    await world.register("middle", calling("leaf", "none", 900));
    await world.register("leaf", leaf(""));
    expect((await retried(world, second.execution_id)).status).toBe("COMPLETED");
    expect(notes(world)).toEqual(["insert orders", "mark", "mark"]);
  });

  test("a cancelled loop shows how far it is, and a retry runs the rest", async () => {
    const world = await open();
    const flow = (at: number) => `
workflow:
  - { step: start, loop: { in: "{{ 4 }}", iterator: n }, tool: { kind: probe, note: "{{ n }}", result: "{{ n }}", hang: "{{ n == ${at} }}" } }`;
    const id = await world.start(flow(2));
    await expect
      .poll(async () => (await world.engine.executions.progress(id)).steps.start, { timeout: 20_000 })
      .toEqual({ status: "running", items: { done: 2, failed: 0, total: 4 } });
    await world.called(3);
    await expect(retried(world, id)).rejects.toThrow("still running");
    await world.engine.cancel(id);
    await world.engine.result(id);
    notes(world);
    expect((await retried(world, id, flow(-1))).steps.start?.data).toMatchObject({ results: [0, 1, 2, 3] });
    expect(notes(world)).toEqual([2, 3]);
  });

  test("keeps each task's output and failure, and publishes the output once", async () => {
    const world = await open({ probe: ({ fields, output }) => output("stderr", Buffer.from(`${fields.note}\n`)) });
    const published: string[] = [];
    world.engine.subscribe({ event: () => {}, output: (_id, _step, _stream, chunk) => published.push(String(chunk)) });
    const { execution_id: id } = await world.run(nightly("['dune']"));
    const { entries, status } = await world.engine.executions.logs(id, { step: "load" });
    expect(status).toBe("FAILED");
    expect(entries).toHaveLength(9);
    expect(entries.slice(-2)).toMatchObject([
      { step: "load", task: "mark", item: "dune", stream: "stderr", text: "mark dune\n" },
      { item: "dune", stream: "error", text: "The probe failed.", failure: { code: "PROBE", output: "mark dune\n" } },
    ]);
    expect(published.join("")).toBe(notes(world).join("\n") + "\n");
  });
}
