import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { FAKE_TOKEN, answer } from "../support/fakes/server.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { scratch } from "../support/scratch.js";
import { testCertificate } from "../support/tls.js";
import { anywhere, backendsFor, failure, home, providerFor } from "./support.js";

const mounts = { secret: 2, "team/kv": 2, old: 1 } as const;

test("reads the default mount in one request, and gives a map for several keys", async () => {
  await using fake = await startFakeVault();
  fake.put("secret/db", { user: "u", password: "p" });
  fake.put("secret/one", { key: "v" });
  const { value } = providerFor("vault", fake.settings);
  expect(await value("db")).toEqual({ user: "u", password: "p" });
  expect(fake.requests.map(({ url }) => url)).toEqual(["/v1/secret/data/db"]);
  expect([await value("one"), await value("one#*")]).toEqual(["v", { key: "v" }]);
});

test("finds a mount with a slash, and never guesses the version from field names", async () => {
  await using fake = await startFakeVault(mounts);
  fake.put("team/kv/app/data/db", { password: "two" });
  fake.put("old/db", { data: { password: "inner" }, metadata: {}, password: "one" });
  const { value, locate } = providerFor("vault", fake.settings);
  expect(await value("team/kv/app/data/db#password")).toBe("two");
  expect(fake.requests.at(-1)?.url).toBe("/v1/team/kv/data/app/data/db");
  expect([await value("old/db#password"), await value("old/db#/data/password")]).toEqual(["one", "inner"]);
  expect((await locate("old/db").read()).expiresAt).toBeUndefined();
  expect((await failure(value("old/db?version=2"))).code).toBe("invalid_reference");
});

test("a v1 secret under `data/` does not pass for a v2 secret of another name", async () => {
  await using fake = await startFakeVault({ secret: 1 });
  fake.put("secret/data/db", { data: { password: "other" }, metadata: {} });
  expect((await failure(providerFor("vault", fake.settings).read("db#password"))).code).toBe("secret_not_found");
});

test("the API's spelling of a path reaches no secret, even with the mount declared wrongly", async () => {
  await using fake = await startFakeVault(mounts);
  fake.put("secret/db", { password: "p" });
  const spelt = await failure(providerFor("vault", fake.settings).read("secret/data/db"));
  expect(spelt).toMatchObject({ code: "secret_not_found", hint: expect.stringContaining("without the API's `data/`") });
  const declared = await failure(providerFor("vault", { ...fake.settings, kv_version: 1 }).read("secret/data/db"));
  expect(declared.message).toContain("`secret` is KV v2, and the settings say KV v1");
});

test("sends odd names as they are, and takes no error for success under `sys/health`", async () => {
  await using fake = await startFakeVault();
  const { value } = providerFor("vault", fake.settings);
  fake.put("secret/b", { value: "wrong" });
  for (const name of ["a=b", "a/%2e%2e/b", "a/..\\b", "a b&c", "größe"]) {
    fake.put(`secret/${name}`, { value: name });
    expect(await value(`secret/${name}`)).toBe(name);
  }
  expect((await failure(value("secret/sys/health/forbidden"))).code).toBe("provider_denied");
});

test("a version that is due for deletion expires then", async () => {
  await using fake = await startFakeVault();
  const due = Date.now() + 30_000;
  fake.put("secret/db", { password: "p" }, new Date(due).toISOString().replace("Z", "000123Z"));
  expect((await providerFor("vault", fake.settings).locate("db").read()).expiresAt).toBe(due);
});

test("keeps Vault's own engines out of reach in a child namespace too", async () => {
  await using fake = await startFakeVault();
  fake.intercept(() => ({ data: { path: "child/auth/token/", type: "ns_token" } }));
  expect((await failure(providerFor("vault", fake.settings).read("child/auth/token/lookup-self"))).code).toBe(
    "provider_denied",
  );
  expect(fake.requests).toHaveLength(1);
});

test("takes the first segment for a v2 mount when Vault will not say", async () => {
  await using fake = await startFakeVault({ kv: 2 });
  fake.put("kv/app/db", { password: "p" });
  fake.intercept((_, response) => answer(response, 404, {}), 1);
  expect(await providerFor("vault", fake.settings).value("kv/app/db#password")).toBe("p");
});

test("logs in again when its token is revoked, and not when a path is denied", async () => {
  await using fake = await startFakeVault();
  fake.put("secret/db", { password: "p" });
  const { value } = providerFor("vault", { address: fake.url, approle: { role_id: "r", secret_id: "s" } });
  expect((await failure(value("forbidden"))).code).toBe("provider_denied");
  expect(fake.logins.count).toBe(1);
  fake.tokens.clear();
  expect([await value("db"), fake.logins.count]).toEqual(["p", 2]);
});

test("logs in with a Kubernetes token, or as an entry's `auth`", async () => {
  await using fake = await startFakeVault();
  fake.put("secret/db", { password: "p" });
  const kubernetes = { role: "app", jwt: { file: "jwt" }, mount: "k8s/eu" };
  const { value } = providerFor("vault", { address: fake.url, kubernetes }, { directory: scratch({ jwt: "a.b.c\n" }) });
  expect(await value("db")).toBe("p");
  expect(fake.requests[0]).toMatchObject({ url: "/v1/auth/k8s/eu/login", body: '{"role":"app","jwt":"a.b.c"}' });
  expect(await value("db", anywhere, FAKE_TOKEN)).toBe("p");
  expect((await failure(value("db", anywhere, { token: "wrong" }))).code).toBe("provider_denied");
  expect((await failure(value("db", anywhere, { role_id: "r", secret_id: "wrong" }))).code).toBe("provider_denied");
  expect((await failure(value("db", anywhere, { user: "u" }))).code).toBe("invalid_value");
});

test("runs on Vault's and NoETL's variables, and follows a token file that changes", async () => {
  await using fake = await startFakeVault({ kv: 2 }, testCertificate());
  fake.put("kv/db", { password: "p" });
  const directory = scratch({ token: "stale", "ca.pem": testCertificate().cert });
  const env = {
    VAULT_ADDR: `${fake.url}/`,
    VAULT_NAMESPACE: "team",
    NOETL_VAULT_KV_MOUNT: "kv",
    NOETL_VAULT_TOKEN_FILE: join(directory, "token"),
    NOETL_VAULT_CA_FILE: join(directory, "ca.pem"),
  };
  const { value } = providerFor("vault", undefined, { env });
  expect((await failure(value("db"))).code).toBe("provider_denied");
  writeFileSync(env.NOETL_VAULT_TOKEN_FILE, `\uFEFF${FAKE_TOKEN}\r\n`);
  expect(await value("db")).toBe("p");
  expect(fake.requests.at(-1)?.headers["x-vault-namespace"]).toBe("team");
});

test("VAULT_SKIP_VERIFY does not turn certificate checks off", async ({ onTestFinished }) => {
  await using fake = await startFakeVault({ secret: 2 }, testCertificate());
  vi.stubEnv("VAULT_SKIP_VERIFY", "false");
  onTestFinished(() => void vi.unstubAllEnvs());
  expect((await failure(providerFor("vault", fake.settings).read("db"))).message).toContain("TLS");
});

describe("a token", () => {
  /** Moves the monotonic clock on by hand. */
  function clock() {
    vi.useFakeTimers({ toFake: ["performance"] });
    onTestFinished(() => void vi.useRealTimers());
    return (seconds: number) => vi.advanceTimersByTime(seconds * 1_000);
  }

  test("from a login is renewed, shared by regions and reloads, and replaced at its maximum", async () => {
    const pass = clock();
    await using fake = await startFakeVault();
    fake.put("secret/db", { password: "p" });
    const settings = { address: fake.url, approle: { role_id: "renewed", secret_id: "s" }, regions: { eu: {} } };
    const { value } = providerFor("vault", settings);
    await Promise.all([value("db"), value("db", home("eu")), providerFor("vault", settings).value("db")]);
    pass(2_000);
    await Promise.all([value("db"), value("db", home("eu"))]);
    expect(fake.logins).toMatchObject({ count: 1, renewals: 1 });

    fake.logins.seconds = 1_000;
    pass(2_000);
    await value("db");
    expect(fake.logins).toMatchObject({ count: 1, renewals: 2 });
    pass(800);
    expect(await value("db")).toBe("p");
    expect(fake.logins).toMatchObject({ count: 2, renewals: 2 });
  });

  test("that keyward was given is renewed while nothing is read, and only when due", async () => {
    const pass = clock();
    await using fake = await startFakeVault();
    fake.put("secret/db", { password: "p" });
    const backends = backendsFor({ vault: fake.settings });
    await backends.get("vault").locate("db", anywhere).read();
    const renewals = [];
    for (const seconds of [0, 1_700, 200]) {
      pass(seconds);
      await backends.keepAlive();
      renewals.push(fake.logins.renewals);
    }
    expect(renewals).toEqual([1, 1, 2]);
  });
});

test("finds a mount that Vault reports under the namespace", async () => {
  await using fake = await startFakeVault({ "team/secret": 2 });
  fake.put("team/secret/db", { password: "p" });
  fake.intercept(() => ({ data: { path: "admin/team/secret/", type: "kv", options: { version: "2" } } }), 1);
  expect(await providerFor("vault", { ...fake.settings, namespace: "admin" }).value("team/secret/db")).toBe("p");
});

test.each([
  ["a static role", "database", (): object => ({ data: { ttl: 600 } }), 600],
  ["a static role that is due", "database", () => ({ data: { ttl: 0 } }), 1],
  ["a Google token", "gcp", () => ({ data: { token_ttl: 700, expires_at_seconds: Date.now() / 1000 + 600 } }), 600],
  ["a static AWS role", "aws", () => ({ data: { expiration: new Date(Date.now() + 600_000) } }), 600],
  [
    "a plug-in with no lease id",
    "custom",
    () => ({ lease_duration: 600, data: { expired_at: "0001-01-01T00:00:00Z" } }),
    600,
  ],
  ["KV v1 with a `ttl`", "kv", () => ({ lease_duration: 600, data: { ttl: "10m" } }), 600],
])("honours the lifetime of %s", async (_, type, reply, seconds) => {
  await using fake = await startFakeVault();
  vi.useFakeTimers({ toFake: ["Date"], now: 1_800_000_000_000 });
  onTestFinished(() => void vi.useRealTimers());
  fake.intercept(({ url }) => (url.includes("/mounts/") ? { data: { path: "m/", type } } : reply()));
  expect((await providerFor("vault", fake.settings).locate("m/role").read()).expiresAt).toBe(
    Date.now() + seconds * 1_000,
  );
});
