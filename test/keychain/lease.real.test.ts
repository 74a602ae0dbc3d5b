import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { KeywardClient } from "../../src/client/index.js";
import { auditRecords, keywardJson, serve } from "../support/command.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { startVault } from "../support/vault.js";

test("two clients keep different logins through a reload and a kill, until one is revoked and the other removed", async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.stop);
  await using vault = await startVault();
  await postgres.query("CREATE TABLE orders AS SELECT 7 AS total");
  await vault.call("sys/mounts/database", { type: "database" });
  const connection = { plugin_name: "postgresql-database-plugin", connection_url: `${postgres.url()}?sslmode=disable` };
  await vault.call("database/config/main", { ...connection, allowed_roles: "app" });
  await vault.call("database/roles/app", {
    db_name: "main",
    creation_statements: `CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'; GRANT SELECT ON orders TO "{{name}}"`,
    default_ttl: "10s",
  });
  // Vault's default policy, which cannot revoke.
  const token = await vault.tokenFor(["database/creds/app"]);

  const map = { user: "database/creds/app#username", password: "database/creds/app#password" };
  const configFor = (names: string[]) =>
    JSON.stringify({
      store: { postgres: postgres.url() },
      master_key: Buffer.alloc(32, 7).toString("base64"),
      providers: { vault: { ...vault.settings, token } },
      keychain: [{ name: "db", provider: "vault", map }],
      clients: names.map((name) => ({ name, token: `${name}-token`, roles: ["resolve"], allow: ["db"] })),
    });
  const cwd = scratch({ "keyward.yaml": configFor(["acme", "zeta"]) });
  const [first, second] = await Promise.all([serve({ cwd }), serve({ cwd })]);
  const resolve = ({ url }: { url: string }, name: string) =>
    new KeywardClient({ url, token: `${name}-token` }).resolve<typeof map>("db");
  const psql = async ({ user, password }: typeof map) => {
    const url = Object.assign(new URL(postgres.url()), { username: user, password: "" });
    const env = { ...process.env, PGPASSWORD: password };
    return (await promisify(execFile)("psql", ["-XAtc", "SELECT current_user", url.href], { env })).stdout.trim();
  };

  const [acme, zeta] = [await resolve(first, "acme"), await resolve(first, "zeta")];
  expect(acme.data.user).not.toBe(zeta.data.user);
  first.child.kill("SIGHUP");
  await first.printed(/Reloaded/);
  expect((await resolve(first, "acme")).data).toEqual(acme.data);
  first.child.kill("SIGKILL");

  await sleep(zeta.expiresAt!.getTime() + 1_500 - Date.now());
  expect([await psql(acme.data), await psql(zeta.data)]).toEqual([acme.data.user, zeta.data.user]);
  expect((await resolve(second, "acme")).data).toEqual(acme.data);

  const session = new pg.Client({ ...postgres.login, ...acme.data });
  await session.connect();
  const readOrders = async () => (await session.query("SELECT total FROM orders")).rows;
  expect(await readOrders()).toEqual([{ total: 7 }]);
  const { json } = await keywardJson(["revoke", "--client", "acme"], { cwd });
  expect(json).toMatchObject({ complete: true, leases: [{ user: acme.data.user }] });
  await vi.waitFor(() => expect(readOrders()).rejects.toThrow("permission denied"), 20_000);
  await session.end();
  await vi.waitFor(() => expect(psql(acme.data)).rejects.toThrow("password authentication failed"), 20_000);
  expect(await psql(zeta.data)).toBe(zeta.data.user);
  const received = await auditRecords({ cwd }, "--ref", "vault:database/creds/app", "--secret-version", zeta.data.user);
  expect(received.map(({ client }) => client)).toEqual(["zeta"]);

  const revocation_statements = /```sql\n([^`]+)```/.exec(readFileSync("docs/leases.md", "utf8"))![1];
  await vault.call("database/roles/app", { db_name: "main", revocation_statements });
  const open = new pg.Client({ ...postgres.login, ...zeta.data }).on("error", () => undefined);
  await open.connect();
  const running = open.query("SELECT pg_sleep(600)").catch((error: Error) => error.message);
  await vault.call("sys/policies/acl/default", { policy: 'path "sys/leases/revoke" { capabilities = ["update"] }' });
  writeFileSync(join(cwd, "keyward.yaml"), configFor(["acme"]));
  second.child.kill("SIGHUP");
  await second.printed(/Reloaded/);
  await expect(psql(zeta.data)).rejects.toThrow("password authentication failed");
  expect(await running).toMatch(/terminating connection/);
});
