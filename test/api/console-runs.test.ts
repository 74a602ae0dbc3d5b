import { afterEach, expect, test, vi } from "vitest";
import { wrapped } from "../../src/api/console/graph/text.js";
import { startHttp } from "../support/http.js";
import { client, serve } from "./support.js";

afterEach(() => vi.useRealTimers());

const playbook = (body: string, path = "finance/Py-Fail") =>
  `apiVersion: noetl.io/v2\nkind: Playbook\nmetadata: { name: job, path: ${path} }\n${body}`;

async function consoleOf() {
  const api = await serve({
    engine: { sandbox: "off" },
    keychain: [
      { name: "api", values: { token: "tulip-42-zebra" } },
      { name: "eu", values: { token: "eu-token-1" }, region: "eu-west-1", residency: "strict" },
    ],
    clients: [client("auditor", { roles: ["audit"] }), client("author", { roles: ["execute"] })],
  });
  async function open(path: string) {
    const { text: html, headers, status } = await api.call("auditor", `GET /console/executions${path}`);
    const text = html
      .replace(/<style>.*<\/style>/s, "")
      .replace(/<[^>]*>/g, " ")
      .replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code))
      .replace(/\s+/g, " ");
    return { html, text, headers, status };
  }
  const start = (body: string, more = {}) => api.keyward.start({ playbook: { content: playbook(body) }, ...more });
  async function run(body: string, more = {}) {
    const id = await start(body, more);
    await api.keyward.engine.result(id);
    return { id, ...(await open(`/${id}`)) };
  }
  return { ...api.keyward, call: api.call, open, start, run };
}

test("a run's page has each failed step's message, hint, request and output, and leads to its retry", async () => {
  await using service = await startHttp((_, response) => ((response.statusCode = 422), { reason: "<b>no month 13" }));
  const { run, open, engine, operator } = await consoleOf();
  const { id, text, html } = await run(`
workflow:
  - { step: start, tool: { kind: noop }, next: { spec: { mode: inclusive }, arcs: [{ step: post }] } }
  - step: post
    tool: { kind: http, url: "${service.url}/?key={{ keychain.api.token }}" }
    next: { arcs: [{ step: alert, when: "{{ error is defined }}" }] }
  - { step: alert, tool: { kind: shell, command: "echo disk' 'full >&2; exit 3" } }`);
  expect(text).toMatch(
    /Why it failed.* post .*status 422.*body may say.*Sent GET \S+key=\[secret\] Response {"reason":"<b>no month 13"}/,
  );
  expect(text).toMatch(/ alert .*exited with status 3.*End of output disk full/);
  expect(html).not.toMatch(/tulip|<b>no month/);

  const retry = await engine.retry({ id, retrier: operator.identity });
  await engine.result(retry);
  expect((await open(`/${id}`)).text).toContain(`Retried as ${retry} failed`);
  expect((await open(`/${retry}`)).text).toMatch(new RegExp(`Retry of ${id}.* start success kept`));
  for (const query of ["path=py-fail", `path=${id}`, "utm_source=mail"]) {
    expect((await open(`?${query}`)).html).toContain(`/console/executions/${id}`);
  }
  expect((await open("?path=other")).text).toContain("No execution matches");
});

test("it counts items and passes, shows a waiting retry, and refreshes until the run is cancelled", async () => {
  const { start, open, engine } = await consoleOf();
  const id = await start(`
workflow:
  - step: start
    tool: { kind: noop, result: "{{ 1 // (1 if (ctx.n | default(0)) == 2 else 0) }}" }
    next:
      arcs: [{ step: start, when: "{{ event.name == 'call.error' }}", set: { ctx.n: "{{ (ctx.n | default(0)) + 1 }}" } }, { step: load }]
  - step: load
    loop: { in: "{{ 20 }}", iterator: item }
    tool: { kind: noop, eval: [{ expr: "item == 13", do: retry, attempts: 2, delay: 600 }] }`);
  const text = async () => (await open(`/${id}`)).text;
  await expect.poll(text, { timeout: 20_000 }).toMatch(/load running 13 of 20 · attempt 2 at \d\d:/);
  expect(await text()).toContain("start success 2 of 3 runs failed");
  expect((await open(`/${id}`)).headers.refresh).toBe("3");
  await engine.cancel(id, "Wrong month.");
  await engine.result(id);
  expect(await open(`/${id}`)).toMatchObject({
    text: expect.stringMatching(/Cancelled: Wrong month.*load cancelled 13 of 20/),
    headers: expect.not.objectContaining({ refresh: "3" }),
  });
});

test("it links to children and their reads, and says why a read has no record", async () => {
  const { run, open, engine, audit, operator } = await consoleOf();
  const reads = (name: string) =>
    `workflow: [{ step: start, tool: { kind: noop, result: "{{ keychain.${name}.token }}" } }]`;
  await engine.catalog.register(playbook(reads("eu"), "child"), operator.identity);
  const parent = await run("workflow: [{ step: start, tool: { kind: playbook, path: child } }]");
  const [child] = await engine.executions.list({ parentId: parent.id });
  expect(parent.text).toContain("child › start eu denied");
  expect(parent.html).toContain(`/console/executions/${child?.execution_id}`);
  expect((await open(`/${child?.execution_id}`)).text).toContain(`Parent ${parent.id}`);

  const fixtures = { entries: { api: { token: "made-up-token" } }, origins: {} };
  const onFixtures = await run(reads("api"), { fixtures });
  expect(onFixtures.text).toContain("start api fixture");

  // Pruning keeps a chain's newest record.
  await run(reads("api"));
  await audit.evidence.prune({ before: "2999-01-01T00:00:00.000Z", client: "operator", force: true });
  expect((await open(`/${onFixtures.id}`)).text).toContain("It asked for api , but the records were pruned.");

  // The clock is an hour behind between the two requests, so the read is dated before its execution began.
  await using clock = await startHttp(() => {
    if (vi.isFakeTimers()) vi.useRealTimers();
    else vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 3_600_000 });
    return {};
  });
  const early = await run(`
workflow:
  - { step: start, tool: { kind: http, url: "${clock.url}" }, next: { arcs: [{ step: read }] } }
  - { step: read, tool: { kind: noop, result: "{{ keychain.api.token }}" }, next: { arcs: [{ step: back }] } }
  - { step: back, tool: { kind: http, url: "${clock.url}" } }`);
  expect(early.text).toMatch(/read api allowed.*a clock moved/);
});

test("the list gives its total, and downloads whole for whoever may see it", async () => {
  const { start, open, call, engine } = await consoleOf();
  const noop = "workflow: [{ step: start, tool: { kind: noop } }]";
  const ids = await Promise.all(Array.from({ length: 501 }, () => start(noop)));
  await Promise.all(ids.map((id) => engine.result(id)));
  expect((await open("?status=completed")).text).toContain("Executions 1 to 50 of 501.");
  expect((await open("?offset=500")).text).toContain("Executions 501 to 501 of 501.");

  const rowsOf = async (name: string, query = "") =>
    (await call(name, `GET /console/download/executions${query}`)).text.trim().split("\n").slice(1);
  const rows = await rowsOf("auditor", "?status=completed");
  expect(rows.map((row) => row.split(",")[0]).sort()).toEqual(ids.sort());
  expect(rows[0]).toMatch(/^\d+,finance\/Py-Fail,COMPLETED,\S+Z,\S+Z,operator,/);
  expect(await rowsOf("auditor", "?status=failed")).toEqual([]);
  expect(await rowsOf("author")).toEqual([]);
});

test("its graph fades an arc that was not taken, and puts the final step last", async () => {
  const { html } = await (
    await consoleOf()
  ).run(`
executor: { spec: { final_step: tidy } }
workflow:
  - { step: start, tool: { kind: noop }, next: { arcs: [{ step: end, when: "{{ false }}" }, { step: middle }] } }
  - { step: middle, tool: { kind: noop }, next: end }
  - { step: end, tool: { kind: noop } }
  - { step: tidy, tool: { kind: noop } }`);
  expect([...html.matchAll(/class="arc on (idle)?/g)].map(([, idle]) => idle)).toEqual(["idle", undefined, undefined]);
  expect([...html.matchAll(/<title>(\w+): /g)].map(([, name]) => name)).toEqual(["start", "middle", "end", "tidy"]);
});

test("long names are broken into lines, and keep the end that tells them apart", () => {
  expect(wrapped("load_orders_for_germany", 14, 3)).toEqual(["load_orders_", "for_germany"]);
  expect(wrapped("顧客データを読み込む", 10, 3)).toEqual(["顧客データ", "を読み込む"]);
  expect(wrapped(`${"a".repeat(50)}_de`, 10, 2)).toEqual(["aaaaaaaaaa", "…aaaaa_de"]);
});

test.each([0, 1])("a run's page shows 20 failed steps, 3 tasks of each and 20 children, of %d more", async (more) => {
  const { run, engine, operator } = await consoleOf();
  await engine.catalog.register(
    playbook("workflow: [{ step: start, tool: { kind: noop } }]", "child"),
    operator.identity,
  );
  const names = Array.from({ length: 20 + more }, (_, n) => `s${n}`);
  const loop = (items: number) => `loop: { in: "{{ ${items} }}", iterator: n, spec: { mode: parallel } }`;
  const { id, text, html } = await run(`
workflow:
  - { step: start, ${loop(20 + more)}, tool: { kind: playbook, path: child }, next: { spec: { mode: inclusive }, arcs: [${names.map((name) => `{ step: ${name} }`)}] } }
${names.map((name) => `  - { step: ${name}, ${loop(3 + more)}, tool: { kind: artifact, result_ref: absent }, next: [{ step: end, when: "error is defined" }] }`).join("\n")}
  - { step: end, tool: { kind: noop } }`);
  const count = (pattern: RegExp) =>
    new Set(Array.from(html.replaceAll(id, "").matchAll(pattern), (match) => match[1] ?? match.index)).size;
  expect([
    count(/<article class="notice denied failure"/g),
    count(/<p class="task"/g),
    count(/href="\/console\/executions\/(\d+)"/g),
  ]).toEqual([20, 60, 20]);
  expect(["The first 20 steps", "All children"].map((note) => text.includes(note))).toEqual([more > 0, more > 0]);
});
