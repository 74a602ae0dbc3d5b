import { describe, expect, test } from "vitest";
import { type Caller, type Identity, operatorIn } from "../../src/core/caller.js";
import { Secret } from "../../src/core/secret.js";
import { notes, retried } from "./drivers/retry-contract.js";
import { playbook, testEngine } from "./support.js";

describe("what a retry runs", () => {
  test("the failed step and not the handler that failed after it", async () => {
    const world = await testEngine();
    const flow = (fail: string) => `
workflow:
  - step: start
    tool: { kind: probe, note: load, fail: "${fail}" }
    next: { arcs: [{ step: alert, when: "{{ event.name == 'call.error' }}" }, { step: end }] }
  - { step: alert, tool: { kind: probe, note: alert }, next: give_up }
  - { step: give_up, tool: { kind: probe, note: give_up, fail: hard } }
  - { step: end, tool: { kind: probe, note: end } }`;
    const first = await world.run(flow("soft"));
    expect(notes(world)).toEqual(["load", "alert", "give_up"]);
    const second = await retried(world, first.execution_id, flow(""));
    expect(notes(world)).toEqual(["load", "end"]);
    expect(second).toMatchObject({ status: "COMPLETED", steps: { alert: { status: "skipped" } } });
  });

  test("items that were let fail, unless a later step has worked without them", async () => {
    const world = await testEngine();
    const flow = (bad: number, last: string) => `
workflow:
  - step: start
    spec: { on_error: continue }
    loop: { in: [1, 2, 3], iterator: n }
    tool: { kind: probe, note: "{{ n }}", fail: "{{ 'hard' if n == ${bad} else '' }}" }
    next: end
  - { step: end, tool: { kind: ${last}, result: "{{ start.stats.success }}" } }`;
    const first = await world.run(flow(2, "noop"));
    notes(world);
    expect((await retried(world, first.execution_id, flow(0, "noop"))).steps.end?.data).toBe(3);
    expect(notes(world)).toEqual([2]);
    const used = await world.run(flow(2, "probe"));
    await expect(retried(world, used.execution_id)).rejects.toThrow("`start` failed, but `end` has since run");
  });

  test("nothing, if the files that finished items wrote are gone", async () => {
    const world = await testEngine();
    const { execution_id: id } = await world.run(`
workflow:
  - step: start
    spec: { on_error: continue }
    loop: { in: [1, 2], iterator: n }
    tool: { kind: shell, command: "test {{ n }} = 1 && echo {{ n }} >> rows" }`);
    await expect(retried(world, id)).rejects.toThrow("was not kept, and the step `start` may need its files");
  });

  test("only the failed branch before a join, which gets both branches' arguments", async () => {
    const world = await testEngine();
    const flow = (fail: string) => `
workflow:
  - { step: start, tool: { kind: noop }, next: { spec: { mode: inclusive }, arcs: [{ step: a }, { step: b }] } }
  - { step: a, tool: { kind: probe, note: a }, next: { arcs: [{ step: end, args: { x: 1 } }] } }
  - { step: b, tool: { kind: probe, note: b, fail: "${fail}" }, next: { arcs: [{ step: end, args: { y: 2 } }] } }
  - { step: end, tool: { kind: probe, note: end, result: "{{ x + y }}" } }`;
    const first = await world.run(flow("hard"));
    notes(world);
    expect((await retried(world, first.execution_id, flow(""))).steps.end?.data).toBe(3);
    expect(notes(world)).toEqual(["b", "end"]);
  });

  test("the page at which a pipeline failed, with the counter as it was before", async () => {
    const world = await testEngine();
    const flow = (bad: number) => `
workflow:
  - step: start
    tool:
      - first: { kind: noop, set: { ctx.page: 1 } }
      - fetch:
          kind: probe
          note: "{{ ctx.page }}"
          fail: "{{ 'soft' if ctx.page == ${bad} else '' }}"
          set: { ctx.page: "{{ ctx.page + 1 }}" }
          eval: [{ expr: "outcome.status == 'success' and ctx.page <= 4", do: jump, to: fetch }]`;
    const first = await world.run(flow(3));
    expect(notes(world)).toEqual([1, 2, 3]);
    await retried(world, first.execution_id, flow(0));
    expect(notes(world)).toEqual([3, 4]);
  });

  test("the claimed rows of a cursor that failed or never started, and then new claims", async () => {
    const queue = [1, 2, 3, 4, 5];
    const world = await testEngine({
      probe: ({ fields }) => (fields.note === undefined ? { rows: queue.splice(0, 3) } : undefined),
    });
    const flow = (bad: number) => `
workflow:
  - step: start
    loop: { iterator: row, cursor: { kind: probe, claim: rows }, spec: { mode: cursor } }
    tool: { kind: probe, note: "{{ row }}", fail: "{{ 'hard' if row == ${bad} else '' }}" }`;
    const first = await world.run(flow(2));
    expect(notes(world).filter(Boolean)).toEqual([1, 2]);
    const second = await retried(world, first.execution_id, flow(0));
    expect(notes(world).filter(Boolean)).toEqual([2, 3, 4, 5]);
    expect(second.steps.start?.data).toMatchObject({ stats: { total: 5, success: 5, failed: 0 } });
  });

  test("an `iterator` only when it may start again from its first item", async () => {
    const world = await testEngine();
    const { execution_id: id } = await world.run(`
workflow:
  - step: start
    tool: { kind: iterator, collection: [1, 2], element: n, task: { kind: probe, note: "{{ n }}", fail: "{{ n == 2 }}" } }`);
    await expect(retried(world, id)).rejects.toThrow("can only run again whole");
    await retried(world, id, undefined, true);
    expect(notes(world)).toEqual([1, 2, 1, 2]);
  });

  test.each([
    ["task", (set: string) => `{ step: start, tool: { kind: probe, result: 4, ${set} }, next: end }`],
    ["step", (set: string) => `{ step: start, tool: { kind: probe, result: 4 }, ${set}, next: end }`],
  ])("no tool again when only the `set` of its %s was wrong", async (_, start) => {
    const world = await testEngine();
    const flow = (by: number) =>
      `workflow: [${start(`set: { ctx.n: "{{ start // ${by} }}" }`)}, { step: end, tool: { kind: noop, result: "{{ ctx.n }}" } }]`;
    const first = await world.run(flow(0));
    expect(first.status).toBe("FAILED");
    expect((await retried(world, first.execution_id, flow(2))).steps.end?.data).toBe(2);
    expect(world.calls).toHaveLength(1);
  });
});

describe("a correction", () => {
  const flow = `
workload: { source: a, target: bad, given: x }
workflow:
  - { step: start, tool: { kind: probe, note: "{{ source }}" }, next: load }
  - step: load
    loop: { in: [1, 2], iterator: n }
    tool:
      - fetch: { kind: probe, note: "fetch {{ n }}" }
      - put: { kind: probe, note: "{{ target }} {{ given }}", fail: "{{ 'soft' if target == 'bad' and n == 2 else '' }}" }`;

  test("is refused where it contradicts what has run, and may change a default that only the rest reads", async () => {
    const world = await testEngine();
    const { execution_id: id } = await world.run(flow, { payload: { given: "payload" } });
    notes(world);
    const refused = (from: string, to: string) => expect(retried(world, id, flow.replaceAll(from, to))).rejects;
    await refused('"{{ source }}"', "other").toThrow("changes the step `start`, which has finished");
    await refused("source: a", "source: b").toThrow("changes `source`, which the finished step `start` uses");
    await refused("[1, 2]", "[2, 1]").toThrow("changes what the step `load` loops over");
    await refused("fetch {{", "get {{").toThrow("changes the task `fetch` of the step `load`");
    await refused(": load", ": store").toThrow("changes the step `start`");
    expect(notes(world)).toEqual([]);

    const corrected = flow.replace("target: bad, given: x", "target: good, given: y").replace("fetch {{", "get {{");
    expect((await retried(world, id, corrected, true)).status).toBe("COMPLETED");
    expect(notes(world)).toEqual(["get 2", "good payload"]);
  });
});

describe("whose credentials a retry has", () => {
  const as = (client: string): Identity => ({ kind: "client", client });
  async function team(grants: Record<string, string[]>, abroad?: string) {
    const callerOf = (identity: Identity): Caller =>
      identity.kind === "operator"
        ? operatorIn("eu-west-1")
        : {
            ...operatorIn(identity.client === abroad ? "us-east-1" : "eu-west-1"),
            identity,
            name: identity.client,
            roles: ["execute"],
            allow: grants[identity.client] ?? [],
            team: "finance",
          };
    const keychain = [{ name: "db", values: { token: "canary-0123456789" }, region: "eu-west-1", residency: "strict" }];
    const world = await testEngine({ callerOf, config: { keychain } });
    const retry = async (id: string, retrier: Identity, body?: string) =>
      world.engine.result(
        await world.engine.retry({
          id,
          retrier,
          playbook: body === undefined ? undefined : { content: playbook(body) },
        }),
      );
    return { ...world, retry };
  }
  const reads = "workflow: [{ step: start, tool: { kind: probe, auth: db } }]";
  const holds = (last: string) => `
workflow:
  - { step: start, tool: { kind: noop, result: "{{ keychain.db.token }}" }, next: end }
  - { step: end, tool: { kind: probe, ${last} } }`;

  test("only those that the starter and every retrier have now", async () => {
    const grants = { weak: [] as string[], strong: ["db"], third: ["db"] };
    const { run, retry } = await team(grants);
    let last = await run(reads, { starter: as("weak") });
    for (const retrier of [{ kind: "operator" } as const, as("strong"), as("third")]) {
      last = await retry(last.execution_id, retrier);
      expect(last.error?.code).toBe("forbidden");
    }
    grants.weak = ["db"];
    grants.strong = [];
    last = await retry(last.execution_id, as("third"));
    expect(last.error?.code).toBe("forbidden");
    grants.strong = ["db"];
    expect((await retry(last.execution_id, as("third"))).status).toBe("COMPLETED");
  });

  test("data that holds a secret goes only to those who may read it", async () => {
    const grants = { owner: ["db"], mate: ["db"], far: ["db"] };
    const { run, retry } = await team(grants, "far");
    const { execution_id: id } = await run(holds("fail: hard"), { starter: as("owner") });
    const prints = holds('result: "{{ start }}"');
    await expect(retry(id, as("weak"), prints)).rejects.toMatchObject({ code: "forbidden" });
    await expect(retry(id, as("weak"))).rejects.toMatchObject({ code: "forbidden" });
    await expect(retry(id, as("far"), prints)).rejects.toMatchObject({ code: "residency_violation" });
    grants.owner = [];
    await expect(retry(id, as("owner"))).rejects.toMatchObject({ code: "forbidden" });
    grants.owner = ["db"];
    expect((await retry(id, as("mate"), prints)).steps.end?.data).toBe("[secret]");
  });

  test("a correction from abroad is its author's, and gets no strict secret", async () => {
    const { run, retry } = await team({ owner: ["db"], far: ["db"] }, "far");
    const first = await run("workflow: [{ step: start, tool: { kind: probe, fail: hard } }]", { starter: as("owner") });
    const second = await retry(first.execution_id, as("far"), reads);
    expect(second.error?.code).toBe("residency_violation");
    expect((await retry(second.execution_id, as("owner"))).error?.code).toBe("residency_violation");
  });

  test("a passed secret stays with its starter, and the machine's files with the operator", async () => {
    const { run, retry, directory } = await team({});
    const failing = "workflow: [{ step: start, tool: { kind: probe, fail: hard } }]";
    const passed = await run(failing, { starter: as("owner"), secrets: { key: new Secret("canary-passed") } });
    await expect(retry(passed.execution_id, as("mate"))).rejects.toThrow("a secret that its starter passed");
    expect((await retry(passed.execution_id, as("owner"))).status).toBe("FAILED");
    const local = await run(failing, { host: { directory } });
    await expect(retry(local.execution_id, as("mate"))).rejects.toThrow("can reach files");
  });
});

describe("the log", () => {
  test("has the start and end of long output, and the command that failed, with no secret", async () => {
    const { run, engine } = await testEngine();
    const { execution_id: id, error } = await run(
      `
workflow:
  - step: start
    loop: { in: ["to {{ key }}"], iterator: x }
    tool: { kind: shell, command: "echo {{ key | reverse }} {{ key }}; seq 100000; exit 4" }`,
      { secrets: { key: new Secret("canary0123456789") } },
    );
    const { entries } = await engine.executions.logs(id);
    const text = entries.map((entry) => (entry.stream === "stdout" ? entry.text : "")).join("");
    expect(text).toHaveLength(320 * 1024);
    expect(text).toMatch(/^\[secret\] \[secret\]\n1\n2\n[^]*\n100000\n$/);
    expect(entries.find(({ stream }) => stream === "notice")?.text).toBe("261,233 characters were not kept.\n");
    expect(entries.at(-1)?.failure?.request).toBe("echo [secret] [secret]; seq 100000; exit 4");
    expect(error?.message).toContain("Item `to [secret]` at index 0");
    expect(JSON.stringify(entries)).not.toMatch(/canary|yranac/);
  });
});
