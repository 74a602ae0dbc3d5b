import { SignJWT, UnsecuredJWT } from "jose";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { startHttp } from "../support/http.js";
import { issuer as fileIssuer, signingKey } from "../support/issuer.js";
import { forwardProxy } from "../support/proxies.js";
import { scratch } from "../support/scratch.js";
import { makeChain, testCertificate } from "../support/tls.js";
import { serve } from "./support.js";

afterEach(() => vi.useRealTimers());

const { files, settings: oidc, ...key } = fileIssuer;
const ISSUER = oidc.issuer;

describe("a token", () => {
  const pods = { name: "pods", allow: ["db"], oidc: { ...oidc, subject: "work*" } };

  test("that the issuer signed identifies its subject", async () => {
    const api = await serve({ clients: [pods] }, { files });
    expect((await api.resolve(await key.sign({ aud: ["other", "keyward"] }))).status).toBe(200);
    expect(await api.records()).toMatchObject([{ client: "pods/worker" }]);
  });

  test("is refused when anything about it is wrong", async () => {
    const api = await serve({ clients: [pods] }, { files });
    const claims = { iss: ISSUER, aud: "keyward", sub: "worker", exp: 4102444800 };
    const [header, , signature] = (await key.sign({})).split(".");
    const sharedSecret = Buffer.from(JSON.stringify(key.jwk));
    const tokens: [string, RegExp][] = [
      [await key.sign({ iss: `${ISSUER}/` }), /No client/],
      [await key.sign({ aud: "other" }), /No client/],
      [await key.sign({ sub: "visitor" }), /No client/],
      [await key.sign({ exp: 1 }), /expired/],
      [await key.sign({ exp: undefined }), /`exp` is missing/],
      [await key.sign({ nbf: 4102444800 }), /`nbf`/],
      [await (await signingKey("first")).sign({}), /not signed/],
      [`${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.${signature}`, /not signed/],
      [new UnsecuredJWT(claims).encode(), /not signed/],
      [await new SignJWT(claims).setProtectedHeader({ alg: "HS256", kid: "first" }).sign(sharedSecret), /not signed/],
      ["a.b.c", /not that of a configured client/],
    ];
    for (const [token, error] of tokens) {
      expect((await api.resolve(token)).body).toMatchObject({
        code: "unauthenticated",
        error: expect.stringMatching(error),
      });
    }
  });

  test("stops working when it expires, although it was accepted before", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const api = await serve({ clients: [pods] }, { files });
    const token = await key.sign({ exp: Math.floor(Date.now() / 1000) + 5 });
    expect((await api.resolve(token)).status).toBe(200);
    vi.advanceTimersByTime(36_000);
    expect((await api.resolve(token)).status).toBe(401);
  });

  test("belongs to the first client whose conditions it meets", async () => {
    const auditors = {
      name: "auditors",
      roles: ["audit"],
      oidc: { ...oidc, claims: { groups: "audit-*", 'claims.realm["is.staff"]': "true" } },
    };
    const api = await serve({ clients: [auditors, pods] }, { files });
    const read = async (claims: object) => (await api.call(await key.sign(claims), "GET /v1/audit")).status;
    expect(await read({ groups: ["dev", "audit-eu"], realm: { "is.staff": true } })).toBe(200);
    expect(await read({ groups: ["dev", "audit-eu"], realm: { "is.staff": false } })).toBe(403);
    expect(await read({ groups: ["dev"], realm: { "is.staff": true } })).toBe(403);
  });
});

describe("one block for many tenants", () => {
  const block = {
    name: "tenants",
    oidc,
    region: "{{ claims.region }}",
    allow: ["orders", "local:{{ claims.tenant }}/**"],
    workload: { tenant: "{{ claims.tenant }}" },
  };
  const keychain = [{ name: "orders", credential: "{{ workload.tenant }}/db" }];
  const tokenOf = (tenant: unknown, claims = {}) => key.sign({ tenant, region: "US-East-1", ...claims });

  test("each of 200 reads its own secret, and none reads its neighbour's", async () => {
    const tenants = Array.from({ length: 200 }, (_, n) => `t${n}`);
    const stored = Object.fromEntries(tenants.map((tenant) => [`${tenant}/db`, { password: `of-${tenant}` }]));
    const api = await serve({ clients: [block], keychain }, { files, stored });
    for (const [index, tenant] of tenants.entries()) {
      const other = tenants.at(index - 1);
      const requests = [{ name: "orders" }, { name: "orders", workload: { tenant: other } }, { name: `${other}/db` }];
      const { results } = (await api.call(await tokenOf(tenant), "POST /v1/resolve/batch", { requests })).body;
      expect(results.map((result: any) => result.code ?? result.data.password)).toEqual([
        `of-${tenant}`,
        "forbidden",
        "forbidden",
      ]);
    }
    expect((await api.records())[0]).toMatchObject({ client_region: "us-east-1", region_source: "claim" });
  });

  test("a claim's text never acts as a glob, a path or a field", async () => {
    const api = await serve({ clients: [block], keychain }, { files, stored: { "a/db": { password: "of-a" } } });
    for (const tenant of [
      "*",
      "**",
      "b/../a",
      "..",
      "",
      "a/db#password",
      "a?",
      "aws:a",
      "a%2f",
      "a".repeat(254),
      "{{ x }}",
      " a",
      "a\n",
      ["a", "b"],
      {},
      null,
    ]) {
      expect([tenant, (await api.resolve(await tokenOf(tenant), { name: "orders" })).status]).toEqual([tenant, 401]);
    }
    expect((await api.resolve(await tokenOf("a", { region: undefined }), { name: "orders" })).status).toBe(401);
    expect((await api.resolve(await tokenOf("a"), { name: "orders" })).status).toBe(200);
  });

  test("a tenant's name may not hold the separator that bounds it in a grant", async () => {
    const api = await serve(
      { clients: [{ name: "t", oidc, allow: ["{{ claims.tenant }}_*"] }] },
      { files, stored: { "a-b_db": {} } },
    );
    expect((await api.resolve(await tokenOf("a_b"), { name: "a_b_db" })).body.hint).toContain("may not hold `_`");
    expect((await api.resolve(await tokenOf("a-b"), { name: "a-b_db" })).status).toBe(200);
  });

  test("each subject has its own rate", async () => {
    const api = await serve(
      { clients: [{ name: "t", oidc, allow: ["db"], rate_limit: { per_second: 0.001 } }] },
      { files },
    );
    const statusOf = async (sub: string) => (await api.resolve(await key.sign({ sub }))).status;
    expect([await statusOf("a"), await statusOf("a"), await statusOf("b")]).toEqual([200, 429, 200]);
  });

  test("an identity's grants are found again under the current settings, or not at all", async () => {
    const api = await serve({ clients: [block], keychain }, { files });
    const identity = {
      kind: "client",
      client: "tenants",
      claims: { region: "eu", sub: "worker", tenant: "a" },
    } as const;
    const grantsUnder = async (changed: object) => {
      await api.reload({ clients: [{ ...block, ...changed }] });
      return api.keyward.clients.callerOf(identity)?.allow;
    };
    expect(await grantsUnder({ allow: ["v2/{{ claims.tenant }}"] })).toEqual(["v2/a"]);
    expect(await grantsUnder({ allow: ["{{ claims.team }}"] })).toBeUndefined();
    expect(await grantsUnder({ oidc: { ...oidc, subject: "other" } })).toBeUndefined();
    expect(await grantsUnder({ name: "renamed" })).toBeUndefined();
  });
});

describe("an issuer's keys", () => {
  async function withIssuer(settings: object = { ca: "ca.pem" }) {
    const state = { keys: [key.jwk] as object[], broken: false, padding: "" };
    const issuer = await startHttp(({ url }, response) => {
      if (state.broken) return response.writeHead(500).end("private detail");
      return url === "/keys" ? state : { issuer: issuer.url, jwks_uri: `${issuer.url}/keys` };
    }, testCertificate());
    onTestFinished(issuer.stop);
    const client = {
      name: "pods",
      allow: ["db"],
      oidc: { issuer: issuer.url, audience: "keyward", subject: "*", ...settings },
    };
    const api = await serve({ clients: [client] }, { files: { "ca.pem": testCertificate().cert } });
    return {
      state,
      issuer,
      api,
      signedBy: async ({ sign }: typeof key) => api.resolve(await sign({ iss: issuer.url })),
    };
  }

  test("are discovered under a private CA, and followed through a rotation", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const { state, issuer, signedBy } = await withIssuer({ ca: "ca.pem", token: "reader" });
    const next = await signingKey("second");
    expect((await signedBy(key)).status).toBe(200);
    for (let attempt = 0; attempt < 5; attempt++) expect((await signedBy(next)).status).toBe(401);
    expect(issuer.requests.map(({ url, headers }) => [url, headers.authorization])).toEqual([
      ["/.well-known/openid-configuration", "Bearer reader"],
      ["/keys", "Bearer reader"],
    ]);
    state.keys = [next.jwk];
    vi.advanceTimersByTime(5_000);
    expect([(await signedBy(next)).status, (await signedBy(key)).status]).toEqual([200, 401]);
  });

  test("that are withdrawn end even a token that was accepted before, within five minutes", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const { state, issuer, api } = await withIssuer();
    const token = await key.sign({ iss: issuer.url });
    expect((await api.resolve(token)).status).toBe(200);
    state.keys = [];
    vi.advanceTimersByTime(5 * 60_000);
    expect((await api.resolve(token)).status).toBe(401);
  });

  test("outlive an outage by an hour, and no longer", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const { state, signedBy } = await withIssuer();
    await signedBy(key);
    state.broken = true;
    vi.advanceTimersByTime(59 * 60_000);
    expect((await signedBy(key)).status).toBe(200);
    vi.advanceTimersByTime(2 * 60_000);
    const { body, text } = await signedBy(key);
    expect(body.code).toBe("provider_unavailable");
    expect(text).not.toContain("private detail");
  });

  test("are not taken from an untrusted server, nor from an enormous reply", async () => {
    expect((await (await withIssuer({})).signedBy(key)).body.error).toMatch(/CERT|VERIFY/);
    const { state, signedBy } = await withIssuer();
    state.padding = "x".repeat(1024 * 1024);
    expect((await signedBy(key)).body.error).toMatch(/EXCEEDED_MAX_SIZE/);
  });

  test("in a file that holds none stop the server from starting", async () => {
    await expect(serve({ clients: [{ name: "a", oidc }] }, { files: { "keys.json": "[]" } })).rejects.toThrow(
      "not a JSON Web Key Set",
    );
  });
});

test("an issuer is reached by the machine's proxy and trust store", async () => {
  const { intermediate, leaf } = makeChain();
  await using issuer = await startHttp(() => ({ keys: [key.jwk] }), leaf);
  const proxy = await forwardProxy(issuer.port);
  const env = { HTTPS_PROXY: proxy.address, SSL_CERT_DIR: scratch({ ca: intermediate }) };
  const remote = { ...oidc, jwks_file: undefined, jwks_uri: "https://issuer.keyward.test/keys" };
  const api = await serve({ clients: [{ name: "pods", allow: ["db"], oidc: remote }] }, { env });
  expect((await api.resolve(await key.sign({}))).status).toBe(200);
  expect(proxy.asked).toEqual(["CONNECT issuer.keyward.test:443"]);
});
