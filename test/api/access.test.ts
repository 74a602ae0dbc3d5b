import { createHash } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { roles } from "../../src/core/caller.js";
import { admin, client, serve } from "./support.js";

afterEach(() => vi.useRealTimers());

/** Who may call each route besides `admin`, which may call all but the broker's. */
const EXPECTED_ROLES: Record<string, string[]> = {
  "POST /v1/resolve": ["resolve"],
  "POST /v1/resolve/batch": ["resolve"],
  "POST /v1/watch": ["resolve"],
  "POST /v1/revoke": [],
  "POST /api/internal/cross-region/revoke": ["peer"],
  "POST /api/internal/cross-region/witness": ["peer"],
  "GET /v1/exceptions": [],
  "POST /v1/exceptions": [],
  "DELETE /v1/exceptions/{id}": [],
  "POST /v1/cache/invalidate": [],
  "GET /v1/audit": ["audit"],
  "GET /v1/audit/report": ["audit"],
  "GET /v1/audit/stream": ["audit"],
  "GET /v1/audit/export": ["audit"],
  "GET /v1/audit/activity": ["audit"],
  "GET /v1/audit/chains": ["audit"],
  "POST /v1/audit/verify": ["audit"],
  "POST /v1/audit/attest": ["audit"],
  "POST /v1/audit/export": ["audit"],
  "POST /v1/executions": ["execute"],
  "GET /v1/executions/{id}": ["execute", "audit"],
  "POST /v1/executions/{id}/retry": ["execute"],
  "GET /v1/executions/{id}/logs": ["execute", "audit"],
  "GET /v1/executions/{id}/outputs/{name}": ["execute", "audit"],
  "GET /metrics": ["metrics", "audit"],
  "GET /openapi.json": ["resolve", "execute", "audit", "peer"],
  "POST /api/catalog/register": ["execute"],
  "POST /api/catalog/list": ["execute"],
  "POST /api/catalog/resource": ["execute"],
  "POST /api/execute": ["execute"],
  "GET /api/executions": ["execute", "audit"],
  "GET /api/executions/{id}": ["execute", "audit"],
  "GET /api/executions/{id}/status": ["execute", "audit"],
  "GET /api/executions/{id}/events": ["execute", "audit"],
  "POST /api/executions/{id}/cancel": ["execute"],
  "GET /api/credentials": [],
  "POST /api/credentials": [],
  "GET /api/credentials/{identifier}": ["resolve"],
  "GET /api/credentials/{identifier}/sealed": ["resolve"],
  "DELETE /api/credentials/{identifier}": [],
  "GET /api/keychain/catalog/{catalog_id}": ["execute"],
  "GET /api/keychain/{catalog_id}/{name}": ["resolve"],
  "POST /api/keychain/{catalog_id}/{name}": ["resolve"],
  "DELETE /api/keychain/{catalog_id}/{name}": [],
  "POST /api/worker/pool/register": ["resolve"],
  "POST /api/worker/pool/heartbeat": ["resolve"],
  "POST /api/worker/pool/deregister": ["resolve"],
  "DELETE /api/worker/pool/deregister": ["resolve"],
  "POST /api/internal/cross-region/resolve": ["peer"],
  "GET /api/internal/secret-audit": ["audit"],
  "POST /api/internal/wallet/rotate-kek": [],
  "GET /api/internal/wallet/key-status": ["audit"],
};

test("every route but the health checks authenticates its caller, checks its role and admits no other origin", async () => {
  const api = await serve({ clients: roles.map((role) => client(role, { roles: [role], allow: ["**"] })) });
  const { paths } = (await api.call("admin", "GET /openapi.json")).body;
  const routes = Object.keys(paths).flatMap((path) =>
    Object.keys(paths[path]).map((method) => `${method.toUpperCase()} ${path}`),
  );
  expect(routes.toSorted()).toEqual([...Object.keys(EXPECTED_ROLES), "GET /healthz", "GET /readyz"].sort());

  for (const [route, expected] of Object.entries(EXPECTED_ROLES)) {
    const call = (token?: string) =>
      api.call(token, route.replace(/\{\w+\}/g, "1"), undefined, { headers: { origin: "https://example.com" } });
    for (const { status, headers } of [await call(), await call("wrong")]) {
      expect([route, status, headers["www-authenticate"]]).toEqual([route, 401, 'Bearer realm="keyward"']);
    }
    for (const role of roles) {
      const { body, headers } = await call(role);
      const admitted = role === "admin" ? expected.join() !== "peer" : expected.includes(role);
      expect([route, role, !body?.error?.includes("does not have the role")]).toEqual([route, role, admitted]);
      expect(headers["access-control-allow-origin"]).toBeUndefined();
    }
  }
});

describe("tokens", () => {
  test("a client may be known by its token's digest alone, which is not itself a token", async () => {
    const digest = createHash("sha256").update("s3cret").digest("hex");
    const api = await serve({ clients: [{ name: "a", token_sha256: digest.toUpperCase(), allow: ["db"] }] });
    expect([(await api.resolve("s3cret")).status, (await api.resolve(digest)).status]).toEqual([200, 401]);
  });

  test("rewriting a token file rotates the token, and removing it locks out that client only", async () => {
    vi.useFakeTimers({ toFake: ["performance"] });
    const api = await serve(
      { clients: [admin, { name: "a", token: { file: "t" }, allow: ["db"] }] },
      { files: { t: "old\n" } },
    );
    const admitted = async () => {
      vi.advanceTimersByTime(1_001);
      const replies = await Promise.all(["old", "newer", "admin"].map((token) => api.resolve(token)));
      return replies.map(({ status }) => status);
    };
    expect(await admitted()).toEqual([200, 401, 200]);
    writeFileSync(join(api.cwd, "t"), "newer\n");
    expect(await admitted()).toEqual([401, 200, 200]);
    rmSync(join(api.cwd, "t"));
    expect(await admitted()).toEqual([401, 401, 200]);
  });

  test("failures are recorded without the token, and a flood of them writes only a few records", async () => {
    const api = await serve({ clients: [client("auditor", { roles: ["audit"] }), admin] });
    await api.resolve("auditor");
    for (let attempt = 0; attempt < 100; attempt++) await api.resolve(`guess-${attempt}`);
    await api.resolve("admin");
    const records = await api.records("authentication");
    expect(records.length).toBeLessThan(15);
    expect(records.slice(0, 2)).toMatchObject([
      { client: "auditor", outcome: "forbidden" },
      { client: "anonymous", code: "unauthenticated", detail: { address: "127.0.0.1" } },
    ]);
    expect(JSON.stringify(records)).not.toContain("guess");
  });
});

test("a client over its rate gets 429 and a time to wait, in a batch too, and others go on", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const settings = { clients: [admin, client("slow", { allow: ["db"], rate_limit: { per_second: 0.1, burst: 3 } })] };
  const api = await serve(settings);
  await api.resolve("slow");
  const { results } = (await api.call("slow", "POST /v1/resolve/batch", { requests: Array(3).fill({ name: "db" }) }))
    .body;
  expect(results.map((result: any) => result.code)).toEqual([undefined, undefined, "rate_limited"]);

  await api.reload(settings);
  const limited = await api.resolve("slow");
  expect([limited.status, limited.headers["retry-after"]]).toEqual([429, "10"]);
  expect((await api.resolve("admin")).status).toBe(200);
  vi.advanceTimersByTime(10_000);
  expect([(await api.resolve("slow")).status, (await api.resolve("slow")).status]).toEqual([200, 429]);
});
