import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { encodedForms, escapedForms } from "../../../src/core/mask/encodings.js";
import { Secret } from "../../../src/core/secret.js";
import { StoreCodec } from "../../../src/engine/drivers/temporal/codec.js";
import { ExecutionRows } from "../../../src/store/engine/rows.js";
import { testStore } from "../../store/support.js";
import { type CommandOptions, keyward, keywardJson, serve, spawnKeyward } from "../../support/command.js";
import { startHttp } from "../../support/http.js";
import { startPostgres } from "../../support/postgres.js";
import { recordingProxy } from "../../support/proxies.js";
import { scratch } from "../../support/scratch.js";
import { bytesIn, payloadsIn, startTemporal } from "../../support/temporal.js";
import { startVault } from "../../support/vault.js";
import { gate, playbook } from "../support.js";

const EU_SECRET = "eu/only+token=4471-kept-home";
const US_SECRET = "us/local+token=9902-used-here";
const CLIENT_TOKEN = "token-of-acme-0123456789abcdef";
const AUTHOR_TOKEN = "token-of-the-author-0123456789";
const MASTER_KEY = randomBytes(32).toString("base64");
const PATIENT = { timeout: 120_000, interval: 50 };
const LONG = 300_000;

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let temporal: Awaited<ReturnType<typeof startTemporal>>;
beforeAll(
  async () => void ([temporal, postgres] = await Promise.all([startTemporal({ durable: true }), startPostgres()])),
);
afterAll(() => Promise.all([temporal.stop(), postgres.stop()]));

const portOf = (address: string) => Number(address.split(":").at(-1));

/** A host of a cluster: its own directory, and a configuration that reaches the store and Temporal at these ports. */
function host(
  cluster: string,
  config: object,
  ports = [postgres.login.port, portOf(temporal.address)],
): CommandOptions {
  const settings = {
    master_key: MASTER_KEY,
    store: { postgres: postgres.url(cluster).replace(`:${postgres.login.port}/`, `:${ports[0]}/`) },
    engine: { lease: "3s", temporal: { address: `127.0.0.1:${ports[1]}`, task_queue: cluster } },
    ...config,
  };
  return { cwd: scratch({ "keyward.yaml": stringify(settings) }) };
}

async function worker(options: CommandOptions) {
  const process = spawnKeyward(["worker"], options);
  await process.printed(/keyward is working on/);
  return process;
}

function holds(haystack: Buffer, secret: string) {
  const bytes = Buffer.from(secret);
  return [...escapedForms(bytes), ...encodedForms(bytes)].some((form) => haystack.includes(form, 0, "latin1"));
}

/** All that the store and Temporal hold, both as it rests and opened with the master key. */
async function allAtRest(cluster: string) {
  const masterKey = { read: () => new Secret(MASTER_KEY) };
  const store = await testStore({ postgres: new Secret(postgres.url(cluster)), masterKey });
  const { database, dataKeys } = store;
  const tables = await Promise.all((await database.tables()).map((table) => database.query(`SELECT * FROM ${table}`)));
  const opened: string[] = [];
  const histories = [];
  for (const { id } of await database.query<{ id: string }>("SELECT id FROM executions")) {
    histories.push(await temporal.histories(id));
    const rows = await ExecutionRows.open(database, dataKeys, id);
    const sealed = await rows.query<{ body: Buffer; name: string }>(`
      SELECT body, name FROM (
        SELECT execution_id, body, 'value ' || ref AS name FROM execution_values
        UNION ALL SELECT execution_id, body, 'secret ' || id FROM execution_secrets
        UNION ALL SELECT execution_id, body, 'events ' || last_id FROM execution_events
        UNION ALL SELECT execution_id, error, 'step ' || name FROM execution_steps WHERE error IS NOT NULL
      ) AS sealed WHERE execution_id = ?`);
    opened.push(...sealed.map(({ body, name }) => rows.openText(body, name)));
  }
  return {
    store: bytesIn(tables),
    openedStore: bytesIn(opened),
    history: bytesIn(histories),
    decodedHistory: bytesIn(await new StoreCodec(store).decode(payloadsIn(histories))),
  };
}

test(
  "a playbook started in the US uses an EU secret, of which no byte leaves the EU worker",
  { timeout: LONG },
  async () => {
    await using usVault = await startVault();
    await using euVault = await startVault();
    await Promise.all([usVault.put("us/api", { token: US_SECRET }), euVault.put("eu/api", { token: EU_SECRET })]);
    await postgres.query("CREATE DATABASE regions");
    await using api = await startHttp(({ url, headers }, response) => {
      if (url === "/fail") response.statusCode = 500;
      return url === "/rows" ? { rows: 3 } : { seen: headers.authorization };
    });
    const targets = [
      postgres.login.port,
      ...[temporal, usVault, euVault].map(({ address }) => portOf(address)),
      api.port,
    ];
    const usWires = await Promise.all(targets.map(recordingProxy));
    const [toStore, toTemporal, toUsVault, toEuVault, toApi] = usWires.map(({ port }) => port);
    const shared = (us: string, eu: string) => ({
      providers: {
        vault: {
          address: us,
          token: usVault.token,
          regions: { "us-east-1": {}, "eu-west-1": { address: eu, token: euVault.token } },
        },
      },
      keychain: [
        { name: "eu_api", provider: "vault", type: "bearer", ref: "secret/eu/api#token" },
        { name: "us_api", provider: "vault", type: "bearer", ref: "secret/us/api#token" },
      ],
      rules: [{ match: "vault:secret/eu/*", region: "eu-west-1", residency: "strict", no_broker_fallback: true }],
      clients: [
        { name: "acme", token: CLIENT_TOKEN, roles: ["execute", "audit"], region: "us-east-1", allow: ["*_api"] },
        { name: "author", token: AUTHOR_TOKEN, roles: ["execute"], region: "eu-west-1" },
      ],
    });
    const usConfig = {
      region: "us-east-1",
      ...shared(`http://127.0.0.1:${toUsVault}`, `http://127.0.0.1:${toEuVault}`),
    };
    const us = host("regions", usConfig, [toStore!, toTemporal!]);
    const eu = host("regions", { region: "eu-west-1", ...shared(usVault.address, euVault.address) });
    const server = await serve(us);
    const [usWorker, euWorker] = await Promise.all([worker(us), worker(eu)]);

    const content = playbook(`
workflow:
  - step: start
    tool: { kind: http, auth: eu_api, url: "${api.url}/rows" }
    next: code
  - step: code
    tool: { kind: shell, env: { TOKEN: "{{ keychain.eu_api }}" }, cmd: 'printf %s "$TOKEN" | wc -c' }
    next: { spec: { mode: inclusive }, arcs: [{ step: home }, { step: echo }, { step: fail }] }
  - step: home
    tool: { kind: http, auth: us_api, url: "http://127.0.0.1:${toApi}/echo?rows={{ start.data.rows }}" }
  - { step: echo, spec: { on_error: continue }, tool: { kind: http, auth: eu_api, url: "${api.url}/echo" } }
  - { step: fail, spec: { on_error: continue }, tool: { kind: http, auth: eu_api, url: "${api.url}/fail" } }`);
    expect((await server.request("/api/catalog/register", AUTHOR_TOKEN, { content })).status).toBe(200);
    const id = (await server.request("/api/execute", CLIENT_TOKEN, { path: "test" })).json.execution_id;
    const { json: result, stderr } = await keywardJson(["resume", id], us);
    expect(result).toMatchObject({
      status: "COMPLETED",
      steps: {
        code: { data: { stdout: expect.stringContaining(`${EU_SECRET.length}`) } },
        home: { status: "success" },
        echo: { error: { code: "residency_violation" } },
        fail: { error: { code: "residency_violation" } },
      },
    });
    expect(stderr).toContain("✓ code");
    expect(api.requests[0]?.headers.authorization).toBe(`Bearer ${EU_SECRET}`);
    expect(api.requests.map(({ url }) => url)).toContain("/echo?rows=3");
    expect((await server.request(`/api/executions/${id}/status`, CLIENT_TOKEN)).json.completed).toBe(true);
    const { records } = (await server.request(`/v1/audit?execution=${id}&outcome=allowed`, CLIENT_TOKEN)).json;
    expect(new Set(records.map((each: any) => `${each.name} ${each.server_region} ${each.client}`))).toEqual(
      new Set(["eu_api eu-west-1 acme", "us_api us-east-1 acme"]),
    );

    await server.request("/api/catalog/register", CLIENT_TOKEN, {
      content: content.replace("name: test", "name: own"),
    });
    const own = (await server.request("/api/execute", CLIENT_TOKEN, { path: "own" })).json.execution_id;
    expect((await keywardJson(["resume", own], us)).json.error).toMatchObject({
      code: "residency_violation",
      message: expect.stringContaining("author, `acme`"),
    });

    const rest = await allAtRest("regions");
    const usTraffic = Buffer.concat(usWires.map((wire) => wire.bytes()));
    const logs = bytesIn([server, usWorker, euWorker].map((each) => each.text("stderr")));
    for (const [place, bytes] of Object.entries({ ...rest, usTraffic, logs }))
      expect(holds(bytes, EU_SECRET), place).toBe(false);
    expect(usWires[3]?.bytes()).toHaveLength(0);
    // The same search finds what is there.
    expect([rest.openedStore, usTraffic].map((bytes) => holds(bytes, US_SECRET))).toEqual([true, true]);
    expect([rest.store, rest.history, rest.decodedHistory].map((bytes) => holds(bytes, US_SECRET))).toEqual([
      false,
      false,
      false,
    ]);
    expect([rest.history, rest.decodedHistory].map((bytes) => bytes.includes("eu_api"))).toEqual([false, true]);

    const file = join(eu.cwd, "keyward.yaml");
    writeFileSync(file, readFileSync(file, "utf8").replace("*_api", "us_api"));
    euWorker.child.kill("SIGHUP");
    await euWorker.printed(/Reloaded the configuration/);
    const again = (await server.request("/api/execute", CLIENT_TOKEN, { path: "test" })).json.execution_id;
    const statusOf = async () => (await server.request(`/api/executions/${again}/status`, CLIENT_TOKEN)).text;
    await expect.poll(statusOf, PATIENT).toMatch(/acme.*eu_api|eu_api.*acme/);
    euWorker.child.kill("SIGTERM");
    expect((await euWorker.ended).status).toBe(0);
  },
);

test("killing a worker in mid-step, PostgreSQL and Temporal loses no execution", { timeout: LONG }, async () => {
  await postgres.query("CREATE DATABASE faults");
  const gates = { "/worker": gate(), "/store": gate(), "/temporal": gate() };
  await using api = await startHttp(async ({ url }) => (await gates[url as "/worker"]?.opened, { url }));
  const timesCalled = (url: string) => api.requests.filter((request) => request.url === url).length;
  const called = (url: string) => expect.poll(() => timesCalled(url), PATIENT).toBeGreaterThan(0);
  const options = host("faults", { region: "eu-west-1" });
  const fetch = `import urllib.request; result = urllib.request.urlopen('${api.url}/worker').status`;
  const content = playbook(`
workflow:
  - { step: start, tool: { kind: http, url: "${api.url}/first" }, next: worker }
  - { step: worker, tool: { kind: python, code: "${fetch}" }, next: store }
  - { step: store, tool: { kind: http, url: "${api.url}/store" }, next: temporal }
  - { step: temporal, tool: { kind: http, url: "${api.url}/temporal" }, next: end }
  - { step: end, tool: { kind: noop, result: "{{ start.data.url }} {{ store.data.url }}" } }`);
  writeFileSync(join(options.cwd, "p.yaml"), content);
  const doomed = await worker(options);
  const run = keywardJson(["run", "p.yaml"], options);

  await called("/worker");
  doomed.child.kill("SIGKILL");
  await doomed.ended;
  gates["/worker"].open();
  await worker(host("faults", { region: "eu-west-1" }));
  await called("/store");
  await Promise.all([postgres.restart(), gates["/store"].open()]);
  await called("/temporal");
  await temporal.restart(async () => gates["/temporal"].open());

  const { json: result, stderr } = await run;
  expect(result).toMatchObject({ status: "COMPLETED", steps: { end: { data: "/first /store" } } });
  expect(stderr).toContain("work directory is gone");
  expect(["/first", "/worker", "/store", "/temporal"].map(timesCalled)).toEqual([1, 2, 1, 1]);
  expect((await keyward(["doctor"], options)).stdout).toMatch(
    /✓ temporal: \d workers? lately on the queue faults\.eu-west-1/,
  );
});

test("a run whose template keeps killing its worker is failed", { timeout: LONG }, async () => {
  const hasty = await startTemporal({ workflowTaskTimeout: "2s" });
  onTestFinished(hasty.stop);
  await postgres.query("CREATE DATABASE greedy");
  const options = host("greedy", {}, [postgres.login.port, portOf(hasty.address)]);
  const set = Object.fromEntries(
    Array.from({ length: 16 }, (_, n) => [`ctx.v${n}`, `{{ ('x' * 15000000 ~ ${n}) | upper }}`]),
  );
  const workflow = [{ step: "start", tool: { kind: "noop" }, set }];
  writeFileSync(join(options.cwd, "p.yaml"), playbook(stringify({ workflow })));
  const small = { ...options, env: { NODE_OPTIONS: "--max-old-space-size=96" } };
  const run = keywardJson(["run", "p.yaml"], options);

  // A workflow task that times out on a slow machine counts as one crash, so fewer workers may die.
  const untilOneEnds = () => Promise.race([run, spawnKeyward(["worker"], small).ended]);
  let ended = await untilOneEnds();
  for (let crashes = 1; crashes <= 3 && ended.signal === "SIGABRT"; crashes++) ended = await untilOneEnds();
  expect(ended).toMatchObject({ json: { error: { step: "start", code: "PROCESS_CRASHED" } } });
});

test("a worker gives code a placeholder, and records its use", { timeout: LONG }, async () => {
  await postgres.query("CREATE DATABASE placeholders");
  await using api = await startHttp(({ headers }, response) => response.end(headers["x-key"]));
  const keychain = [{ name: "api", kind: "static", map: { token: US_SECRET }, destinations: [api.url] }];
  const options = host("placeholders", { region: "eu-west-1", keychain });
  const command = `echo "$AUTH_TOKEN"; curl -fsS -H "x-key: $AUTH_TOKEN" ${api.url}`;
  const workflow = [{ step: "start", tool: { kind: "shell", auth: "api", command } }];
  writeFileSync(join(options.cwd, "p.yaml"), playbook(stringify({ workflow })));
  await worker(options);
  const { json } = await keywardJson(["run", "p.yaml"], options);
  expect(json.steps.start.data.stdout).toMatch(/^(keyward[0-9a-f]{32})\n\1$/);
  expect(api.requests.map(({ headers }) => headers["x-key"])).toEqual([US_SECRET]);
  expect((await keyward(["audit", "list", "--operation", "connection", "--json"], options)).stdout).toContain(api.url);
});

test("a worker without `engine.temporal` says what it needs", async () => {
  const { status, stderr } = await keyward(["worker"], { cwd: scratch() });
  expect(status).toBe(2);
  expect(stderr).toContain("A worker needs `engine.temporal`.");
});
