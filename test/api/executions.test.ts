import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { PASSWORD, admin, client, serve } from "./support.js";

const runner = (name: string, settings = {}) => client(name, { roles: ["execute", "resolve"], ...settings });
const auditor = client("auditor", { roles: ["audit"] });

const noop = { kind: "noop" };
const TWO_STEPS = [
  { step: "start", tool: noop, next: [{ step: "end" }] },
  { step: "end", tool: noop },
];
const WAITING = [{ step: "start", tool: { kind: "shell", command: "sleep 60" } }];

function playbook(workflow: object[] = TWO_STEPS, rest = {}) {
  const metadata = { name: "job", path: "team/job", labels: { team: "data" } };
  return stringify({
    apiVersion: "noetl.io/v2",
    kind: "Playbook",
    metadata,
    workload: { tenant: "demo" },
    workflow,
    ...rest,
  });
}

async function serveEngine(clients: object[], stored?: Record<string, object>) {
  const api = await serve({ clients, engine: { sandbox: "off" } }, { stored });
  const register = (token: string, content: string) => api.call(token, "POST /api/catalog/register", { content });
  const execute = (token: string, body = {}) => api.call(token, "POST /api/execute", { path: "team/job", ...body });
  async function run(token: string, content = playbook(), body = {}) {
    await register(token, content);
    const { execution_id: id } = (await execute(token, body)).body;
    await api.keyward.engine.result(id);
    return id as string;
  }
  return { ...api, register, execute, run };
}

describe("the catalog", () => {
  test("keeps every version, sent plain or in base64", async () => {
    const api = await serveEngine([runner("ann")]);
    const first = (await api.register("ann", playbook())).body;
    expect(first).toMatchObject({ status: "success", path: "team/job", version: 1, kind: "playbook" });
    await api.register("ann", Buffer.from(playbook(WAITING)).toString("base64"));

    const resource = async (body: object) => (await api.call("ann", "POST /api/catalog/resource", body)).body;
    const entry = { content: playbook(), layout: TWO_STEPS, payload: { tenant: "demo" }, meta: { team: "data" } };
    expect(await resource({ catalog_id: BigInt(first.catalog_id) })).toMatchObject(entry);
    expect(await resource({ path: "team/job", version: "1" })).toMatchObject(entry);
    expect((await resource({ path: "team/job", version: "latest" })).content).toBe(playbook(WAITING));
    expect([(await resource({ path: "absent" })).status, (await resource({})).status]).toEqual([404, 400]);

    const list = async (resource_type: string) =>
      (await api.call("ann", "POST /api/catalog/list", { resource_type })).body.entries;
    expect(await list("Playbook")).toMatchObject([{ version: 2 }, { version: 1 }]);
    expect(await list("Subscription")).toEqual([]);
  });

  test("refuses a broken playbook with its line", async () => {
    const api = await serveEngine([runner("ann")]);
    const { body } = await api.register("ann", playbook([{ step: "start", tool: noop, next: [{ step: "nowhere" }] }]));
    expect(body).toMatchObject({
      status: 422,
      code: "invalid_playbook",
      error: expect.stringMatching(/:\d+:\d+: .*nowhere/),
    });
  });

  test("lets others run a path, and only its owner or an admin replace it", async () => {
    const api = await serveEngine([runner("ann"), runner("bob"), admin]);
    await api.register("ann", playbook());
    expect((await api.register("bob", playbook(WAITING))).body.code).toBe("forbidden");
    expect((await api.execute("bob")).status).toBe(200);
    expect((await api.register("admin", playbook())).body.version).toBe(2);
    expect((await api.register("ann", playbook())).body.code).toBe("forbidden");
  });
});

describe("an execution", () => {
  test("is listed, shown, summed up and paged through", async () => {
    const api = await serveEngine([runner("ann")]);
    const id = await api.run("ann", playbook(), { workload: { count: 9007199254740993n } });
    const get = async (path: string) => (await api.call("ann", `GET /api/executions${path}`)).body;
    expect(await get("?path=job&status=completed")).toMatchObject([{ execution_id: id, path: "team/job" }]);
    expect([await get("?status=FAILED"), await get("?offset=1")]).toEqual([[], []]);

    const { events, ...detail } = await get(`/${id}`);
    expect(detail).toMatchObject({ status: "COMPLETED", workload: { tenant: "demo", count: 9007199254740993n } });
    expect(await get(`/${id}/status`)).toMatchObject({
      status: "COMPLETED",
      completed: true,
      failed: false,
      completed_steps: ["start", "end"],
      progress: { total_steps: 2, completed_steps: 2, running_steps: 0, failed_steps: 0 },
    });
    const page = await get(`/${id}/events?page=2&page_size=2`);
    expect(page.events).toEqual(events.toReversed().slice(2, 4));
    expect(page.pagination).toMatchObject({ total_events: events.length, has_prev: true });
    expect((await get(`/${id}/events?since_event_id=${events.at(-2).event_id}`)).events).toEqual([events.at(-1)]);
  });

  test("is listed in pages of at most 100, and its events in pages of at most 2,000", async () => {
    const api = await serveEngine([runner("ann")]);
    const again = { set: { n: "{{ (n or 0) + 1 }}" }, next: [{ step: "start", when: "n < 501" }] };
    const id = await api.run("ann", playbook([{ step: "start", tool: noop, ...again }]));
    await api.register("ann", playbook([{ step: "start", tool: noop }]));
    await Promise.all(Array.from({ length: 100 }, () => api.execute("ann")));
    const pages = [
      "?limit=100",
      "?limit=101",
      `/${id}/events?page_size=2000`,
      `/${id}/events?page_size=2001`,
      `/${id}`,
    ];
    const replies = await Promise.all(pages.map((path) => api.call("ann", `GET /api/executions${path}`)));
    expect(replies.map(({ body }) => (body.events ?? body).length)).toEqual([100, 100, 2_000, 2_000, 2_000]);
    expect(replies[2].body.pagination.total_events).toBeGreaterThan(2_000);
  });

  test("that failed says why where NoETL's scripts and command line look", async () => {
    const api = await serveEngine([runner("ann")]);
    const id = await api.run("ann", playbook([{ step: "start", tool: { kind: "shell", command: "exit 7" } }]));
    const { events } = (await api.call("ann", `GET /api/executions/${id}`)).body;
    expect(events.some(({ result }: any) => result.context.error)).toBe(true);
    const status = (await api.call("ann", `GET /api/executions/${id}/status`)).body;
    expect(status).toMatchObject({ completed: true, failed: true, error: expect.stringContaining("7") });
  });

  test("is seen by its starter and auditors, and cancelled by its starter or an admin", async () => {
    const api = await serveEngine([
      runner("ann"),
      runner("bob"),
      runner("both", { roles: ["execute", "audit"] }),
      auditor,
      admin,
    ]);
    await api.register("ann", playbook(WAITING));
    const { execution_id: id } = (await api.execute("ann")).body;
    for (const [token, status] of [
      ["ann", 200],
      ["auditor", 200],
      ["admin", 200],
      ["bob", 404],
    ] as const) {
      for (const path of ["", "/status", "/events"])
        expect((await api.call(token, `GET /api/executions/${id}${path}`)).status).toBe(status);
      expect((await api.call(token, "GET /api/executions")).body).toHaveLength(status === 200 ? 1 : 0);
    }
    expect((await api.execute("bob", { parent_execution_id: BigInt(id) })).status).toBe(404);

    const cancel = async (token: string) =>
      (await api.call(token, `POST /api/executions/${id}/cancel`, { cascade: true })).body;
    expect([(await cancel("bob")).status, (await cancel("both")).status]).toEqual([404, 404]);
    expect(await cancel("ann")).toMatchObject({ status: "cancelled", cancelled_executions: [id] });
    await api.keyward.engine.result(id);
    expect((await api.call("ann", `GET /api/executions/${id}/status`)).body).toMatchObject({
      is_cancelled: true,
      completed: true,
    });
    expect(await cancel("admin")).toMatchObject({ status: 400, message: expect.any(String) });
  });

  test("runs with its starter's pinned values", async () => {
    const api = await serveEngine([runner("ann", { workload: { tenant: "acme" } })]);
    const id = await api.run("ann");
    expect((await api.call("ann", `GET /api/executions/${id}`)).body.workload).toEqual({ tenant: "acme" });
    expect((await api.execute("ann", { payload: { tenant: "other" } })).body.code).toBe("forbidden");
  });
});

describe("a resolve that names an execution", () => {
  const keychain = [
    { name: "own_db", provider: "local", map: { password: "{{ workload.tenant }}/db#password" }, scope: "local" },
    { name: "passed", kind: "bearer", token: "{{ workload.key }}" },
  ];
  const stored = { "acme/db": { password: PASSWORD }, "demo/db": { password: "of-demo" } };
  const acme = { allow: ["local:acme/**"] };

  async function started(others: object[]) {
    const api = await serveEngine([runner("ann", acme), ...others], stored);
    const id = await api.run("ann", playbook(TWO_STEPS, { keychain }), {
      payload: { tenant: "acme", key: "private-key" },
    });
    const ask = async (token: string, body = {}) =>
      (await api.resolve(token, { name: "own_db", execution_id: id, ...body })).body;
    return { api, id, ask };
  }

  test("finds its entries and its workload, which the request cannot override", async () => {
    const { api, id, ask } = await started([]);
    expect((await ask("ann", { workload: { tenant: "demo" } })).data).toEqual({ password: PASSWORD });
    expect(
      (await api.call("ann", `GET /api/credentials/own_db?include_data=true&execution_id=${id}`)).body.data,
    ).toEqual({ password: PASSWORD });
    const { catalog_id } = (await api.call("ann", `GET /api/executions/${id}`)).body;
    const { entries } = (await api.call("ann", `GET /api/keychain/catalog/${catalog_id}`)).body;
    expect(entries).toMatchObject([{ keychain_name: "own_db", scope_type: "local" }, { keychain_name: "passed" }]);
  });

  test("lends no grant to another client", async () => {
    const { ask } = await started([client("stranger"), client("worker", acme)]);
    expect((await ask("stranger")).code).toBe("forbidden");
    expect((await ask("stranger", { name: "passed" })).code).toBe("forbidden");
    expect((await ask("worker")).data).toEqual({ password: PASSWORD });
  });

  test("needs the starter's current grants too", async () => {
    const worker = client("worker", { allow: ["**"] });
    const { api, ask } = await started([worker]);
    await api.reload({ clients: [runner("ann"), worker] });
    expect((await ask("worker")).code).toBe("forbidden");
    await api.reload({ clients: [worker] });
    expect((await ask("worker")).code).toBe("forbidden");
  });
});
