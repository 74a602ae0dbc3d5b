import { describe, expect, test } from "vitest";
import * as z from "zod";
import { type PlaybookHost, readPlaybook } from "../../../src/engine/playbook/index.js";
import { playbookSchema } from "../../../src/engine/playbook/schema.js";
import { MAX_TASKS } from "../../../src/engine/playbook/tasks.js";
import { MAX_WORKBOOK_DEPTH } from "../../../src/engine/playbook/written-tool.js";

const host: PlaybookHost = {
  profile: "local",
  entryNames: ["orders_db"],
  kinds: new Map([
    ...["noop", "python", "postgres", "container"].map((kind) => [kind, {}] as const),
    [
      "http",
      { check: ({ method }) => (method === "FETCH" ? [{ path: ["method"], message: "Bad.", hint: "Mend." }] : []) },
    ],
  ]),
};

const HEADER = "apiVersion: noetl.io/v2\nkind: Playbook\nmetadata: { name: p }\n";
const read = (body: string) => readPlaybook(HEADER + body, "p.yaml", host);
const withStart = (keys: string, rest = "") => `${rest}workflow:\n  - { step: start, ${keys} }\n`;

function accepted(body: string) {
  const { playbook, problems } = read(body);
  expect(problems).toEqual([]);
  return playbook!;
}

const startOf = (keys: string, rest = "") => accepted(withStart(keys, rest)).steps[0]!;

/** Each problem as its severity, the text that it points at, and what it says. */
function problemsOf(body: string) {
  const lines = (HEADER + body).split("\n");
  return read(body).problems.map(({ severity, line, column, message, hint }) => ({
    severity,
    at: /^[^,}]*/.exec(lines[line - 1]!.slice(column - 1))![0].trim(),
    says: `${message} ${hint}`,
  }));
}

const problem = (severity: string, at: string, says: string) => ({
  severity,
  at: expect.stringContaining(at) as string,
  says: expect.stringContaining(says) as string,
});

describe("next", () => {
  const routed = (keys: string) =>
    read(
      `${withStart(`tool: { kind: noop }, ${keys}`)}  - { step: b, tool: { kind: noop }, next: c }\n  - { step: c, tool: { kind: noop } }`,
    ).playbook!.steps[0]!;

  test.each([
    ["next: b", false, ["b"]],
    ["next: [b, c], spec: { next_mode: exclusive }", true, ["b", "c"]],
    ["next: [{ step: b }, { step: c }]", false, ["b", "c"]],
    ["next: [{ step: b }, { step: c }], spec: { next_mode: inclusive }", true, ["b", "c"]],
    ["next: { arcs: [{ step: b }] }, spec: { next_mode: inclusive }", true, ["b"]],
    ["next: { spec: { mode: exclusive }, arcs: [{ step: b }] }, spec: { next_mode: inclusive }", false, ["b"]],
  ])("%s", (keys, inclusive, targets) => {
    const step = routed(keys);
    expect([step.inclusive, step.arcs.map((arc) => arc.step)]).toEqual([inclusive, targets]);
  });

  test("an arc keeps its guard, set and args", () => {
    expect(routed("next: [{ step: b, when: n > 1, args: { a: 1 }, set: { s: 2 } }, c]").arcs).toEqual([
      { step: "b", when: "n > 1", args: { a: 1 }, set: { s: 2 } },
      { step: "c", when: true, args: {}, set: {} },
    ]);
  });
});

describe("tasks", () => {
  test("flat, nested and unnamed tasks get their labels", () => {
    const { body } = startOf("tool: [{ name: a, kind: noop }, { b: { kind: noop } }, { kind: playbooks, path: x }]");
    expect(body.pipeline).toBe(true);
    expect(body.tasks.map(({ label, kind }) => `${label} ${kind}`)).toEqual(["a noop", "b noop", "task_2 playbook"]);
  });

  test("keys of spec are defaults, and args is input except for a container", () => {
    const { body } = startOf(
      "tool: [{ kind: http, url: u, spec: { url: v, method: GET, input: { a: 1 } }, args: { a: 0, b: 2 } }, { kind: container, args: [x] }]",
    );
    expect(body.tasks).toMatchObject([{ input: { a: 1, b: 2 } }, { input: {} }]);
    expect(body.tasks.map(({ fields }) => fields)).toEqual([{ url: "u", method: "GET" }, { args: ["x"] }]);
  });

  test("a task_sequence and an iterator hold a body", () => {
    const { body } = startOf(
      'tool: { kind: task_sequence, tasks: [{ kind: iterator, collection: "{{ rows }}", element: row, task: { kind: noop } }] }',
    );
    expect(body.tasks[0]?.nested?.body.tasks[0]?.nested).toMatchObject({
      each: { collection: "{{ rows }}", element: "row" },
      body: { pipeline: false, tasks: [{ kind: "noop" }] },
    });
  });

  test("a cursor's claim is a task, and its numbers may be templates", () => {
    const { loop } = startOf(
      'tool: { kind: noop }, loop: { iterator: r, cursor: { auth: db, claim: SELECT 1 }, spec: { mode: cursor, frame: { max_rows: "{{ n }}" } } }',
    );
    expect(loop).toMatchObject({ maxRows: "{{ n }}", rowConcurrency: 1, process: "row" });
    expect(loop).toMatchObject({ claim: { kind: "postgres", fields: { auth: "db", command: "SELECT 1" } } });
  });

  test("a step's spec gives its time limit, error handling and admission", () => {
    const rules = "[{ when: ok, then: { allow: true } }, { else: { then: { allow: false } } }]";
    const step = startOf(
      `tool: { kind: noop }, spec: { timeout: 2m, on_error: retry, policy: { admit: { rules: ${rules} } } }`,
    );
    expect(step).toMatchObject({ timeoutMs: 120_000, onError: "retry" });
    expect(step.admit).toEqual([
      { when: "ok", allow: true },
      { when: true, allow: false },
    ]);
  });
});

describe("rules", () => {
  const rulesOf = (keys: string) =>
    startOf(`tool: [{ name: a, kind: noop }, { kind: noop, ${keys} }]`).body.tasks[1]!.rules;
  const breaking = { when: true, set: { n: 1 }, action: { do: "break" } };

  test.each([
    "{ else: { then: { do: break, set: { n: 1 } } } }",
    "{ else: { do: break, set: { n: 1 } } }",
    "{ else: null, then: { do: break, set: { n: 1 } } }",
    "{ then: { do: break, set: { n: 1 } } }",
    "{ do: break, set_vars: { n: 1 } }",
  ])("%s always applies", (rule) => {
    expect(rulesOf(`spec: { policy: { rules: [${rule}] } }`)).toEqual([breaking]);
  });

  test("eval follows the rules, and a jump becomes an index", () => {
    expect(
      rulesOf(
        "eval: [{ expr: x, do: jump, target: a }], spec: { policy: { rules: [{ when: y, then: { do: jump, to: prev } }] } }",
      ),
    ).toEqual([
      { when: "y", set: {}, action: { do: "jump", to: 0 } },
      { when: "x", set: {}, action: { do: "jump", to: 0 } },
    ]);
  });

  test.each([
    ["", { attempts: 3, backoff: "none", delay: 1 }],
    [", delay: 0.5", { backoff: "fixed", delay: 0.5 }],
    [", backoff: exponential, attempts: 5", { attempts: 5, backoff: "exponential", delay: 1 }],
  ])("retry%s", (keys, action) => {
    expect(rulesOf(`eval: [{ do: retry${keys} }]`)[0]?.action).toMatchObject(action);
  });
});

describe("workbook", () => {
  test("the entry takes the caller's place, under the caller's input and label", () => {
    const workbook = "workbook: [{ name: add, tool: { kind: python, code: x, input: { a: 1, b: 2 } } }]\n";
    expect(startOf("tool: [{ kind: workbook, name: add, input: { b: 3 } }]", workbook).body.tasks).toEqual([
      { label: "add", kind: "python", fields: { code: "x" }, input: { a: 1, b: 3 }, set: {}, rules: [] },
    ]);
  });

  test("a caller may supply a field that the entry needs, but an entry that nothing calls must have it", () => {
    const workbook = "workbook: [{ name: look, tool: { kind: iterator, task: { kind: noop } } }]\n";
    expect(problemsOf(withStart("tool: { kind: workbook, name: look, collection: [1] }", workbook))).toEqual([]);
    expect(problemsOf(withStart("tool: { kind: noop }", workbook))).toEqual([problem("error", "tool", "`collection`")]);
  });

  test("a circle is refused, even through a task_sequence that no step calls", () => {
    const workbook = "workbook: [{ name: a, tool: { kind: task_sequence, tasks: [{ kind: workbook, name: a }] } }]\n";
    expect(problemsOf(withStart("tool: { kind: noop }", workbook))).toEqual([problem("error", "a", "a -> a")]);
  });

  const chain = (length: number, tool: (call: string) => string) => {
    const entries = Array.from(
      { length },
      (_, n) => `  - { name: t${n}, tool: ${tool(`{ kind: workbook, name: t${n + 1} }`)} }\n`,
    );
    return withStart(
      "tool: { kind: noop }",
      `workbook:\n${entries.join("")}  - { name: t${length}, tool: { kind: noop } }\n`,
    );
  };

  test("entries that multiply stop at the limit of tasks", () => {
    const doubling = chain(30, (call) => `{ kind: task_sequence, tasks: [${call}, ${call}] }`);
    expect(problemsOf(doubling)).toEqual([problem("error", "", `more than ${MAX_TASKS} tasks`)]);
  });

  test("a chain stops at the limit of depth", () => {
    expect(problemsOf(chain(MAX_WORKBOOK_DEPTH - 1, String))).toEqual([]);
    expect(problemsOf(chain(MAX_WORKBOOK_DEPTH, String))).toEqual([problem("error", "t32", "deep")]);
  });
});

test.each([
  ["{{ ctx.found }}", "", 1],
  ["{{ [ctx.found, a, b] }}", "", 0],
  ["{{ ctx.found }}", ', set: { ctx.found: "{{ ctx.found + [output] }}" }', 0],
])("an empty default is taken for a collection only beside results that go nowhere: %s%s", (report, set, count) => {
  const python = "tool: { kind: python, code: result = 1 }";
  const body = `workload: { found: [] }
workflow:
  - { step: start, tool: { kind: noop }, set: { ctx.found: "{{ workload.found }}" }, next: a }
  - { step: a, ${python}, next: b${set} }
  - { step: b, ${python}, next: end }
  - { step: end, tool: { kind: noop, result: "${report}" } }`;
  expect(problemsOf(body)).toHaveLength(count);
});

describe("errors point at the text and name the remedy", () => {
  const noop = "tool: { kind: noop }";
  const db = "keychain: [{ name: db, provider: vault, map: { password: secret/db } }]\n";

  test.each([
    [withStart(`${noop}, next: strat`), "strat", "Did you mean `start`?"],
    [withStart(`${noop}, next: end`), "end", "No step is named `end`"],
    [withStart("tool: { kind: pyhton }"), "pyhton", "Did you mean `python`?"],
    [withStart("desc: nothing"), "", "`workflow[0].tool` is missing"],
    [withStart(`${noop}, case: []`), "case", "next.arcs"],
    [withStart("tool: []"), "tool", "no task"],
    [withStart("tool: [{ a: { kind: noop }, b: { kind: noop } }]"), "{ a", "only key"],
    [withStart("tool: { kind: noop, eval: [{ do: rerty }] }"), "rerty", "Did you mean `retry`?"],
    [
      withStart("tool: [{ kind: noop, name: fetch, eval: [{ do: jump, to: fecth }] }]"),
      "fecth",
      "Did you mean `fetch`?",
    ],
    [withStart("tool: [{ kind: noop, eval: [{ do: jump, to: previous }] }]"), "previous", "no previous"],
    [withStart("tool: { kind: http, spec: { method: FETCH } }"), "FETCH", "Bad. Mend."],
    [withStart("tool: { kind: workbook, name: absent }"), "absent", "no entry `absent`"],
    [withStart("tool: { kind: iterator, collection: [] }"), "tool", "no `task`"],
    [withStart(`${noop}, loop: { iterator: x }`), "loop", "no `in`"],
    [withStart(`${noop}, loop: { iterator: x, in: " " }`), '" "', "empty"],
    [withStart(`${noop}, loop: { iterator: x, spec: { mode: cursor } }`), "loop", "no `cursor`"],
    [withStart(`${noop}, loop: { iterator: x, in: [1], spec: { max_in_flight: 0 } }`), "0", "at least 1"],
    [withStart(`${noop}, when: "n >"`), "n >", ""],
    [withStart(`${noop}, spec: { timeout: soon }`), "soon", "30s"],
    [withStart('tool: { kind: http, url: "{{ db.password }}" }', db), "db.password", "Did you mean `keychain.db`?"],
    [withStart(`${noop}, set: { p: "{{ keychain.db.password }}" }`, db), "keychain.db", "only in a tool's fields"],
    [withStart(`${noop}, when: "token('db')"`, db), "token", "only in a tool's fields"],
    [withStart(noop, "keychain: [{ name: db, provider: vault, residancy: strict }]\n"), "strict", "`residency`"],
    [withStart(noop, "executor: { profile: distributed }\n"), "distributed", "distributed runtime"],
    [withStart(noop, "executor: { requires: { features: [teleport] } }\n"), "teleport", "no feature"],
    [withStart(noop, "executor: { spec: { final_step: tidy } }\n"), "tidy", "No step"],
    [`workflow: [{ step: first, ${noop} }]`, "workflow", "`start`"],
    [`${withStart(noop)}  - { step: start, ${noop} }`, "start", "Two steps"],
    [withStart(`${noop}, next: "a\\0"`) + `  - { step: "a\\0", ${noop} }`, '"a', "control character"],
  ])("%s", (body, at, says) => {
    expect(problemsOf(body)).toEqual([problem("error", at, says)]);
    expect(read(body).playbook).toBeUndefined();
  });

  test("all are reported at once, in the order of the file", () => {
    const text =
      "apiVersion: v1\nkind: Playbook\nmetadata: { name: p }\nworkflow:\n  - step: start\n    desc: [x]\n    tool: { kind: nop }\n  - step: b\n    next: c\n";
    const places = readPlaybook(text, "p.yaml", host).problems.map(({ line, column }) => `${line}:${column}`);
    expect(places).toEqual(["1:13", "6:5", "7:19", "8:5", "9:11"]);
  });

  test.each(["", "just text", "- a list", "workflow: 3"])("%j is refused without a crash", (text) => {
    expect(readPlaybook(text, "p.yaml", host)).toEqual({
      problems: expect.arrayContaining([expect.anything()]) as unknown,
    });
  });

  test.each([
    [withStart(`${noop}, nxet: start`), "nxet", "Did you mean `next`?"],
    [withStart(`${noop}, whn: ready`), "whn", "Did you mean `when`?"],
    [withStart(`${noop}, next: { spec: { mode: parallel } }`), "parallel", "inclusive"],
    [withStart(`${noop}, unless: ready`), "unless", "under `when`"],
    [withStart(`${noop}, next: [{ step: start, wehn: ready }]`), "wehn", "Did you mean `when`?"],
    [withStart(`${noop}, next: [{ step: start, condition: ready }]`), "condition", "under `when`"],
    [withStart(`${noop}, on_error: continue`), "on_error", "under the step's `spec`"],
    [withStart(`${noop}, spec: { on_error: contniue }`), "contniue", "`continue`"],
    [withStart("tool: [{ kind: noop, when: ready }]"), "when", "Move it to the step"],
    [withStart("tool: { kind: noop, eval: [{ condition: ready, do: break }] }"), "condition", "under `when`"],
    [withStart(`${noop}, when: "{{ n }} > 3"`), "{{ n", "always true"],
    [withStart(`${noop}, when: "{{ n > 3 }} and {{ m }}"`), "{{ n", "always true"],
    [withStart(`${noop}, depends_on: [a]`), "depends_on", "`next`"],
    [withStart(`${noop}, command: ls`), "command", "under `tool`"],
    [withStart("tool: { kind: noop, retry: { max_atempts: 2 } }"), "max_atempts", "`max_attempts`"],
    [withStart("tool: { kind: noop, sink: { table: t } }"), "sink", "later task"],
    [withStart(`${noop}, loop: { in: [1], iterator: n }, when: "n > 1"`), "n > 1", "before the loop"],
    [
      withStart(
        'loop: { in: [1], iterator: n, spec: { mode: parallel } }, tool: { kind: noop, set: { ctx.sum: "{{ sum + n }}" } }',
      ),
      "in: [1]",
      "would be lost",
    ],
    [
      withStart(`tool: { kind: noop, eval: [{ expr: "output.status == 'failed'", do: retry }] }`),
      "output",
      "success, error",
    ],
    [withStart(`${noop}, next: [{ step: start, when: "event.name != 'call.failed'" }]`), "event", "call.error"],
    [withStart("tool: { kind: playbook, path: p, dry_run: true }"), "dry_run", "no effect"],
    [withStart(`${noop}, when: "{{ a }} && {{ b }}"`), "{{ a", "always true"],
    [withStart(`${noop}, when: "\${{ a }}"`), "{{ a", "always true"],
    [withStart(`${noop}, set: { workload.n: 1 }`), "workload.n", "never the workload"],
    [withStart(`${noop}, set: { ctx.db.host: 1 }`), "ctx.db", "whole variable"],
  ])("a key or word that would change the run is an error: %s", (body, at, says) => {
    expect(problemsOf(body)).toEqual([problem("error", at, says)]);
  });

  const parallel = "loop: { in: [1], iterator: n, spec: { mode: parallel } }";
  const setting = (...sets: string[]) => `tool: [${sets.map((set) => `{ kind: noop, set: { ${set} } }`).join(", ")}]`;

  test.each([
    withStart(`${parallel}, ${setting('ctx.n: "{{ n }}"')}`),
    withStart(`${parallel}, ${setting("iter.page: 1", 'ctx.page: "{{ iter.page }}"')}`),
    withStart(`${parallel}, ${setting("ctx.page: 1", 'ctx.page: "{{ ctx.page + 1 }}"')}`),
    withStart(`${noop}, when: result.ok, loop: { in: [1], iterator: result }`),
    withStart(`${noop}, when: start_date, set: { start_time: 1 }`, "workload: { start_date: a }\n"),
    withStart(`${noop}, when: pending, set: { ctx.pending: [] }`, "workload: { pending: [1] }\n"),
    withStart(
      "tool: { kind: workbook, name: a, eval: [{ else: { do: continue } }] }",
      "workbook: [{ name: a, tool: { kind: noop, eval: [{ expr: output.error, do: retry }] } }]\n",
    ),
  ])("what only looks like a mistake is not reported: %s", (body) => {
    expect(problemsOf(body)).toEqual([]);
  });

  test.each([
    [withStart(`${noop}, dsec: first`), "dsec", "Did you mean `desc`?"],
    [
      withStart('tool: { kind: noop, input: { totals: "{{ ctx.totals }}" }, set: { total: 1 } }'),
      "ctx.totals",
      "`ctx.total`",
    ],
    [withStart("tool: { kind: playbook }"), "tool", "no `path`"],
    [withStart(`${noop}, next: [{ step: start, cond: "exit_code == 1" }]`), "exit_code", "`output.exit_code`"],
    [withStart('tool: { kind: noop, result: "{{ ctx.seen }}" }, set: { ctx.seen: [] }'), "ctx.seen", "nothing adds"],
    [withStart('tool: { kind: noop, result: "{{ tenatn }}" }', "workload: { tenant: a }\n"), "tenatn", "`tenant`"],
    [
      withStart('tool: { kind: noop, result: "{{ workload.tenatn }}" }', "workload: { tenant: a }\n"),
      "tenatn",
      "`workload.tenant`",
    ],
    [withStart('tool: { kind: noop, result: "{{ keychain.db.pasword }}" }', db), "pasword", "`password`"],
    [withStart('tool: { kind: noop, result: "{{ keychain.order_db.x }}" }'), "order_db", "`keychain.orders_db`"],
    [withStart('tool: { kind: noop, result: "{{ orders_db.x }}" }'), "orders_db", "`keychain.orders_db`"],
    [withStart('tool: { kind: noop, result: "{{ 1 +" }'), "1 +", ""],
    [withStart(`${noop}, when: spec.ready`, "tracing: on\nspec: { ready: true }\n"), "spec", "under `workload`"],
    [withStart(noop, "executor: { version: noetl-runtime/9 }\n"), "noetl-runtime/9", "noetl-runtime/1"],
    [withStart(noop, `workbook: [{ name: a, ${noop}, sink: { to: db } }]\n`), "sink", "no effect"],
    [`${withStart(noop)}  - { step: lost, ${noop} }`, "lost", "never runs"],
    [
      withStart('tool: { kind: noop, result: "{{ ctx.total }}" }, set: { totl: 1 }', "workload: { total: 0 }\n"),
      "1",
      "`total`",
    ],
    [withStart(`${noop}, next: [{ step: start }, { step: start, args: {} }]`), "step: start", "never taken"],
    [withStart("tool: { kind: noop, eval: [{ else: {} }, { expr: a, do: fail }] }"), "expr", "never applies"],
    [withStart("tool: [{ name: a, kind: noop }, { name: a, kind: noop }]"), "name: a", "loses its result"],
  ])("a warning leaves the playbook usable: %s", (body, at, says) => {
    expect(problemsOf(body)).toEqual([problem("warning", at, says)]);
    expect(read(body).playbook).toBeDefined();
  });
});

test("names that a payload or the store may supply, and keys of other tools, raise no alarm", () => {
  const step = startOf(
    'tool: { kind: noop, result: "{{ from_payload }} {{ keychain.stored.key }}" }, x-editor: 1',
    "tracing: {}\n",
  );
  expect(step.name).toBe("start");
});

test("the executor chooses the first and last step, and labels become text", () => {
  const text = `apiVersion: noetl.io/v2\r\nkind: Playbook\r\nmetadata: { name: p, labels: { n: 1 } }\r
executor: { profile: auto, requires: { tools: [http], features: [jinja2] }, spec: { entry_step: a, final_step: z } }\r
workflow: [{ step: a, tool: { kind: noop }, next: null }, { step: z, tool: { kind: noop } }]\r\n`;
  expect(readPlaybook(`\uFEFF${text}`, "p.yaml", host)).toMatchObject({
    problems: [],
    playbook: { path: "p", labels: { n: "1" }, entryStep: "a", finalStep: "z" },
  });
});

test("the grammar can be published as a JSON Schema", () => {
  expect(z.toJSONSchema(playbookSchema).required).toEqual(["apiVersion", "kind", "metadata", "workflow"]);
});
