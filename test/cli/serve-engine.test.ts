import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test, vi } from "vitest";
import { EngineThread } from "../../src/app/engine-thread/index.js";
import { createKeyward } from "../../src/app/keyward.js";
import { parseConfig } from "../../src/config/index.js";
import { auditRecords, keywardJson, serve } from "../support/command.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

// `serve` runs playbooks on a thread of their own. These are the things that must cross to it and back.

const TOKEN = "author-token-0123456789abcdef";
const SECRET = "tulip-42-zebra";

const configOf = (allow: string[], destinations?: string[]) =>
  JSON.stringify({
    keychain: [{ name: "api", kind: "static", map: { token: SECRET, rate: 5 }, public: ["rate"], destinations }],
    clients: [{ name: "author", token: TOKEN, roles: ["execute"], allow }],
  });

const playbookOf = (...workflow: object[]) =>
  JSON.stringify({ apiVersion: "noetl.io/v2", kind: "Playbook", metadata: { name: "job" }, workflow });

async function serving(config: string) {
  const cwd = scratch({ "keyward.yaml": config });
  const server = await serve({ cwd });
  const register = (content: string) => server.request("/api/catalog/register", TOKEN, { content });
  return {
    cwd,
    server,
    register,
    async start(...workflow: object[]) {
      const { path } = (await register(playbookOf(...workflow))).json;
      return (await server.request("/api/execute", TOKEN, { path })).json.execution_id as string;
    },
    async ended(id: string) {
      const read = () => server.request(`/api/executions/${id}`, TOKEN);
      await expect.poll(async () => (await read()).json.status, { timeout: 60_000 }).not.toBe("RUNNING");
      return read();
    },
  };
}

test("a credential arrives typed and masked, and both its release and a refused destination are on record", async () => {
  await using api = await startHttp(({ body }) => JSON.parse(body));
  await using other = await startHttp(() => ({}));
  const { cwd, start, ended } = await serving(configOf(["api"], [api.url]));
  const post = (url: string) => ({ kind: "http", method: "POST", url, json: "{{ keychain.api }}" });
  const id = await start({ step: "start", tool: post(api.url), next: "leak" }, { step: "leak", tool: post(other.url) });

  expect((await ended(id)).text).not.toContain(SECRET);
  expect(api.requests.map(({ body }) => JSON.parse(body))).toEqual([{ token: SECRET, rate: 5 }]);
  expect(other.requests).toEqual([]);
  expect(await auditRecords({ cwd }, "--execution", id)).toMatchObject([
    { client: "author", step: "start", outcome: "allowed" },
    { client: "author", step: "leak", outcome: "allowed" },
    { client: "author", step: "leak", outcome: "forbidden", code: "destination_forbidden" },
  ]);
});

test("an invalid playbook is refused with the place of its fault", async () => {
  const { register } = await serving(configOf([]));
  const { status, json } = await register(playbookOf({ step: "start", tool: { kind: "noop" }, next: "nowhere" }));
  expect([status, json.code]).toEqual([422, "invalid_playbook"]);
  expect(json.error).toMatch(/playbook:1:\d+: .*nowhere/);
});

test("a reload takes a grant from an execution that is already running", async () => {
  let release!: (reply: object) => void;
  await using gate = await startHttp(() => new Promise((resolve) => (release = resolve)));
  const { cwd, server, start, ended } = await serving(configOf(["api"]));
  const id = await start(
    { step: "start", tool: { kind: "http", url: gate.url, auth: "api" }, next: "again" },
    { step: "again", tool: { kind: "noop", result: "{{ keychain.api.token }}" } },
  );
  await expect.poll(() => gate.requests, { timeout: 60_000 }).toHaveLength(1);
  writeFileSync(join(cwd, "keyward.yaml"), configOf([]));
  server.child.kill("SIGHUP");
  await server.printed(/Reloaded/);
  release({});

  expect((await ended(id)).json.status).toBe("FAILED");
  const records = await auditRecords({ cwd }, "--execution", id);
  expect(records.map(({ outcome }) => outcome)).toEqual(["allowed", "forbidden"]);
  expect((await server.stop()).status).toBe(0);
});

test("an engine that starts after a reload has the new grants, and still the server's store", async () => {
  const { cwd, server, start, ended } = await serving(configOf([]));
  const elsewhere = { store: { postgres: { file: "absent.url" } } };
  writeFileSync(join(cwd, "keyward.yaml"), JSON.stringify({ ...JSON.parse(configOf(["api"])), ...elsewhere }));
  server.child.kill("SIGHUP");
  await server.printed(/Reloaded/);
  const id = await start({ step: "start", tool: { kind: "noop", result: "{{ keychain.api.token }}" } });
  expect((await ended(id)).json.status).toBe("COMPLETED");
});

test("a call that is under way ends before the stop is on record", async () => {
  let release!: (reply: object) => void;
  await using gate = await startHttp(() => new Promise((resolve) => (release = resolve)));
  const { cwd, server, start } = await serving(configOf([]));
  const id = await start({ step: "start", tool: { kind: "http", url: gate.url } });
  await expect.poll(() => gate.requests, { timeout: 60_000 }).toHaveLength(1);
  const stopped = server.stop();
  await server.printed(/Stopping/);
  await sleep(100);
  const releasedAt = Date.now();
  release({});
  expect((await stopped).status).toBe(0);
  const [stop] = await auditRecords({ cwd }, "--operation", "stop");
  expect(Date.parse(stop.time)).toBeGreaterThanOrEqual(releasedAt);
  expect((await keywardJson(["executions", "show", id], { cwd })).json.steps.start.status).toBe("success");
});

test("executions go on and begin after another process has rotated the master key", async () => {
  let release!: (reply: object) => void;
  await using gate = await startHttp(() => new Promise((resolve) => (release = resolve)));
  const { cwd, start, ended } = await serving(configOf([]));
  const before = await start({ step: "start", tool: { kind: "http", url: gate.url } });
  await expect.poll(() => gate.requests, { timeout: 60_000 }).toHaveLength(1);
  expect((await keywardJson(["keys", "rotate"], { cwd })).status).toBe(0);
  release({});
  const after = await start({ step: "start", tool: { kind: "noop" } });
  for (const id of [before, after]) expect((await ended(id)).json.status).toBe("COMPLETED");
});

test("a thread that dies is replaced by one that takes up its executions, and none starts after the close", async () => {
  await using api = await startHttp(() => (api.requests.length > 1 ? {} : undefined));
  const keyward = await createKeyward(parseConfig({ engine: { lease: "1s" } }, { cwd: scratch(), env: {} }));
  const { engine } = new EngineThread(keyward);
  const posted = vi.spyOn(Worker.prototype, "postMessage");
  onTestFinished(() => (posted.mockRestore(), engine.close().finally(() => keyward.close())));
  const content = playbookOf({ step: "start", tool: { kind: "http", url: api.url } });
  const request = { playbook: { content }, starter: keyward.operator.identity };
  const id = await engine.start(request);
  await expect.poll(() => api.requests, { timeout: 60_000 }).toHaveLength(1);

  await (posted.mock.contexts[0] as Worker).terminate();
  await expect.poll(() => engine.resume(), { timeout: 60_000 }).toEqual([id]);
  await expect.poll(async () => (await engine.executions.get(id)).status, { timeout: 60_000 }).toBe("COMPLETED");
  await engine.close();
  await expect(engine.start(request)).rejects.toMatchObject({ code: "overloaded" });
});

test("a payload's numbers keep their spelling on the way to the engine and back", async () => {
  const { server, register, ended } = await serving(configOf(["api"]));
  await register(playbookOf({ step: "start", tool: { kind: "noop", result: "v{{ version }} {{ [amount] }}" } }));
  const body = '{"path": "job", "payload": {"version": 3.10, "amount": 1234.123456789012345678}}';
  const headers = { authorization: `Bearer ${TOKEN}` };
  const started = await fetch(`${server.url}/api/execute`, { method: "POST", headers, body });
  const { text } = await ended(((await started.json()) as any).execution_id);
  expect(text).toContain("v3.10 [1234.123456789012345678]");
  expect(text).toContain('"workload":{"version":3.10,"amount":1234.123456789012345678}');
});
