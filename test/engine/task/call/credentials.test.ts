import { describe, expect, test } from "vitest";
import { KeywardError } from "../../../../src/core/errors.js";
import type { Json } from "../../../../src/core/json.js";
import { type Held, perform, revealed } from "./harness.js";

const database = { host: "db.internal", user: "orders", password: "tulip-42-zebra" };
const entries: Record<string, Held> = {
  db: { type: "postgres", value: database },
  "api-key": { value: "key-of-the-api" },
  google: { value: { access_token: "minted-token" } },
  gcp_adc: { value: { access_token: "ambient-token" } },
  refused: { value: new KeywardError("residency_violation", "It stays in eu-west-1.") },
  down: { value: new KeywardError("provider_unavailable", "Vault is down.") },
};

describe("rendering", () => {
  test("input is laid from values, step and task, and the fields read it", async () => {
    const { handed, asked } = await perform({ url: "{{ a }}/{{ input.b }}/{{ c }}/{{ execution_id }}" }, entries, {
      scope: { a: "scope", n: 2, execution_id: "7" },
      inputValues: { a: "value", b: "value", c: "value" },
      stepInput: { b: "step", c: "step" },
      input: { c: "{{ n }}", execution_id: "mine" },
    });
    expect(handed?.input).toEqual({ a: "value", b: "step", c: 2, execution_id: "mine" });
    expect(handed?.fields).toEqual({ url: "value/step/2/7" });
    expect(asked).toEqual([]);
  });

  test("a value is never rendered again, from the keychain, data or input", async () => {
    const braces = "{{ keychain.db.password }}";
    const { handed, asked } = await perform(
      { a: "{{ keychain.odd }}", b: "x {{ data }}", c: "{{ viaInput }}" },
      { ...entries, odd: { value: braces } },
      {
        scope: { data: braces },
        input: { viaInput: "{{ data }}" },
        inputValues: { item: braces },
      },
    );
    expect(handed?.fields).toEqual({ a: braces, b: `x ${braces}`, c: braces });
    expect(handed?.input.item).toBe(braces);
    expect(asked).toEqual(["odd"]);
  });

  test("a program stays text where another field would be parsed", async () => {
    const text = '{"n": {{ 1 }} }';
    const { handed } = await perform(
      { body: text, code: text, cmds: [text] },
      {},
      { tool: { programs: { cmds: "shell" } } },
    );
    expect(handed?.fields).toEqual({ body: { n: 1 }, code: '{"n": 1 }', cmds: ['{"n": 1 }'] });
  });

  test("a broken template, a thrown error and an unknown kind are hard failures", async () => {
    expect((await perform({ url: "{{ 1 +" })).error).toMatchObject({ hard: true, code: "invalid_template" });
    expect((await perform({}, {}, { kind: "absent" })).error).toMatchObject({ hard: true, code: "CONFIG" });
    const { error } = await perform({}, {}, { run: () => Promise.reject(new Error("quotes tulip-42-zebra")) });
    expect(error).toMatchObject({
      hard: true,
      code: "internal",
      message: expect.not.stringContaining("tulip") as string,
    });
  });

  test("the context holds the scope, and never the keychain", async () => {
    const { outcome } = await perform({ a: "{{ keychain.db.password }}" }, entries, {
      scope: { n: 1 },
      run: (call) => call.context(),
    });
    expect(outcome.data).toEqual({ n: 1 });
  });
});

describe("templates under keychain", () => {
  test.each([
    ["{{ keychain.db.password }}", "tulip-42-zebra", "db"],
    ["{{ keychain['api-key'] }}", "key-of-the-api", "api-key"],
    ["{{ keychain.api-key }}", "key-of-the-api", "api-key"],
    ["{{ keychain[which].user }}", "orders", "db"],
    ["{{ keychain.db.user if which == 'db' else keychain.refused.user }}", "orders", "db"],
    ["Bearer {{ token('goo' ~ 'gle') }}", "Bearer minted-token", "google"],
  ])("%s resolves only what it reads", async (template, value, name) => {
    const { handed, asked } = await perform({ a: template, b: template, note: "keychain.refused" }, entries, {
      scope: { which: "db" },
    });
    expect(handed?.fields.a).toBe(value);
    expect(handed?.credentials.size).toBe(0);
    expect(asked).toEqual([name]);
  });

  test.each([
    ["{{ keychain.refused.password }}", "residency_violation", false],
    ["{{ keychain.refused.password | default('') }}", "residency_violation", false],
    ["{{ keychain.absent.password }}", "entry_not_found", false],
    ["{{ keychain.down.password }}", "provider_unavailable", true],
    ["x{{ keychain.db.pasword }}", "field_not_found", false],
    ["x{{ keychain['api-key'].token }}", "field_not_found", false],
    ["x{{ keychain[unset].password }}", "field_not_found", false],
    ["{{ token('db') }}", "field_not_found", false],
  ])("a step never runs without its secret: %s", async (template, code, retryable) => {
    const { handed, error } = await perform({ header: template }, entries);
    expect(error).toMatchObject({ hard: true, code, retryable });
    expect(handed).toBeUndefined();
  });

  test("all the credentials of a call are asked for together, and each once", async () => {
    const fields = { auth: "{{ which }}", a: "{{ keychain['api-key'] }}", b: "{{ keychain.db.user }}" };
    const { madeByAnswer, used } = await perform(fields, entries, {
      scope: { which: "db" },
      input: { t: "{{ token('google') }}" },
    });
    expect(madeByAnswer).toEqual([3, 3, 3]);
    expect(used).toContainEqual({ name: "db", requestId: "request-db", outcome: "allowed" });
  });

  test("a name that comes from the input is not guessed from the scope", async () => {
    const options = { scope: { which: "refused" }, input: { which: "db" } };
    expect((await perform({ auth: "{{ which }}", a: "{{ keychain[which].user }}" }, entries, options)).asked).toEqual([
      "db",
    ]);
  });
});

describe("auth", () => {
  const postgres = { type: "postgres", value: database };

  test.each<[Json, object]>([
    ["db", { auth: postgres }],
    ["{{ which }}", { auth: postgres }],
    [{ source: "credential", key: "db" }, { auth: postgres }],
    [{ credential: "db", fields: { database: "other" } }, { auth: { value: { ...database, database: "other" } } }],
    [{ type: "bearer", credential: "api-key" }, { auth: { type: "bearer", value: "key-of-the-api" } }],
    [{ type: "bearer", credential: "refused", token: "written-out" }, { auth: { value: { token: "written-out" } } }],
    [
      { type: "basic", username: "ann", credential: "api-key" },
      { auth: { value: { username: "ann", password: "key-of-the-api" } } },
    ],
    [
      { type: "api_key", header: "X-Key", credential: "api-key" },
      { auth: { value: { header: "X-Key", api_key: "key-of-the-api" } } },
    ],
    [
      { source: "inline", type: "basic", fields: { user: "u", password: "p" } },
      { auth: { type: "basic", value: { user: "u", password: "p" } } },
    ],
    [
      { pg: "db", token: { tool: "hmac", key: "google", scope: "gs://b" } },
      { pg: postgres, token: { type: "hmac", value: { scope: "gs://b" } } },
    ],
  ])("%j", async (auth, credentials) => {
    const { handed } = await perform({ auth }, entries, { scope: { which: "db" } });
    expect(revealed(handed)).toMatchObject(credentials);
    expect(handed?.fields).toEqual({});
  });

  test("credential counts only without auth, and the type none names nothing", async () => {
    expect((await perform({ credential: "db" }, entries)).asked).toEqual(["db"]);
    expect((await perform({ auth: { type: "none" }, credential: "db" }, entries)).asked).toEqual([]);
  });

  test.each<[Json]>([
    ["{{ unset }}"],
    [""],
    [{ key: "{{ unset }}" }],
    [{ type: "bearer", token: "{{ unset }}" }],
    [{ type: "bearer" }],
    [{ source: "vault" }],
  ])("%j fails, and does not run the tool without a login", async (auth) => {
    expect(await perform({ auth }, entries)).toMatchObject({
      handed: undefined,
      error: { hard: true, code: "CONFIG" },
    });
  });

  test.each<[Json, string]>([
    [{ source: "adc" }, "gcp_adc"],
    [{ type: "gcp_adc" }, "gcp_adc"],
    [{ source: "env", name: "HOME" }, "HOME"],
  ])("%j works only through the operator's entry", async (auth, name) => {
    const { requests, error } = await perform({ auth });
    expect(requests).toMatchObject([{ name, entries: [] }]);
    expect(error).toMatchObject({ code: "entry_not_found", hint: expect.stringContaining("operator") as string });
  });

  test("a reference written in auth is passed as a value, not as a template", async () => {
    const auth = { openai: { type: "bearer", provider: "secret_manager", key: "{{ path }}" } };
    const { requests } = await perform({ auth }, {}, { scope: { path: "{{ braces }}" } });
    expect(JSON.stringify(requests[0]?.entries)).not.toContain("braces");
    expect(requests).toMatchObject([{ name: "openai", entries: [{ provider: "gcp" }] }]);
  });

  test("a tool's other places and implied entries are resolved too, but data cannot name a credential", async () => {
    const tool = {
      authPaths: [
        ["source", "auth"],
        ["target", "auth"],
      ],
      impliedAuth: () => ({ model: "api-key" }),
    };
    const fields = { source: { auth: "db", query: "q" }, target: "{{ data }}" };
    const { handed } = await perform(fields, entries, { tool, scope: { data: { auth: "google" } } });
    expect(Object.keys(revealed(handed))).toEqual(["source.auth", "model"]);
    expect(handed?.fields.source).toEqual({ query: "q" });
  });

  test("the request says who asks, for what and under which fixtures", async () => {
    const fixtures = { entries: { db: "x" }, origins: {} };
    const { requests } = await perform({ auth: "db" }, entries, { fixtures, tool: { freeCode: true } });
    expect(requests).toMatchObject([
      {
        executionId: "7",
        step: "s",
        entries: [],
        fixtures: { db: "x" },
        forFreeCode: true,
        inProcess: true,
      },
    ]);
  });
});

describe("the engine's own kinds", () => {
  test("secrets resolves the entry and returns no value", async () => {
    const { outcome, asked } = await perform({ name: "db" }, entries, { kind: "secrets" });
    expect([outcome.data, asked]).toEqual([{ name: "db", status: "resolved" }, ["db"]]);
    expect((await perform({ name: "refused" }, entries, { kind: "secrets" })).error?.code).toBe("residency_violation");
  });

  test("playbook renders what the child is started from, and reports the secrets in it", async () => {
    const { outcome, foundSecrets } = await perform({ path: "{{ 'chi' ~ 'ld' }}" }, entries, {
      kind: "playbook",
      input: { p: "{{ keychain.db.password }}" },
    });
    expect(outcome.data).toEqual({ path: "child", input: { p: "tulip-42-zebra" } });
    expect(foundSecrets.map(({ secret }) => secret.revealText())).toEqual(["tulip-42-zebra"]);
  });
});
