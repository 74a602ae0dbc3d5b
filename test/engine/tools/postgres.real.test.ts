import { chownSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../../scripts/free-port.mjs";
import { type JsonObject, exactNumber } from "../../../src/core/json.js";
import { startPostgres } from "../../support/postgres.js";
import { makeCertificate } from "../../support/tls.js";
import { CANARY, afterWaitingForRoom, toolContract } from "./contract.js";
import { type Bench, credential, startTools } from "./harness.js";

let server: Awaited<ReturnType<typeof startPostgres>>;

beforeAll(async () => {
  server = await startPostgres();
  await server.query(`CREATE ROLE app LOGIN CREATEDB PASSWORD '${CANARY}'; GRANT ALL ON SCHEMA public TO app`);
});
afterAll(() => server.stop());

const login = (more: JsonObject = {}) => ({
  auth: credential("postgres", { ...server.login, user: "app", password: CANARY, ...more }),
});
const sessions = async (where: string) =>
  (await server.query(`SELECT FROM pg_stat_activity WHERE usename = 'app' AND ${where}`)).length;

function connect(bench?: Bench) {
  const tools = startTools(bench);
  const sql = (command: string, fields: JsonObject = {}, credentials = login()) =>
    tools.run("postgres", { command, ...fields }, { credentials });
  return { ...tools, sql };
}

toolContract({
  kind: "postgres",
  dials: true,
  works: (password) => ({
    fields: { query: "SELECT current_user AS name" },
    credentials: login({ password }),
    data: { rows: [{ name: "app" }], row_count: 1 },
  }),
  hangs: () => ({
    fields: { query: "SELECT pg_sleep(200)" },
    credentials: login(),
    isRunning: async () => (await sessions("wait_event = 'PgSleep'")) > 0,
  }),
  async failures() {
    const raising = (state: string, kind: string, retryable: boolean) => ({
      fields: { command: `DO $$ BEGIN RAISE SQLSTATE '${state}'; END $$` },
      credentials: login(),
      hard: true,
      error: { kind, retryable, code: `PG_${state}` },
    });
    const connecting = (more: JsonObject, code: string) => ({
      fields: { query: "SELECT 1" },
      credentials: login(more),
      hard: true,
      error: { code },
    });
    return [
      raising("40P01", "db_deadlock", true),
      raising("57014", "db_timeout", true),
      raising("08006", "db_connection", true),
      raising("23505", "db_constraint", false),
      raising("42601", "unknown", false),
      connecting({ user: "nobody" }, "PG_28P01"),
      connecting({ port: await freePort() }, "CONN_REFUSED"),
      connecting({ host: "/var/empty" }, "CONFIG"),
      connecting({ sslmode: "require" }, "CONFIG"),
    ];
  },
});

describe("postgres", () => {
  test("statements run one by one in autocommit, and the first error stops the rest", async () => {
    const { sql } = connect();
    const done = await sql("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2); CREATE DATABASE d; SELECT n FROM t");
    expect(done.data).toMatchObject({ statement_count: 4, columns: ["n"], rows: [{ n: 1 }, { n: 2 }], row_count: 2 });
    expect(done.data.command_1).toMatchObject({ affected_rows: 2, rows: [] });

    const failed = await sql("INSERT INTO t VALUES (3); SELECT 1/0; INSERT INTO t VALUES (4)");
    expect(failed).toMatchObject({
      error: { message: expect.stringMatching(/^Statement 2 of 3/) },
      facts: { pg: { sqlstate: "22012" } },
    });
    expect((await sql("SELECT max(n) FROM t", { as_objects: false })).data.rows).toEqual([[3]]);
  });

  test("values keep their types and digits", async () => {
    const { data } = await connect().sql(`SET TimeZone = 'UTC';
      SELECT count(*) AS n, 9007199254740993 AS big, 1.50 AS price, 100.0 AS round, 0.00000001 AS tiny,
      0.12345678901234567890123 AS fine, 'NaN'::float8 AS nan, '2024-02-29'::date AS d, '\\x00ff'::bytea AS b,
      '2024-02-29 01:02:03.456789+02'::timestamptz AS t, '{"id": 9007199254740993}'::jsonb AS j,
      '{{1,NULL},{9007199254740993,4}}'::bigint[] AS grid, ARRAY['a,"b', NULL] AS words, true AS "__proto__"`);
    expect(data.rows).toEqual([
      {
        ...{
          n: 1,
          big: 9007199254740993n,
          price: exactNumber("1.50"),
          round: exactNumber("100.0"),
          tiny: exactNumber("0.00000001"),
          fine: "0.12345678901234567890123",
        },
        ...{ nan: "NaN", d: "2024-02-29", b: "AP8=", t: "2024-02-28T23:02:03.456789+00:00" },
        ...{
          j: { id: 9007199254740993n },
          grid: [
            [1, null],
            [9007199254740993n, 4],
          ],
          words: ['a,"b', null],
        },
        ["__proto__"]: true,
      },
    ]);
  });

  test("parameters stay data, and a list is JSON unless it is used as an array", async () => {
    const { sql } = connect();
    const params = ["'; DROP TABLE t; --", [1, { id: 9007199254740993n }], [2, 3], 9007199254740993n, null];
    const query = "SELECT $1 AS a, $2::jsonb AS b, 3 = ANY($3) AS c, $4::bigint AS d, $5::int AS e";
    expect((await sql(query, { params })).data.rows).toEqual([
      { a: params[0], b: params[1], c: true, d: params[3], e: null },
    ]);
    expect((await sql("SELECT $1; SELECT 2", { params: [1] })).error.code).toBe("CONFIG");
  });

  test("a session is reset between calls, and belongs to one execution", async () => {
    const { sql, workspace } = connect();
    const pid = "SELECT pg_backend_pid() AS pid, current_setting('search_path') AS path";
    const [first] = (await sql(`CREATE TEMP TABLE mine (n int); ${pid}`, { schema: "sales" })).data.rows;
    expect(first.path).toBe("sales");
    expect((await sql(pid)).data.rows).toEqual([{ pid: first.pid, path: '"$user", public' }]);
    expect((await connect({ executionId: "2" }).sql(pid)).data.rows[0].pid).not.toBe(first.pid);
    expect((await sql("SELECT FROM mine")).error.code).toBe("PG_42P01");
    expect((await sql("BEGIN; SELECT 1")).error.code).toBe("OPEN_TRANSACTION");

    const [last] = (await sql(pid)).data.rows;
    await workspace.close({ finished: true });
    await expect.poll(() => sessions(`pid = ${last.pid}`), { timeout: 30_000 }).toBe(0);
  });

  test("the time that a result waits for room is no part of its `timeout`", async () => {
    const command = "SELECT repeat('x', 1000000) AS text";
    const { error, data } = await afterWaitingForRoom("postgres", { command }, { credentials: login() });
    expect(error ?? data.rows[0].text).toHaveLength(1_000_000);
  });

  test("calls past the pool's size wait their turn, and a result past the limit is an error", async () => {
    const { sql } = connect({ settings: { tool_limits: { connections: 2, response_bytes: 100_000 } } });
    const outcomes = await Promise.all(Array.from({ length: 8 }, () => sql("SELECT pg_backend_pid() AS pid")));
    expect(new Set(outcomes.map(({ data }) => data.rows[0].pid)).size).toBe(2);
    expect((await sql("SELECT generate_series(1, 1000000000)")).error.code).toBe("too_large");
    expect((await sql("SELECT 1")).status).toBe("success");
  });

  test.each<JsonObject>([
    { host: "localhost" },
    { port: 1 },
    { connection_string: "postgres://localhost/x" },
    { dsn: "host=localhost" },
  ])("the playbook cannot send a credential to another server with %j", async (fields) => {
    const outcome = await connect().sql("SELECT 1", fields);
    expect(outcome).toMatchObject({ error: { code: "destination_forbidden" }, admitted: [] });
  });

  test("a password with special characters works by key and in both kinds of connection string", async () => {
    const password = "p@ss/w'rd #7%";
    const { host, port } = server.login;
    await server.query(`CREATE ROLE odd LOGIN PASSWORD $$${password}$$`);
    const { sql } = connect();
    for (const value of [
      { db_host: host, db_port: `${port}`, db_user: "odd", db_password: password },
      `postgresql://odd:${encodeURIComponent(password)}@${host}:${port}/postgres?sslmode=disable`,
      { dsn: `host=${host} port=${port} user=odd password='${password.replace("'", "\\'")}'` },
    ]) {
      const outcome = await sql("SELECT current_user AS name", {}, { auth: credential("postgres", value) });
      expect(outcome).toMatchObject({ data: { rows: [{ name: "odd" }] }, concealed: [password] });
    }
  });

  test("`connection` is a connection string, and not a credential's name", async () => {
    const { run } = startTools();
    expect((await run("postgres", { connection: server.url(), query: "SELECT 1" })).status).toBe("success");
    expect((await run("postgres", { connection: "orders_db", query: "SELECT 1" })).error.hint).toContain("`auth`");
  });

  test("keyward's own PGPASSWORD is never offered", async ({ onTestFinished }) => {
    process.env.PGPASSWORD = CANARY;
    onTestFinished(() => void delete process.env.PGPASSWORD);
    const { host, port } = server.login;
    const outcome = await startTools().run("postgres", { host, port, user: "app", query: "SELECT 1" });
    expect(outcome.error).toMatchObject({ code: "CONFIG", message: expect.stringContaining("password") });
  });

  test("a name is judged by the address that it resolves to", async () => {
    const { sql } = connect({ settings: { network: { deny: ["127.0.0.0/8", "::1"] } } });
    expect((await sql("SELECT 1", {}, login({ host: "localhost" }))).error.code).toBe("destination_forbidden");
  });

  test("TLS is used when offered, and verified as `sslmode` says", async () => {
    const { key, cert } = makeCertificate("db", "DNS:localhost");
    const [{ data_directory: data }] = await server.query("SHOW data_directory");
    const { uid, gid } = statSync(data);
    for (const [name, pem] of [
      ["server.key", key],
      ["server.crt", cert],
    ] as const) {
      writeFileSync(join(data, name), pem, { mode: 0o600 });
      chownSync(join(data, name), uid, gid);
    }
    await server.query("ALTER SYSTEM SET ssl = on");
    await server.restart();

    const { sql } = connect();
    const encrypted = async (more: JsonObject, fields: JsonObject = {}) => {
      const { data, error } = await sql(
        "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        fields,
        login(more),
      );
      return error?.code ?? data.rows[0].ssl;
    };
    expect(await encrypted({})).toBe(true);
    expect(await encrypted({ sslmode: "disable" })).toBe(false);
    expect(await encrypted({ sslmode: "require" }, { sslmode: "disable" })).toBe(true);
    expect(await encrypted({ sslmode: "verify-full", host: "localhost" })).toBe("CONN_ERROR");
    expect(await encrypted({ ssl_ca: cert, host: "localhost" })).toBe(true);
    expect(await encrypted({ ssl_ca: cert })).toBe("CONN_ERROR");
    expect(await encrypted({ ssl_ca: cert, sslmode: "verify-ca" })).toBe(true);

    // This spelling of our own server's address stands for another machine.
    const remote = { host: "127.1" };
    const bound = async (more: JsonObject, fields: JsonObject = {}) => {
      const auth = { ...login({ ...remote, ...more }).auth, destinations: [[`127.1:${server.login.port}`]] };
      return (await sql("SELECT 1", fields, { auth })).error?.code;
    };
    expect(await encrypted(remote, { sslmode: "disable" })).toBe(true);
    expect(await bound({})).toBe("CONN_ERROR");
    expect(await bound({}, { sslmode: "require" })).toBe("CONN_ERROR");
    expect(await bound({}, { sslmode: "verify-ca", ssl_ca: cert })).toBe("CONFIG");
    expect(await bound({ sslmode: "require" })).toBeUndefined();
    expect(await bound({ sslmode: "verify-ca", ssl_ca: cert })).toBeUndefined();
    expect(await bound({ host: "127.0.0.1" })).toBeUndefined();
    expect(await encrypted({ sslmode: "verify-ca" }, { ssl_ca: cert })).toBe("CONFIG");

    writeFileSync(join(data, "pg_hba.conf"), "host all all all password");
    await server.restart();
    expect(await encrypted(remote)).toBe("CONFIG");
    expect(await encrypted(remote, { sslmode: "require" })).toBe("CONFIG");
    expect(await encrypted({ ...remote, sslmode: "require" })).toBe(true);
    expect(await encrypted({})).toBe(true);
  });
});
