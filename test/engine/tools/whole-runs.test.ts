import { cpSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  type GenerationAdapter,
  type KeywardOptions,
  type Tool,
  ToolError,
  createKeyward,
  failure,
  parseConfig,
} from "../../../src/index.js";
import { keywardJson } from "../../support/command.js";
import { scratch } from "../../support/scratch.js";
import { gate, playbook } from "../support.js";
import { CANARY } from "./contract.js";

/** A playbook of these tools in a row, in steps named `start`, `s1`, `s2` and so on. */
function inARow(...tools: object[]) {
  const steps = tools.map((tool, n) => ({
    step: n === 0 ? "start" : `s${n}`,
    tool,
    ...(n + 1 < tools.length && { next: `s${n + 1}` }),
  }));
  return playbook(`workflow: ${JSON.stringify(steps)}`);
}

async function open(config: object, options: KeywardOptions = {}, cwd = scratch()) {
  const keyward = await createKeyward(parseConfig(config, { cwd }), options);
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= keyward.close());
  onTestFinished(close);
  return {
    engine: keyward.engine,
    close,
    start: (content: string) => keyward.start({ playbook: { content } }),
    run: (content: string) => keyward.run({ playbook: { content } }),
    events: async (id: string, eventType: string) =>
      (await keyward.engine.executions.events(id, { eventType, limit: 9 })).events.map(({ result }) => result.context),
  };
}

describe("generate", () => {
  const config = {
    engine: { shutdown_grace: 0 },
    generation: {
      models: { default: { base_url: "http://127.0.0.1/v1", model: "m" } },
      families: {
        notes: { schema_ref: "notes/v1", schema: "notes.json", module: "notes.mjs" },
        broken: { schema_ref: "notes/v1", schema: "notes.json", module: "broken.mjs" },
      },
    },
  };
  const project = () =>
    scratch({
      "notes.json": '{"type": "object", "required": ["text"]}',
      "notes.mjs": "export const normalize = (value, { recordedAt }) => ({ ...value, at: recordedAt });",
      "broken.mjs": 'import "./absent.mjs";',
    });
  const asking = { kind: "generate", family: "notes", schema_ref: "notes/v1", prompt: "Write a note." };

  test.each([
    [{ family: "other" }, "not configured"],
    [{ schema_ref: "notes/v2" }, "notes/v1"],
    [{ family: "broken" }, "cannot be loaded"],
  ])("no model is asked when a later step has %j", async (changes, message) => {
    let asked = 0;
    const { run } = await open(config, { generationAdapter: async () => ({ value: { text: ++asked } }) }, project());
    await expect(run(inARow(asking, { ...asking, ...changes }))).rejects.toThrow(message);
    expect(asked).toBe(0);
  });

  test("findings are stored as events, and the recorded time survives a resume", async () => {
    const cwd = project();
    const answers = [{ value: {} }, { findings: [{ message: "No object." }] }, { value: { text: "first" } }];
    const stuck = gate();
    const generationAdapter: GenerationAdapter = async () => answers.shift() ?? new Promise(() => stuck.open());
    const first = await open(config, { generationAdapter }, cwd);
    const id = await first.start(inARow(asking, asking));
    await stuck.opened;
    await first.close();

    const second = await open(config, { generationAdapter: async () => ({ value: { text: "second" } }) }, cwd);
    await second.engine.resume(id);
    const at = (await second.engine.executions.get(id)).started_at;
    expect((await second.engine.result(id)).steps).toMatchObject({
      start: { data: { attempts: 3, value: { text: "first", at } } },
      s1: { data: { attempts: 1, value: { text: "second", at } } },
    });
    expect(await second.events(id, "generation.rejected")).toMatchObject([
      { attempt: 2, findings: ["/: No object."] },
      { attempt: 1, findings: ["/: must have required property 'text'"] },
    ]);
  });
});

describe("rhai", () => {
  const routing = (guard: string) =>
    playbook(`workload: { least: 2 }
workflow:
  - step: start
    tool: { kind: rhai, code: "#{ n: workload.least + 1 }" }
    next: { arcs: [{ step: few, when: { rhai: "start.n < workload.least" } }, { step: many, when: { rhai: "${guard}" } }] }
  - { step: few, tool: { kind: noop } }
  - { step: many, tool: { kind: noop } }`);

  test("a guard routes by a script, and one outside the subset is named before the run", async () => {
    const { run } = await open({});
    const { steps } = await run(routing("let n = start.n; n in 3..5"));
    expect(steps).toMatchObject({ few: { status: "skipped" }, many: { status: "success" } });
    await expect(run(routing("start.n >> 1 > 0"))).rejects.toThrow("`>>` is outside the subset");
    await expect(run(routing("timestamp() != ()"))).rejects.toThrow("There is no function `timestamp`");
  });

  test("a script, which could respell it, is not handed a secret that has destinations", async () => {
    const { run } = await open({ keychain: [{ name: "api", value: CANARY, destinations: ["http://127.0.0.1:1"] }] });
    const { error } = await run(inARow({ kind: "rhai", auth: "api", code: "auth.chars()" }));
    expect(error?.code).toBe("destination_forbidden");
  });
});

describe("a library user's kind", () => {
  const config = { keychain: [{ name: "api", value: CANARY }] };
  const link = { kind: "link", auth: "api", host: "{{ 'a' ~ '.test' }}" };

  class Link implements Tool {
    readonly kind = "link";
    constructor(private readonly finish: (url: URL) => unknown) {}

    check(fields: object) {
      return "host" in fields ? [] : [{ path: [], message: "It has no `host`.", hint: "Add one." }];
    }

    async run({ fields, credentials, emit }: any): Promise<any> {
      const url = new URL(`https://${fields.host}/${credentials.get("auth").value.revealText()}`);
      emit("link.made", { url });
      return this.finish(url);
    }
  }

  test("is validated, gets rendered fields and its credential, and is masked even inside a URL object", async () => {
    const { run, events } = await open(config, { tools: [new Link((url) => ({ status: "success", data: { url } }))] });
    await expect(run(inARow({ kind: "link" }))).rejects.toThrow("It has no `host`.");
    const { execution_id, steps } = await run(inARow(link));
    const masked = { url: "https://a.test/[secret]" };
    expect([steps.start?.data, ...(await events(execution_id, "link.made"))]).toMatchObject([masked, masked]);
  });

  test("is not run with a secret in a field that it publishes", async () => {
    const tool = Object.assign(new Link(() => ({ status: "success" })), { published: ["host"] });
    const { run } = await open(config, { tools: [tool] });
    expect((await run(inARow(link))).error).toBeFalsy();
    expect((await run(inARow({ ...link, host: "{{ keychain.api }}" }))).error?.code).toBe("invalid_value");
  });

  test.each([
    ["BAD_OUTCOME", () => undefined],
    ["BAD_OUTCOME", (url: URL) => ({ url })],
    ["GONE", (url: URL) => Promise.reject(new ToolError(failure("not_found", "GONE", `${url}`), { url } as any))],
    ["internal", (url: URL) => Promise.reject(new Error(`${url}`))],
  ])("fails its step with %s, and shows no secret", async (code, finish) => {
    const result = await (await open(config, { tools: [new Link(finish)] })).run(inARow(link));
    expect(result.error?.code).toBe(code);
    expect(JSON.stringify(result)).not.toContain(CANARY);
  });
});

test("without an optional package, `validate` says what to install, and so does a step that it could not judge", async () => {
  const side = { type: "duckdb", query: "SELECT 1" };
  const cwd = scratch({
    "known.yaml": inARow(
      { kind: "nats", operation: "publish", subject: "a" },
      { kind: "subscription", source: "nats", stream: "S", consumer: "c" },
      { kind: "subscription", source: "kafka", topic: "t", group: "g" },
      { kind: "subscription", source: "pubsub", subscription: "projects/p/subscriptions/s" },
      { kind: "duckdb", query: "SELECT 1" },
      { kind: "transfer", source: side, target: side },
    ),
    "late.yaml": inARow({ kind: "subscription", source: "{{ 'kafka' }}", topic: "t", group: "g" }),
  });
  for (const name of ["dist", "package.json"]) cpSync(name, join(cwd, name), { recursive: true });
  mkdirSync(join(cwd, "node_modules"));
  for (const name of readdirSync("node_modules").filter((name) => !/^(@nats-io|@duckdb|@platformatic)$/.test(name))) {
    symlinkSync(resolve("node_modules", name), join(cwd, "node_modules", name));
  }

  const options = { cwd, bin: join(cwd, "dist/keyward.cjs"), env: { NODE_PATH: "" } };
  const [validated, ran] = await Promise.all([
    keywardJson(["validate", "known.yaml"], options),
    keywardJson(["run", "late.yaml"], options),
  ]);
  const installing = (name: string) => ({ hint: expect.stringContaining(`npm install ${name}`) });
  expect(validated.json).toMatchObject([
    {
      valid: false,
      problems: ["@nats-io/", "@nats-io/", "@platformatic/kafka", "@duckdb/", "@duckdb/"].map(installing),
    },
  ]);
  expect(ran.json.error).toMatchObject({ code: "UNAVAILABLE", ...installing("@platformatic/kafka") });
});
