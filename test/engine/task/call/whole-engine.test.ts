import { expect, test } from "vitest";
import { startHttp } from "../../../support/http.js";
import { testCertificate } from "../../../support/tls.js";
import { type World, testEngine } from "../../support.js";

const TOKEN = "tulip-42-zebra";
const entry = (name: string, value: string, policy = {}) => ({ name, values: { token: value }, ...policy });
const step = (tool: string) => `workflow: [{ step: start, tool: ${tool} }]`;

async function recorded({ audit }: World) {
  const { records } = await audit.list({}, { limit: 100 });
  return records.map(({ name, outcome }) => `${name} ${outcome}`);
}

test("a residency denial in a template stops the step, even when errors are lenient", async () => {
  await using api = await startHttp(() => ({}));
  const world = await testEngine({
    config: { keychain: [entry("us", TOKEN, { region: "us-east-1", residency: "strict" })] },
  });
  const result = await world.run(
    step(`{ kind: http, url: "${api.url}", headers: { X-Key: "{{ keychain.us.token }}" } }`),
    { lenient: true },
  );
  expect(result).toMatchObject({ status: "FAILED", error: { code: "residency_violation" } });
  expect(api.requests).toEqual([]);
  expect(await recorded(world)).toEqual(["us denied"]);
});

test("a task inside a task_sequence keeps its auth, and a token with braces arrives as stored", async () => {
  await using api = await startHttp(() => ({}));
  const world = await testEngine({ config: { keychain: [entry("api", "a{{ 7 * 7 }}b")] } });
  await world.run(step(`{ kind: task_sequence, tasks: [{ kind: http, url: "${api.url}", auth: api }] }`));
  expect(api.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer a{{ 7 * 7 }}b"]);
});

test.each([
  ["a template", "", "{{ keychain.api.token }}"],
  [
    "an entry of the playbook's own",
    'keychain: [{ name: copy, kind: static, map: { host: "{{ keychain.api.token }}" } }]\n',
    "{{ keychain.copy.host }}",
  ],
])("a redirect cannot take a value that came by %s outside its destinations", async (_, keychain, template) => {
  await using other = await startHttp(() => ({}));
  await using api = await startHttp((_, response) => response.writeHead(307, { location: other.url }).end());
  const world = await testEngine({ config: { keychain: [entry("api", TOKEN, { destinations: [api.url] })] } });
  const result = await world.run(
    keychain +
      step(`{ kind: http, method: POST, url: "${api.url}", follow_redirects: true, json: { key: "${template}" } }`),
  );
  expect(result.error?.code).toBe("destination_forbidden");
  expect([api.requests.length, other.requests.length]).toEqual([1, 0]);
  expect(await recorded(world)).toContainEqual(expect.stringMatching(/ forbidden$/));
});

test("a bound value stays bound through a variable and a child playbook", async () => {
  await using api = await startHttp(({ headers }) => ({ echo: headers.authorization }));
  await using other = await startHttp(() => ({}));
  const world = await testEngine({ config: { keychain: [entry("api", TOKEN, { destinations: [api.url] })] } });
  await world.register("child", step(`{ kind: http, url: "${other.url}", params: { q: "{{ given }}" } }`));
  const result = await world.run(`workflow:
  - { step: start, tool: { kind: http, url: "${api.url}", auth: api }, set: { kept: "{{ output.data.echo }}" }, next: pass }
  - { step: pass, tool: { kind: playbook, path: child, input: { given: "{{ kept }}" } } }`);
  expect(result.status).toBe("FAILED");
  expect(other.requests).toEqual([]);
  expect(await recorded(world)).toContain("api forbidden");
});

test("a playbook cannot unmask the operator's secret by copying it to a public key", async () => {
  const world = await testEngine({ config: { keychain: [entry("api", TOKEN)] } });
  const keychain =
    'keychain: [{ name: copy, kind: static, public: [x], map: { x: "{{ keychain.api.token }}", user: "{{ keychain.api.token }}" } }]\n';
  const result = await world.run(
    keychain + step('{ kind: noop, result: ["{{ keychain.copy.x }}", "{{ keychain.copy.user }}"] }'),
  );
  expect(result.steps.start?.data).toEqual(["[secret]", "[secret]"]);
});

test("a secret that is given as a credential's name or reference stays out of the audit log", async () => {
  const world = await testEngine({
    config: { keychain: [entry("api", TOKEN), entry("weak", "demo"), entry("demo_db", "other-token")] },
  });
  const codeOf = async (fields: string) => (await world.run(step(`{ kind: noop, ${fields} }`))).error?.code;
  expect(await codeOf('auth: "{{ keychain.api.token }}"')).toBe("entry_not_found");
  expect(await codeOf('auth: { provider: local, key: "{{ keychain.api.token }}" }')).toBe("invalid_reference");
  expect(await codeOf('result: "{{ keychain.weak.token }} {{ keychain.demo_db.token }}"')).toBeUndefined();
  expect(await codeOf('auth: "{{ keychain.api.token | reverse }}"')).toBe("entry_not_found");
  expect(await codeOf('result: "{{ keychain[keychain.api.token | upper] }}"')).toBe("entry_not_found");
  expect(await recorded(world)).toEqual([
    "api allowed",
    "[secret] failed",
    "api allowed",
    "weak allowed",
    "demo_db allowed",
    "api allowed",
    "[secret] failed",
    "api allowed",
    "[secret] failed",
  ]);
});

test("what a filter makes of a secret is masked beside the secret itself, and the text around them is not", async () => {
  const world = await testEngine({ config: { keychain: [entry("api", TOKEN)] } });
  const texts = [
    "sent {{ keychain.api.token }} as {{ keychain.api.token | upper }} today",
    "{{ keychain.api.token | b64encode }} then {{ keychain.api.token }}",
  ];
  const result = await world.run(step(JSON.stringify({ kind: "noop", result: texts })));
  expect(result.steps.start?.data).toEqual(["sent [secret] as [secret] today", "[secret] then [secret]"]);
});

test("a secret that a step leaves in a file is masked when a later step prints it, for the last 100 secrets", async () => {
  const fillers = [99, 100].map((length) => ({
    name: `of${length}`,
    values: Object.fromEntries(Array.from({ length }, (_, n) => [`key${n}`, `filler-value-${n}`])),
  }));
  const world = await testEngine({ config: { keychain: [entry("api", TOKEN), ...fillers] } });
  const shown = async (between: string) => {
    const { steps } = await world.run(`workflow:
  - { step: start, tool: { kind: shell, auth: api, command: 'echo "$AUTH_TOKEN" > settings' }, next: between }
  - { step: between, tool: { kind: shell, command: "true"${between} }, next: show }
  - { step: show, tool: { kind: shell, command: cat settings } }`);
    return (steps.show?.data as { stdout: string }).stdout;
  };
  expect([await shown(", auth: of99"), await shown(", auth: of100")]).toEqual(["[secret]\n", `${TOKEN}\n`]);
});

test("a shell gets an awkward secret through env, and never in its command", async () => {
  const world = await testEngine({ config: { keychain: [entry("api", "x'; echo ran; '")] } });
  const inCommand = await world.run(step(`{ kind: shell, command: "echo '{{ keychain.api.token }}'" }`));
  expect(inCommand.error?.code).toBe("invalid_value");
  const inEnv = await world.run(
    step(`{ kind: shell, command: 'printf %s "$A" | wc -c', env: { A: "{{ keychain.api.token }}" } }`),
  );
  expect(inEnv.steps.start?.data).toMatchObject({ stdout: expect.stringMatching(/^ *15\n?$/) as string });
});

test("`result` in a tool is the result of the step before, unless the payload defines it", async () => {
  const world = await testEngine();
  const body = `workflow:
  - { step: start, tool: { kind: noop, result: { n: 1 } }, next: after }
  - { step: after, tool: { kind: noop, result: "{{ result.n }}" } }`;
  expect((await world.run(body)).steps.after?.data).toBe(1);
  expect((await world.run(body, { payload: { result: { n: 2 } } })).steps.after?.data).toBe(2);
});

test("`verify_ssl: false` exposes a credential to an unverified server only if the credential says so too", async () => {
  await using api = await startHttp(() => ({}), testCertificate());
  const keychain = [entry("api", TOKEN), { name: "lax", values: { token: "lax-token-7781", verify_ssl: "false" } }];
  const { run } = await testEngine({ config: { keychain } });
  const call = (more: string) => `{ kind: http, url: "${api.url}", verify_ssl: false, ${more} }`;
  const own = `keychain: [{ name: own, kind: static, map: { token: "{{ keychain.api.token }}", verify_ssl: "false" } }]`;
  for (const body of [
    step(call("auth: api")),
    step(call('headers: { x: "{{ keychain.api.token }}" }')),
    step(call('auth: lax, headers: { x: "{{ keychain.api.token }}" }')),
    `${own}\n${step(call("auth: own"))}`,
    `workflow:
      - { step: start, tool: { kind: noop, result: "{{ keychain.api.token }}" }, next: send }
      - { step: send, tool: ${call('headers: { x: "{{ start }}" }')} }`,
    step(
      `{ kind: transfer, source: { type: http, url: "${api.url}", verify_ssl: false, auth: api }, target: { type: duckdb, table: t } }`,
    ),
  ]) {
    expect((await run(body)).error, body).toMatchObject({
      code: "CONN_ERROR",
      hint: expect.stringContaining("ssl_ca"),
    });
  }
  expect(api.requests).toEqual([]);
  expect((await run(step(call("auth: lax")))).status).toBe("COMPLETED");
});
