import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { readWorkload } from "../../src/cli/run/inputs.js";
import { Progress } from "../../src/cli/run/progress.js";
import { auditRecords, keyward, keywardJson, serve, spawnKeyward } from "../support/command.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

const playbook = (rest: string) => `apiVersion: noetl.io/v2\nkind: Playbook\nmetadata: { name: p }\n${rest}`;
const oneStep = (tool: string, rest = "") => playbook(`${rest}\nworkflow: [{ step: start, tool: ${tool} }]`);

test("--set takes the default's type, and warnings are shown", async () => {
  const workload = "workload: { dry: true, n: 1, ids: [], db: {}, name: a, v: 3.10, account: 012345678901 }";
  const result = "{{ [dry, n, ids, db, name, 'v' ~ v, account] }}";
  const cwd = scratch({ "p.yaml": oneStep(`{ kind: noop, result: "${result}", colour: red }`, workload) });
  const sets = ["dry=False", "n=2.5", "ids=[1]", 'db={"a":1}', "name=5", "dry_run=1"].flatMap((pair) => [
    "--set",
    pair,
  ]);
  const { json, stderr } = await keywardJson(["run", "p.yaml", ...sets], { cwd });
  expect(json.steps.start.data).toEqual([false, 2.5, [1], { a: 1 }, "5", "v3.10", "012345678901"]);
  expect(stderr).toMatch(/p.yaml:5:\d+: warning: .*colour` has no effect/);
  expect(stderr.match(/--set \w+: The playbook never/g)).toEqual(["--set dry_run: The playbook never"]);
  expect((await keyward(["validate", "--strict", "p.yaml"], { cwd })).status).toBe(2);
});

test.each([
  [{ set: { dry: "maybe" } }, "--set dry must be a boolean"],
  [{ set: { dry: "" } }, "--set dry must be a boolean"],
  [{ set: { n: "1,000" } }, "--set n must be a number"],
  [{ set: { n: "true" } }, "--set n must be a number"],
  [{ set: { ids: "1,2" } }, "--set ids must be a list"],
  [{ set: { "db.host": "x" } }, "cannot set one key of `db`"],
  [{ set: { "workload.n": "2" } }, "without `workload.`"],
  [{ payload: '{"a": 1,\n "b": 2,}' }, "line 2, column 9"],
  [{ payload: '{"a": {"b": "\\"a\\": }"}, "b": 1,\n "a": 2}' }, "repeats a key at line 2, column 2"],
  [{ payload: '{"a": [1,]}' }, "line 1, column 10"],
  [{ payload: '{"a": True}' }, "line 1, column 7"],
  [{ payload: '{"a": "b' }, "line 1, column 9"],
])("%j is refused", async (options, message) => {
  await expect(readWorkload(options, { dry: true, n: 1, ids: [], db: {} })).rejects.toThrow(message);
});

test("--set keeps leading zeros and wins over --payload, which keeps its types", async () => {
  const cwd = scratch({
    "p.yaml": oneStep('{ kind: noop, result: "{{ [zip, limit, kept] }}" }', "workload: { zip: 1, limit: 1, kept: k }"),
    "payload.json": '\uFEFF{"zip": 2, "limit": 5}\r\n',
  });
  const { json } = await keywardJson(["run", "p.yaml", "--payload", "@payload.json", "--set", "zip=007"], { cwd });
  expect(json).toEqual({
    execution_id: expect.stringMatching(/^\d+$/),
    status: "COMPLETED",
    steps: { start: { status: "success", data: ["007", 5, "k"] } },
  });
});

test("a --secret reaches the step without its line ending, and shows nowhere", async () => {
  const tool = '{ kind: python, input: { t: "{{ t }}" }, code: "print(t); result = [t, len(t)]" }';
  const cwd = scratch({ "p.yaml": oneStep(tool), token: "tulip-42-zebra\r\n" });
  const run = await keywardJson(["run", "p.yaml", "--secret", "t=@token"], { cwd });
  expect(run.json.steps.start.data).toEqual(["[secret]", 14]);
  const events = await keyward(["executions", "show", run.json.execution_id, "--events", "--json"], { cwd });
  expect(events.stdout).toContain("playbook_started");
  expect(run.stderr + events.stdout).not.toContain("tulip");
  expect((await keyward(["run", "p.yaml", "--secret", "t=tulip"], { cwd })).status).toBe(2);
});

test("a failed step fails the run, unless it is lenient", async () => {
  const cwd = scratch({ "p.yaml": oneStep('{ kind: shell, command: "exit 4" }') });
  expect(await keywardJson(["run", "p.yaml"], { cwd })).toMatchObject({
    status: 1,
    json: { error: { code: "EXIT_4" } },
  });
  expect((await keyward(["run", "p.yaml", "--lenient"], { cwd })).status).toBe(0);
  const listed = await keywardJson(["executions", "list", "--status", "failed"], { cwd });
  expect(listed.json).toMatchObject([{ path: "p", status: "FAILED" }]);
});

test("fixtures stand in for the provider and the service, and the record says so", async () => {
  await using api = await startHttp(({ headers }) => ({
    authorised: headers.authorization === "Bearer fixture-token",
  }));
  const cwd = scratch({
    "p.yaml": oneStep(
      '{ kind: http, url: "https://api.example.invalid/me", auth: api }',
      "keychain: [{ name: api, provider: vault, map: { token: 'secret/api#token' } }]",
    ),
    "fixtures.yaml": `entries: { api: { token: fixture-token } }\norigins: { "https://api.example.invalid": "${api.url}" }`,
    "outside.yaml": 'origins: { "https://a.example.invalid": "https://b.example.invalid" }',
  });
  const { json } = await keywardJson(["run", "p.yaml", "--fixtures", "fixtures.yaml"], { cwd });
  expect(json.steps.start.data.data).toEqual({ authorised: true });
  expect(await auditRecords({ cwd }, "--execution", json.execution_id)).toMatchObject([{ name: "api", fixture: true }]);
  const refused = await keyward(["run", "p.yaml", "--fixtures", "outside.yaml"], { cwd });
  expect(refused).toMatchObject({ status: 2, stderr: expect.stringContaining("must be on loopback") });
});

test("--pass-env is audited", async () => {
  const project = {
    cwd: scratch({ "p.yaml": oneStep('{ kind: shell, command: "echo $A$B" }') }),
    env: { A: "a", B: "b" },
  };
  const { json } = await keywardJson(["run", "p.yaml", "--pass-env", "A"], project);
  expect(json.steps.start.data.stdout).toBe("a\n");
  const exception = { operation: "sandbox_exception", detail: { expose: [], pass_env: ["A"] } };
  expect(await auditRecords(project)).toContainEqual(expect.objectContaining(exception));
});

const waitsForFile = {
  "keyward.yaml": "engine: { shutdown_grace: 0 }",
  "p.yaml": oneStep('{ kind: shell, command: "echo waiting; until [ -e go ]; do sleep 0.05; done" }'),
};

test("Ctrl-C cancels the execution", async () => {
  const running = spawnKeyward(["run", "p.yaml", "--json"], { cwd: scratch(waitsForFile) });
  await running.printed(/waiting/);
  running.child.kill("SIGINT");
  const { status, stdout } = await running.ended;
  expect([status, JSON.parse(stdout).status]).toEqual([1, "CANCELLED"]);
});

test("`executions cancel` reaches an execution in another process", async () => {
  const cwd = scratch(waitsForFile);
  const running = spawnKeyward(["run", "p.yaml", "--json"], { cwd });
  await running.printed(/waiting/);
  const [{ execution_id }] = (await keywardJson(["executions", "list"], { cwd })).json;
  expect((await keyward(["executions", "cancel", execution_id], { cwd })).status).toBe(0);
  expect(JSON.parse((await running.ended).stdout).status).toBe("CANCELLED");
});

async function interrupted(signal: NodeJS.Signals) {
  const cwd = scratch(waitsForFile);
  const running = spawnKeyward(["run", "p.yaml"], { cwd });
  await running.printed(/waiting/);
  running.child.kill(signal);
  const { stderr } = await running.ended;
  writeFileSync(join(cwd, "go"), "");
  return { cwd, stderr };
}

test("SIGTERM leaves the execution for `resume`", async () => {
  const { cwd, stderr } = await interrupted("SIGTERM");
  const id = /keyward resume (\d+)/.exec(stderr)![1];
  expect((await keywardJson(["resume"], { cwd })).json).toMatchObject({ execution_id: id, status: "COMPLETED" });
  expect((await keyward(["resume"], { cwd })).stderr).toContain("nothing to resume");
});

test("`serve` leaves a killed `run` to `resume`", async () => {
  const { cwd } = await interrupted("SIGKILL");
  await serve({ cwd });
  const { json } = await keywardJson(["resume"], { cwd });
  expect(json).toMatchObject({ status: "COMPLETED" });
});

test("a terminal gets a bar for a loop, which is erased when the step ends", () => {
  vi.useFakeTimers();
  let screen = "";
  const terminal = { isTTY: true, columns: 80, hasColors: () => false, write: (text: string) => (screen += text) };
  const progress = new Progress(terminal as any);
  const event = (event_type: string, context: object, status = "") =>
    progress.event({ execution_id: "1", node_name: "load", event_type, status, result: { context } } as any);
  event("step.enter", { iterations_expected: 4 });
  event("command.completed", { done: 1 });
  vi.runAllTimers();
  event("step.exit", { duration_ms: 1500 }, "COMPLETED");
  vi.useRealTimers();
  expect(screen).toBe(`… load ${"█".repeat(6)}${"░".repeat(18)} 1 of 4\r\x1b[K✓ load (1 of 4, 1.5 s)\n`);
});
