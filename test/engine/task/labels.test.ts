import { describe, expect, test } from "vitest";
import { Secret } from "../../../src/core/secret.js";
import { startHttp } from "../../support/http.js";
import { testEngine } from "../support.js";

const TOKEN = "emerald_sky_2024";
const worldWith = (policy = {}, token = TOKEN) =>
  testEngine({ config: { keychain: [{ name: "api", values: { token }, ...policy }] } });
const flow = (...steps: object[]) =>
  JSON.stringify({
    workflow: steps.map((step, n) => ({
      step: n === 0 ? "start" : `s${n}`,
      ...step,
      ...(n < steps.length - 1 && { next: `s${n + 1}` }),
    })),
  })
    .slice(1, -1)
    .replace('"workflow":', "workflow: ");
const noop = (result: unknown) => ({ tool: { kind: "noop", result } });
const login = noop({ token: "{{ keychain.api.token }}", page: 7 });
const printing = (x: string) => ({ tool: { kind: "shell", command: 'printf %s "$X"', env: { X: x } } });
const stdoutOf = (step: unknown) => (step as { data: { stdout: string } }).data.stdout;

describe("what a template makes of a secret in data is masked when code prints it", () => {
  test("a --secret, decoded", async () => {
    const secrets = { pw: new Secret(btoa("hunter-two")) };
    const { steps } = await (await worldWith()).run(flow(printing("{{ workload.pw | b64decode }}")), { secrets });
    expect(stdoutOf(steps.start)).toBe("[secret]");
  });

  test.each([
    ["an earlier result", [login, printing("is {{ start.token | upper }} on {{ start.page }}")]],
    ["a variable", [{ ...login, set: { v: "is {{ output.token | reverse }} on 7" } }, printing("{{ v }}")]],
    [
      "letters in a variable",
      [{ ...login, set: { v: "{{ output.token | list }}" } }, printing("is {{ v | join('.') }} on 7")],
    ],
    ["letters in a result", [noop("{{ keychain.api.token | list }}"), printing("is {{ start | join('.') }} on 7")]],
  ])("%s", async (_, steps) => {
    const world = await worldWith();
    expect(stdoutOf((await world.run(flow(...steps))).steps.s1)).toBe("is [secret] on 7");
    expect(JSON.stringify(world.events)).not.toMatch(/emerald|dlareme|"e","m"|e\.m\.e/i);
  });

  test("a workload default, a loop's items and a child's input", async () => {
    const world = await worldWith();
    await world.register("child", flow(printing("{{ given | join('+') }}")));
    const { steps } = await world.run(
      `workload: { loud: "{{ pw | upper }}" }\n` +
        flow(
          printing("{{ loud }}"),
          { loop: { in: "{{ pw.split('_') }}", iterator: "part" }, ...noop("<{{ part }}>") },
          { tool: { kind: "playbook", path: "child", input: { given: "{{ pw | list }}" } } },
        ),
      { secrets: { pw: new Secret(TOKEN) } },
    );
    expect([stdoutOf(steps.start), stdoutOf(steps.s2)]).toEqual(["[secret]", "[secret]"]);
    expect(steps.s1?.data).toMatchObject({ results: ["<[secret]>", "<[secret]>", "<[secret]>"] });
  });
});

test("labels hold after a resume in another engine", async () => {
  const config = { keychain: [{ name: "api", value: { env: "T" } }] };
  const first = await testEngine({ config, env: { T: TOKEN }, engine: { shutdown_grace: 0 } });
  const id = await first.start(
    flow(
      { ...noop("{{ keychain.api }}"), set: { letters: "{{ start | list }}", loud: "{{ start | upper }}" } },
      { tool: { kind: "probe", hang: "{{ not env.GO }}" } },
      noop(["{{ letters | join('.') }}", "{{ loud | reverse }}"]),
    ),
    { host: { passEnv: ["GO"] } },
  );
  await first.called(1);
  await first.engine.close();
  const second = await testEngine({ directory: first.directory, env: { GO: "1" } });
  expect((await second.engine.result(id)).steps.s2?.data).toEqual(["[secret]", "[secret]"]);
});

test.each([
  ["{{ output.token | reverse }}", "destination_forbidden"],
  ["{{ output.token[0] }}", "destination_forbidden"],
  ["{% if output.token.startswith('e') %}yes{% else %}no{% endif %}", "destination_forbidden"],
  ["{{ {'e': 1, 'f': 2}[output.token[0]] }}", "destination_forbidden"],
  ["{{ output.token is defined }}", undefined],
  ["{{ output.get('page') + 1 }}", undefined],
])("destinations follow `set: %s`: %s", async (v, code) => {
  await using other = await startHttp(() => ({}));
  const world = await worldWith({ destinations: ["https://api.example.com"] });
  const { error } = await world.run(
    flow({ ...login, set: { v } }, { tool: { kind: "http", url: other.url, params: { v: "{{ v }}" } } }),
  );
  expect([error?.code, other.requests.length]).toEqual([code, code ? 0 : 1]);
});

test("code is refused data that was made from a limited secret, and told why", async () => {
  const world = await worldWith({ destinations: ["https://api.example.com"] });
  const { error } = await world.run(
    flow(
      { ...login, set: { v: "{{ output.token | reverse }}" } },
      { tool: { kind: "rhai", input: { v: "{{ v }}" }, code: "v" } },
    ),
  );
  expect(error).toMatchObject({
    code: "destination_forbidden",
    message: expect.stringContaining("result or variable"),
  });
});

describe("a redirect to another origin", () => {
  async function redirected(request: object, location = (url: string, _path: string) => url) {
    await using other = await startHttp(() => ({}));
    await using api = await startHttp(({ url }, response) =>
      response.writeHead(307, { location: location(other.url, String(url)) }).end(),
    );
    const world = await worldWith();
    const { error } = await world.run(flow({ tool: { kind: "http", method: "POST", url: api.url, ...request } }));
    const { records } = await world.audit.list({ outcome: ["forbidden"] }, { limit: 10 });
    return { code: error?.code, arrived: other.requests.length, refusals: records.length };
  }
  const refused = { code: "destination_forbidden", arrived: 0, refusals: 1 };

  test.each([
    { json: { key: "{{ keychain.api.token }}" } },
    { form: { key: "{{ keychain.api.token | reverse }} !" } },
    { json: { key: "{{ keychain.api.token | list }}" } },
    { headers: { "User-Agent": "{{ keychain.api.token }}" } },
  ])("takes no secret along in %j", async (request) => {
    expect(await redirected(request)).toEqual(refused);
  });

  test("takes none along in the address that the server gives", async () => {
    const params = { key: "{{ keychain.api.token }}" };
    expect(await redirected({ params }, (url) => `${url}/?key=${TOKEN}`)).toEqual(refused);
  });

  test("is followed when the secret stays behind", async () => {
    const request = { auth: "api", headers: { "X-Key": "{{ keychain.api.token }}" }, json: { n: 1 } };
    expect(await redirected(request)).toEqual({ code: undefined, arrived: 1, refusals: 0 });
  });
});

describe("a run on fixtures", () => {
  test.each([
    ["", "orders"],
    ["keychain: [{ name: own, credential: orders }]\n", "own"],
    ["keychain: [{ name: own, provider: local, ref: orders }]\n", "own"],
  ])("reads no stored credential (%#)", async (keychain, auth) => {
    const world = await testEngine();
    await world.store.credentials.set({ name: "orders", type: "bearer", data: Secret.fromJson({ token: TOKEN }) });
    const playbook = keychain + flow({ tool: { kind: "probe", auth } });
    const { error } = await world.run(playbook, { fixtures: { entries: { ordres: "fake" }, origins: {} } });
    expect([error?.code, world.calls.length]).toEqual(["secret_not_found", 0]);
    expect((await world.run(playbook)).status).toBe("COMPLETED");
  });
});
