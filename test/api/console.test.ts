import { SignJWT, exportJWK, generateKeyPair } from "jose";
import { Agent } from "undici";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { layer } from "../../src/api/console/graph/layers.js";
import { denial } from "../audit/support.js";
import { makeCertificate, testCertificate } from "../support/tls.js";
import { PASSWORD, client, serve, textOf } from "./support.js";

afterEach(() => vi.useRealTimers());

type Api = Awaited<ReturnType<typeof serve>>;

const MARKUP = `"><img src=x onerror=alert(1)>`;
const auditor = client("auditor", { roles: ["audit"] });
const runner = (name: string) => client(name, { roles: ["execute"], allow: ["db"], region: "us-east-1" });
const rule = { match: "local:db", region: "us-east-1", residency: "strict" };
const settings = {
  rules: [rule],
  clients: [
    auditor,
    runner("ann"),
    runner("bob"),
    client("home", { region: "us-east-1", allow: ["**"] }),
    client("abroad", { region: "eu-west-1", allow: ["db"] }),
  ],
};

const post = (api: Api, form: Record<string, string>, options = {}) =>
  api.call(undefined, "POST /console/sign-in", new URLSearchParams(form).toString(), options);

async function signIn(api: Api, token = "auditor") {
  const reply = await post(api, { token });
  expect(reply.status).toBe(303);
  const cookie = String(reply.headers["set-cookie"]).split(";")[0];
  const get = (path: string, on = api) => on.call(undefined, `GET ${path}`, undefined, { headers: { cookie } });
  return { cookie, get };
}

const linksIn = (page: string, pattern: RegExp) =>
  [...page.matchAll(/href="([^"]*)"/g)]
    .map(([, href]) => href.replaceAll("&#38;", "&"))
    .filter((href) => pattern.test(href));
const recordsIn = (page: string) => linksIn(page, /^\/console\/records\//);

describe("signing in", () => {
  test("gives a cookie that hides the token and opens only the console", async () => {
    const api = await serve(settings);
    const asked = await api.call(undefined, "GET /console/records?outcome=denied");
    const next = new URL(String(asked.headers.location), api.url).searchParams.get("next")!;
    const reply = await post(api, { token: " auditor\n", next });
    expect(reply.headers.location).toBe("/console/records?outcome=denied");
    expect(reply.headers["set-cookie"]).toMatch(/; Path=\/console; HttpOnly; SameSite=Lax$/);

    const { cookie, get } = await signIn(api);
    expect(cookie + Buffer.from(cookie.split(".")[1], "base64url")).not.toContain("auditor");
    expect((await get("/console/")).status).toBe(200);
    expect((await get("/v1/audit")).status).toBe(401);
    expect((await api.call(cookie.split("=")[1], "GET /v1/audit")).status).toBe(401);
  });

  test("leads to no other site, and is refused from one", async () => {
    const api = await serve(settings);
    for (const next of ["//example.com", "https://example.com/console", "/console/../x", "/console\r\nx: y"]) {
      expect((await post(api, { token: "auditor", next })).headers.location).toBe("/console");
    }
    const { cookie, get } = await signIn(api);
    for (const headers of [{ origin: "https://example.com" }, { origin: "null" }, { "sec-fetch-site": "same-site" }]) {
      const reply = await post(api, { token: "auditor" }, { headers });
      expect([reply.status, reply.headers["set-cookie"]]).toEqual([403, undefined]);
      await api.call(undefined, "POST /console/sign-out", "", { headers: { ...headers, cookie } });
    }
    expect((await get("/console")).status).toBe(200);
    expect((await post(api, { token: "auditor" }, { headers: { origin: api.url } })).status).toBe(303);
  });

  test("records its failures within the usual bound, and a mere visit not at all", async () => {
    const api = await serve(settings);
    await api.call(undefined, "GET /console");
    expect((await post(api, { token: "home" })).status).toBe(403);
    for (let attempt = 0; attempt < 20; attempt++) {
      const { status, text } = await post(api, { token: "wrong-guess" });
      expect([status, text.includes("wrong-guess")]).toEqual([401, false]);
    }
    await api.resolve("home");
    const records = await api.records("authentication");
    expect(records.map((record) => record.client)).toEqual(["home", ...Array(9).fill("anonymous")]);
    expect((await post(api, { token: "x".repeat(70_000) })).status).toBe(413);
  });

  test("under TLS marks the cookie Secure, and a client certificate needs none", async () => {
    const [server, own] = [testCertificate(), makeCertificate("carol", "URI:spiffe://example.com/carol")];
    const files = { "cert.pem": server.cert, "key.pem": server.key, "ca.pem": own.cert };
    const carol = { name: "carol", roles: ["audit"], certificate: { uri: "spiffe://example.com/*" } };
    const tls = { cert: "cert.pem", key: "key.pem", client_ca: "ca.pem" };
    const api = await serve({ tls, clients: [auditor, carol] }, { files });
    const [plain, certified] = [{}, own].map((identity) => new Agent({ connect: { ca: server.cert, ...identity } }));
    onTestFinished(async () => void (await Promise.all([plain.destroy(), certified.destroy()])));
    expect((await post(api, { token: "auditor" }, { dispatcher: plain })).headers["set-cookie"]).toContain("; Secure");
    expect((await api.call(undefined, "GET /console", undefined, { dispatcher: plain })).status).toBe(303);
    expect((await api.call(undefined, "GET /console", undefined, { dispatcher: certified })).status).toBe(200);
  });
});

describe("a session", () => {
  test("holds on another server of the store and through a key rotation, and sign-out ends it on both", async () => {
    const api = await serve(settings);
    const replica = await serve({ ...settings, data: api.keyward.config.data }, { stored: {} });
    const { cookie, get } = await signIn(api);
    await api.keyward.store.rotate();
    expect((await get("/console", replica)).status).toBe(200);
    await replica.call(undefined, "POST /console/sign-out", "", { headers: { cookie } });
    expect((await get("/console")).status).toBe(303);
  });

  test("ends when its client is removed, when it is altered, and after eight hours", async () => {
    const api = await serve(settings);
    const [removed, kept] = [await signIn(api), await signIn(api, "ann")];
    await api.reload({ clients: [runner("ann")] });
    expect((await removed.get("/console")).headers.location).toContain("ended=yes");
    for (const cookie of [
      kept.cookie.replace(".", ".AAAA"),
      kept.cookie.replace("=1", "=9"),
      kept.cookie.replace(/=.*/, "=%"),
    ]) {
      expect((await api.call(undefined, "GET /console", undefined, { headers: { cookie } })).status).toBe(303);
    }
    expect((await kept.get("/console")).status).toBe(200);
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 8 * 3_600_000 + 1_000 });
    expect((await kept.get("/console")).status).toBe(303);
    await signIn(api, "ann");
    expect((await api.keyward.store.keyStatus())[0].counts).toMatchObject({ session: 1, credential: 1 });
  });

  test("ends with its OIDC token, which must fit a cookie", async () => {
    const { publicKey, privateKey } = await generateKeyPair("ES256");
    const oidc = { issuer: "https://issuer.example.com", audience: "keyward", subject: "*", jwks_file: "keys.json" };
    const files = { "keys.json": JSON.stringify({ keys: [await exportJWK(publicKey)] }) };
    const api = await serve({ clients: [{ name: "staff", roles: ["audit"], oidc }] }, { files });
    const sign = (groups: number) =>
      new SignJWT({
        iss: oidc.issuer,
        aud: "keyward",
        sub: "carol",
        groups: Array.from({ length: groups }, () => crypto.randomUUID()),
      })
        .setExpirationTime("10m")
        .setProtectedHeader({ alg: "ES256" })
        .sign(privateKey);
    expect((await post(api, { token: await sign(200) })).status).toBe(413);
    const { get } = await signIn(api, await sign(40));
    expect((await get("/console")).text).toContain("staff/carol");
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 11 * 60_000 });
    expect((await get("/console")).status).toBe(303);
  });
});

describe("the audit pages", () => {
  test("lead from a cell of the matrix to its records, and on to the rule of that time", async () => {
    const api = await serve(settings);
    for (const token of ["home", "abroad", "abroad"]) await api.resolve(token);
    await api.keyward.audit.adoptPolicy(
      { digest: "later", text: JSON.stringify({ rules: [{ ...rule, residency: "advisory" }] }) },
      "operator",
    );
    const { get } = await signIn(api);
    const overview = await get("/console");
    expect(overview.headers["content-security-policy"]).toMatch(/^default-src 'none'; style-src 'sha256-/);
    expect(textOf(overview.text)).toContain("us-east-1 2 denied 1 allowed");

    const [cell] = linksIn(overview.text, /home_region=us-east-1&client_region=eu-west-1/);
    const records = recordsIn((await get(cell)).text);
    expect(records).toHaveLength(2);
    expect(recordsIn((await get(linksIn(overview.text, /entry=db/)[0])).text)).toEqual(records);
    const detail = textOf((await get(records[0])).text);
    expect(detail).toContain("The secret is bound to us-east-1, but the client was in eu-west-1.");
    expect(detail).toMatch(/Rule 1 match: local:db .*residency: strict/);
  });

  test("show the grants behind a refusal, and the other records of a request", async () => {
    const api = await serve(settings, { stored: { db: {}, payroll: {} } });
    await api.resolve("abroad", { name: "payroll" });
    const [{ writer, seq, time, previous, hash, ...draft }] = await api.records();
    await api.keyward.audit.append({ ...draft, name: "sibling" });
    const { text } = await (await signIn(api)).get(`/console/records/${writer}/${seq}`);
    expect(textOf(text)).toMatch(/Client name: abroad .*allow: - db/);
    expect(recordsIn(text)).toContain(`/console/records/${writer}/${seq + 1}`);
  });

  test("page through every record once", async () => {
    const api = await serve(settings);
    await api.call("abroad", "POST /v1/resolve/batch", { requests: Array(70).fill({ name: "db" }) });
    const { get } = await signIn(api);
    const first = (await get("/console/records?outcome=denied&entry=")).text;
    const second = (await get(linksIn(first, /cursor=/)[0])).text;
    expect(new Set(recordsIn(first + second)).size).toBe(70);
    expect(linksIn(second, /cursor=/)).toEqual([]);
  });

  test("say when counting stopped, still show the groups, and count all when asked", async () => {
    const api = await serve(settings);
    await api.resolve("abroad");
    const { get } = await signIn(api);
    const timeout = vi.spyOn(AbortSignal, "timeout").mockImplementation(() => AbortSignal.abort());
    onTestFinished(() => timeout.mockRestore());
    const { text } = await get("/console");
    expect(textOf(text)).toMatch(/too many reads to count at once.*Denied by residency.* db abroad/);
    expect(text).not.toContain("Region by region");
    expect(textOf((await get(linksIn(text, /wait=yes/)[0])).text)).toContain("us-east-1 1 denied");
  });

  test("keep markup as text, and say what is wrong with a filter beside it", async () => {
    const api = await serve(settings, { stored: { db: { password: PASSWORD } } });
    await api.keyward.audit.append(denial({ name: MARKUP, client: MARKUP, home_region: MARKUP, rules: [MARKUP] }));
    await api.resolve("home");
    const { get } = await signIn(api);
    const [record] = recordsIn((await get("/console/records?outcome=denied")).text);
    const typed = encodeURIComponent(MARKUP);
    for (const path of [
      "/console",
      "/console/records",
      record,
      `/console?${typed}=1`,
      `/console/records?outcome=${typed}`,
    ]) {
      const { text } = await get(path);
      expect(text, path).toContain("&#60;img");
      expect(text, path).not.toMatch(new RegExp(`<img|${PASSWORD}`));
    }
    const { status, text } = await get("/console/records?since=01/02/2026");
    expect(status).toBe(400);
    expect(text).toMatch(/value="01\/02\/2026"[^>]*aria-invalid="true"/);
    expect(textOf(text)).toContain("since is ambiguous");
    expect(textOf((await get("/console?entry=absent")).text)).toContain("No read matches.");
    for (const path of ["/console/x", "/console/records/x/1", "/console/executions/1"])
      expect((await get(path)).status).toBe(404);
    for (const query of ["cursor=x", "entry=%00"]) expect((await get(`/console/records?${query}`)).status).toBe(400);
  });

  test("check the end of the chain at a glance, and all of it when asked", async () => {
    const api = await serve(settings);
    await Promise.all(Array.from({ length: 10_100 }, () => api.keyward.audit.note("start", { client: "operator" })));
    const { get } = await signIn(api);
    const alter = (seq: number) =>
      api.keyward.store.database.commit([
        { sql: "UPDATE audit_records SET body = replace(body, 'operator', 'nobody') WHERE seq = ?", params: [seq] },
      ]);
    await alter(5);
    expect(textOf((await get("/console/chain")).text)).toMatch(
      /Partly checked: 9,1\d\d records not read. Checked 1,000 records/,
    );
    expect(textOf((await get("/console/chain?verify=all")).text)).toMatch(/Altered.*Record 5 of/);
    await alter(9_900);
    for (const path of ["/console", "/console/chain"])
      expect(textOf((await get(path)).text)).toMatch(/Altered.*Record 9900 of/);
  });
});

describe("executions", () => {
  const content = JSON.stringify({
    apiVersion: "noetl.io/v2",
    kind: "Playbook",
    metadata: { name: "job", description: MARKUP },
    workflow: [
      { step: "start", tool: { kind: "noop" }, next: "load" },
      {
        step: "load",
        tool: { kind: "noop", result: "{{ keychain.db.password }}" },
        next: { arcs: [{ step: "start", when: "{{ false }}" }] },
      },
    ],
  });

  test("show their steps and credentials to their starter and to an auditor, and to no other", async () => {
    const api = await serve(settings);
    await api.call("ann", "POST /api/catalog/register", { content });
    const id = (await api.call("ann", "POST /api/execute", { path: "job" })).body.execution_id;
    await api.keyward.engine.result(id);
    await api.resolve("home", { name: "planted", execution_id: id });
    const [ann, bob, overseer] = [await signIn(api, "ann"), await signIn(api, "bob"), await signIn(api)];
    const path = `/console/executions/${id}`;

    for (const [viewer, records] of [
      [ann, 0],
      [overseer, 1],
    ] as const) {
      expect((await viewer.get("/console/executions?status=completed")).text).toContain(path);
      const { text } = await viewer.get(path);
      expect(textOf(text)).toContain("load db allowed us-east-1 us-east-1 1");
      expect(text.match(/class="arc \w+/g)).toEqual(['class="arc on', 'class="arc back']);
      expect(text).not.toMatch(new RegExp(`<img|planted|${PASSWORD}`));
      expect(recordsIn(text)).toHaveLength(records);
    }
    expect(textOf((await bob.get("/console")).text)).toContain("No execution matches.");
    expect((await bob.get(path)).status).toBe(404);
    for (const page of ["records", "records/x/1", "chain"])
      expect((await ann.get(`/console/${page}`)).status).toBe(403);

    await api.keyward.audit.evidence.prune({
      before: "2999-01-01T00:00:00.000Z",
      client: "operator",
      isRetention: true,
    });
    for (const page of [path, "/console/records"]) expect((await overseer.get(page)).text).toContain("were pruned");
  });

  test("of very many steps are listed and not drawn", async () => {
    const api = await serve(settings);
    const workflow = Array.from({ length: 201 }, (_, index) => ({
      step: index ? `s${index}` : "start",
      tool: { kind: "noop" },
    }));
    const { execution_id } = await api.keyward.run({
      playbook: { content: JSON.stringify({ ...JSON.parse(content), workflow }) },
    });
    expect(textOf((await (await signIn(api)).get(`/console/executions/${execution_id}`)).text)).toMatch(
      /not drawn.* s200 not run/,
    );
  });

  test("show the warnings of their run", async () => {
    const api = await serve(settings);
    const workflow = [{ step: "start", when: "dry_rn", tool: { kind: "noop" } }];
    const { execution_id } = await api.keyward.run({
      playbook: { content: JSON.stringify({ ...JSON.parse(content), workload: { dry_run: true }, workflow }) },
    });
    expect(textOf((await (await signIn(api)).get(`/console/executions/${execution_id}`)).text)).toMatch(
      /Warning: .*dry_rn.* is undefined. Did you mean .*dry_run/,
    );
  });

  test("are laid out so that only an arc that closes a cycle runs upwards", () => {
    const arcs = { orphan: ["d"], a: ["b", "c", "d"], b: ["d"], c: ["c", "d"], d: ["a", "e"], e: [] };
    const { layers, routes } = layer(
      Object.entries(arcs).map(([name, next]) => ({ name, next })),
      "a",
    );
    const names = layers.map((slots) => slots.flatMap(({ name }) => name ?? []).sort());
    expect(names).toEqual([["a", "orphan"], ["b", "c"], ["d"], ["e"]]);
    expect(routes.filter(({ back }) => back).map(({ from, to, slots }) => [from, to, slots.length])).toEqual([
      ["c", "c", 1],
      ["d", "a", 3],
    ]);
  });
});
