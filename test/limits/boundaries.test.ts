import { expect, test } from "vitest";
import { parseConfig } from "../../src/config/index.js";
import { Secret } from "../../src/core/secret.js";
import { render } from "../../src/template/index.js";
import { playbook, testEngine } from "../engine/support.js";
import { startTools } from "../engine/tools/harness.js";
import { testKeychain } from "../keychain/support.js";
import { testStore } from "../store/support.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

const MIB = 2 ** 20;
const x = (length: number) => "x".repeat(length);
const times = <T>(count: number, make: (n: number) => T) => Array.from({ length: count }, (_, n) => make(n));
const ONE_STEP = "workflow: [{ step: start, tool: { kind: noop } }]";
const configure = (input: string | object) => parseConfig(input, { cwd: scratch(), env: {} });
const register = async (content: string) => (await testEngine()).engine.catalog.register(content, { kind: "operator" });

async function run(engine: object, body: string, child?: string) {
  const world = await testEngine({ engine });
  if (child) await world.register("child", child);
  const { error } = await world.run(body);
  if (error) throw error;
}

async function call(kind: string, fields: object, tool_limits: object = {}) {
  const { error } = await startTools({ settings: { tool_limits } }).run(kind, fields as any);
  if (error) throw error;
}

const child = (levels: string) => `{ kind: playbook, path: child, input: { left: "{{ ${levels} }}" } }`;
const nested = (depth: number) => `${"[".repeat(depth)}${"]".repeat(depth)}`;

// prettier-ignore
test.each<[what: string, limit: number, code: string, attempt: (size: number) => unknown]>([
  ["a client's name", 100, "invalid_config", (n) => configure({ clients: [{ name: x(n), token: x(32) }] })],
  ["a configuration", 8 * MIB, "invalid_config", (n) => configure(`#${x(n - 1)}`)],
  ["a provider's tries", 10, "invalid_config", (attempts) => configure({ providers: { vault: { attempts } } })],
  ["a playbook", MIB, "invalid_playbook", (n) => register(playbook(`${ONE_STEP}\n#`).padEnd(n, "é"))],
  ["nesting of YAML", 200, "invalid_playbook", (n) => register(playbook(`${ONE_STEP}\nworkload: { a: ${nested(n - 2)} }`))],
  ["a playbook's path", 256, "invalid_playbook", (n) => register(playbook(ONE_STEP, x(n)))],
  ["a step's name", 256, "invalid_playbook", (n) =>
    register(playbook(`workflow: [{ step: start, tool: { kind: noop }, next: ${x(n)} }, { step: ${x(n)}, tool: { kind: noop } }]`))],
  ["a template's source", MIB, "too_large", (n) => render("{{ 1 }}".padEnd(n, "x"), {})],
  ["a list that is made", 1_000_000, "too_large", (n) => render(`{{ ([0] * ${n}) | length }}`, {})],
  ["a text that is made", 64 * MIB, "too_large", (n) => render(`{{ ('x' * ${n}) is string }}`, {})],
  ["an integer's digits", 1_000, "too_large", (n) => render(`{{ 10 ** ${n - 1} }}`, {})],
  ["precision", 100, "invalid_template", (n) => render(`{{ 1.5 | round(${n}) }}`, {})],
  ["step runs", 5, "too_large", (n) => run({ max_step_runs: 5 },
    `workflow: [{ step: start, tool: { kind: noop }, set: { n: "{{ (n or 0) + 1 }}" }, next: [{ step: start, when: "n < ${n}" }] }]`)],
  ["task runs", 5, "too_large", (n) => run({ max_task_runs: 5 },
    `workflow: [{ step: start, tool: [${times(n, (t) => `{ name: t${t}, kind: noop }`)}] }]`)],
  ["loop items", 5, "too_large", (n) => run({ max_loop_items: 5 },
    `workflow: [{ step: start, loop: { in: "{{ ${n} }}", iterator: n }, tool: { kind: noop } }]`)],
  ["a result", 1_000, "too_large", (n) => run({ max_result_bytes: 1_000 },
    `workflow: [{ step: start, tool: { kind: noop, result: ${x(n - 2)} } }]`)],
  ["levels of children", 2, "too_large", (n) => run({ max_child_depth: 2 },
    `workflow: [{ step: start, tool: ${child(String(n))} }]`,
    `workflow: [{ step: start, when: "left > 1", tool: ${child("left - 1")} }]`)],
  ["running executions", 3, "overloaded", async (n) => {
    const { start } = await testEngine({ engine: { max_running: 3, shutdown_grace: 0 } });
    await Promise.all(times(n, () => start("workflow: [{ step: start, tool: { kind: probe, hang: true } }]")));
  }],
  ["a child's output", 1_000, "too_large", (n) => call("shell", { command: `printf %${n}s x` }, { output_bytes: 1_000 })],
  ["redirects", 10, "TOO_MANY_REDIRECTS", async (n) => {
    await using api = await startHttp(({ url }, response) => {
      const left = Number(url.slice(1));
      response.writeHead(left > 0 ? 302 : 200, { location: `/${left - 1}` }).end();
    });
    await call("http", { url: `${api.url}/${n}` });
  }],
  ["a stored credential's name", 256, "invalid_request", async (n) =>
    (await testStore()).credentials.set({ name: x(n), type: "token", data: new Secret("{}") })],
  ["a stored credential's data", MIB, "too_large", async (n) =>
    (await testStore()).credentials.set({ name: "a", type: "token", data: new Secret(`{"a":"${x(n - 8)}"}`) })],
  ["entries that one is built on", 32, "too_large", (n) => testKeychain({
    keychain: times(n + 1, (e) => ({ name: `e${e}`, kind: "static", map: { v: e === n ? "value" : `{{ keychain.e${e + 1}.v }}` } })),
  }).read("e0")],
])("%s may be %d, and one more is %s", async (_, limit, code, attempt) => {
  await attempt(limit);
  await expect((async () => void (await attempt(limit + 1)))()).rejects.toMatchObject({ code });
});
