import { once } from "node:events";
import { chownSync, rmSync, statSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { Secret } from "../../src/core/secret.js";
import { copyStore } from "../../src/store/copy.js";
import { increment } from "../../src/store/counters.js";
import { openDatabase } from "../../src/store/index.js";
import { appendMany, denial, read, testLog } from "../audit/support.js";
import { keyward, keywardJson } from "../support/command.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { makeCertificate } from "../support/tls.js";
import { storeContract } from "./contract.js";
import { credential, newMasterKey, startBusy, testStore } from "./support.js";

const HELLO = `
apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: hello, path: hello }
workflow:
  - step: start
    tool: { kind: shell, command: echo greeting-4417 }
`;

let server: Awaited<ReturnType<typeof startPostgres>>;
let databases = 0;
beforeAll(async () => void (server = await startPostgres()));
afterAll(() => server.stop());

async function emptyStore() {
  await server.query(`CREATE DATABASE store_${++databases}`);
  return { postgres: new Secret(server.url(`store_${databases}`)) };
}

describe("PostgreSQL", () => storeContract(emptyStore));

test("each replica writes a chain of its own, and one report covers all", async () => {
  const options = { ...(await emptyStore()), masterKey: newMasterKey() };
  const replicas = await Promise.all([1, 2, 3].map(() => testLog(options)));
  for (const { audit } of [...replicas, ...replicas]) await audit.append(denial());
  const { audit } = replicas[0];
  expect((await audit.evidence.verify()).chains.map(({ count }) => count)).toEqual([2, 2, 2]);
  expect((await audit.report({})).denials).toMatchObject([{ count: 6 }]);
});

test("a restart of the server under load loses no acknowledged record", async () => {
  const options = { ...(await emptyStore()), directory: scratch() };
  const replicas = await Promise.all([1, 2].map(() => startBusy("append", options.directory, options.postgres)));
  await server.restart();
  for (const replica of replicas) {
    const before = replica.reported().length;
    await vi.waitFor(() => expect(replica.reported().length).toBeGreaterThan(before + 100), 30_000);
  }
  const acknowledged = (await Promise.all(replicas.map((replica) => replica.kill()))).flat();
  const { audit } = await testLog(options);
  const stored: string[] = [];
  for await (const { request_id } of audit.records({})) stored.push(request_id);
  const distinct = new Set(stored);
  expect(acknowledged.filter((id) => !distinct.has(id))).toEqual([]);
  expect(stored).toHaveLength(distinct.size);
  expect(await audit.evidence.verify()).toMatchObject({ ok: true });
});

test.each(["before", "after"])("a connection that dies just %s COMMIT arrives commits once", async (moment) => {
  let cuts = 0;
  const relay = createServer((near) => {
    const far = connect(server.login.port, server.login.host).on("error", () => near.destroy());
    far.pipe(near).on("error", () => far.destroy());
    near
      .on("close", () => far.end())
      .on("data", (bytes) => {
        const cut = cuts > 0 && bytes.includes("COMMIT\0");
        if (!cut || moment === "after") far.write(bytes);
        if (!cut) return;
        cuts--;
        near.destroy();
      });
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  onTestFinished(() => void relay.close());
  const url = new URL((await emptyStore()).postgres.revealText());
  url.port = String((relay.address() as AddressInfo).port);
  const { database } = await testStore({ postgres: new Secret(url.href), timeout: 30_000 });
  cuts = 2;
  expect(await database.commit([increment("once")])).toEqual([1]);
  expect([cuts, await database.query("SELECT value FROM counters")]).toEqual([0, [{ value: 1 }]]);
});

test("a held lock fails appends at the deadline, and service returns when it is let go", async () => {
  const options = await emptyStore();
  const { audit } = await testLog({ ...options, timeout: 1_000 });
  await audit.append(read());
  const other = new pg.Client(options.postgres.revealText());
  await other.connect();
  await other.query("BEGIN; LOCK TABLE audit_records");
  await expect(audit.append(read())).rejects.toMatchObject({ code: "audit_unavailable" });
  await other.end();
  await audit.ready();
  expect(await audit.evidence.verify()).toMatchObject({ ok: true, count: 2 });
});

test("commits are flushed even where the database is set not to", async () => {
  const options = await emptyStore();
  await server.query(`ALTER DATABASE store_${databases} SET synchronous_commit = off`);
  const { database } = await testStore(options);
  await database.commit([{ sql: "INSERT INTO counters VALUES (current_setting('synchronous_commit'), 1)" }]);
  expect(await database.query("SELECT name FROM counters")).toEqual([{ name: "on" }]);
});

test("a wrong password or URL gets a coded error that shows neither", async () => {
  const open = (url: string) => testStore({ postgres: new Secret(url), timeout: 1_000 }).catch((error) => error);
  const refused = await open(server.url().replace(server.login.password, "wrong-canary"));
  expect(refused).toMatchObject({
    code: "store_unavailable",
    message: expect.stringContaining("refuses the user or password"),
  });
  for (const url of ["host=db password=wrong-canary", "postgres://user:wrong-canary@127.0.0.1:port/db"]) {
    expect(await open(url)).toMatchObject({ code: "invalid_config", message: expect.not.stringContaining("canary") });
  }
});

test("a store on another machine needs TLS, unless its URL says otherwise", async () => {
  // This spelling of our own server's address stands for another machine.
  const url = server.url().replace("127.0.0.1", "127.1");
  const open = (query: string) => testStore({ postgres: new Secret(url + query), timeout: 1_000 });
  await expect(open("")).rejects.toMatchObject({
    message: expect.stringContaining("offers no TLS"),
    hint: expect.stringContaining("sslmode=disable"),
  });
  await expect(open("?sslrootcert=absent.pem")).rejects.toMatchObject({
    code: "invalid_config",
    hint: expect.stringContaining("sslrootcert"),
  });
  expect(await (await open("?sslmode=disable")).credentials.list()).toEqual([]);
});

test("a store on another machine is verified, by name, under the authority that its URL gives", async () => {
  const own = await startPostgres();
  onTestFinished(() => own.stop());
  const { key, cert } = makeCertificate("db", "DNS:127.1");
  const [{ data_directory: data }] = await own.query("SHOW data_directory");
  const { uid, gid } = statSync(data);
  for (const [name, pem] of Object.entries({ "server.key": key, "server.crt": cert })) {
    writeFileSync(`${data}/${name}`, pem, { mode: 0o600 });
    chownSync(`${data}/${name}`, uid, gid);
  }
  await own.query("ALTER SYSTEM SET ssl = on");
  await own.restart();

  const trusting = `?sslrootcert=${scratch({ "ca.pem": cert })}/ca.pem`;
  const open = (host: string, query: string) =>
    testStore({ postgres: new Secret(own.url().replace("127.0.0.1", host) + query), timeout: 1_000 });
  await expect(open("127.1", "")).rejects.toThrow("its certificate cannot be verified");
  await expect(open("127.0.1", trusting)).rejects.toThrow("ALTNAME");
  const { database } = await open("127.1", trusting);
  expect(await database.query("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")).toEqual([{ ssl: true }]);
});

test("a copied SQLite store keeps every row, opens its credentials and goes on with its chain", async () => {
  const masterKey = newMasterKey();
  const copyTo = `${scratch()}/checkpoints.jsonl`;
  const source = await testLog({ masterKey, copyTo });
  await source.store.credentials.set(credential("db"));
  await appendMany(source.audit, 4_500);
  await source.audit.close();
  const options = { ...(await emptyStore()), directory: scratch(), masterKey, copyTo };
  const target = await openDatabase(options);
  const counts = await copyStore(source.store.database, target).finally(() => target.close());
  expect(counts).toMatchObject({ credentials: 1, audit_records: 4_500, audit_checkpoints: 1 });

  const { store, audit } = await testLog(options);
  expect(await store.database.tables()).toEqual(await source.store.database.tables());
  expect((await store.credentials.get("db"))?.data.revealText()).toContain("db-canary");
  const directory = scratch();
  await audit.evidence.export({ directory, filter: {}, client: "operator" });
  const publicKeys = (await source.audit.evidence.chains()).map(({ public_key }) => public_key);
  expect(await verifyExport(directory, { publicKeys })).toMatchObject({ ok: true, chains: [{ count: 4_501 }] });
});

test("`store copy` moves a store whose credentials and evidence then work from PostgreSQL", async () => {
  const cwd = scratch({ "postgres.yaml": "store: { postgres: { env: DATABASE_URL } }", "hello.yaml": HELLO });
  const { execution_id } = (await keywardJson(["run", "hello.yaml"], { cwd })).json;
  await keyward(["credential", "set", "db", "--type", "postgres"], { cwd, input: '{"password":"db-canary"}' });
  const moved = {
    cwd,
    env: { KEYWARD_CONFIG: "postgres.yaml", DATABASE_URL: (await emptyStore()).postgres.revealText() },
  };
  expect((await keywardJson(["store", "copy"], moved)).json).toMatchObject({ credentials: 1 });
  rmSync(`${cwd}/.keyward/keyward.db`);
  expect((await keyward(["resolve", "db", "--reveal"], moved)).stdout).toContain("db-canary");
  expect((await keyward(["executions", "show", execution_id, "--json"], moved)).stdout).toContain("greeting-4417");
  expect((await keywardJson(["run", "hello.yaml"], moved)).json).toMatchObject({ status: "COMPLETED" });
  expect((await keywardJson(["audit", "verify"], moved)).json).toMatchObject({ ok: true });
});
