import { randomBytes } from "node:crypto";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Context } from "@temporalio/activity";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { createKeyward } from "../../../src/app/keyward.js";
import { Scheduler } from "../../../src/app/scheduler.js";
import { startService } from "../../../src/app/service.js";
import { parseConfig } from "../../../src/config/index.js";
import { operatorIn } from "../../../src/core/caller.js";
import { KeywardError } from "../../../src/core/errors.js";
import { silentLog } from "../../../src/core/log.js";
import { Secret } from "../../../src/core/secret.js";
import { TemporalClient } from "../../../src/engine/drivers/temporal/client.js";
import { UNWANTED } from "../../../src/engine/tools/deadline.js";
import { startHttp } from "../../support/http.js";
import { startPostgres } from "../../support/postgres.js";
import { grpcGateway } from "../../support/proxies.js";
import { scratch } from "../../support/scratch.js";
import { startTemporal } from "../../support/temporal.js";
import { makeCertificate } from "../../support/tls.js";
import { type World, type WorldOptions, gate, playbook, testEngine } from "../support.js";
import { driverContract } from "./contract.js";
import { pruneAll } from "./files-contract.js";

const PATIENT = { timeout: 30_000 };
const ONE_PROBE = "workflow: [{ step: start, tool: { kind: probe, result: 1 } }]";
const HANGING = "workflow: [{ step: start, tool: { kind: probe, hang: true } }]";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let temporal: Awaited<ReturnType<typeof startTemporal>>;
beforeAll(async () => void ([temporal, postgres] = await Promise.all([startTemporal(), startPostgres()])));
afterAll(() => Promise.all([temporal.stop(), postgres.stop()]));

const clusters = new Map<string, string>();

/** An engine that is no worker. Those on one directory are a cluster, with a store and task queues of its own. */
async function client({ directory = scratch(), ...options }: WorldOptions = {}, settings: object = {}) {
  if (!clusters.has(directory)) {
    clusters.set(directory, `cluster_${clusters.size}`);
    await postgres.query(`CREATE DATABASE ${clusters.get(directory)}`);
  }
  const name = clusters.get(directory);
  return testEngine({
    ...options,
    directory,
    config: { ...options.config, store: { postgres: postgres.url(name) } },
    engine: { temporal: { address: temporal.address, task_queue: name, ...settings }, ...options.engine },
  });
}

async function worker(options?: WorldOptions, settings?: object) {
  const world = await client(options, settings);
  const scheduler = new Scheduler(world.store.database, silentLog);
  scheduler.add((await world.engine.cluster!.work()).upkeep);
  onTestFinished(() => scheduler.close());
  return world;
}

describe("the contract", () => driverContract(worker));

test("servers of a cluster start a scheduled time once, for the client's team", async () => {
  await postgres.query("CREATE DATABASE scheduled");
  const settings = {
    store: { postgres: postgres.url("scheduled") },
    engine: { temporal: { address: temporal.address, task_queue: "scheduled" } },
    clients: [{ name: "etl", token: "etl", roles: ["execute"], team: "finance" }],
    schedules: [{ name: "nightly", playbook: "load", cron: "0 2 * * *", client: "etl" }],
  };
  const cwd = scratch();
  const open = () => createKeyward(parseConfig(settings, { cwd, env: {} }));
  const servers = [await open(), await open()];
  onTestFinished(async () => void (await Promise.all(servers.map((server) => server.close()))));
  const [{ engine, schedules }] = servers;
  const etl = { kind: "client", client: "etl" } as const;
  await engine.catalog.register(playbook("workflow: [{ step: start, tool: { kind: noop } }]", "load"), etl);
  for (const server of servers) await server.schedules.adopt();
  await servers[0].store.database.commit([
    { sql: "UPDATE schedules SET handled_until = handled_until - 259200000", params: [] },
  ]);
  await Promise.all(servers.map((server) => server.schedules.job(server.engine).run()));
  const runs = await engine.executions.list({ starter: { kind: "client", client: "other" }, team: "finance" });
  expect(runs).toHaveLength(1);
  await engine.cluster!.work();
  await engine.result(runs[0].execution_id);
  expect(await schedules.list()).toMatchObject([{ problem: null, last_run: { status: "COMPLETED" } }]);
});

async function eventsOf({ engine }: World, id: string, eventType?: string) {
  return (await engine.executions.events(id, { limit: 10_000, eventType })).events.reverse();
}

describe("histories", () => {
  test("a loop rolls over in its middle, past a waiting child and timer, and calls each item once", async () => {
    const held = gate();
    const world = await worker(
      { probe: ({ fields }) => (fields.result === "done" ? held.opened : void (fields.result === 39 && held.open())) },
      { history_events: 60 },
    );
    await world.register("child", "workflow: [{ step: start, tool: { kind: probe, result: done } }]");
    const { execution_id: id, steps } = await world.run(`
workflow:
  - { step: start, tool: { kind: noop }, next: { spec: { mode: inclusive }, arcs: [{ step: items }, { step: child }] } }
  - { step: child, tool: { kind: playbook, path: child } }
  - step: items
    spec: { timeout: 600 }
    loop: { in: "{{ 40 }}", iterator: n, spec: { mode: parallel, max_in_flight: 4 } }
    tool: { kind: probe, result: "{{ n }}" }`);
    const all = [...Array(40).keys()];
    expect(steps).toMatchObject({ items: { data: { results: all } }, child: { data: "done" } });
    expect(world.calls).toHaveLength(41);
    expect((await temporal.histories(id)).length).toBeGreaterThan(3);
    const events = await eventsOf(world, id);
    expect(events.map((event) => Number(event.event_id))).toEqual(events.map((_, index) => index + 1));
    expect(events.filter((event) => event.event_type === "call.done")).toHaveLength(42);
  });

  test("a child with no `timeout` has no timer, and its parent goes on when it is terminated and cancelled", async () => {
    const world = await worker();
    await world.register("child", HANGING);
    const id = await world.start("workflow: [{ step: start, tool: { kind: playbook, path: child } }]");
    await world.called(1);
    const child = world.calls[0]!.executionId;
    await temporal.client.workflow.getHandle(`keyward-${child}`).terminate();
    await world.engine.cancel(child);
    expect((await world.engine.result(id)).error?.message).toContain("was cancelled");
    expect((await temporal.histories(id)).flat().filter((event) => event.timerStartedEventAttributes)).toEqual([]);
  });

  test("one whose input is of version 1 goes on under that version's rules", async () => {
    const { start } = TemporalClient.prototype;
    vi.spyOn(TemporalClient.prototype, "start").mockImplementation(function (this: TemporalClient, input) {
      const old = JSON.stringify(input, (key, value) => (["version", "onItemError"].includes(key) ? undefined : value));
      const withOldNames = old
        .replace('"settings":', '"terms":')
        .replace('"tasksWithFiles":', '"sitesWithFiles":')
        .replace('"events":', '"notices":');
      // The client itself reads the present name.
      return start.call(this, Object.defineProperty(JSON.parse(withOldNames), "settings", { value: input.settings }));
    });
    const world = await worker();
    await world.run(`
workflow:
  - { step: start, spec: { on_error: retry }, loop: { in: [0, 1], iterator: n }, tool: { kind: probe, fail: "{{ n }}" } }`);
    expect(world.calls.map(({ input }) => input.n)).toEqual([0, 1, 0, 1, 0, 1]);
  });

  test("one that passes 16 MiB rolls over, however few its events", async () => {
    const held = gate();
    const world = await worker({ probe: () => held.opened });
    const padded = async (mebibytes: number) => {
      const id = await world.start(
        "workflow: [{ step: start, tool: { kind: probe }, next: last }, { step: last, tool: { kind: probe } }]",
      );
      const handle = temporal.client.workflow.getHandle(`keyward-${id}`);
      for (let sent = 0; sent < mebibytes; sent++) await handle.signal("padding", new Uint8Array(2 ** 20));
      return id;
    };
    const ids = [await padded(15), await padded(16)];
    held.open();
    for (const id of ids) expect((await world.engine.result(id)).status).toBe("COMPLETED");
    expect(await Promise.all(ids.map(async (id) => (await temporal.histories(id)).length))).toEqual([1, 2]);
  });

  test("tasks read names that their jobs leave to a stored copy, and later writes win over it", async () => {
    const block = (task: number) => Array.from({ length: 50 }, (_, n) => `ctx.v${task}_${n}: ${task * 100 + n}`);
    const tasks = [0, 1, 2].map(
      (task) => `{ name: t${task}, kind: noop, result: ${task}, set: { ${block(task).join(", ")} } }`,
    );
    const read = '"{{ [v0_0, v0_1, v2_49] }}"';
    const { steps } = await (
      await worker()
    ).run(`
workflow:
  - step: start
    tool: [${tasks.join(", ")}, { name: again, kind: noop, set: { ctx.v0_0: new } }, { name: last, kind: noop, result: ${read} }]
    next: second
  - { step: second, tool: { kind: noop }, set: { v0_1: newer }, next: end }
  - { step: end, tool: { kind: noop, result: ${read} } }`);
    expect([(steps.start.data as any).last, steps.end.data]).toEqual([
      ["new", 1, 249],
      ["new", "newer", 249],
    ]);
  });

  test("a 30 MB result and a large state go by reference, and a call is one activity", async () => {
    const world = await worker({ probe: ({ step }) => (step === "start" ? "x".repeat(30e6) : undefined) });
    const unreached = Array.from(
      { length: 400 },
      () => `  - { step: s${randomBytes(40).toString("hex")}, tool: { kind: noop } }`,
    );
    const { execution_id: id, steps } = await world.run(`
workflow:
  - { step: start, tool: { kind: probe }, next: { arcs: [{ step: size, when: "{{ start | length > 0 }}" }] } }
  - { step: size, loop: { in: [1, 2, 3], iterator: n }, tool: { kind: probe, result: "{{ (start | length) + n }}" } }
${unreached.join("\n")}`);
    expect(steps.size?.data).toMatchObject({ results: [30_000_001, 30_000_002, 30_000_003] });
    const [history] = await temporal.histories(id);
    const [position] = history![0]!.workflowExecutionStartedEventAttributes!.input!.payloads!;
    expect(position!.metadata).toHaveProperty("stored");
    expect(JSON.stringify(history).length).toBeLessThan(200_000);
    const activities = history!.flatMap(
      (event) => event.activityTaskScheduledEventAttributes?.activityType?.name ?? [],
    );
    expect(activities.slice(activities.indexOf("perform"))).toEqual([
      ...Array(4).fill("perform"),
      "keepFiles",
      "finish",
    ]);
    const payloads = () => world.store.database.query("SELECT DISTINCT execution_id FROM temporal_payloads");
    expect(await payloads()).toEqual([{ execution_id: id }]);
    const status = async () => (await temporal.client.workflow.getHandle(`keyward-${id}`).describe()).status.name;
    await expect.poll(status, PATIENT).toBe("COMPLETED");
    await pruneAll(world);
    expect(await payloads()).toEqual([]);
  });

  test("they are encrypted, and a new worker reads them after the master key has been rotated", async () => {
    const first = await client();
    const id = await first.start(
      "workflow: [{ step: start, tool: { kind: noop }, next: a_telling_name }, { step: a_telling_name, tool: { kind: noop, result: 7 } }]",
    );
    const [[started]] = (await temporal.histories(id)) as any;
    const [position] = started.workflowExecutionStartedEventAttributes.input.payloads;
    expect(position.data.length).toBeGreaterThan(100);
    expect(Buffer.from(position.data).includes("a_telling_name")).toBe(false);
    expect(await first.store.rotate()).toMatchObject({ remaining: 0, counts: { temporal: { rewrapped: 1 } } });
    const second = await worker({ directory: first.directory });
    expect((await second.engine.result(id)).steps.a_telling_name?.data).toBe(7);
  });
});

test("an execution has 200 activities in flight at most, of which a worker takes its `concurrency`", async () => {
  const held = gate();
  let calls = 0;
  const server = await startHttp(() => (calls++, held.opened.then(() => ({}))));
  onTestFinished(server.stop);
  const world = await worker({ engine: { max_in_flight: 210 } }, { concurrency: 4 });
  onTestFinished(held.open);
  const id = await world.start(`
workflow:
  - step: start
    loop: { in: "{{ 210 }}", iterator: n, spec: { mode: parallel, max_in_flight: 210 } }
    tool: { kind: http, url: "${server.url}" }`);
  await vi.waitFor(() => expect(calls).toBe(4), PATIENT);
  const events = (await temporal.histories(id)).flat();
  const done = events.map((event) => String(event.activityTaskCompletedEventAttributes?.scheduledEventId));
  const inFlight = events.filter(
    (event) =>
      event.activityTaskScheduledEventAttributes?.activityType?.name === "perform" &&
      !done.includes(String(event.eventId)),
  );
  expect(inFlight).toHaveLength(200);
  expect(calls).toBe(4);
  held.open();
  expect((await world.engine.result(id)).status).toBe("COMPLETED");
  expect(calls).toBe(210);
});

describe("failures", () => {
  test("a finished call is not repeated when Temporal never hears of its end", async () => {
    let token: Uint8Array;
    const world = await worker({ probe: () => void (token = Context.current().info.taskToken) });
    const { database } = world.store;
    const commit = database.commit.bind(database);
    vi.spyOn(database, "commit").mockImplementation(async (statements) => {
      const changes = await commit(statements);
      const holdsReply = statements.some(({ params }) => String(params?.[1]).startsWith("reply "));
      if (holdsReply) await temporal.client.activity.fail(token, new Error("lost"));
      return changes;
    });
    const { execution_id: id, steps } = await world.run(ONE_PROBE);
    expect(steps.start?.data).toBe(1);
    expect(world.calls).toHaveLength(1);
    const attempts = (await temporal.histories(id))
      .flat()
      .map((event) => event.activityTaskStartedEventAttributes?.attempt);
    expect(attempts).toContain(2);
  });

  test("an execution that was stored but never reached Temporal is started by the next resume, once", async () => {
    const cutOff = await client({}, { namespace: "absent" });
    const id = await cutOff.start(ONE_PROBE);
    await expect(cutOff.engine.cluster!.work()).rejects.toMatchObject({
      code: "temporal_unavailable",
      message: expect.stringContaining("no such namespace"),
    });
    const { engine, calls } = await worker({ directory: cutOff.directory });
    expect([await engine.resume(), await engine.resume()]).toEqual([[id], []]);
    expect((await engine.result(id)).status).toBe("COMPLETED");
    expect(calls).toHaveLength(1);
  });

  test("time limits abort a tool and cancel a child, and so do Temporal's own cancel and terminate", async () => {
    const world = await worker({ engine: { lease: "2s" } });
    const { engine, calls } = world;
    await world.register("child", HANGING);
    const [cancelled, terminated] = [await world.start(HANGING), await world.start(HANGING)];
    await world.called(2);
    await temporal.client.workflow.getHandle(`keyward-${cancelled}`).cancel();
    expect((await engine.result(cancelled)).status).toBe("CANCELLED");
    await expect
      .poll(() => calls.find((call) => call.executionId === cancelled)?.signal.reason, PATIENT)
      .toBe(UNWANTED);
    await temporal.client.workflow.getHandle(`keyward-${terminated}`).terminate();
    await engine.cancel(terminated, "Its workflow is gone.");
    expect(await engine.result(terminated)).toMatchObject({
      status: "CANCELLED",
      error: { message: "Its workflow is gone." },
    });

    const results = await Promise.all([
      world.run("workflow: [{ step: start, spec: { timeout: 1 }, tool: { kind: playbook, path: child } }]"),
      world.run("workflow: [{ step: start, tool: { kind: playbook, path: child, timeout: 1 } }]"),
      world.run("workflow: [{ step: start, tool: { kind: playbook, path: absent } }]"),
    ]);
    expect(results.map(({ error }) => error?.code)).toEqual(["STEP_TIMEOUT", "CHILD_TIMEOUT", "not_found"]);
    await expect.poll(() => engine.executions.list({ status: "RUNNING" }), PATIENT).toEqual([]);
    await expect.poll(() => calls.every((call) => call.signal.aborted), PATIENT).toBe(true);
  });

  test("the workflow ends when a call fails before it has heard of its cancel", async () => {
    const held = gate();
    const outage = new KeywardError("store_unavailable", "Down.");
    const world = await worker({
      probe: ({ step }) => (step === "start" ? held.opened.then(() => Promise.reject(outage)) : held.open()),
    });
    const { execution_id: id, status } = await world.run(`
workflow:
  - { step: start, spec: { timeout: 2, on_error: continue }, tool: { kind: probe }, next: end }
  - { step: end, tool: { kind: probe } }`);
    expect(status).toBe("COMPLETED");
    const cancelled = await world.start(HANGING);
    await expect.poll(() => world.calls.at(-1)?.executionId, PATIENT).toBe(cancelled);
    await world.engine.cancel(cancelled);
    for (const each of [id, cancelled]) {
      const workflow = temporal.client.workflow.getHandle(`keyward-${each}`);
      await expect.poll(async () => (await workflow.describe()).status.name, PATIENT).toBe("COMPLETED");
    }
  });

  test("neither driver takes up the other's executions, and only this one accepts `distributed`", async () => {
    const cluster = await client();
    const config = { store: { postgres: postgres.url(clusters.get(cluster.directory)) } };
    const local = await testEngine({ directory: cluster.directory, config, engine: { shutdown_grace: 0 } });
    const distributed = `executor: { profile: distributed }\n${ONE_PROBE}`;
    await expect(local.start(distributed)).rejects.toMatchObject({ code: "invalid_playbook" });
    const [onTemporal, onLocal] = [await cluster.start(distributed), await local.start(HANGING)];
    expect([await local.engine.resume(), await cluster.engine.resume()]).toEqual([[], []]);
    for (const ask of ["resume", "cancel", "result"] as const) {
      await expect(local.engine[ask](onTemporal)).rejects.toThrow("runs on Temporal");
      await expect(cluster.engine[ask](onLocal)).rejects.toThrow("runs under the local driver");
    }
  });
});

test("tasks that may share files stay on one worker, and move with a warning when it leaves", async () => {
  const held = gate();
  const options = { probe: ({ step }: { step: string }) => (step === "pause" ? held.opened : undefined) };
  const one = await worker(options);
  const two = await worker({ ...options, directory: one.directory });
  const id = await one.start(`
workflow:
  - { step: start, loop: { in: "{{ 12 }}", iterator: n, spec: { mode: parallel } }, tool: { kind: probe }, next: pause }
  - { step: pause, tool: { kind: probe }, next: end }
  - { step: end, tool: { kind: probe } }`);
  await expect.poll(() => one.calls.length + two.calls.length, PATIENT).toBe(13);
  const [chosen, other] = one.calls.length > 0 ? [one, two] : [two, one];
  expect(other.calls).toEqual([]);
  const closed = chosen.engine.close();
  held.open();
  await closed;
  expect((await other.engine.result(id)).status).toBe("COMPLETED");
  expect(other.calls.map((call) => call.step)).toEqual(["end"]);
  expect((await eventsOf(other, id, "warning"))[0]?.result.context.message).toContain("work directory is gone");
});

test("code runs in its work directory when the worker lacks the one that it was started in", async () => {
  const { run, directory } = await worker();
  const host = { directory: `${directory}/absent`, playbookDirectory: `${directory}/absent` };
  const { execution_id: id, steps } = await run("workflow: [{ step: start, tool: { kind: shell, cmd: pwd } }]", {
    host,
  });
  expect(steps.start?.data).toMatchObject({ stdout: expect.stringContaining(`/work/${id}/work`) });
  await expect.poll(() => readdirSync(`${directory}/work`), PATIENT).toEqual([]);
});

test("a client and a worker connect with a private CA, a client certificate and an API key", async () => {
  const pem = makeCertificate("temporal.test", "DNS:temporal.test", ["basicConstraints=critical,CA:FALSE"]);
  const address = await grpcGateway(temporal.address, "the-key", {
    ...pem,
    ca: pem.cert,
    requestCert: true,
    rejectUnauthorized: true,
  });
  const directory = scratch({ "cert.pem": pem.cert, "key.pem": pem.key });
  const tls = { ca: "cert.pem", cert: "cert.pem", key: "key.pem", server_name: "temporal.test" };
  const refused = await client({ directory }, { address, tls, api_key: "another-key" });
  await expect(refused.engine.cluster!.countWorkers()).rejects.toThrow("it refuses the API key or certificate");
  const { run } = await worker({ directory }, { address, tls, api_key: "the-key" });
  expect((await run(ONE_PROBE)).status).toBe("COMPLETED");
});

describe("placement", () => {
  const SECRET = "eu-only-token-7731";
  const strict = (name: string, region: string, more: object = {}) => {
    // Without destinations, a playbook from another region could not use it at all.
    const destinations = ["https://api.example.com"];
    return {
      name,
      provider: "local",
      ref: `${name}-vaulted#token`,
      region,
      residency: "strict",
      destinations,
      ...more,
    };
  };
  const keychain = [
    strict("eu", "eu-west-1", { allowed_regions: ["eu-central-1"], no_broker_fallback: true }),
    strict("central", "eu-central-1"),
    strict("us", "us-east-1"),
  ];
  const using = (tool: string, step = "") => `workflow: [{ step: start, ${step} tool: { kind: probe, ${tool} } }]`;

  async function workerIn(region: string, options: WorldOptions = {}, settings?: object) {
    const world = await worker({ ...options, config: { region, keychain, ...options.config } }, settings);
    for (const name of ["vaulted", ...keychain.map((entry) => `${entry.name}-vaulted`)]) {
      await world.store.credentials.set({ name, type: "bearer", data: new Secret(`{"token":"${SECRET}"}`) });
    }
    return world;
  }

  async function recordsOf({ audit }: World, id: string) {
    const { records } = await audit.list({ execution: id }, { limit: 100 });
    return records.map(({ name, outcome, server_region, client }) => `${name} ${outcome} ${server_region} ${client}`);
  }

  test("a task waits visibly, then runs where all its entries allow, under its starter's grants", async () => {
    const callerOf = (region: string) => ({ ...operatorIn(region), name: "acme", allow: ["eu", "central", "us"] });
    const us = await workerIn("us-east-1", { callerOf: () => callerOf("us-east-1") });
    const id = await us.start(using('auth: "{{ name }}", result: 1', "loop: { in: [eu, eu, us], iterator: name },"));
    const waiting = async () => (await us.engine.executions.progress(id)).steps.start?.waiting;
    await expect.poll(waiting, PATIENT).toMatch(/^Waiting for a worker in eu-west-1 or eu-central-1 until 20/);

    const central = await workerIn("eu-central-1", {
      callerOf: () => callerOf("eu-central-1"),
      directory: us.directory,
    });
    expect((await us.engine.result(id)).steps.start).toEqual({
      status: "success",
      data: expect.anything(),
      items: { done: 3, failed: 0, total: 3 },
    });
    expect([us.calls.length, central.calls.length]).toEqual([1, 2]);
    expect(await recordsOf(us, id)).toEqual([
      ...Array(2).fill("eu allowed eu-central-1 acme"),
      "us allowed us-east-1 acme",
    ]);
    const types = (await eventsOf(us, id)).map((event) => event.event_type).filter((type) => type.startsWith("task."));
    expect(types).toEqual(["task.waiting", "task.placed"]);

    const outcomeOf = async (tool: string) => (await us.run(using(tool))).error?.message ?? "completed";
    expect(await outcomeOf("auth: { a: eu, b: central }")).toBe("completed");
    expect(await outcomeOf("auth: { a: eu, b: us }")).toContain("'eu' is region-locked");
    expect(await outcomeOf("auth: vaulted")).toContain("acme");
    const reading = 'result: "{{ keychain.eu | b64encode }}"';
    expect(await outcomeOf(reading)).toContain("author, `acme`, is in 'us-east-1'");
    expect((await central.run(using(reading))).error?.message).toContain("may not be stored in a cluster");
    expect([us.calls.length, central.calls.length]).toEqual([1, 4]);
  });

  test("a worker sees the secrets and the named results that a worker in another region has stored", async () => {
    const open = { name: "open", provider: "local", ref: "plain#token" };
    const options: WorldOptions = {
      config: { keychain: [...keychain, open] },
      async probe({ fields, results }) {
        if (fields.put) await results.put(fields.put, "note");
        return fields.result ?? results.get("note");
      },
    };
    const us = await workerIn("us-east-1", options);
    await workerIn("eu-west-1", { ...options, directory: us.directory });
    await us.store.credentials.set({
      name: "plain",
      type: "bearer",
      data: new Secret('{"token":"travels-freely-5120"}'),
    });
    const { steps } = await us.run(`
workflow:
  - { step: start, tool: { kind: probe, put: first }, next: abroad }
  - { step: abroad, tool: { kind: probe, auth: eu, put: second, result: "{{ keychain.open }}" }, next: copy }
  - { step: copy, tool: { kind: probe, result: "got {{ abroad }}" }, next: note }
  - { step: note, tool: { kind: probe } }`);
    expect([steps.copy?.data, steps.note?.data]).toEqual(["got [secret]", "second"]);
    expect(us.calls[1]?.fields.result).toBe("got travels-freely-5120");
  });

  test("with no worker in time, a task is brokered if that is allowed, and else refused with a record", async () => {
    const abroad = { region: "eu-central-1", listen: "127.0.0.1:0", keychain };
    const clients = [
      { name: "us", token: "peer-token-of-the-us-0123456789", roles: ["peer"], region: "us-east-1", allow: ["**"] },
    ];
    const broker = await createKeyward(parseConfig({ ...abroad, clients }, { cwd: scratch(), env: {} }));
    await broker.store.credentials.set({
      name: "central-vaulted",
      type: "bearer",
      data: new Secret(`{"token":"${SECRET}"}`),
    });
    const service = await startService(broker);
    onTestFinished(() => service.close().then(() => broker.close()));
    const brokers = { "eu-central-1": { url: service.url, token: clients[0]!.token } };
    const us = await workerIn("us-east-1", { config: { brokers } }, { placement_timeout: "300ms" });

    const brokered = await us.run(using("auth: central", "loop: { in: [1, 2], iterator: n },"));
    expect(await recordsOf(us, brokered.execution_id)).toEqual(Array(2).fill("central brokered us-east-1 operator"));
    expect(await eventsOf(us, brokered.execution_id, "task.unplaced")).toHaveLength(1);
    const refused = await us.run(using("auth: eu"));
    expect(refused.error?.code).toBe("residency_violation");
    expect(await recordsOf(us, refused.execution_id)).toEqual(["eu denied us-east-1 operator"]);
    expect(us.calls).toHaveLength(2);
  });
});

test.each([
  ["at the end", "{ kind: noop }", "OUTPUT_NOT_KEPT"],
  ["before a task that would add to them", `{ kind: shell, command: "echo b >> a.txt" }`, "WORK_DIRECTORY_LOST"],
])("an execution fails if the worker that has its outputs is gone %s", async (_, last, failure) => {
  const engine = { lease: "2s" };
  const first = await worker({ engine });
  const id = await first.start(`
outputs: [a.txt]
workflow:
  - { step: start, tool: { kind: shell, command: "echo a > a.txt" }, next: wait }
  - { step: wait, tool: { kind: noop, eval: [{ expr: "_attempt < 2", do: retry, delay: 2 }] }, next: end }
  - { step: end, tool: ${last} }`);
  const waits = async () => (await first.engine.executions.events(id, { eventType: "task.retry", limit: 1 })).total;
  await expect.poll(waits, PATIENT).toBe(1);
  await first.engine.close();
  rmSync(join(first.directory, "work"), { recursive: true });
  const second = await worker({ directory: first.directory, engine });
  expect(await second.engine.result(id)).toMatchObject({
    status: "FAILED",
    error: { code: failure, message: expect.stringContaining("is gone") },
  });
});
