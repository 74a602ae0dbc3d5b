import { describe, expect, test } from "vitest";
import { withinExecution } from "../../../src/api/execution-scope.js";
import { type Caller, type Identity, operatorIn } from "../../../src/core/caller.js";
import { startHttp } from "../../support/http.js";
import { type World, playbook, testEngine } from "../support.js";

const TOKEN = "tulip-42-zebra";
const CLIENTS: Record<string, Partial<Caller>> = {
  us: { region: "us-east-1" },
  eu: { region: "eu-west-1" },
  nowhere: { region: undefined },
  sealed: { region: "eu-west-1", sealedOnly: true },
};
const client = (name: string) => ({ kind: "client", client: name }) as const;

function worldWith(policy: object = {}, config: object = {}, clients = CLIENTS) {
  const callerOf = (identity: Identity) => {
    const operator = operatorIn("eu-west-1");
    if (identity.kind === "operator") return operator;
    const known = clients[identity.client];
    return (known && { ...operator, identity, name: identity.client, regionSource: "configured", ...known }) as Caller;
  };
  const api = { name: "api", values: { token: TOKEN }, region: "eu-west-1", residency: "strict", ...policy };
  return testEngine({ config: { keychain: [api], ...config }, callerOf });
}

const register = (world: World, author: string, tool: object, { name = "p", header = "" } = {}) =>
  world.engine.catalog.register(
    playbook(`${header}workflow: [{ step: start, tool: ${JSON.stringify(tool)} }]`, name),
    client(author),
  );
const run = (world: World) => world.run("", { playbook: { path: "p" }, starter: client("eu") });
const records = async ({ audit }: World) =>
  (await audit.list({}, { limit: 100 })).records.filter(({ operation }) => operation === "resolve");
async function attest({ audit, keychain }: World) {
  await audit.adoptPolicy(keychain.policy(), "operator");
  return audit.evidence.attest({ home: ["eu-*"], notIn: ["us-*"] });
}
const reversing = { kind: "noop", result: "{{ keychain.api.token | reverse }}" };
const python = { kind: "python", input: { t: "{{ keychain.api.token }}" }, code: "result = t[::-1]" };

describe("a strict secret and a playbook's author", () => {
  test.each([
    ["us", python, "us-east-1"],
    ["us", { kind: "shell", auth: "api", command: "true" }, "us-east-1"],
    ["us", { kind: "probe", auth: "api" }, "us-east-1"],
    ["nowhere", reversing, null],
    ["sealed", reversing, "eu-west-1"],
  ])("%s is denied it in %j, whoever starts the run", async (author, tool, region) => {
    const world = await worldWith();
    await register(world, author, tool);
    expect((await run(world)).error).toMatchObject({
      code: "residency_violation",
      message: expect.stringContaining(author),
    });
    expect(await records(world)).toMatchObject([
      { outcome: "denied", client: "eu", detail: { author, author_region: region } },
    ]);
  });

  test("a worker that borrows a run's entries is judged for their author", async () => {
    const world = await worldWith();
    await register(world, "us", { kind: "noop" });
    const { execution_id: executionId } = await run(world);
    const request = { name: "api", caller: operatorIn("eu-west-1"), executionId };
    const services = { engine: world.engine, clients: { callerOf: () => request.caller } };
    expect((await withinExecution(services as any, request)).authors).toMatchObject([
      { name: "us", region: "us-east-1" },
    ]);
  });

  test("an author in an allowed region reads it", async () => {
    const world = await worldWith();
    await register(world, "eu", reversing);
    expect((await run(world)).status).toBe("COMPLETED");
    expect(await attest(world)).toMatchObject({ verdict: "upheld", authors: { "eu-west-1": 1 } });
  });

  test("an author who reads an advisory secret abroad breaks the attestation", async () => {
    const world = await worldWith({ residency: "advisory" });
    await register(world, "us", reversing);
    expect((await run(world)).status).toBe("COMPLETED");
    expect(await attest(world)).toMatchObject({
      verdict: "violated",
      violations: [{ region: "us-east-1", author: "us" }],
    });
    expect(await records(world)).toMatchObject([{ crossing: true }]);
  });

  test("with destinations, an author abroad sends it through `auth:`, and reads it in no other way", async () => {
    await using api = await startHttp(({ url, headers }) =>
      String(url).includes("echo") ? { got: headers.authorization } : {},
    );
    const world = await worldWith({ destinations: [api.url], allow_free_code: true });
    const codeOf = async (tool: object) => (await register(world, "us", tool), (await run(world)).error?.code);
    expect(await codeOf({ kind: "http", url: api.url, auth: "api" })).toBeUndefined();
    expect(api.requests[0]?.headers.authorization).toBe(`Bearer ${TOKEN}`);
    expect(await attest(world)).toMatchObject({
      verdict: "upheld",
      authors: { "us-east-1": 1 },
      withheld_from_authors: 1,
    });
    expect((await records(world)).map((record) => "crossing" in record)).toEqual([false]);

    const headers = { X: "{{ keychain.api.token }}" };
    for (const tool of [
      { kind: "http", url: api.url, headers },
      { kind: "http", url: api.url, auth: "api", headers: { X: "{{ keychain[name].token }}" }, input: { name: "api" } },
      { kind: "http", url: `${api.url}/echo`, auth: "api" },
      { kind: "rhai", auth: "api", code: "auth.token" },
    ]) {
      expect(await codeOf(tool)).toBe("residency_violation");
    }
    expect(api.requests).toHaveLength(2);
  });

  test.each([
    ["its own destinations", "{ name: own, credential: api, destinations: [URL] }", {}],
    ["a copy", '{ name: own, kind: bearer, token: "{{ keychain.api.token | reverse }}" }', { destinations: ["URL"] }],
    ["a public key", "{ name: own, credential: api, public: [token] }", { destinations: ["URL"] }],
  ])("a playbook's entry with %s does not get it through", async (_, entry, policy) => {
    await using api = await startHttp(() => ({}));
    const world = await worldWith(JSON.parse(JSON.stringify(policy).replace("URL", api.url)));
    const header = `keychain: [${entry.replace("URL", `"${api.url}"`)}]\n`;
    await register(world, "us", { kind: "http", url: api.url, auth: "own" }, { header });
    expect([(await run(world)).error?.code, api.requests]).toEqual(["residency_violation", []]);
  });

  test.each([
    ["eu", "us", {}, reversing],
    ["us", "eu", {}, reversing],
    ["eu", "us", { given: "{{ keychain.api.token }}" }, { kind: "probe" }],
    ["eu", "us", { given: "{{ keychain.api.token | list }}" }, { kind: "probe" }],
  ])("a parent by %s and a child by %s are denied it (%#)", async (parent, child, input, tool) => {
    const world = await worldWith();
    await register(world, parent, { kind: "playbook", path: "child", input });
    await register(world, child, tool, { name: "child" });
    expect([(await run(world)).error?.code, world.calls]).toEqual(["residency_violation", []]);
    expect((await records(world)).at(-1)).toMatchObject({ outcome: "denied", detail: { author: "us" } });
  });

  test("moving the author later does not clear what they registered abroad", async () => {
    const clients = { ...CLIENTS };
    const world = await worldWith({}, {}, clients);
    await register(world, "us", reversing);
    clients.us = { region: "eu-west-1" };
    expect((await run(world)).error?.code).toBe("residency_violation");
  });

  test.each([
    ["eu", undefined],
    ["us", "residency_violation"],
    ["removed", "residency_violation"],
  ])("a playbook that release 0.1 registered for %s is judged by the configuration: %s", async (author, code) => {
    const world = await worldWith();
    await register(world, author, reversing);
    await world.store.database.commit([{ sql: "UPDATE catalog SET author = NULL" }]);
    expect((await run(world)).error?.code).toBe(code);
  });
});
