import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { openCredential } from "../../src/core/credential-object.js";
import { revealForTemplate } from "../../src/core/credential.js";
import { newKeyPair } from "../../src/core/sealed.js";
import { PASSWORD, admin, client, dbInVault, serve } from "./support.js";

const worker = client("worker", { allow: ["db", "eu_db", "one"] });
const euDb = { name: "eu_db", credential: "eu_login", region: "eu-west-1", residency: "strict" };
const homeDb = { name: "home_db", credential: "db", region: "us-east-1", residency: "strict" };

describe("POST /v1/resolve", () => {
  test("releases a credential, uncacheable, under the id of its record", async () => {
    const api = await serve({ clients: [worker] });
    const { body, headers } = await api.resolve("worker", { name: "db", execution_id: 9007199254740993n });
    const [record] = await api.records();
    const { request_id } = record;
    expect(body).toEqual({
      name: "db",
      data: { password: PASSWORD },
      outcome: "allowed",
      region: "us-east-1",
      request_id,
    });
    expect(record).toMatchObject({ client: "worker", execution_id: "9007199254740993" });
    expect(headers["cache-control"]).toBe("no-store");
  });

  test("a single value is not wrapped, and numbers keep their digits", async () => {
    const api = await serve({
      clients: [worker, admin],
      keychain: [{ name: "one", provider: "local", ref: "db#note" }],
    });
    const data = '{"id":123456789012345678901234567890,"rate":1.10,"note":"zé\\n"}';
    await api.call("admin", "POST /api/credentials", `{"name":"db","type":"generic","data":${data}}`);
    expect((await api.resolve("worker")).text).toContain(`"data":${data}`);
    expect((await api.resolve("worker", { name: "one" })).body.data).toBe("zé\n");
  });

  test("with a recipient, the value travels only inside the envelope", async () => {
    const api = await serve({ clients: [worker] });
    const { publicKey, privateKey } = newKeyPair();
    const { body, text } = await api.resolve("worker", { name: "db", recipient: publicKey });
    expect(text).not.toContain(PASSWORD);
    const opened = openCredential(body.sealed, privateKey, { name: "db", requestId: body.request_id });
    expect(revealForTemplate(opened)).toEqual({ password: PASSWORD });
  });

  test.each([{ recipient: "" }, { recipient: "AAAA" }, { recipent: newKeyPair().publicKey }, { recipient: 5 }])(
    "a recipient that is unusable or misspelt never falls back to the clear: %j",
    async (extra) => {
      const api = await serve({ clients: [worker] });
      expect((await api.resolve("worker", { name: "db", ...extra })).body.code).toBe("invalid_request");
    },
  );

  test("refusals have their code, and are recorded", async () => {
    const api = await serve({ clients: [worker, admin], keychain: [euDb, homeDb] });
    expect((await api.resolve("worker", { name: "eu_db" })).body).toMatchObject({
      status: 403,
      code: "residency_violation",
    });
    expect((await api.resolve("worker", { name: "home_db" })).body).toMatchObject({ status: 403, code: "forbidden" });
    expect((await api.resolve("admin", { name: "absent" })).body).toMatchObject({
      status: 404,
      code: "entry_not_found",
    });
    expect((await api.records()).map(({ outcome }) => outcome)).toEqual(["denied", "forbidden", "failed"]);
  });

  test("with the store gone, nothing is released and readiness fails", async () => {
    const api = await serve({ clients: [worker] });
    expect((await api.resolve("worker")).status).toBe(200);
    expect((await api.call(undefined, "GET /readyz")).status).toBe(200);
    for (const suffix of ["", "-wal", "-shm"]) rmSync(join(api.cwd, `.keyward/keyward.db${suffix}`));
    const refused = await api.resolve("worker");
    expect([refused.body.code, refused.headers["retry-after"]]).toEqual(["audit_unavailable", "1"]);
    expect((await api.call(undefined, "GET /readyz")).status).toBe(503);
    expect((await api.call(undefined, "GET /healthz")).status).toBe(200);
  });
});

describe("the caller's region", () => {
  const anywhere = client("worker", { allow: ["**"] });
  const regionSeen = async (api: Awaited<ReturnType<typeof serve>>, token: string, headers = {}) => {
    const { status } = await api.resolve(token, { name: "home_db" }, { headers });
    const { client_region, region_source } = (await api.records()).at(-1);
    return [status, client_region, region_source];
  };

  test("is unknown over loopback too, since a tunnel looks the same", async () => {
    const api = await serve({ clients: [anywhere], keychain: [homeDb] });
    expect(await regionSeen(api, "worker")).toEqual([403, null, null]);
    expect((await api.resolve("worker", { name: "home_db" })).body.hint).toContain("Give the client a `region`");
  });

  test("is the server's for the generated admin", async () => {
    const api = await serve({ keychain: [homeDb] });
    const token = readFileSync(join(api.cwd, ".keyward/admin.token"), "utf8").trim();
    expect(await regionSeen(api, token)).toEqual([200, "us-east-1", "local"]);
  });

  test("is the configured one wherever the client connects from, and a request cannot claim another", async () => {
    const api = await serve({ clients: [{ ...anywhere, region: "EU-West-1" }], keychain: [homeDb] });
    expect(await regionSeen(api, "worker")).toEqual([403, "eu-west-1", "configured"]);
    expect((await api.resolve("worker", { name: "home_db", region: "us-east-1" })).status).toBe(400);
  });

  test.each([
    [{}, [403, null, null]],
    [{ KEYWARD_INTERNAL_CLIENT_REGION: "US-East-1" }, [200, "us-east-1", "configured"]],
  ])("of NoETL's internal token is what %j says", async (env, seen) => {
    const api = await serve({ keychain: [homeDb] }, { env: { NOETL_INTERNAL_API_TOKEN: "noetl", ...env } });
    expect(await regionSeen(api, "noetl")).toEqual(seen);
    expect((await api.call("noetl", "GET /v1/audit")).status).toBe(403);
  });
});

describe("POST /v1/resolve/batch", () => {
  test("answers each request on its own merits, in order", async () => {
    const api = await serve({ clients: [worker], keychain: [euDb, { ...homeDb, credential: "home_login" }] });
    const requests = [{ nmae: "db" }, { name: "db" }, { name: "eu_db" }, { name: "home_db" }];
    const { results } = (await api.call("worker", "POST /v1/resolve/batch", { requests })).body;
    const outcomes = results.map((result: any) => result.code ?? result.data);
    expect(outcomes).toEqual(["invalid_request", { password: PASSWORD }, "residency_violation", "forbidden"]);
    expect(results[0].error).toContain("requests[0]");
  });

  test("takes 100 requests, and refuses 101 before it resolves any", async () => {
    const api = await serve({ clients: [worker] });
    const batch = (size: number) =>
      api.call("worker", "POST /v1/resolve/batch", { requests: Array(size).fill({ name: "db" }) });
    expect((await batch(101)).body.code).toBe("too_large");
    expect((await batch(100)).body.results).toHaveLength(100);
    expect(await api.records()).toHaveLength(100);
  });
});

test("invalidation drops a cached value, and is recorded", async () => {
  const api = await serve({ clients: [admin], ...(await dbInVault()) }, { stored: {} });
  await api.resolve("admin");
  expect((await api.call("admin", "POST /v1/cache/invalidate", { name: "db" })).body).toEqual({ invalidated: 1 });
  expect((await api.call("admin", "POST /v1/cache/invalidate")).body).toEqual({ invalidated: 0 });
  await api.resolve("admin");
  expect((await api.records()).map(({ cached }) => cached)).toEqual([false, false]);
  expect(await api.records("cache_invalidate")).toMatchObject([{ client: "admin", name: "db" }, { client: "admin" }]);
});

test("with no client configured, a private admin token is made once, and ends when clients appear", async () => {
  const api = await serve({});
  const file = join(api.cwd, ".keyward/admin.token");
  const token = readFileSync(file, "utf8").trim();
  expect(statSync(file).mode & 0o777).toBe(0o600);
  await api.reload({});
  expect((await api.resolve(token)).body.data).toEqual({ password: PASSWORD });
  await api.reload({ clients: [worker] });
  expect((await api.resolve(token)).status).toBe(401);
});

describe("evidence", () => {
  async function afterSomeReads() {
    const api = await serve({ clients: [worker, client("auditor", { roles: ["audit"] })], keychain: [euDb] });
    for (const name of ["db", "eu_db", "db", "eu_db", "eu_db"]) await api.resolve("worker", { name });
    return (path: string) => api.call("auditor", `GET ${path}`);
  }

  test("the audit log is filtered and paged", async () => {
    const get = await afterSomeReads();
    const first = (await get("/v1/audit?outcome=denied&since=1h&limit=2")).body;
    const rest = (await get(`/v1/audit?outcome=denied&since=1h&cursor=${first.next_cursor}`)).body;
    expect([first, rest].map(({ records }) => records.map(({ name }: any) => name))).toEqual([
      ["eu_db", "eu_db"],
      ["eu_db"],
    ]);
    expect(rest.next_cursor).toBeUndefined();
  });

  test("a filter takes a list with commas, and is refused when repeated", async () => {
    const get = await afterSomeReads();
    expect((await get("/v1/audit?operation=resolve&outcome=denied,allowed")).body.records).toHaveLength(5);
    expect((await get("/v1/audit?outcome=denied&outcome=allowed")).body.error).toMatch(/`outcome`.*more than once/);
  });

  test("a filter that is misspelt or ambiguous is refused, not ignored", async () => {
    const get = await afterSomeReads();
    expect((await get("/v1/audit?outcom=denied")).body.hint).toBe("Did you mean `outcome`?");
    for (const query of ["since=03/04/2026", "limit=0", "limit=many", "cursor=x"]) {
      expect((await get(`/v1/audit?${query}`)).body.code).toBe("invalid_request");
    }
  });

  test("the report groups denials", async () => {
    const get = await afterSomeReads();
    expect((await get("/v1/audit/report")).body.denials).toMatchObject([{ name: "eu_db", client: "worker", count: 3 }]);
  });

  test("metrics count outcomes, and name no entry or client", async () => {
    const { text } = await (await afterSomeReads())("/metrics");
    expect(text).toContain('keyward_resolves_total{outcome="denied"} 3');
    expect(text).toContain('keyward_resolves_total{outcome="advisory"} 0');
    expect(text).toContain('keyward_http_request_duration_seconds_count{route="POST /v1/resolve",status="200"} 2');
    expect(text).not.toMatch(/eu_db|"worker"/);
  });

  test("the example alerts use only metrics and labels that exist", async () => {
    const { text } = await (await afterSomeReads())("/metrics");
    const { groups } = parse(readFileSync("examples/prometheus-alerts.yaml", "utf8"));
    const selectors = groups[0].rules.flatMap(({ expr }: any) => [...expr.matchAll(/(keyward_\w+)(?:\{(\w+)=)?/g)]);
    expect(selectors.length).toBeGreaterThan(3);
    for (const [, metric, label = ""] of selectors) expect(text).toMatch(new RegExp(`^${metric}\\b.*${label}`, "m"));
  });
});

test("a route has one series however it is reached, and a secret is one hit however many keys it fills", async () => {
  const { providers } = await dbInVault();
  const keychain = [{ name: "db", provider: "vault", map: { a: "secret/db#password", b: "secret/db#password" } }];
  const api = await serve({ clients: [admin], providers, keychain }, { stored: {} });
  for (const query of ["", "", "", "?from=router"]) await api.call("admin", `POST /v1/resolve${query}`, { name: "db" });
  const { text } = await api.call("admin", "GET /metrics");
  expect(text.match(/^.*_count\{route="POST \/v1\/resolve".*/gm)).toEqual([expect.stringMatching(/ 4$/)]);
  expect(text).toContain('keyward_cache_events_total{event="hit"} 3');
});

test("a metric's label takes at most 64 values", async () => {
  const keychain = Array.from({ length: 70 }, (_, n) => ({ ...euDb, name: `e${n}`, region: `r${n}` }));
  const api = await serve({ clients: [admin], keychain });
  await api.call("admin", "POST /v1/resolve/batch", { requests: keychain.map(({ name }) => ({ name })) });
  const { text } = await api.call("admin", "GET /metrics");
  expect(text.match(/region="r\d+"/g)).toHaveLength(64);
  expect(text).toContain('region="other"} 6');
});
