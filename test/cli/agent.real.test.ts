import { chownSync } from "node:fs";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../scripts/free-port.mjs";
import { admin, client, serve } from "../api/support.js";
import { spawnKeyward } from "../support/command.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { startService } from "../support/service.js";
import { startVault } from "../support/vault.js";

const NOBODY = 65534;

test("pgbouncer takes a password that was rotated in Vault, and no longer the old one", async () => {
  const [vault, postgres, port] = await Promise.all([startVault(), startPostgres(), freePort()]);
  onTestFinished(() => Promise.all([vault.stop(), postgres.stop()]).then(() => undefined));
  await postgres.query("CREATE ROLE orders LOGIN");
  async function rotate(password: string) {
    await postgres.query(`ALTER ROLE orders PASSWORD '${password}'`);
    await vault.put("orders", { user: "orders", password });
  }
  await rotate("first-password");
  const server = await serve({
    providers: { vault: vault.settings },
    keychain: [{ name: "orders_db", provider: "vault", ref: "secret/orders", ttl_seconds: 1 }],
    clients: [admin, client("pooler", { allow: ["orders_db"] })],
  });

  const cwd = scratch({
    "users.j2": `"{{ keychain.orders_db.user }}" "{{ keychain.orders_db.password | replace('"', '""') }}"\n`,
    "pgbouncer.ini": `[databases]
postgres = host=127.0.0.1 port=${postgres.login.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pidfile = pid
server_lifetime = 0
`,
  });
  // pgbouncer refuses to run as root, and only their owner can read the agent's files.
  const as = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (as.uid) chownSync(cwd, NOBODY, NOBODY);
  const handOver = as.uid ? ["--on-change", `chown ${NOBODY} users.txt`] : [];
  const flags = ["--template", "users.j2:users.txt", "--pid-file", "pid", "--interval", "1h", ...handOver];
  const agent = spawnKeyward(["agent", ...flags], { cwd, env: { KEYWARD_URL: server.url, KEYWARD_TOKEN: "pooler" } });
  await agent.printed(/no signal was sent/);

  async function logsIn(password: string) {
    const connection = new pg.Client({ host: "127.0.0.1", port, user: "orders", password, database: "postgres" });
    try {
      await connection.connect();
      return (await connection.query("SELECT current_user")).rows[0].current_user === "orders";
    } catch {
      return false;
    } finally {
      await connection.end();
    }
  }
  const pooler = await startService("pgbouncer", ["pgbouncer.ini"], {
    cwd,
    ...as,
    ready: () => logsIn("first-password"),
  });
  onTestFinished(pooler.stop);

  const next = 'second "password"';
  await rotate(next);
  // Another client's read is how the server comes to see the rotation.
  const seen = async () => (await server.resolve("admin", { name: "orders_db" })).body.data.password;
  await expect.poll(seen, { timeout: 30_000 }).toBe(next);
  await expect.poll(() => logsIn(next), { timeout: 30_000 }).toBe(true);
  expect(await logsIn("first-password")).toBe(false);
});
