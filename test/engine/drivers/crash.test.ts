import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { directly } from "../../store/support.js";
import { keywardJson, spawnKeyward } from "../../support/command.js";
import { startHttp } from "../../support/http.js";
import { scratch } from "../../support/scratch.js";
import { playbook } from "../support.js";

const SEED = 20_261;
const KILLS = 5;
const MOST_IN_FLIGHT = 3;

const parent = playbook(`
workflow:
  - step: start
    loop: { in: "{{ 6 }}", iterator: n }
    tool:
      - name: fetch
        kind: http
        url: "{{ api }}/flaky/{{ n }}/{{ _attempt }}"
        eval: [{ expr: "outcome.error.retryable", do: retry, delay: 0.01 }]
      - { name: add, kind: noop, set: { ctx.sum: "{{ (sum or 0) + fetch.data.n }}" } }
    next: fan
  - step: fan
    loop: { in: "{{ 9 }}", iterator: n, spec: { mode: parallel, max_in_flight: ${MOST_IN_FLIGHT} } }
    tool: { kind: playbook, path: child, input: { api: "{{ api }}", n: "{{ n }}" } }
    next: end
  - { step: end, tool: { kind: noop, result: "{{ [sum, fan.results] }}" } }`);

const child = playbook(
  `
workflow:
  - { step: start, tool: { kind: http, url: "{{ api }}/first/{{ n }}" }, next: second }
  - { step: second, tool: { kind: http, url: "{{ api }}/second/{{ start.data.n }}" }, next: end }
  - { step: end, tool: { kind: noop, result: "{{ second.data.n * 10 }}" } }`,
  "child",
);

/** The call that can start only after this one's result is in the journal. */
function successorOf(url: string) {
  const [, kind, n, attempt] = url.split("/");
  if (kind === "first") return `/second/${n}`;
  if (kind === "flaky") return attempt === "1" ? `/flaky/${n}/2` : n === "5" ? "/first/0" : `/flaky/${Number(n) + 1}/1`;
}

test("killed at random points and resumed, a playbook ends as it would have, and repeats no finished call", async () => {
  let onRequest = () => {};
  await using api = await startHttp(({ url }, response) => {
    onRequest();
    const [, kind, n, attempt] = url.split("/");
    if (kind === "flaky" && attempt === "1") response.statusCode = 503;
    return { n: Number(n) };
  });
  const cwd = scratch({ "parent.yaml": parent, "child.yaml": child });
  const points = fc.sample(fc.record({ requests: fc.integer({ min: 3, max: 6 }), ms: fc.nat(6) }), {
    seed: SEED,
    numRuns: KILLS,
  });

  for (const [index, { requests, ms }] of points.entries()) {
    const running = spawnKeyward(index === 0 ? ["run", "parent.yaml", "--set", `api=${api.url}`] : ["resume"], { cwd });
    const killAt = api.requests.length + requests;
    onRequest = () => {
      if (api.requests.length === killAt) void sleep(ms).then(() => running.child.kill("SIGKILL"));
    };
    expect(await running.ended).toMatchObject({ signal: "SIGKILL" });
  }
  onRequest = () => {};
  const { json: listed } = await keywardJson(["executions", "list"], { cwd });
  const id = listed.find((execution: any) => execution.parent_execution_id === null).execution_id;
  const { json: result } = await keywardJson(["resume", id], { cwd });

  expect(result.status).toBe("COMPLETED");
  expect(result.steps.end.data).toEqual([15, [0, 10, 20, 30, 40, 50, 60, 70, 80]]);
  expect((await keywardJson(["executions", "list"], { cwd })).json).toHaveLength(10);
  const urls = api.requests.map(({ url }) => url);
  expect(new Set(urls).size).toBe(30);
  expect(urls.length - 30).toBeLessThanOrEqual(KILLS * MOST_IN_FLIGHT);
  const repeatedLate = urls.filter((url, index) => urls.slice(0, index).includes(successorOf(url) ?? ""));
  expect(repeatedLate).toEqual([]);
}, 120_000);

test("of several processes that resume a dead one's execution, one drives it; another can cancel it", async () => {
  await using api = await startHttp(() => undefined);
  const cwd = scratch({
    "hang.yaml": playbook(`workflow: [{ step: start, tool: { kind: http, url: "${api.url}" } }]`),
  });
  const requested = (count: number) => expect.poll(() => api.requests.length, { timeout: 30_000 }).toBe(count);
  const first = spawnKeyward(["run", "hang.yaml"], { cwd });
  await requested(1);
  first.child.kill("SIGKILL");
  await first.ended;

  const rivals = [spawnKeyward(["resume"], { cwd }), spawnKeyward(["resume"], { cwd })];
  await Promise.race(rivals.map(({ ended }) => ended));
  await requested(2);
  const [{ execution_id: id }] = (await keywardJson(["executions", "list"], { cwd })).json;
  await keywardJson(["executions", "cancel", id], { cwd });
  await Promise.all(rivals.map(({ ended }) => ended));
  expect((await keywardJson(["executions", "list"], { cwd })).json).toMatchObject([{ status: "CANCELLED" }]);
  expect(api.requests).toHaveLength(2);
}, 120_000);

test("a run that kills its process three times is failed, but not one beside it, however often that is killed", async () => {
  await using api = await startHttp(() => undefined);
  const cwd = scratch({
    "waits.yaml": playbook(`workflow: [{ step: start, tool: { kind: http, url: "${api.url}" } }]`, "waits"),
    "greedy.yaml": playbook(
      `
workflow:
  - step: start
    loop: { in: "{{ 16 }}", iterator: n, spec: { mode: parallel, max_in_flight: 16 } }
    tool: { kind: noop, result: "{{ 'x' * 15000000 ~ n }}" }`,
      "greedy",
    ),
  });
  const small = { cwd, env: { NODE_OPTIONS: "--max-old-space-size=64" } };
  const leases = () => directly(join(cwd, ".keyward")).prepare("SELECT crashes, marked FROM execution_leases").all();
  async function killWhileItWaits(args: string[], remaining: object[]) {
    const before = api.requests.length;
    const running = spawnKeyward(args, small);
    await expect.poll(() => api.requests.length, { timeout: 30_000 }).toBeGreaterThan(before);
    await expect.poll(leases, { timeout: 30_000 }).toMatchObject(remaining);
    running.child.kill("SIGKILL");
    await running.ended;
  }

  await killWhileItWaits(["run", "waits.yaml"], [{ crashes: 0 }]);
  for (const args of [["run", "greedy.yaml"], ["resume"], ["resume"]]) {
    expect((await spawnKeyward(args, small).ended).signal).toBe("SIGABRT");
  }
  await killWhileItWaits(["resume"], [{ crashes: 3, marked: 0 }]);
  await killWhileItWaits(["resume"], [{ crashes: 4, marked: 0 }]);

  const { json: listed } = await keywardJson(["executions", "list"], { cwd });
  expect(listed.map(({ path, status }: any) => `${path} ${status}`)).toEqual(["greedy FAILED", "waits RUNNING"]);
  const { json: result } = await keywardJson(["resume", listed[0].execution_id], { cwd });
  expect(result.error).toMatchObject({ code: "PROCESS_CRASHED", message: expect.stringContaining("died 3 times") });
}, 120_000);
