import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startFakeVault } from "../support/fakes/vault.js";
import { issuer } from "../support/issuer.js";
import { PASSWORD, client, serve } from "./support.js";

const pods = { name: "pods", allow: ["vault:secret/app/**"], oidc: issuer.settings };

async function start(more: object = {}) {
  const [home, abroad] = await Promise.all([startFakeVault({ secret: 2, old: 1, "team/kv": 2 }), startFakeVault()]);
  onTestFinished(() => Promise.all([home.stop(), abroad.stop()]).then(() => undefined));
  const api = await serve(
    {
      providers: { vault: { ...home.settings, regions: { "us-east-1": {}, "eu-west-1": abroad.settings } } },
      rules: [{ match: "vault:secret/eu/**", region: "eu-west-1", residency: "strict" }],
      keychain: [
        { name: "orders", provider: "vault", map: { password: "secret/app/{{ tenant }}#password" } },
        { name: "key", provider: "vault", ref: "secret/app/db#password" },
      ],
      clients: [
        client("app", { region: "us-east-1", allow: ["orders", "key", "db", "vault:**"] }),
        client("narrow", { allow: ["vault:secret/app/db"] }),
        client("sealed", { allow: ["**"], sealed_only: true }),
        client("auditor", { roles: ["audit"], allow: ["**"] }),
        pods,
      ],
      ...more,
    },
    { files: issuer.files },
  );
  home.put("secret/app/db", { password: PASSWORD });
  async function ask(token: string, line: string, body?: object, headers = {}) {
    const [method, path] = line.split(" ");
    const init = { method, headers: { "x-vault-token": token, ...headers }, body: JSON.stringify(body) };
    const reply = await fetch(`${api.url}/v1/${path}`, init);
    const text = await reply.text();
    return { status: reply.status, text, ...(text && JSON.parse(text)) };
  }
  return { api, home, abroad, ask };
}

describe("a read", () => {
  test("of KV v2 gives the fields as stored, by version too, and is recorded", async () => {
    const { api, home, ask } = await start();
    home.put("secret/app/db", '{"password":"new","price":1.10,"tls":{"on":true}}');
    const latest = await ask("app", "GET secret/data/app/db?version=0");
    expect(latest.text).toContain('"data":{"password":"new","price":1.10,"tls":{"on":true}}');
    const first = await ask("app", "GET secret/data/app/db?version=1");
    expect(first.data).toMatchObject({ data: { password: PASSWORD }, metadata: { version: 1, deletion_time: "" } });
    expect(await api.records()).toMatchObject([
      { request_id: latest.request_id, client: "app", refs: ["vault:secret/app/db"], outcome: "allowed" },
      { request_id: first.request_id },
    ]);
  });

  test("finds where the mount ends, and tells a folder named `data` from the API's", async () => {
    const { home, ask } = await start();
    const paths = ["old/x", "old/data/x", "team/kv/x", "team/kv/data/x"];
    for (const path of paths) home.put(path, { path });
    expect((await ask("app", "GET old/data/x")).data).toEqual({ path: "old/data/x" });
    expect((await ask("app", "GET team/kv/data/x")).data.data).toEqual({ path: "team/kv/x" });
    expect((await ask("app", "GET team/kv/data/data/x")).data.data).toEqual({ path: "team/kv/data/x" });
    const mount = async (token: string, path: string) => (await ask(token, `GET sys/internal/ui/mounts/${path}`)).data;
    expect(await mount("app", "old")).toEqual({ path: "old/", type: "kv", options: { version: "1" } });
    expect(await mount("app", "team/kv")).toMatchObject({ path: "team/kv/", options: { version: "2" } });
    expect(await mount("narrow", "secret")).toMatchObject({ path: "secret/" });
    expect(await mount("narrow", "old/x")).toBeUndefined();
  });

  test("gives the right secret when the first question about its mount fails", async () => {
    const { api, home, ask } = await start();
    for (const path of ["old/a/b", "old/a/data/b"]) home.put(path, { path });
    vi.spyOn(api.keyward.keychain, "mountOf").mockRejectedValueOnce(new Error("unavailable"));
    expect((await ask("app", "GET old/a/data/b")).data).toEqual({ path: "old/a/data/b" });
  });

  test("under `keychain/` is an entry, whose workload is the query", async () => {
    const { ask } = await start();
    expect((await ask("app", "GET keychain/data/orders?tenant=db")).data.data).toEqual({ password: PASSWORD });
    expect((await ask("app", "GET keychain/data/key")).data.data).toEqual({ value: PASSWORD });
    expect((await ask("app", "GET keychain/db")).data).toEqual({ password: PASSWORD });
    expect((await ask("narrow", "GET keychain/data/db")).status).toBe(403);
  });

  test("of a cached secret outlasts an outage of Vault", async () => {
    const { home, ask } = await start();
    home.put("old/x", { a: "1" });
    await ask("app", "GET old/x");
    await home.stop();
    expect((await ask("app", "GET old/x")).data).toEqual({ a: "1" });
  });

  test("is refused with 403 and a record, and a denial reaches no Vault", async () => {
    const { api, home, abroad, ask } = await start();
    expect((await ask("app", "GET sys/internal/ui/mounts/secret/eu/db")).status).toBe(404);
    for (const path of ["secret/data/eu/db", "secret/eu/db", "secret/data/eu/%64b"]) {
      expect(await ask("app", `GET ${path}`)).toMatchObject({
        status: 403,
        errors: [expect.stringMatching(/^residency_violation.*eu-west-1/)],
      });
    }
    expect((await ask("narrow", "GET sys/internal/ui/mounts/secret/eu/db")).status).toBe(404);
    expect([...home.requests, ...abroad.requests]).toEqual([]);
    expect((await ask("narrow", "GET secret/data/app/other")).errors[0]).toMatch(
      /not granted `vault:secret\/app\/other`/,
    );
    expect((await ask("sealed", "GET secret/data/app/db")).status).toBe(403);
    expect((await ask("app", "GET secret/data/app/absent")).status).toBe(404);
    const outcomes = (await api.records()).map(({ outcome }) => outcome);
    expect(outcomes).toEqual(["denied", "denied", "denied", "forbidden", "forbidden", "failed"]);
    for (const token of ["wrong", "", "auditor"]) expect((await ask(token, "GET secret/data/app/db")).status).toBe(403);
  });

  test.each([
    ["PUT secret/data/app/db", 405, /only Vault's reads/],
    ["DELETE secret/data/app/db", 405, /only Vault's reads/],
    ["GET secret/metadata/app/db", 405, /metadata/],
    ["GET secret/metadata/app?list=true", 405, /list/],
    ["GET secret/data/app/db?ttl=5m", 405, /parameters/],
    ["GET keychain/data/key?version=2", 405, /earlier version/],
    ["GET sys/policies/acl/default", 405, /only Vault's reads/],
    ["POST auth/token/create", 405, /skip_child_token/],
    ["PUT auth/token/revoke-self", 405, /from a login/],
    ["PUT auth/approle/login", 400, /`jwt` or `kubernetes`/],
    ["GET secret/data/app/db%23password", 400, /holds `#`/],
    ["GET secret/data/app/%7B%7B'db'%7D%7D", 400, /holds `#`/],
    ["GET cubbyhole/x", 400, /Vault's own/],
  ])("%s is refused", async (line, status, message) => {
    const { ask } = await start();
    expect(await ask("app", line)).toMatchObject({ status, errors: [expect.stringMatching(message)] });
  });

  test("in a namespace, or wrapped, is refused", async () => {
    const { ask } = await start();
    for (const headers of [{ "x-vault-namespace": "team" }, { "x-vault-wrap-ttl": "5m" }]) {
      expect((await ask("app", "GET secret/data/app/db", undefined, headers)).status).toBe(400);
    }
  });
});

describe("a login", () => {
  test("gives a token that hides the JWT, acts as its client, and ends when revoked", async () => {
    const { api, ask } = await start();
    const jwt = await issuer.sign({ exp: Math.floor(Date.now() / 1000) + 600 });
    const { auth } = await ask("", "PUT auth/clusters/prod/login", { role: "app", jwt: `${jwt}\n` });
    expect(auth.client_token).not.toContain(jwt.split(".")[2]);
    const { data } = await ask(auth.client_token, "GET auth/token/lookup-self");
    for (const seconds of [auth.lease_duration, data.ttl]) expect(seconds).toSatisfy((s) => s > 500 && s <= 600);
    expect((await ask(auth.client_token, "GET secret/data/app/db")).data.data).toEqual({ password: PASSWORD });
    expect(await api.records()).toMatchObject([{ client: "pods/worker" }]);
    expect((await ask(auth.client_token, "POST auth/token/revoke-self")).status).toBe(204);
    expect(await ask(auth.client_token, "GET secret/data/app/db")).toMatchObject({
      status: 403,
      errors: [expect.stringMatching(/revoked/)],
    });
  });

  test("ends when its client is removed", async () => {
    const { api, ask } = await start();
    const { auth } = await ask("", "POST auth/jwt/login", { jwt: await issuer.sign({}) });
    await api.reload({ clients: [client("app")] });
    expect((await ask(auth.client_token, "GET auth/token/lookup-self")).status).toBe(403);
  });

  test("with a bad JWT gets 400 and a record", async () => {
    const { api, ask } = await start();
    expect((await ask("", "POST auth/jwt/login", { jwt: await issuer.sign({ aud: "other" }) })).status).toBe(400);
    await expect.poll(() => api.records("authentication")).toMatchObject([{ code: "unauthenticated" }]);
  });
});
