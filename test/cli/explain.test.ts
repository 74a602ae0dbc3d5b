import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Explanation } from "../../src/engine/task/explain/index.js";
import { auditRecords, keyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";

// Nothing listens at these addresses: an explanation that read a secret would fail.
const CONFIG = `
region: eu-west-1
providers:
  vault: { address: "http://127.0.0.1:1", token: unused-token }
keychain:
  - { name: orders, provider: vault, map: { password: "secret/{{ tenant }}/db#password" } }
  - { name: us-key, provider: vault, ref: "secret/us#key", region: us-east-1, residency: strict }
  - { name: api, provider: vault, ref: "secret/api#token", destinations: ["https://api.example.com"] }
  - { name: open, provider: vault, ref: "secret/open#token", destinations: ["a.test:1"], allow_free_code: true }
rules:
  - { match: "vault:secret/*/db", region: eu-west-1, residency: strict }
`;

function project(...steps: string[]) {
  const names = steps.map((_, index) => (index === 0 ? "start" : `s${index}`));
  const workflow = steps.map(
    (keys, index) => `  - { step: ${names[index]}, next: [${names[index + 1] ?? ""}], ${keys} }\n`,
  );
  const playbook = `apiVersion: noetl.io/v2\nkind: Playbook\nmetadata: { name: p }\nworkload: { tenant: acme, which: orders }\nworkflow:\n${workflow.join("")}`;
  return { cwd: scratch({ "keyward.yaml": CONFIG, "p.yaml": playbook }), env: { KEYWARD_SANDBOX: undefined } };
}

async function explain(options: { cwd: string }, ...args: string[]) {
  const { status, stdout } = await keyward(["explain", "p.yaml", "--json", ...args], options);
  const { steps } = JSON.parse(stdout) as Explanation;
  return {
    status,
    steps,
    outcomes: steps.map(({ entries }) => entries.map(({ name, outcome }) => `${name} ${outcome}`)),
  };
}

const QUERY = 'tool: { kind: postgres, auth: "{{ which }}", query: SELECT 1 }';

describe("keyward explain", () => {
  test("shows the references, endpoint and deciding rule, and leaves no record", async () => {
    const options = project(QUERY);
    const { status, steps } = await explain(options, "--set", "tenant=globex");
    expect(status).toBe(0);
    expect(steps[0]?.entries).toMatchObject([
      {
        name: "orders",
        outcome: "allowed",
        residency: "strict",
        home_region: "eu-west-1",
        rules: ["vault:secret/*/db"],
      },
    ]);
    expect(JSON.stringify(steps[0]?.entries)).toMatch(/secret\/globex\/db.*127\.0\.0\.1:1/);
    expect(await auditRecords(options)).toEqual([]);
  });

  test("exits 3 where a step would be refused, and says why", async () => {
    const { status, stdout, stderr } = await keyward(["explain", "p.yaml", "--region", "US-East-1"], project(QUERY));
    expect(status).toBe(3);
    expect(stdout).toMatch(/^start +orders .*strict eu-west-1 +vault:secret\/\*\/db +denied +any$/m);
    expect(stderr).toContain("[residency_violation]: start:");
  });

  test("on a cluster, shows where each step would run, and fails one that no region satisfies", async () => {
    const both = "tool: { kind: noop, result: \"{{ keychain.orders }} {{ keychain['us-key'] }}\" }";
    const { cwd } = project(QUERY, "tool: { kind: noop }", both);
    const cluster = `${CONFIG}engine: { temporal: { address: "127.0.0.1:1" } }`;
    writeFileSync(join(cwd, "keyward.yaml"), cluster);
    const [asAuthor] = (await explain({ cwd }, "--region", "us-east-1")).steps[0]!.entries;
    expect(asAuthor).toMatchObject({ outcome: "denied", error: { message: expect.stringContaining("author") } });
    const limited = cluster.replace('/db", region:', '/db", destinations: ["db.test:5432"], region:');
    writeFileSync(join(cwd, "keyward.yaml"), limited);
    const { status, steps, outcomes } = await explain({ cwd }, "--region", "us-east-1");
    expect(steps.map((step) => step.runs_in)).toEqual([["eu-west-1"], ["us-east-1"], ["us-east-1"]]);
    expect(outcomes).toEqual([["orders allowed"], [], ["orders denied", "us-key allowed"]]);
    expect(steps[2]?.notes.join()).toContain("No one region is allowed by all of `orders`, `us-key`");
    expect(status).toBe(3);
    const { stdout } = await keyward(["explain", "p.yaml", "--region", "us-east-1"], { cwd });
    expect(stdout).toMatch(/^start +orders .* allowed +db\.test:5432 +eu-west-1$/m);
  });

  test("finds entries in templates, input, pipelines, cursors and nested tasks", async () => {
    const { outcomes } = await explain(
      project(
        'tool: [{ kind: noop, input: { n: api }, result: "{{ keychain[n] }}" }, { kind: secrets, name: orders }]',
        "loop: { iterator: row, cursor: { auth: orders, claim: SELECT 1 }, spec: { mode: cursor } }, tool: { kind: noop }",
        "input: { t: \"{{ token('api') }}\" }, tool: { kind: noop }",
        "tool: { kind: iterator, collection: [1], task: { kind: secrets, name: orders } }",
      ),
    );
    expect(outcomes).toEqual([
      ["api allowed", "orders allowed"],
      ["orders allowed"],
      ["api allowed"],
      ["orders allowed"],
    ]);
  });

  test("does not guess a name that the run decides", async () => {
    const { status, outcomes } = await explain(
      project(
        "tool: { kind: noop }, set: { ctx.which: us-key }",
        QUERY,
        'tool: { kind: noop, result: "{{ keychain[start.name] }}" }',
      ),
    );
    expect([status, outcomes]).toEqual([0, [[], ["{{ which }} unknown"], ["{{ keychain[start.name] }} unknown"]]]);
  });

  test("refuses a known URL outside the destinations, and code that cannot use a placeholder", async () => {
    const { status, outcomes } = await explain(
      project(
        'tool: { kind: http, auth: api, url: "https://api.example.com/{{ execution_id }}" }',
        'tool: { kind: http, auth: api, url: "https://{{ tenant }}.example.com/{{ start.id }}" }',
        'tool: { kind: rhai, code: "1", auth: api }',
      ),
    );
    expect([status, outcomes]).toEqual([3, [["api allowed"], ["api forbidden"], ["api forbidden"]]]);
  });

  test("shows where code gets a placeholder, and where a waiver gives it the value", async () => {
    const options = project(
      'tool: { kind: shell, command: env, env: { A: "{{ keychain.api }}" } }',
      "tool: { kind: python, code: pass, auth: open }",
    );
    const { status, stdout } = await keyward(["explain", "p.yaml"], options);
    expect(status).toBe(0);
    expect(stdout).toMatch(/^start +api .* https:\/\/api.example.com \(as a placeholder\)$/m);
    expect(stdout).toMatch(/^s1 +open .* any \(allow_free_code waives a.test:1\)$/m);
    appendFileSync(join(options.cwd, "keyward.yaml"), "engine: { network: { private: false } }\n");
    expect((await explain(options)).steps.map(({ entries }) => entries[0])).toMatchObject([
      { outcome: "forbidden" },
      { outcome: "allowed", waiver: "allow_free_code" },
    ]);
  });

  test("notes a task that no one region can run", async () => {
    const { steps } = await explain(project("tool: { kind: noop, auth: { a: orders, b: us-key } }", QUERY));
    expect(steps.map(({ notes }) => notes)).toEqual([[expect.stringContaining("`orders`, `us-key`")], []]);
  });

  test("exits 1 for a name that is absent or empty", async () => {
    const { status, steps } = await explain(
      project("tool: { kind: noop, auth: absent }", 'tool: { kind: noop, auth: "{{ unset }}" }'),
    );
    expect([status, ...steps.map(({ entries }) => entries[0]?.error?.code)]).toEqual([1, "entry_not_found", "CONFIG"]);
  });

  test("draws a graph in which a name stays text", async () => {
    const { stdout } = await keyward(
      ["explain", "p.yaml", "--format", "mermaid"],
      project(QUERY, `tool: { kind: noop, auth: 'a"]<b>' }`),
    );
    expect(stdout).toMatch(/^flowchart TD\n/);
    expect(stdout).toContain('e0(["orders<br>allowed, strict in eu-west-1"]):::allowed');
    expect(stdout).toContain("s0 --> s1");
    expect(stdout).toContain('"a#34;#93;#60;b#62;<br>failed"');
  });
});
