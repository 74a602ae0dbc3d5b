import { decodeJwt } from "jose";
import { describe, expect, onTestFinished, test } from "vitest";
import { createNetworkGuard } from "../../src/egress/guard.js";
import { hurry } from "../support/deadlines.js";
import { startFakeGoogle } from "../support/fakes/google.js";
import { FAKE_TOKEN } from "../support/fakes/server.js";
import { type Handler, startHttp } from "../support/http.js";
import { CENTRAL, EU, US, client, code, entries, testKeychain } from "./support.js";

const app = { name: "app", provider: "vault", map: { id: "app#id", secret: "app#secret" } };
const noLoopback = createNetworkGuard({ allow: [], deny: ["127.0.0.0/8"] });

async function withIssuer({ token = {}, source = {}, handler = undefined as Handler | undefined, options = {} } = {}) {
  const issuer = await startHttp(handler ?? (() => ({ access_token: `t${issuer.requests.length}`, expires_in: 1799 })));
  onTestFinished(issuer.stop);
  const data = {
    grant_type: "client_credentials",
    client_id: "{{ keychain.app.id }}",
    client_secret: "{{ keychain.app.secret }}",
  };
  const bed = testKeychain({ keychain: [{ ...app, ...source }] }, options);
  bed.secrets["secret/app"] = { id: "app-1", secret: "s&cret={{ 1 }}" };
  const request = {
    entries: entries({ name: "token", kind: "oauth2", endpoint: `${issuer.url}/token`, data, ...token }),
  };
  return { ...bed, issuer, request };
}

describe("static, bearer and settings", () => {
  test("values come from the workload with their types, and are never rendered again", async () => {
    const playbook = entries(
      { name: "s", kind: "static", map: { key: "{{ key }}", port: 5432, json: '{"a": "{{ port }}"}' } },
      { name: "b", kind: "bearer", token: "{{ keychain.s.key }}", token_type: "DPoP" },
    );
    const request = { entries: playbook, workload: { key: "{{ 1 + 1 }}", port: 1 } };
    const { read } = testKeychain();
    expect(await read("s", request)).toEqual({ key: "{{ 1 + 1 }}", port: 5432, json: '{"a": "1"}' });
    expect(await read("b", request)).toEqual({ access_token: "{{ 1 + 1 }}", token_type: "DPoP" });
  });

  test.each([
    { token: "{{ absent }}" },
    { token: "{{ empty }}" },
    { token: "{{ keychain.db.tokn }}" },
    { credential: "db" },
  ])("a missing token is an error, never empty text: %j", async (form) => {
    const { resolve, store, records } = testKeychain();
    store("db", "basic", { password: "pw" });
    const request = { entries: entries({ name: "b", kind: "bearer", ...form }), workload: { empty: "" } };
    await expect(resolve("b", request)).rejects.toThrow("Entry `b`");
    expect(records).toMatchObject([{ outcome: "failed" }]);
  });

  test.each([
    ["pg://app:{{ keychain.db.password }}@h/default", undefined],
    ["pg://app:{{ keychain.db.password | urlencode }}@h:{{ keychain.db.port | default(5432) }}", undefined],
    ["{{ ('app:' ~ keychain['db']['none']) | b64encode }}", undefined],
    ["{{ keychain.db.password }}", ""],
    ["pg://app:{{ keychain.db.password | default('') }}@h", "pg://app:@h"],
    ["pg://app{% if keychain.db.password %}:{{ keychain.db.password }}{% endif %}@h", "pg://app@h"],
    ["pg://h:{{ keychain.db.port }}", "pg://h:1"],
  ])("a value is not composed around an empty part by accident: %s", async (url, expected) => {
    const { read, store } = testKeychain({ keychain: [{ name: "dsn", kind: "static", map: { url } }] });
    store("db", "basic", { password: "", none: null, port: 1 });
    if (expected === undefined) await expect(read("dsn")).rejects.toThrow(/`db\.\w+` is empty/);
    else expect(await read("dsn")).toEqual({ url: expected });
  });

  test("a playbook's `public` does not unmask what it takes from the operator's entry", async () => {
    const { resolve } = testKeychain({ keychain: [{ name: "api", values: { token: "operator-canary" } }] });
    const playbook = entries(
      { name: "alias", credential: "api", public: ["token"] },
      { name: "copy", kind: "static", map: { user: "{{ keychain.api.token }}" }, public: ["user"] },
      { name: "token", kind: "bearer", credential: "api", public: ["access_token"] },
    );
    expect((await resolve("alias", { entries: playbook })).credential.publicKeys).toEqual([]);
    for (const name of ["copy", "token"]) {
      const { credential } = await resolve(name, { entries: playbook });
      expect(credential.ingredients).toMatchObject([{ name: "api", publicKeys: [] }]);
    }
  });

  test("a variable is reached only through the operator's entry", async () => {
    const keychain = [
      { name: "key", value: { env: "API_KEY" } },
      { name: "pair", values: { token: { env: "API_KEY" } } },
    ];
    const { read, resolve } = testKeychain({ keychain }, { env: { API_KEY: "from-env" } });
    expect([await read("key"), await read("pair")]).toEqual(["from-env", { token: "from-env" }]);
    await expect(resolve("API_KEY")).rejects.toMatchObject(code("entry_not_found"));
    await expect(resolve("x", { entries: [{ name: "x", kind: "gcp_adc" } as any] })).rejects.toMatchObject(
      code("forbidden"),
    );
  });
});

describe("oauth2", () => {
  test("a token is minted from other entries once, and again when they change", async () => {
    const { read, resolve, request, issuer, secrets, keychain, records } = await withIssuer();
    expect(await read("token", request)).toEqual({ access_token: "t1", expires_in: 1799, token_type: "Bearer" });
    expect(new URLSearchParams(issuer.requests[0]?.body).get("client_secret")).toBe("s&cret={{ 1 }}");
    const again = await resolve("token", request);
    expect(again.credential).toMatchObject({ type: "bearer", publicKeys: ["token_type", "expires_in"] });
    expect(again.expiresAt).toBeLessThanOrEqual(Date.now() + 1_799_000);
    expect(records).toMatchObject([{ refs: ["vault:secret/app"], cached: false }, { cached: true }]);

    secrets["secret/app"] = { id: "app-1", secret: "rotated" };
    keychain.forget("app");
    expect((await read("token", request)).access_token).toBe("t2");
  });

  test("the same fields sent to another endpoint get a token of their own", async () => {
    const { read, issuer } = await withIssuer();
    const from = async (path: string) =>
      (await read("t", { entries: entries({ name: "t", kind: "oauth2", endpoint: issuer.url + path }) })).access_token;
    expect([await from("/a"), await from("/b"), await from("/a")]).toEqual(["t1", "t2", "t1"]);
  });

  test.each([
    [200, { error: "bad_verification_code" }, "provider_denied"],
    [400, { error: "temporarily_unavailable" }, "provider_unavailable"],
  ])("status %i with %j is %s", async (status, body, expected) => {
    await using issuer = await startHttp((_, response) => void response.writeHead(status).end(JSON.stringify(body)));
    const request = { entries: entries({ name: "t", kind: "oauth2", endpoint: issuer.url }) };
    await expect(testKeychain().resolve("t", request)).rejects.toMatchObject(code(expected));
  });

  test("a JSON content type sends JSON, and GET sends a query", async () => {
    const json = await withIssuer({ token: { headers: { "Content-Type": "application/json" } } });
    await json.read("token", json.request);
    expect(JSON.parse(json.issuer.requests[0]!.body).client_id).toBe("app-1");
    const get = await withIssuer({ token: { method: "get" } });
    await get.read("token", get.request);
    expect(get.issuer.requests).toMatchObject([
      { method: "GET", body: "", url: expect.stringContaining("client_id=app-1") },
    ]);
  });

  test("a token is as strict, and as limited, as its source", async () => {
    const { resolve, request, issuer, reconfigure } = await withIssuer();
    const destinations = [issuer.url, "https://api.test"];
    await reconfigure({ keychain: [{ ...app, region: EU, residency: "strict", destinations }] });
    await expect(resolve("token", { ...request, caller: client({ region: US }) })).rejects.toMatchObject(
      code("residency_violation"),
    );
    expect(issuer.requests).toEqual([]);
    expect(await resolve("token", request)).toMatchObject({
      confinedTo: [EU],
      region: EU,
      credential: { destinations: [destinations] },
    });
  });

  test("a source is not sent to an endpoint outside its destinations", async () => {
    const { resolve, request, issuer, records } = await withIssuer({ source: { destinations: ["https://auth.test"] } });
    await expect(resolve("token", request)).rejects.toMatchObject(code("destination_forbidden"));
    expect([issuer.requests, records]).toMatchObject([
      [],
      [{ outcome: "forbidden", detail: { destination: issuer.url } }],
    ]);
  });

  test("an endpoint at a refused address is not dialled", async () => {
    const { resolve, request, issuer } = await withIssuer({ options: { network: noLoopback } });
    await expect(resolve("token", request)).rejects.toMatchObject(code("destination_forbidden"));
    expect(issuer.requests).toEqual([]);
  });

  test.each<[string, Handler, string]>([
    [
      "refuses",
      ({ body }, response) => response.writeHead(401).end(JSON.stringify({ error: body })),
      "provider_denied",
    ],
    ["throttles", (_, response) => response.writeHead(429).end(), "provider_unavailable"],
    ["redirects", (_, response) => response.writeHead(307, { location: "/elsewhere" }).end(), "provider_unavailable"],
    ["echoes a page", ({ body }, response) => response.end(`<html>${body}`), "provider_unavailable"],
    ["sends no token", () => ({ ok: true }), "provider_unavailable"],
    ["sends too much", () => ({ access_token: "x".repeat(2 ** 20) }), "provider_unavailable"],
  ])("an endpoint that %s gives a coded error that quotes nothing", async (_, handler, expected) => {
    const { resolve, request, issuer } = await withIssuer({ handler });
    const error = await resolve("token", request).catch((thrown) => thrown);
    expect([error.code, issuer.requests.length]).toEqual([expected, 1]);
    expect(JSON.stringify(error)).not.toContain("app-1");
  });

  test("an endpoint that hangs is given 15 seconds", async () => {
    const { resolve, request } = await withIssuer({ handler: () => undefined });
    hurry(15_000);
    await expect(resolve("token", request)).rejects.toThrow("did not answer in time");
  });
});

describe("Google", () => {
  async function withGoogle(options = {}) {
    const google = await startFakeGoogle();
    onTestFinished(google.stop);
    const { access_token: _, ...gcp } = google.settings;
    const bed = testKeychain({ providers: { gcp } }, options);
    bed.store("sa", "google_service_account", google.serviceAccountKey());
    return { ...bed, google };
  }

  test("a stored key is itself, and an entry that points at it or `token()` gives a token", async () => {
    const { read } = await withGoogle();
    const playbook = entries(
      { name: "a", type: "google_oauth", ref: "sa" },
      { name: "b", kind: "bearer", credential: "sa" },
    );
    const token = { access_token: FAKE_TOKEN, token_type: "Bearer" };
    expect(await read("sa")).toHaveProperty("private_key");
    for (const name of ["a", "b"]) expect(await read(name, { entries: playbook })).toEqual(token);
    expect(await read("sa", { asToken: true })).toEqual(token);
  });

  test("`auth` logs in to Secret Manager, and an ID token comes from either source of a key", async () => {
    const { read, google } = await withGoogle();
    google.put("key", JSON.stringify(google.serviceAccountKey()));
    const idToken = { kind: "google_id_token", target_audience: "{{ url }}" };
    const playbook = entries(
      { name: "a", ...idToken, service_account_credential: "sa" },
      { name: "b", ...idToken, service_account_secret: "projects/acme/secrets/key/versions/1", auth: "{{ login }}" },
    );
    for (const name of ["a", "b"]) {
      const url = `https://${name}.run.test`;
      const token = await read(name, { entries: playbook, workload: { url, login: "sa" } });
      expect(token).toEqual({
        id_token: token.id_token,
        access_token: token.id_token,
        token_type: "Bearer",
        audience: url,
      });
      expect(decodeJwt(token.id_token).aud).toBe(url);
    }
  });

  test("a key's own token endpoint passes the address guard", async () => {
    const { resolve, google } = await withGoogle({ network: noLoopback });
    await expect(resolve("sa", { asToken: true })).rejects.toMatchObject(code("destination_forbidden"));
    expect(google.requests).toEqual([]);
  });
});

describe("destinations", () => {
  const limited = { name: "db", provider: "vault", destinations: ["db.test:5432"] };
  const rule = { match: "vault:secret/db", destinations: ["db.test:5432"] };

  test.each([
    [{ keychain: [limited] }, "forbidden"],
    [{ keychain: [{ ...limited, allow_free_code: true }] }, "allowed"],
    [{ keychain: [limited], rules: [{ ...rule, allow_free_code: true }] }, "allowed"],
    [{ keychain: [{ ...limited, allow_free_code: true }], rules: [rule] }, "forbidden"],
    [{ keychain: [{ name: "db", provider: "vault" }] }, "allowed"],
  ])("free code under %j is %s, for a copy too", async (config, outcome) => {
    const { keychain } = testKeychain(config);
    const request = {
      caller: client(),
      forFreeCode: true,
      entries: entries({ name: "copy", kind: "static", map: { a: "{{ keychain.db }}" } }),
    };
    for (const name of ["db", "copy"]) expect((await keychain.plan({ ...request, name })).outcome).toBe(outcome);
  });

  test("a holder that was stopped is recorded under the id of its release", async () => {
    const { keychain, resolve, secrets, records } = testKeychain({ keychain: [limited] });
    secrets["secret/db"] = { password: "pw" };
    const release = await resolve("db");
    await keychain.recordUse(release.receipt, { destination: "https://other.test", outcome: "forbidden" });
    expect(records[1]).toMatchObject({
      request_id: release.requestId,
      outcome: "forbidden",
      code: "destination_forbidden",
      detail: { destination: "https://other.test" },
    });
  });

  test("a login is not sent to a provider outside its destinations", async () => {
    const keychain = [
      { name: "login", value: "t", destinations: ["https://other.test"] },
      { name: "db", provider: "vault", auth: "login" },
    ];
    const { resolve, calls } = testKeychain({ keychain });
    await expect(resolve("db")).rejects.toMatchObject(code("destination_forbidden"));
    expect(calls).toEqual([]);
  });
});

test("an entry built from two homes leaves a record for each", async () => {
  const keychain = [
    { name: "a", provider: "vault", region: CENTRAL, residency: "advisory" },
    { name: "b", provider: "vault", region: US },
    { name: "both", kind: "static", map: { a: "{{ keychain.a }}", b: "{{ keychain.b }}" } },
  ];
  const { resolve, secrets, records } = testKeychain({
    keychain,
    providers: { vault: { regions: { [CENTRAL]: {}, [US]: {} } } },
  });
  Object.assign(secrets, { "secret/a": { v: "A" }, "secret/b": { v: "B" } });
  await resolve("both");
  expect(records).toMatchObject([
    { name: "both", outcome: "advisory", home_region: CENTRAL },
    { name: "b", outcome: "allowed", home_region: US, detail: { source_of: "both" } },
  ]);
});

describe("fixtures", () => {
  const fixtures = { app: { id: "fake-id", secret: "fake-secret" }, stored: { password: "fake" } };

  test("they stand in for providers and stored credentials, and the records say so", async () => {
    const { read, calls, records } = testKeychain({ keychain: [{ ...app, auth: "absent_login" }] });
    expect([await read("app", { fixtures }), await read("stored", { fixtures })]).toEqual([
      fixtures.app,
      fixtures.stored,
    ]);
    expect([calls, records]).toMatchObject([[], [{ fixture: true }, { fixture: true }]]);
  });

  test("policy still applies, and a missing fixture or key contacts no provider", async () => {
    const { resolve, calls } = testKeychain({ keychain: [{ ...app, region: EU, residency: "strict" }] });
    await expect(resolve("app", { fixtures, caller: client({ region: US }) })).rejects.toMatchObject(
      code("residency_violation"),
    );
    await expect(resolve("app", { fixtures, caller: client({ allow: [] }) })).rejects.toMatchObject(code("forbidden"));
    await expect(resolve("app", { fixtures: {} })).rejects.toThrow("no fixture");
    await expect(resolve("app", { fixtures: { app: { id: "x" } } })).rejects.toThrow("no key `secret`");
    expect(calls).toEqual([]);
  });

  test("a token request goes only to the stand-in for its origin", async () => {
    const { read, request, issuer } = await withIssuer({ token: { endpoint: "https://auth.invalid/v1/token" } });
    await expect(read("token", { ...request, fixtures })).rejects.toThrow("no fixture");
    await read("token", { ...request, fixtures, origins: { "https://auth.invalid": issuer.url } });
    expect(issuer.requests).toMatchObject([{ url: "/v1/token", body: expect.stringContaining("fake-secret") }]);
  });
});
