import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { Reading } from "../../src/providers/backend.js";
import { startPostgres } from "../support/postgres.js";
import { startVault } from "../support/vault.js";
import { failure, providerFor, revealed } from "./support.js";

let vault: Awaited<ReturnType<typeof startVault>>;
let postgres: Awaited<ReturnType<typeof startPostgres>>;

beforeAll(async () => {
  [vault, postgres] = await Promise.all([startVault(), startPostgres()]);
  await vault.call("sys/auth/approle", { type: "approle" });
  await vault.call("sys/mounts/team/kv", { type: "kv", options: { version: "2" } });
  await vault.call("sys/mounts/old", { type: "kv" });
  await vault.call("sys/mounts/database", { type: "database" });
  const connection_url = `${postgres.url()}?sslmode=disable`;
  await vault.call("database/config/pg", {
    plugin_name: "postgresql-database-plugin",
    allowed_roles: "*",
    connection_url,
  });
});
afterAll(() => Promise.all([vault?.stop(), postgres?.stop()]));

async function databaseRole(name: string, default_ttl: string, max_ttl: string) {
  const creation_statements = `CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'`;
  await vault.call(`database/roles/${name}`, { db_name: "pg", creation_statements, default_ttl, max_ttl });
  return `database/creds/${name}`;
}

async function appRole(name: string, readable: string[], options: object = {}) {
  const role = `auth/approle/role/${name}`;
  await vault.call(role, { token_policies: [await vault.policy(name, readable)], ...options });
  const { role_id } = (await vault.call(`${role}/role-id`)).data;
  const { secret_id } = (await vault.call(`${role}/secret-id`, {})).data;
  return providerFor("vault", { address: vault.address, approle: { role_id, secret_id } });
}

async function logIn({ content }: Reading) {
  const { username, password } = revealed(content);
  const client = new pg.Client({ ...postgres.login, user: username, password });
  await client.connect();
  return (await client.query("SELECT current_user").finally(() => client.end())).rows[0].current_user;
}

test("a token with only a read policy finds KV v1 and a mount with a slash", async () => {
  await vault.call("old/db", { data: "a field", password: "one" });
  await vault.call("team/kv/data/app/data/db", { data: { password: "two" } });
  const token = await vault.tokenFor(["old/db", "team/kv/data/app/*"], { no_default_policy: true });
  const { value } = providerFor("vault", { ...vault.settings, token });
  expect([await value("old/db#data"), await value("team/kv/app/data/db")]).toEqual(["a field", "two"]);
  expect((await failure(value("team/kv/data/app/data/db"))).code).toBe("provider_denied");
  const mistaken = providerFor("vault", { ...vault.settings, mounts: { old: 2 } });
  expect((await failure(mistaken.read("old/db"))).message).toContain("`old` is KV v1");
});

test("a long number arrives as Vault sends it: whole from KV v1, rounded by KV v2", async () => {
  const digits = "12345678901234567890123";
  await vault.call("old/long", `{"id":${digits}}`);
  await vault.call("secret/data/long", `{"data":{"id":${digits}}}`);
  const { value } = providerFor("vault", vault.settings);
  expect(await value("old/long")).toBe(digits);
  const sent = await fetch(`${vault.address}/v1/secret/data/long`, { headers: { "x-vault-token": vault.token } });
  const rounded = await value("long");
  expect(await sent.text()).toContain(`"id":${rounded}}`);
  expect(rounded).not.toBe(digits);
});

test("a deleted version is absent, and says so", async () => {
  await vault.put("gone", { password: "p" });
  await vault.call("secret/data/gone", undefined, "DELETE");
  const error = await failure(providerFor("vault", vault.settings).read("gone"));
  expect(error).toMatchObject({ code: "secret_not_found", message: expect.stringContaining("deleted") });
});

test("an AppRole logs in again after its token is revoked", async () => {
  await vault.put("db", { password: "p" });
  const { value } = await appRole("reader", ["secret/data/db"]);
  expect(await value("db")).toBe("p");
  await vault.call("sys/leases/revoke-prefix/auth/approle/login", { sync: true });
  expect(await value("db")).toBe("p");
});

test("a database lease logs in to PostgreSQL past the first end of both the lease and its token", async () => {
  const path = await databaseRole("short", "6s", "1h");
  const { locate, backend } = await appRole("leaser", [path], { token_ttl: "6s", token_max_ttl: "1h" });
  const [user, password] = [locate(`${path}#username`), locate(`${path}#password`)];
  expect(user.cacheKey).toBe(password.cacheKey);

  const first = await user.read();
  let current = first.lease!;
  while (Date.now() < first.expiresAt! + 1_500) {
    await sleep(1_000);
    current = (await backend.renewLease(current))!;
  }
  expect(current.expiresAt).toBeGreaterThan(Date.now());
  expect(await logIn(first)).toBe(revealed(user.pick(first)));
});

test("a lease under a shorter token reports the token's end, and cannot be renewed past its maximum", async () => {
  const path = await databaseRole("long", "10m", "1h");
  const token = await vault.tokenFor([path], { ttl: "1m", renewable: false });
  const { backend, locate } = providerFor("vault", { ...vault.settings, token });
  const { lease, expiresAt } = await locate(path).read();
  expect(expiresAt).toBeLessThanOrEqual(Date.now() + 60_000);
  expect((await backend.renewLease(lease!))?.expiresAt).toBe(expiresAt);
});

test("a revoked lease is not renewed, and a new read makes a new user", async () => {
  const { backend, locate } = providerFor("vault", vault.settings);
  const location = locate(await databaseRole("revoked", "10m", "1h"));
  const first = await location.read();
  await vault.call("sys/leases/revoke-prefix/database/creds/revoked", { sync: true });
  expect(await backend.renewLease(first.lease!)).toBeUndefined();
  await expect(logIn(first)).rejects.toThrow("password authentication failed");
  expect(await logIn(await location.read())).not.toBe(revealed(first.content).username);
});
