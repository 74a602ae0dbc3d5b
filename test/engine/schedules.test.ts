import { expect, onTestFinished, test, vi } from "vitest";
import { createKeyward } from "../../src/app/keyward.js";
import { startService } from "../../src/app/service.js";
import { parseConfig } from "../../src/config/index.js";
import { CronTimes } from "../../src/engine/schedules/times.js";
import { keyward as command, keywardJson } from "../support/command.js";
import { scratch } from "../support/scratch.js";

const playbook = (tool = '{ kind: noop, result: "{{ workload.scheduled_at }} {{ workload.tenant }}" }') => `
apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: orders, path: reports/orders }
workflow:
  - { step: start, tool: ${tool} }`;

const nightly = {
  name: "nightly",
  playbook: "reports/orders",
  cron: "0 2 * * *",
  timezone: "Europe/Berlin",
  client: "etl",
};
const clients = [
  { name: "etl", token: "etl", roles: ["execute", "metrics"], team: "finance", workload: { tenant: "acme" } },
  { name: "other", token: "other", roles: ["execute", "metrics"], team: "sales" },
  { name: "admin", token: "admin", roles: ["admin"] },
];
const settings = (changes = {}) => ({ listen: 0, clients, schedules: [{ ...nightly, ...changes }] });

/** Servers of one store, whose wall clock the test sets. */
function world(start: string) {
  const cwd = scratch({ "keyward.yaml": JSON.stringify(settings()) });
  const now = vi.spyOn(Date, "now").mockReturnValue(Date.parse(start));
  const configOf = (changes = {}) => parseConfig(settings(changes), { cwd, env: { KEYWARD_SANDBOX: "off" } });
  async function open(changes = {}) {
    const keyward = await createKeyward(configOf(changes));
    onTestFinished(() => keyward.close());
    await keyward.schedules.adopt();
    return {
      keyward,
      register: (content = playbook()) => keyward.engine.catalog.register(content, { kind: "client", client: "etl" }),
      /** Without the job's lease, so that only the schedule's own row keeps servers apart. */
      tick: (engine: any = keyward.engine) => keyward.schedules.job(engine).run(),
      async times() {
        const all = await keyward.engine.executions.list({ limit: 100 });
        const results = await Promise.all(all.map(({ execution_id }) => keyward.engine.result(execution_id)));
        return results.map(({ steps }) => steps.start?.data).sort();
      },
    };
  }
  return { cwd, open, configOf, setTime: (time: string) => now.mockReturnValue(Date.parse(time)) };
}

test.each([
  ["2027-03-27", ["03-27T01:30", "03-28T01:00", "03-29T00:30"]],
  ["2026-10-24", ["10-24T00:30", "10-25T00:30", "10-26T01:30"]],
])(
  "02:30 comes once each day through the change of daylight time after %s, however often the clock is read",
  (day, expected) => {
    const times = new CronTimes("30 2 * * *", "Europe/Berlin");
    const fired = [];
    let handled = Date.parse(day);
    for (let now = handled; now < Date.parse(day) + 60 * 3_600_000; now += 600_000) {
      const time = times.latestBetween(handled, now);
      if (time !== undefined) fired.push(new Date((handled = time)).toISOString().slice(5, 16));
    }
    expect(fired).toEqual(expected);
  },
);

test("servers of one store start each time once, as the schedule's client, and a missed stretch once", async () => {
  const { open, setTime } = world("2026-03-01T12:00Z");
  const servers = [await open(), await open(), await open()];
  await servers[0].register();
  for (const time of [
    "2026-03-01T23:00Z",
    "2026-03-02T01:00Z",
    "2026-03-02T00:30Z",
    "2026-03-02T01:05Z",
    "2026-03-06T09:00Z",
  ]) {
    setTime(time);
    await Promise.all(servers.map(({ tick }) => tick()));
    await servers[0].times();
  }
  await (await open()).tick();
  expect(await servers[0].times()).toEqual(["2026-03-02T01:00:00.000Z acme", "2026-03-06T01:00:00.000Z acme"]);
  expect(await servers[1].keyward.schedules.list()).toMatchObject([
    {
      problem: null,
      next_at: "2026-03-07T01:00:00.000Z",
      last_run: { scheduled_at: "2026-03-06T01:00:00.000Z", status: "COMPLETED" },
    },
  ]);
});

test.each(["before", "after"])("a server that dies just %s the start leaves one run in all", async (when) => {
  const { open, setTime } = world("2026-03-01T12:00Z");
  const [dying, other] = [await open(), await open()];
  await dying.register();
  setTime("2026-03-02T01:00Z");
  await new Promise<void>((died) => {
    void dying.tick({
      async start(request: any) {
        if (when === "after") await dying.keyward.engine.start(request);
        died();
        return new Promise(() => undefined);
      },
    });
  });
  await other.tick();
  expect(await dying.times()).toHaveLength(1);
});

test.each([
  ["skip", 1],
  ["allow", 2],
])("under `overlap: %s` a time during a run makes %d runs", async (overlap, count) => {
  const { open, setTime } = world("2026-03-01T12:00Z");
  const { keyward, register, tick } = await open({ overlap });
  await register(playbook('{ kind: shell, command: "sleep 60" }'));
  for (const time of ["2026-03-02T01:00Z", "2026-03-03T01:00Z"]) await (setTime(time), tick());
  const runs = await keyward.engine.executions.list({});
  expect(runs).toHaveLength(count);
  expect((await keyward.schedules.list())[0].skipped_at).toBe(overlap === "skip" ? "2026-03-03T01:00:00.000Z" : null);
  for (const { execution_id } of runs) await keyward.engine.cancel(execution_id);
});

test("a time that an outage missed waits for the run that the outage interrupted", async () => {
  const { open, setTime } = world("2026-03-01T12:00Z");
  const { keyward, register, tick, times } = await open();
  await register(playbook('{ kind: shell, command: "sleep 60" }'));
  for (const time of ["2026-03-02T01:00Z", "2026-03-03T09:00Z"]) await (setTime(time), tick());
  const [{ last_run: last, problem }] = await keyward.schedules.list();
  expect(problem).toContain(`2026-03-03T01:00:00.000Z has not started. The last run, ${last?.execution_id}`);
  await register();
  await keyward.engine.cancel(last!.execution_id);
  await keyward.engine.result(last!.execution_id);
  await (setTime("2026-03-03T09:01Z"), tick());
  expect(await times()).toContain("2026-03-03T01:00:00.000Z acme");
});

test("under `overlap: skip` a backfill and the schedule wait for each other's runs", async () => {
  const { open, setTime } = world("2026-03-01T12:00Z");
  const { keyward, register, tick } = await open();
  const { engine, schedules } = keyward;
  const running = async () => (await engine.executions.list({ status: "RUNNING" })).map((run) => run.execution_id);
  const end = (id: string) => engine.cancel(id).then(() => engine.result(id));
  await register(playbook('{ kind: shell, command: "sleep 60" }'));
  await (setTime("2026-03-02T01:00Z"), tick());

  const waiting = vi.fn();
  const starting = schedules.startPast(schedules.find("nightly"), 0, engine, { waiting });
  await vi.waitFor(() => expect(waiting).toHaveBeenCalled(), 20_000);
  const [scheduled] = await running();
  expect([await running(), waiting.mock.calls]).toEqual([[scheduled], [[scheduled]]]);
  await end(scheduled!);
  const backfilled = await starting;

  await (setTime("2026-03-03T01:00Z"), tick());
  expect(await running()).toEqual([backfilled]);
  await end(backfilled);
  await (setTime("2026-03-03T01:00:10Z"), tick());
  const [{ last_run: last, skipped_at }] = await schedules.list();
  expect([last?.scheduled_at, skipped_at]).toEqual(["2026-03-03T01:00:00.000Z", null]);
  await end(last!.execution_id);
});

test("a retry of the last run counts as the last run", async () => {
  const { open, setTime } = world("2026-03-01T12:00Z");
  const { keyward, register, tick } = await open();
  const { engine } = keyward;
  await register(playbook("{ kind: http, url: not a URL }"));
  await (setTime("2026-03-02T01:00Z"), tick());
  const { execution_id: id } = await engine.result((await engine.executions.list({}))[0].execution_id);
  const content = playbook('{ kind: shell, command: "sleep 60" }');
  const retry = await engine.retry({ id, retrier: { kind: "client", client: "etl" }, playbook: { content } });
  await (setTime("2026-03-03T01:00Z"), tick());
  expect(await keyward.schedules.list()).toMatchObject([
    { last_run: { execution_id: retry, status: "RUNNING" }, skipped_at: "2026-03-03T01:00:00.000Z" },
  ]);
  await engine.cancel(retry);
});

test("a changed expression has missed nothing, and a clock that was far ahead does not stop the schedule", async () => {
  const { open, configOf, setTime } = world("2026-03-01T12:00Z");
  const { keyward, register, tick, times } = await open();
  await register();
  setTime("2026-03-01T20:00Z");
  await keyward.reload(configOf({ cron: "0 15 * * *" }));
  await tick();
  await keyward.schedules.adopt();
  for (const time of ["2026-03-01T20:01Z", "2027-03-01T14:00Z", "2026-03-02T10:00Z", "2026-03-02T14:00Z"]) {
    await (setTime(time), tick());
    await times();
  }
  expect(await times()).toEqual(["2026-03-02T14:00:00.000Z acme", "2027-03-01T14:00:00.000Z acme"]);
});

test("a schedule that cannot start shows in the list, the console and a metric, and starts once it can", async () => {
  const cwd = scratch({ "keyward.yaml": JSON.stringify(settings({ cron: "* * * * * *" })) });
  const keyward = await createKeyward(parseConfig(settings({ cron: "* * * * * *" }), { cwd, env: {} }));
  const service = await startService(keyward);
  onTestFinished(() => service.close().then(() => keyward.close()));
  const get = async (path: string, token: string) =>
    (await fetch(service.url + path, { headers: { authorization: `Bearer ${token}` } })).text();

  await vi.waitFor(
    async () => expect(await get("/console/schedules", "etl")).toContain("has not started. There is no playbook"),
    20_000,
  );
  expect(await get("/console/schedules", "other")).not.toContain("nightly");
  expect(await get("/metrics", "etl")).toContain("nightly");
  expect(await get("/metrics", "other")).toMatch(/^(?!.*nightly).*keyward_resolves_total/s);
  expect(await get("/metrics", "admin")).toContain('keyward_schedule_state{schedule="nightly",state="cannot_start"} 1');
  expect((await command(["schedule", "list"], { cwd })).stderr).toContain("There is no playbook `reports/orders`");

  await keyward.engine.catalog.register(playbook(), { kind: "client", client: "etl" });
  await vi.waitFor(async () => expect(await get("/metrics", "admin")).toContain('state="ok"} 1'), 20_000);
  expect(await keyward.engine.executions.list({})).not.toEqual([]);
});

test.each([
  ["16:40", "reports/orders"],
  ["16:41", "more than 1000"],
])("a backfill may have 1,000 times: one of each minute until %s gets as far as %j", async (until, said) => {
  const cwd = scratch({ "keyward.yaml": JSON.stringify(settings({ cron: "* * * * *" })) });
  const period = ["--since", "2020-01-01T00:00:00Z", "--until", `2020-01-01T${until}:00Z`];
  // The playbook is not registered, so a period that is accepted ends at its first time.
  expect((await command(["schedule", "backfill", "nightly", ...period], { cwd })).stderr).toContain(said);
});

test("a backfill runs the times of the schedule's own days", async () => {
  const cwd = scratch({ "keyward.yaml": JSON.stringify(settings({ cron: "30 0 * * *" })) });
  const keyward = await createKeyward(parseConfig(settings(), { cwd, env: {} }));
  onTestFinished(() => keyward.close());
  await keyward.engine.catalog.register(playbook(), { kind: "client", client: "etl" });
  const { json, status } = await keywardJson(
    ["schedule", "backfill", "nightly", "--since", "2020-03-29", "--until", "2020-03-30"],
    { cwd },
  );
  const results = await Promise.all(json.map(({ execution_id }: any) => keyward.engine.result(execution_id)));
  expect([status, results.map(({ steps }) => steps.start.data)]).toEqual([
    0,
    ["2020-03-28T23:30:00.000Z acme", "2020-03-29T22:30:00.000Z acme"],
  ]);
});

test.each([
  [{ cron: "0 2 * *" }, "five or six fields"],
  [{ cron: "0 25 * * *" }, "is not a cron expression"],
  [{ cron: "0 0 30 2 *" }, "no time that will come"],
  [{ timezone: "Berlin" }, "is not a time zone"],
  [{ client: "elt" }, "There is no client `elt`"],
])("the schedule %j is refused", (changes, message) => {
  expect(() => parseConfig(settings(changes), { cwd: scratch(), env: {} })).toThrow(message);
});
