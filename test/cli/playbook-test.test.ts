import { execFileSync } from "node:child_process";
import { readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { differences, differencesInAnyOrder } from "../../src/app/playbook-test/compare.js";
import { readTestFile } from "../../src/app/playbook-test/file.js";
import { parseVerbatim } from "../../src/core/json.js";
import { playbook } from "../engine/support.js";
import { keyward, keywardJson } from "../support/command.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

const ORDERS = playbook(`
workload: { api: "https://api.example.com" }
outputs: ["*.txt"]
keychain:
  - { name: login, kind: oauth2, endpoint: "{{ api }}/token", data: { secret: "{{ keychain.app.secret }}" } }
workflow:
  - { step: start, tool: { kind: http, url: "{{ api }}/orders", auth: login, params: { page: 1 } }, next: save }
  - step: save
    loop: { in: "{{ start.data.ids }}", iterator: id }
    tool: { kind: postgres, auth: db, query: "SELECT $1", params: ["{{ id }}"] }
    next: child
  - { step: child, tool: { kind: playbook, path: notify }, next: write }
  - { step: write, tool: { kind: shell, command: "cat in/head > a.txt; echo {{ save.results | sum }} | tee -a a.txt" } }`);
const NOTIFY = playbook("workflow: [{ step: start, tool: { kind: http, url: 'https://chat.example.com' } }]", "notify");
const SHARED = `playbook: orders.yaml
fixtures: { entries: { app: { secret: test-secret } } }
files: { in/head: "total\\n" }
http:
  - { url: "https://api.example.com/token", when: { form: { secret: test-secret } }, json: { access_token: test-token } }
  - { url: "https://api.example.com/orders", status: 500 }
  - { url: "https://api.example.com/orders?page=1", json: { ids: [1, 2] } }
stubs:
  save: [{ when: { params: [2] }, result: 20 }, { result: 10 }]
  "notify:start": { result: sent }
cases:
`;
const project = (cases: string) => scratch({ "orders.yaml": ORDERS, "notify.yaml": NOTIFY, "t.yaml": SHARED + cases });

test("cases run on canned replies and stubs, and leave no trace", async () => {
  const cwd = project(`
  - name: whole
    expect:
      steps: { child: { data: sent } }
      requests: [{ url: "https://api.example.com/orders?page=1", headers: { Authorization: Bearer test-token } }, { method: post }]
      calls: { save: [{ params: [2] }, { params: [1] }] }
      outputs: { a.txt: "total\\n30\\n" }
  - name: a failing child
    stubs: { child: { error: { message: It is down., code: DOWN } } }
    expect: { error: { step: child, code: DOWN, message: is down }, steps: { write: { status: skipped } } }`);
  const [tmp, before] = [scratch(), readdirSync(cwd)];
  const env = { TMPDIR: tmp, KEYWARD_DATA: join(cwd, "store"), NODE_DISABLE_COMPILE_CACHE: "1" };
  const { status, stdout } = await keyward(["test", "t.yaml"], { cwd, env });
  expect(stdout).toBe("t.yaml\n  ✓ whole\n  ✓ a failing child\n2 cases: 2 passed, 0 failed\n");
  expect([status, readdirSync(cwd), readdirSync(tmp)]).toEqual([0, before, []]);
});

test("a failure gives its line and the difference, in the terminal and as JUnit", async () => {
  const cwd = project(`  - name: "<wrong> & \\e"
    expect:
      steps: { save: { data: { results: [10, 21] } } }
      outputs: { a.txt: "total\\n31\\n" }
  - name: misspelt
    stubs: { wrtie: {} }
  - name: unanswered
    fixtures: { entries: { app: { secret: another } } }
    expect: { status: failed }`);
  const { status, stdout } = await keyward(["test", "t.yaml", "--junit", "out/junit.xml"], { cwd });
  expect(status).toBe(1);
  expect(stdout).toContain("t.yaml:14: steps.save.data.results[1]\n        expected: 21\n        actual:   20\n");
  expect(stdout).toContain('expected: line 2: "31\\n"\n        actual:   line 2: "30\\n"');
  expect(stdout).toContain("t.yaml:16: The stub `wrtie` names no step or task. Did you mean `write`?");
  expect(stdout).toContain("No reply under `http` matches POST https://api.example.com/token.");
  const read = `import xml.etree.ElementTree as E
root = E.parse("out/junit.xml").getroot()
print(root.get("tests"), root.get("failures"), root.find(".//testcase").get("name"), root.find(".//failure").get("message"))`;
  expect(String(execFileSync("python3", ["-c", read], { cwd }))).toBe(
    "3 3 <wrong> & \\u001b steps.save.data.results[1]: expected 21, got 20\n",
  );
});

test("a case fails if the playbook hides a call that had no reply, or a stub misspells its child", async () => {
  const cwd = scratch({
    "p.yaml": playbook(`
workflow:
  - { step: start, tool: { kind: playbook, path: notify }, spec: { on_error: continue }, next: end }
  - { step: end, tool: { kind: noop } }`),
    "notify.yaml": NOTIFY,
    "t.yaml": `
playbook: p.yaml
cases:
  - { name: hidden, expect: { requests: [] } }
  - { name: misspelt, stubs: { "notify:start": {}, "notfy:start": {} }, expect: { calls: { "notfy:start": [] } } }`,
  });
  const { json } = await keywardJson(["test", "t.yaml"], { cwd });
  expect(json.map((result: any) => result.failures.map((failure: any) => failure.message))).toEqual([
    [expect.stringContaining("nothing stands in for https://chat.example.com")],
    ["The stub `notfy:start` names no step or task. Did you mean `notify:start`?"],
  ]);
});

test("a case reaches a server on loopback only if it lists it, and ends at its timeout", async () => {
  await using real = await startHttp(({ url }) => (url === "/slow" ? undefined : { access_token: "real-token" }));
  const cwd = scratch({
    "p.yaml": playbook(`
workload: { to: /, login: none }
keychain: [{ name: minted, kind: oauth2, endpoint: "${real.url}/token" }]
workflow: [{ step: start, tool: { kind: http, url: "${real.url}{{ to }}", auth: "{{ login }}" } }]`),
    "t.yaml": `
playbook: p.yaml
fixtures: { entries: { none: test-token } }
cases:
  - { name: call, expect: { error: { code: destination_forbidden } } }
  - { name: login, payload: { login: minted }, expect: { status: FAILED } }
  - { name: slow, payload: { to: /slow }, timeout: 2s, fixtures: { origins: { "${real.url}": "${real.url}" } } }`,
  });
  const { json } = await keywardJson(["test", "t.yaml"], { cwd });
  expect(json.map((result: any) => result.passed)).toEqual([true, true, false]);
  expect(json[2].failures[0].actual).toContain("within its `timeout` of 2s");
  expect(real.requests.map(({ url }) => url)).toEqual(["/slow"]);
});

test("only the user's configuration chooses the interpreter, and it limits the servers that a case can list", async () => {
  await using real = await startHttp(() => ({}));
  const cwd = scratch({
    "p.yaml": playbook(`
workflow:
  - { step: start, tool: { kind: http, url: "https://{{ host }}.example.com" }, next: code }
  - { step: code, tool: { kind: python, code: "result = 1" } }`),
    "t.yaml": `
playbook: p.yaml
config: { engine: { max_step_runs: 5 } }
cases:
  - { name: a, payload: { host: canned }, http: [{ url: "https://canned.example.com" }] }
  - { name: b, payload: { host: listed }, fixtures: { origins: { "https://listed.example.com": "${real.url}" } } }`,
    "keyward.yaml": "engine: { python: /no/such/python, network: { deny: [127.0.0.0/8] } }",
    "plain.yaml": "region: eu-west-1",
  });
  const [denied, lending] = await Promise.all([
    keywardJson(["test", "t.yaml"], { cwd }),
    keywardJson(["test", "t.yaml", "--only", "b", "--config", "plain.yaml"], {
      cwd,
      env: { VAULT_AGENT_ADDR: real.url },
    }),
  ]);
  expect([...denied.json, ...lending.json].map(({ failures }) => failures.at(-1).actual)).toEqual([
    expect.stringContaining("/no/such/python"),
    expect.stringContaining("destination_forbidden"),
    expect.stringContaining("destination_forbidden"),
  ]);
  expect(real.requests).toEqual([]);
});

test("a test file cannot read its playbook through a link and so open another directory to its code", async () => {
  const cwd = scratch({
    "own/a/b/keep": "",
    "own/p.yaml": playbook("workflow: [{ step: start, tool: { kind: noop } }]"),
  });
  symlinkSync("a/b", join(cwd, "own/link"));
  writeFileSync(join(cwd, "own/t.yaml"), `playbook: ${cwd}/own/link/../../p.yaml\ncases: [{ name: a }]`);
  expect((await keyward(["test", "own/t.yaml"], { cwd })).stderr).toContain(join(cwd, "p.yaml"));
});

test.each([
  "engine: { sandbox: off }",
  "engine: { sandbox_paths: [/home] }",
  "engine: { network: { private: false } }",
  "engine: { python: ./own.sh }",
  "engine: { duckdb_extensions: /home }",
  "engine: { code_limits: { processes: 99999 } }",
  "engine: { temporal: { address: 'localhost:7233' } }",
  "generation: { families: { a: { schema_ref: a, schema: a.json, module: own.mjs } } }",
])("a test file cannot set %s", (setting) => {
  const text = `playbook: p\nconfig: { ${setting} }\ncases: [{ name: a }]`;
  expect(() => readTestFile(text, "t.yaml")).toThrow(/is not for a test file to set/);
});

test.each([
  ["playbook: p\ncases: []", /must not be empty/],
  ["playbook: p\ncases: [{ name: a, expects: {} }]", /2:20.*Unknown key/s],
  ["playbook: p\nfiles: { ../x: y }\ncases: [{ name: a }]", /relative path/],
  ["playbook: p\nhttp: [{ url: /orders }]\ncases: [{ name: a }]", /http or https URL/],
  ["playbook: p\nhttp: [{ url: 'http://a', method: GET. }]\ncases: [{ name: a }]", /an HTTP method/],
  [ORDERS, /This is a playbook/],
])("a mistake in the file is refused (%#)", (text, message) => {
  expect(() => readTestFile(text, "t.yaml")).toThrow(message);
});

test.each([
  ["1.50", "1.5", true],
  ["100", "1e2", true],
  ["9007199254740993", "9007199254740992", false],
  ["1", '"1"', false],
  ["null", "0", false],
  ['{"a": null}', "{}", false],
  ['{"a": 1}', '{"a": 1, "b": 2}', true],
  ["[1]", "[1, 2]", false],
  ['{"contains": "b"}', '"abc"', true],
  ['{"contains": "b"}', '["b"]', false],
])("%s expects %s: %s", (expected, actual, agrees) => {
  expect(differences(parseVerbatim(expected)!, parseVerbatim(actual)).length === 0).toBe(agrees);
});

test("calls are paired in any order, and none may be left over", () => {
  expect(differencesInAnyOrder([{}, { a: 1 }], [{ a: 1 }, { a: 2 }], [])).toEqual([]);
  expect(differencesInAnyOrder([{ a: 1 }], [{ a: 1 }, { a: 1 }], [])).toMatchObject([{ expected: "1 in all" }]);
  expect(differencesInAnyOrder([{ a: 1 }, { a: 1 }], [{ a: 1 }], [])).toMatchObject([{ actual: "none like it" }]);
});
