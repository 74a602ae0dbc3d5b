import { execFileSync } from "node:child_process";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { freePort } from "../../scripts/free-port.mjs";
import { findProgram, startService } from "./service.js";

const NOBODY = 65534;

/**
 * A real PostgreSQL on loopback that asks for a password. Unless `durable`, it never flushes to disk: after a crash it
 * would flush thousands of files, which on a slow disk outlasts the store's timeout. `restart` loses no commit either way.
 */
export async function startPostgres({ durable = false } = {}) {
  const directory = mkdtempSync(join(tmpdir(), "keyward-postgres-"));
  const port = await freePort();
  const login = { host: "127.0.0.1", port, user: "postgres", password: "superuser-pw-4417", database: "postgres" };
  // PostgreSQL refuses to run as root.
  const as = { cwd: directory, ...(process.getuid?.() === 0 && { uid: NOBODY, gid: NOBODY }) };
  if (as.uid) chownSync(directory, NOBODY, NOBODY);
  writeFileSync(join(directory, "password"), login.password);
  const initdb = "-D data -U postgres -A scram-sha-256 -E UTF8 --no-locale --no-sync --pwfile=password";
  execFileSync(findProgram("initdb"), initdb.split(" "), as);

  async function query(sql: string, params?: unknown[], database = login.database) {
    const client = new pg.Client({ ...login, database });
    await client.connect();
    try {
      return (await client.query(sql, params)).rows;
    } finally {
      await client.end();
    }
  }

  const args = ["-D", "data", "-p", `${port}`, "-h", login.host, "-k", "", "-c", "max_connections=200"];
  if (!durable) args.push("-c", "fsync=off");
  const ready = () => query("SELECT 1").then(() => true);
  const start = () => startService("postgres", args, { ...as, ready, stopWith: "SIGQUIT" });
  let service = await start();
  return {
    login,
    url: (database = login.database) => `postgres://${login.user}:${login.password}@${login.host}:${port}/${database}`,
    query,
    /** Ends the server without a checkpoint, as a crash would, and starts it again. */
    async restart() {
      await service.stop();
      service = await start();
    },
    async stop() {
      await service.stop();
      rmSync(directory, { recursive: true, force: true });
    },
  };
}
