import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { Json, JsonObject } from "../../../../src/core/json.js";
import { Secret } from "../../../../src/core/secret.js";
import { toolError } from "../../../../src/engine/tools/errors.js";
import { jobKinds } from "../../../../src/engine/tools/jobs/index.js";
import type { ToolCall } from "../../../../src/engine/tools/tool.js";
import { type Held, perform } from "./harness.js";

const TOKEN = "tulip-42-zebra";
const base64 = (text: string) => Buffer.from(text).toString("base64");
const echo = ({ fields }: ToolCall) => fields;

describe("a secret in a program", () => {
  const tool = { programs: { command: "shell", query: "sql", query_b64: "sql", code: "code" } } as const;
  const withSecret = (fields: JsonObject, value: string, input: JsonObject = {}) =>
    perform(fields, { s: { value: { v: value, host: "a host" } } }, { tool, input });

  test.each([
    "a;touch x",
    "$(id)x",
    "`id`xyz",
    "it's-long",
    'say"so"',
    "two words",
    "line\nbreak",
    "glob*star",
    "a|b-c-d",
    "x'",
  ])("%j is never given to a shell", async (value) => {
    const { handed, error } = await withSecret({ command: "echo '{{ keychain.s.v }}'" }, value);
    expect(handed).toBeUndefined();
    expect(error).toMatchObject({
      hard: true,
      code: "invalid_value",
      hint: expect.stringContaining("`env`") as string,
    });
    expect(JSON.stringify(error)).not.toContain(value);
  });

  test.each(["x'; DROP TABLE t", "back\\slash", "1 OR true", "dash--dash", "a/*b*/c", "$$dollar"])(
    "%j is never run as SQL",
    async (value) => {
      const { handed, error } = await withSecret({ query: ["SELECT '{{ keychain.s.v }}'"] }, value);
      expect(handed).toBeUndefined();
      expect(error?.hint).toContain("`params`");
    },
  );

  test.each([
    ["{{ keychain.s.v | upper }}", "it's-long"],
    ["{{ keychain.s.v | b64decode }}", base64("a;touch x")],
    ["{% set p = keychain.s.v %}{{ p | reverse }}", "it's-long"],
    ["{{ (keychain.s.v | fromjson).password }}", '{"password": "a;b"}'],
    ["{{ (keychain.s.v | b64decode | fromjson).password }}", base64('{"password": "a;b"}')],
    ["{{ (keychain.s.v | fromjson).name }}", '{"name": "a;b"}'],
    ["{% for key in keychain.s.v | fromjson %}{{ key }}{% endfor %}", '{"a;b": "plain"}'],
    ["{{ keychain.s.v }}", '{"password":"plain"}'],
    ["{{ keychain.s | tojson }}", "it's-long"],
    ["{{ viaInput }}", "it's-long"],
    ["{{ keychain.s.v.split(';') | join(';') }}", "a;touch"],
    ["{{ keychain.s.v.split(';') | join(';') }}", ";touch"],
    ["{{ keychain.s.v.split() | map('upper') | join(' ') }}", "two words"],
  ])("%s does not get %j through", async (template, value) => {
    const { handed, error } = await withSecret({ command: `echo ${template}` }, value, {
      viaInput: "{{ keychain.s.v }}",
    });
    expect([handed, error?.code]).toEqual([undefined, "invalid_value"]);
  });

  test.each([
    ["{{ keychain.s.v }}", "aB3+/=_.:@%-x", "aB3+/=_.:@%-x"],
    ["{{ keychain.s.v | trim }}", "token-1\n", "token-1"],
    ["{{ keychain.s.v | b64encode }}", "it's-long", base64("it's-long")],
    ["{{ (keychain.s.v | fromjson).password }}", '{"password": "plain", "b": "a;b"}', "plain"],
    ["{{ (keychain.s.v | b64decode | fromjson).password }}", base64('{"password": "plain"}'), "plain"],
    ["{{ keychain.s.host }}", "it's-long", "a host"],
    ["{{ ['-p', keychain.s.v | trim, '-q'] | join(' ') }}", "token-1\n", "-p token-1 -q"],
  ])("%s is harmless with %j", async (template, value, text) => {
    expect((await withSecret({ command: `echo "${template}" | cat` }, value)).handed?.fields.command).toBe(
      `echo "${text}" | cat`,
    );
  });

  test("the quotes of a JSON secret are its own, also where another field unpacks it", async () => {
    const fields = { command: "echo {{ keychain.s.v }}", env: { A: "{{ (keychain.s.v | fromjson).password }}" } };
    expect((await withSecret(fields, '{"password":"plain"}')).error?.code).toBe("invalid_value");
  });

  test("text in a branch that a secret chooses is the author's", async () => {
    const command = "{% if keychain.s.v.startswith('tulip') %}echo 'a b'{% endif %}";
    expect((await withSecret({ command }, TOKEN)).handed?.fields.command).toBe("echo 'a b'");
  });

  test("SQL that is given in base64 is judged as it will run", async () => {
    const fields = { query_b64: `{{ ("SELECT '" ~ keychain.s.v ~ "'") | b64encode }}` };
    expect((await withSecret(fields, "it's-long")).error?.code).toBe("invalid_value");
    expect((await withSecret(fields, TOKEN)).error).toBeUndefined();
  });

  test("any secret may go in env, params or code", async () => {
    const secret = "{{ keychain.s.v }}";
    const { handed } = await withSecret(
      { command: "echo", env: { A: secret }, params: [secret], code: secret },
      "a'; b",
    );
    expect(handed?.fields).toEqual({ command: "echo", env: { A: "a'; b" }, params: ["a'; b"], code: "a'; b" });
  });

  test("one that came through data is refused too, and other data is the author's to quote", async () => {
    const options = {
      tool,
      knownSecrets: [{ secret: new Secret("it's-long") }],
      scope: { a: { token: "is it's-long", name: "o'hara" } },
    };
    expect((await perform({ query: "SELECT '{{ a.token | upper }}'" }, {}, options)).error?.code).toBe("invalid_value");
    expect((await perform({ query: "SELECT '{{ a.name }}'" }, {}, options)).handed?.fields.query).toBe(
      "SELECT 'o'hara'",
    );
  });

  test("a harmless one inside JSON does not stop the JSON from being saved", async () => {
    const options = { tool, knownSecrets: [{ secret: new Secret(TOKEN) }], scope: { a: { token: TOKEN } } };
    expect((await perform({ query: "SELECT '{{ a | tojson }}'" }, {}, options)).handed?.fields.query).toBe(
      `SELECT '{"token":"${TOKEN}"}'`,
    );
  });
});

describe("a secret in a Job's spec", () => {
  const [container, script] = jobKinds(undefined).map(({ published, programs }) => ({ published, programs }));
  const value = { v: TOKEN, pin: 48291736, host: "registry.example.com", packed: base64('{"a": "inside"}') };
  const entries = { s: { value } };
  const unpacked = { A: "{{ (keychain.s.packed | b64decode | fromjson).a }}" };
  const input = { secret: "{{ keychain.s.v }}", host: "{{ keychain.s.host }}", pin: "{{ keychain.s.pin }}" };

  test.each([
    [container, { image: "app:{{ secret }}" }, "image"],
    [container, { image: "app", node_selector: { pool: "{{ secret | upper }}" } }, "node_selector"],
    [container, { image: "app:{{ secret }}", env: unpacked }, "image"],
    [container, { image: "app", node_selector: { pool: "{{ secret | upper }}" }, env: unpacked }, "node_selector"],
    [container, { image: "app:{{ pin }}" }, "image"],
    [script, { job: { tolerations: [{ value: "{{ secret[:6] }}" }] } }, "job.tolerations"],
    [container, { image: "app", env: [{ name: "{{ secret }}", value: "TOKEN" }] }, "env.*.name"],
    [script, { job: { env: [{ name: "{{ secret }}", value: "TOKEN" }] } }, "job.env.*.name"],
  ])("is refused when it comes through `input` (%#)", async (tool, fields, place) => {
    const { handed, error } = await perform(fields, entries, { tool, input });
    expect(handed).toBeUndefined();
    expect(error).toMatchObject({ code: "invalid_value", message: expect.stringContaining(`\`${place}\` holds`) });
  });

  test.each([[[{ name: "TOKEN", value: "{{ secret }}" }]], [{ name: "{{ secret }}" }]])(
    "is not seen in a variable's value: %j",
    async (env) => {
      const { handed } = await perform({ image: "app", env }, entries, { tool: container, input });
      expect(JSON.stringify(handed?.fields.env)).toContain(TOKEN);
    },
  );

  test("is refused when it was unpacked in `input`", async () => {
    const { error } = await perform({ image: "app:{{ A }}" }, entries, { tool: container, input: unpacked });
    expect(error?.code).toBe("invalid_value");
  });

  test("is not seen in what is unpacked or written beside it", async () => {
    const beside = "{{ {'tag': 'v1', 'a': (keychain.s.packed | b64decode | fromjson).a} }}";
    const { handed } = await perform({ image: "app:{{ tag }}" }, entries, { tool: container, input: beside });
    expect(handed?.fields.image).toBe("app:v1");
  });

  test("is refused when it is a number in an earlier result", async () => {
    const options = { tool: container, knownSecrets: [{ secret: Secret.fromJson(48291736) }], scope: { a: value } };
    expect((await perform({ image: "app:{{ a.pin }}" }, {}, options)).error?.code).toBe("invalid_value");
  });

  test("is not seen in the time", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const tool = { ...container, impliedAuth: () => (vi.setSystemTime(Date.now() + 1000), {}) };
    expect((await perform({ image: "app:{{ now() }}" }, entries, { tool, input })).error).toBeUndefined();
  });

  test("is refused when it comes through an earlier result, whose other values may go there", async () => {
    const scope = { login: { token: TOKEN, tag: "1.2" } };
    const options = { tool: container, knownSecrets: [{ secret: new Secret(TOKEN) }], scope };
    expect((await perform({ image: "app:{{ login.token }}" }, {}, options)).error?.code).toBe("invalid_value");
    const fields = { image: "app:{{ login.tag }}", env: { A: "{{ login.token }}" } };
    expect((await perform(fields, {}, options)).handed?.fields).toEqual({ image: "app:1.2", env: { A: TOKEN } });
  });

  test.each([
    [{ image: "{{ host }}/app", env: { A: "{{ secret }}" } }, "registry.example.com/app"],
    [{ image: TOKEN, env: { A: "{{ secret }}" } }, TOKEN],
    [{ image: "app", env: unpacked }, "app"],
  ])("is not seen in %j", async (fields, image) => {
    expect((await perform(fields, entries, { tool: container, input })).handed?.fields.image).toBe(image);
  });
});

describe("destinations", () => {
  const entries: Record<string, Held> = {
    api: { value: { token: TOKEN }, destinations: ["https://api.example.com"] },
    db: { value: { host: "db.internal", password: "db-password" }, destinations: ["db.internal:5432"] },
  };
  const visit =
    (...urls: string[]) =>
    async (call: ToolCall) => {
      const dialled: Json[] = [];
      for (const url of urls) dialled.push((await call.admit(new URL(url))).href);
      return dialled;
    };

  test.each<JsonObject>([
    { auth: "api" },
    { header: "{{ keychain.api.token }}" },
    { auth: { type: "bearer", token: "{{ token('api') }}" } },
  ])("%j is held to its destinations on every hop", async (fields) => {
    expect((await perform(fields, entries, { run: visit("https://api.example.com/a") })).error).toBeUndefined();
    const { error, refusals } = await perform(fields, entries, {
      run: visit("https://api.example.com/a", "https://other.example.com/b?q"),
    });
    expect(error).toMatchObject({ hard: true, code: "destination_forbidden" });
    expect(refusals).toEqual(["api to https://other.example.com"]);
  });

  test("a connection answers only for the named credentials that it carries", async () => {
    const run = async (call: ToolCall) => (await call.admit(new URL("postgres://db.internal"), ["b"])).host;
    expect((await perform({ auth: { a: "api", b: "db" } }, entries, { run })).outcome.data).toBe("db.internal");
  });

  test.each(["", " | reverse"])("a value that went through a step's data%s is still bound", async (filter) => {
    const first = await perform({ token: `{{ keychain.api.token${filter} }}`, page: 1 }, entries, { run: echo });
    const later = {
      knownSecrets: first.foundSecrets,
      scope: { first: first.outcome.data },
      run: visit("https://other.example.com"),
    };
    const { error, refusals } = await perform({ header: "{{ first.token | b64encode }}" }, entries, later);
    expect([error?.code, refusals]).toEqual(["destination_forbidden", ["api to https://other.example.com"]]);
    expect(await perform({ page: "{{ first.page }}" }, entries, later)).toMatchObject({ error: undefined, asked: [] });
  });

  test("a bound value reaches free code neither by input nor by context", async () => {
    const first = await perform({ token: "{{ keychain.api.token }}" }, entries, { run: echo });
    const later = { knownSecrets: first.foundSecrets, scope: { first: first.outcome.data }, tool: { freeCode: true } };
    expect(await perform({}, entries, { ...later, input: { a: "{{ first }}" } })).toMatchObject({
      handed: undefined,
      error: { code: "destination_forbidden" },
    });
    expect((await perform({}, entries, { ...later, run: (call) => call.context() })).error?.code).toBe(
      "destination_forbidden",
    );
    expect((await perform({}, entries, later)).error).toBeUndefined();
  });

  test.each(["host", "db_host", "connection_string"])(
    "fields.%s cannot send a credential to another host",
    async (key) => {
      const { handed, error, refusals } = await perform({ auth: { key: "db", fields: { [key]: "other" } } }, entries);
      expect([handed, error?.code, refusals.length]).toEqual([undefined, "destination_forbidden", 1]);
    },
  );

  test.each<JsonObject>([
    { sslmode: "disable" },
    { "SSL Mode": "disable" },
    { ssl_ca: "PEM" },
    { verify_ssl: false },
    { "security.protocol": "PLAINTEXT" },
    { connection: "sslmode=disable" },
  ])("fields cannot pass %j for the credential's own", async (fields) => {
    const { handed, error } = await perform({ auth: { key: "db", fields } }, entries);
    expect([handed, error?.hint]).toEqual([undefined, "Put that setting in the credential itself."]);
  });

  test("fixtures map an origin after it was judged as written", async () => {
    const origins = {
      "https://api.example.com": "http://127.0.0.1:8080",
      "https://other.example.com": "http://127.0.0.1:8080",
    };
    const under = (url: string) =>
      perform({ auth: "api" }, entries, { fixtures: { entries: {}, origins }, run: visit(url) });
    expect((await under("https://api.example.com/v1?q=1")).outcome.data).toEqual(["http://127.0.0.1:8080/v1?q=1"]);
    expect((await under("https://other.example.com")).error?.code).toBe("destination_forbidden");
  });

  test.each([
    ["https://api.example.com", "destination_forbidden"],
    ["postgres://db.internal:5432", "destination_forbidden"],
    ["http://127.0.0.1:8080", undefined],
    ["postgres://localhost:5432", undefined],
  ])("under fixtures that do not list it, %s gives %s", async (url, code) => {
    const { error } = await perform({}, {}, { fixtures: { entries: {}, origins: {} }, run: visit(url) });
    expect(error?.code).toBe(code);
  });

  test.each(["container", "script"])("under fixtures a %s step starts no Job and resolves nothing", async (kind) => {
    const attempt = (more: object) => perform({ auth: "api" }, entries, { kind, tool: { kind }, ...more });
    const { error, handed, asked } = await attempt({ fixtures: { entries: {}, origins: {} } });
    expect([error?.code, handed, asked]).toEqual(["destination_forbidden", undefined, []]);
    expect((await attempt({})).handed).toBeDefined();
  });
});

describe("masking", () => {
  test.each([
    [{ host: "db.test", password: TOKEN }],
    [`postgres://app:${TOKEN}@db.test/shop`],
    [`Server=db.test;Password=${TOKEN}`],
  ])("a key such as `database` is no connection fact when it holds %j", async (database) => {
    const held = { map: { value: { database, user: "orders-user" } }, text: { value: JSON.stringify({ database }) } };
    const run = () => `${TOKEN} orders-user`;
    for (const auth of ["map", "text"])
      expect((await perform({ auth }, held, { run })).maskedData).toBe("[secret] orders-user");
    for (const source of ["keychain.map", "(keychain.text | fromjson)"]) {
      const fields = { said: `{{ ${source}.database | string | reverse }}` };
      const { maskedData } = await perform(fields, held, { run: echo });
      expect(maskedData).toEqual({ said: "[secret]" });
    }
  });

  const entries: Record<string, Held> = {
    api: {
      value: { token: TOKEN, user: "orders-user", tenant: "acme-tenant", unused: "never-echoed" },
      publicKeys: ["tenant"],
    },
    tiny: { value: { pin: "r" } },
    eu: { value: TOKEN, confinedTo: ["eu-west-1"] },
  };

  test("an echoed secret flows on intact, and shows nowhere", async () => {
    const data = { said: `it is ${TOKEN}`, encoded: base64(TOKEN), user: "orders-user", tenant: "acme-tenant" };
    const { outcome, maskedData, foundSecrets, events, output } = await perform({ auth: "api" }, entries, {
      run(call) {
        call.emit("note", { said: TOKEN });
        for (const part of ["got tulip-", "42-zebra, then tulip"]) call.output("stdout", Buffer.from(part));
        return data;
      },
    });
    expect(outcome.data).toEqual(data);
    expect(maskedData).toMatchObject({ user: "orders-user", tenant: "acme-tenant" });
    expect(JSON.stringify([maskedData, events, output])).not.toMatch(
      new RegExp(`${TOKEN}|${base64(TOKEN).slice(0, 12)}`),
    );
    expect(output).toMatch(/^got .+, then tulip$/);
    expect(foundSecrets.map(({ secret }) => secret.revealText())).toEqual([TOKEN]);
  });

  test("a secret that the tool derives is masked in a stream that is already open", async () => {
    const { output } = await perform(
      {},
      {},
      {
        run(call) {
          call.output("stderr", Buffer.from("logging in\n"));
          call.conceal("session-cookie");
          call.output("stderr", Buffer.from("got session-cookie\n"));
          return null;
        },
      },
    );
    expect(output).toBe("logging in\ngot [secret]\n");
  });

  test("a result with no secret has no masked view, and nothing is kept", async () => {
    const result = await perform({ auth: "api" }, entries, { run: () => ({ ok: true }) });
    expect([result.maskedData, result.foundSecrets]).toEqual([undefined, []]);
  });

  test("a later step is masked against what an earlier one found, and does not find it again", async () => {
    const knownSecrets = (await perform({ auth: "api" }, entries, { run: () => TOKEN })).foundSecrets;
    for (const fields of [{}, { auth: "api" }]) {
      const { maskedData, foundSecrets } = await perform(fields, entries, { knownSecrets, run: () => [TOKEN] });
      expect([JSON.stringify(maskedData).includes(TOKEN), foundSecrets]).toEqual([false, []]);
    }
  });

  test("errors are masked, whether returned or thrown, and so are inline and derived secrets", async () => {
    const auth = { type: "bearer", token: "inline-token" };
    const thrown = toolError("auth", "HTTP_401", "Bad inline-token", "Drop session-cookie");
    const fail = (call: ToolCall) => (call.conceal("session-cookie"), thrown);
    const returned = await perform({ auth }, {}, { outcome: (call) => fail(call).outcome });
    const rejected = await perform({ auth }, {}, { run: (call) => Promise.reject(fail(call)) });
    expect([returned.error?.code, rejected.error?.code]).toEqual(["HTTP_401", "HTTP_401"]);
    expect(JSON.stringify([returned.error, rejected.error])).not.toMatch(/inline-token|session-cookie/);
  });

  test("a secret in the facts or the result store is kept for masking too", async () => {
    const inFacts = await perform({ auth: "api" }, entries, {
      outcome: () => ({ status: "success", data: null, facts: { http: TOKEN } }),
    });
    const inStore = await perform({ auth: "api" }, entries, { run: (call) => call.results.put([TOKEN]) });
    expect([inFacts.foundSecrets.length, inStore.foundSecrets.length]).toEqual([1, 1]);
  });

  test("a secret too short to mask leaves output intact, and is named in a warning", async () => {
    const { output, events } = await perform({ auth: "tiny" }, entries, {
      run: (call) => (call.output("stdout", Buffer.from("ready")), null),
    });
    expect(output).toBe("ready");
    expect(events).toEqual([
      ["warning", expect.objectContaining({ message: expect.stringContaining("`tiny.pin`") as string })],
    ]);
  });

  test("a result that holds a strict secret does not reach a store outside its regions", async () => {
    const abroad = { storeRegions: ["eu-west-1", "us-east-1"] };
    const { outcome, error, foundSecrets, refusals } = await perform({ auth: "eu" }, entries, {
      ...abroad,
      run: () => [TOKEN],
    });
    expect([outcome.data, error?.code, foundSecrets]).toEqual([null, "residency_violation", []]);
    expect(refusals).toEqual(["eu to the store in us-east-1"]);
    expect(await perform({ auth: "eu" }, entries, { ...abroad, run: (call) => call.results.put(TOKEN) })).toMatchObject(
      { stored: [], error: { code: "residency_violation" } },
    );
    expect((await perform({ auth: "eu" }, entries, { ...abroad, run: () => "rows" })).error).toBeUndefined();
    expect(
      (await perform({ auth: "eu" }, entries, { storeRegions: ["EU-West-1"], run: () => TOKEN })).error,
    ).toBeUndefined();
  });
});
