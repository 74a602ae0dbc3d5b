import { truncateSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { freePort } from "../../scripts/free-port.mjs";
import { createKeyward } from "../../src/app/keyward.js";
import { readLines } from "../../src/audit/lines.js";
import { readTestFile } from "../../src/app/playbook-test/file.js";
import { readBytes } from "../../src/cli/files.js";
import { parseConfig } from "../../src/config/index.js";
import { Secret } from "../../src/core/secret.js";
import { decodePayload } from "../../src/engine/tools/payload.js";
import { Geography } from "../../src/residency/geography.js";
import { readTenantFile } from "../../src/residency/tenant-file.js";
import { render } from "../../src/template/index.js";
import { evaluateScript } from "../../src/template/rhai/index.js";
import { playbook, testEngine } from "../engine/support.js";
import { credential, startTools } from "../engine/tools/harness.js";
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

const fileOf = (content: string) => join(scratch({ file: content }), "file");
const ENTRY_MAP = (keys: number) => Object.fromEntries(times(keys, (n) => [`k${n}`, "db#a"]));

async function readFromVault(entry: object) {
  const { read, secrets } = testKeychain({
    providers: { vault: {} },
    keychain: [{ name: "e", provider: "vault", ...entry }],
  });
  secrets["secret/db"] = { a: "value" };
  await read("e").catch((error) => (error.code === "secret_not_found" ? undefined : Promise.reject(error)));
}

/** Resolves an entry whose server answers with JSON of this many bytes. */
async function readReply(bytes: number, reply: object, settingsOf: (url: string) => object) {
  await using api = await startHttp((_, response) => {
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(reply).padEnd(bytes));
  });
  const keyward = await createKeyward(configure(settingsOf(api.url)));
  await keyward.resolve("e").finally(() => keyward.close());
}

/** A call that got as far as the server, which is not there, has passed the check of its fields. */
async function callNobody(kind: string, fields: object) {
  const address = `127.0.0.1:${await freePort()}`;
  const credentials = { auth: credential(kind, { url: address, brokers: address }) };
  const { error } = await startTools().run(kind, fields as any, { credentials });
  if (error?.kind !== "connection") throw error;
}

/** The last record arrives in a part of its own. */
async function transfer(records: object[], tool_limits: object = {}) {
  await using api = await startHttp(async (_, response) => {
    response.write(JSON.stringify(records.slice(0, -1)).slice(0, -1) + (records.length > 1 ? "," : ""));
    await sleep(50);
    response.end(`${JSON.stringify(records.at(-1))}]`);
  });
  const { run } = startTools({ settings: { tool_limits } });
  await run("duckdb", { command: "CREATE TABLE t (n INT, note TEXT)" });
  const { error } = await run("transfer", {
    source: { type: "http", url: api.url },
    target: { type: "duckdb", table: "t" },
  });
  if (error) throw error;
}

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
  ["precision in a format", 100, "invalid_template", (n) => render(`{{ '%.${n}f' % 1.5 }}`, {})],
  ["hundred thousands of steps, besides the loop's own,", 99, "too_large", (n) =>
    render(`{% for i in range(${n}) %}{% set s = 'x' * 1600000 %}{% endfor %}`, {})],
  ["a script's source", MIB, "too_large", (n) => evaluateScript("1".padEnd(n), {})],
  ["hundreds of nested calls in a script", 1, "too_large", (n) => evaluateScript(`fn f(n) { if n > 1 { 1 + f(n - 1) } else { 1 } } f(${n * 100})`, {})],
  ["a file that a command reads", 64 * MIB, "too_large", (n) => {
    const file = fileOf("");
    truncateSync(file, n);
    return readBytes(file);
  }],
  ["a file of test cases", 8 * MIB, "invalid_request", (n) => readTestFile("playbook: p.yaml\ncases: [{ name: a }]\n#".padEnd(n, "x"), "a.test.yaml")],
  ["bytes of outputs", 10, "OUTPUT_NOT_KEPT", (n) => run({ max_output_bytes: 10 },
    `outputs: ["*"]\nworkflow: [{ step: start, tool: { kind: shell, command: "printf x >a; printf %${n - 1}s x >b" } }]`)],
  ["files of outputs", 10_000, "OUTPUT_NOT_KEPT", (n) => run({},
    `outputs: ["*"]\nworkflow: [{ step: start, tool: { kind: shell, command: "seq ${n} | xargs touch" } }]`)],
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
  ["references in a map", 256, "too_large", (n) => readFromVault({ map: ENTRY_MAP(n) })],
  ["a reference", 2_048, "invalid_reference", (n) => readFromVault({ ref: "secret/".padEnd(n, "x") })],
  ["a provider's reply", 8 * MIB, "provider_unavailable", (n) => readReply(n, { data: { data: { a: "value" }, metadata: {} } }, (address) => ({
    providers: { vault: { address, token: "token", attempts: 1 } }, keychain: [{ name: "e", provider: "vault", ref: "secret/db" }],
  }))],
  ["a token endpoint's reply", MIB, "provider_unavailable", (n) => readReply(n, { access_token: "value" }, (endpoint) => ({
    keychain: [{ name: "e", kind: "oauth2", endpoint, data: { grant_type: "client_credentials" } }],
  }))],
  ["a provider's timeout, in seconds", 600, "invalid_config", (n) => configure({ providers: { vault: { timeout: `${n}s` } } })],
  ...["receive", "send", "shutdown"].map((key) =>
    [`limits.${key}, in seconds`, 3_600, "invalid_config", (n: number) => configure({ limits: { [key]: `${n}s` } })] as any),
  ...["response_bytes", "output_bytes", "wasm_memory_bytes"].map((key) =>
    [key, 500 * MIB, "invalid_config", (n: number) => configure({ engine: { tool_limits: { [key]: n } } })] as any),
  ["max_result_bytes", 250 * MIB, "invalid_config", (n) => configure({ engine: { max_result_bytes: n } })],
  ["history_events", 40_000, "invalid_config", (n) => configure({
    engine: { temporal: { address: "127.0.0.1:1", history_events: n } },
  })],
  ["schedules", 1_000, "invalid_config", (n) => configure({
    clients: [{ name: "c", token: x(32), roles: ["execute"] }],
    schedules: times(n, (s) => ({ name: `s${s}`, playbook: "p", cron: "* * * * *", client: "c" })),
  })],
  ["a tenant's name", 256, "invalid_config", (n) => readTenantFile(fileOf(`tenant,region\n${x(n)},eu-west-1`), Geography.with(configure({})))],
  ["a line of an export", 2 * MIB, "too_large", async (n) => {
    for await (const lines of readLines(fileOf(`first\n${x(n)}\nlast\n`))) expect(lines).toBeInstanceOf(Array);
  }],
  ["KiB that aliases repeat", 4_096, "invalid_config", (n) =>
    configure(`keychain: [{ name: e, kind: static, map: { a: &a ${x(1_024)}, ${times(n, (k) => `k${k}: *a`).join(", ")} } }]`)],
  ["tasks in a playbook", 10_000, "invalid_playbook", (n) =>
    register(playbook(`workflow: [{ step: start, tool: [&t { kind: noop }${", *t".repeat(n - 1)}] }]`))],
  ["globs of outputs", 100, "invalid_playbook", (n) => register(playbook(`${ONE_STEP}\noutputs: [${times(n, (g) => `f${g}`)}]`))],
  ["an output's glob", 1_000, "invalid_playbook", (n) => register(playbook(`${ONE_STEP}\noutputs: [${x(n)}]`))],
  ["nesting of an expression", 200, "too_large", (n) => render(`{{ ${"(".repeat(n - 1)}1${")".repeat(n - 1)} }}`, {})],
  ["nesting of blocks, with the innermost's condition,", 200, "too_large", (n) => render(`${"{% if true %}".repeat(n - 1)}text${"{% endif %}".repeat(n - 1)}`, {})],
  ["nesting of a result", 200, "too_large", async (n) => {
    await using api = await startHttp((_, response) => void response.end(nested(n - 1)));
    await run({ network: { allow: ["127.0.0.1"] } }, `workflow: [{ step: start, tool: { kind: http, url: "${api.url}" } }]`);
  }],
  ["a response", 1_000, "too_large", async (n) => {
    await using api = await startHttp((_, response) => void response.end(x(n)));
    await call("http", { url: api.url }, { response_bytes: 1_000 });
  }],
  ["compressions of a body", 5, "BAD_ENCODING", async (n) => {
    const body = times(n, String).reduce((bytes) => gzipSync(bytes), Buffer.from("text"));
    await using api = await startHttp((_, response) => {
      response.writeHead(200, { "content-encoding": times(n, () => "gzip").join(", ") }).end(body);
    });
    await call("http", { url: api.url });
  }],
  ["a NATS subject", 1_000, "CONFIG", (n) => callNobody("nats", { operation: "publish", subject: x(n) })],
  ["a Kafka group", 255, "CONFIG", (n) => callNobody("subscription", { source: "kafka", topic: "a", group: x(n) })],
  ["ids to acknowledge", 1_000, "CONFIG", (n) =>
    callNobody("subscription", { source: "kafka", topic: "a", group: "g", operation: "ack", ack_ids: times(n, String) })],
  ["records that decide a transfer's columns", 10_000, "CONFIG", (n) => transfer([...times(n - 1, () => ({ n: 1 })), { note: "late" }])],
  ["a transfer's record", 1_000, "too_large", (n) => transfer([{ note: x(n - 11) }], { response_bytes: 1_000 })],
  ["rows in a transfer's chunk", 100_000, "CONFIG", async (chunk_size) =>
    callNobody("transfer", { chunk_size, source: { type: "http", url: `http://127.0.0.1:${await freePort()}` }, target: { type: "duckdb", table: "t" } })],
])("%s may be %d, and one more is %s", async (_, limit, code, attempt) => {
  await attempt(limit);
  await expect((async () => void (await attempt(limit + 1)))()).rejects.toMatchObject({ code });
});

test("a history has at least 20 events", () => {
  const withEvents = (history_events: number) =>
    configure({ engine: { temporal: { address: "127.0.0.1:1", history_events } } });
  expect(withEvents(20).engine.temporal?.history_events).toBe(20);
  expect(() => withEvents(19)).toThrow("history_events");
});

test("a message's JSON may be nested 100 deep, and one more leaves it as text", () => {
  expect([100, 101].map((depth) => typeof decodePayload(Buffer.from(nested(depth))))).toEqual(["object", "string"]);
});

test("a result of 100 KiB is shown in its event, and one more byte shows its reference", async () => {
  const shown = async (bytes: number) => {
    const { run, events } = await testEngine();
    await run(`workflow: [{ step: start, tool: { kind: noop, result: ${x(bytes - 2)} } }]`);
    return JSON.stringify(events).includes(x(bytes - 2));
  };
  expect([await shown(100 * 1_024), await shown(100 * 1_024 + 1)]).toEqual([true, false]);
});

test("a loop's error names 10 failed items, of 60 characters each", async () => {
  const items = times(11, (n) => String(n).padEnd(n === 0 ? 61 : 60, "x"));
  const { run } = await testEngine();
  const { error } = await run(`
workflow:
  - step: start
    loop: { in: [${items}], iterator: n, spec: { mode: parallel, max_in_flight: 11 } }
    tool: { kind: probe, fail: soft }`);
  expect(items.map((item) => error!.message.includes(item))).toEqual([false, ...times(9, () => true), false]);
  expect(error!.message).toContain(`${items[0].slice(0, 59)}…`);
});

test("the limits that have a setting start at the manual's values", () => {
  const broker = { "eu-west-1": { url: "https://broker.example" } };
  const jobs = { namespaces: { batch: {} } };
  expect(configure({ brokers: broker, jobs, engine: { temporal: { address: "127.0.0.1:1" } } })).toMatchObject({
    api: {
      limits: {
        body_bytes: 4 * MIB,
        in_flight: 4_096,
        reply_bytes: 128 * MIB,
        streams: 8_192,
        batch: 100,
        receive: 30_000,
        send: 30_000,
        shutdown: 10_000,
      },
    },
    jobs: { start_timeout: 120_000 },
    cache: { max_entries: 10_000 },
    store: { timeout: 3_000 },
    brokers: { "eu-west-1": { timeout: 10_000 } },
    engine: {
      ...{ max_step_runs: 100_000, max_task_runs: 1_000_000, max_loop_items: 1_000_000, max_in_flight: 64 },
      ...{ max_result_bytes: 128 * MIB, max_output_bytes: 1_024 * MIB, max_child_depth: 16, max_running: 5_000 },
      shutdown_grace: 5_000,
      temporal: { history_events: 4_000, concurrency: 100, placement_timeout: 300_000 },
      code_limits: { processes: 8_192, work_bytes: 64 * 1_024 * MIB },
      tool_limits: {
        response_bytes: 64 * MIB,
        output_bytes: 16 * MIB,
        buffered_bytes: 256 * MIB,
        wasm_memory_bytes: 256 * MIB,
        connections: 10,
      },
    },
  });
});
