import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { KeywardError } from "../../../src/core/errors.js";
import type { JsonObject } from "../../../src/core/json.js";
import { keyward } from "../../support/command.js";
import { answer } from "../../support/fakes/server.js";
import { SNOWFLAKE_SAMPLE_RESULT, startSnowflake } from "../../support/fakes/snowflake.js";
import { startWarehouse } from "../../support/fakes/warehouse.js";
import { startHttp } from "../../support/http.js";
import { startPostgres } from "../../support/postgres.js";
import { scratch } from "../../support/scratch.js";
import { CANARY, toolContract } from "./contract.js";
import { type Bench, credential, memoryCheckpoint, startTools } from "./harness.js";

let server: Awaited<ReturnType<typeof startPostgres>>;
let tables: Awaited<ReturnType<typeof startWarehouse>>;
let snowflake: Awaited<ReturnType<typeof startSnowflake>>;

beforeAll(async () => {
  [server, tables] = await Promise.all([startPostgres(), startWarehouse()]);
  snowflake = await startSnowflake(CANARY, (sql, values) =>
    sql === "SAMPLES" ? SNOWFLAKE_SAMPLE_RESULT : tables.warehouse(sql, values),
  );
  await server.query(`CREATE ROLE app LOGIN SUPERUSER PASSWORD '${CANARY}'; CREATE TABLE sink (n int CHECK (n > 0))`);
  await tables.query("CREATE TABLE SINK (N INT)");
});
afterAll(() => Promise.all([server.stop(), snowflake.stop(), tables.stop()]));

const pg = (password = CANARY) => credential("postgres", { ...server.login, user: "app", password });
const sf = () => credential("snowflake", snowflake.login);
const column = async (sql: string) => (await server.query(sql)).map((row) => Object.values(row)[0]);
const isSleeping = async () => (await column("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")).length > 0;

function start(bench?: Bench) {
  const { run } = startTools(bench);
  const transfer = (source: JsonObject | string, target: JsonObject | string, more: JsonObject = {}) => {
    const fields = {
      source: typeof source === "string" ? { type: "postgres", query: source } : source,
      target: { type: "postgres", ...(typeof target === "string" ? { table: target } : target) },
    };
    return run("transfer", { ...fields, ...more }, { credentials: { first: pg(), second: sf() } });
  };
  return { run, transfer };
}

for (const [kind, type, target] of [
  ["transfer", "postgres", pg],
  ["snowflake_transfer", "snowflake", sf],
] as const) {
  const copying = (query: string, password?: string) => ({
    fields: {
      direction: "pg_to_sf",
      source: { type: "postgres", query },
      target: { type, table: "sink" },
      chunk_size: 2,
    },
    credentials: { "source.auth": pg(password), "target.auth": target() },
  });
  toolContract({
    kind,
    dials: true,
    works: (password) => ({
      ...copying("SELECT generate_series(1, 3) AS n", password),
      data: {
        direction: `postgres_to_${type}`,
        mode: "append",
        rows_transferred: 3,
        chunks_processed: 2,
        columns: ["n"],
      },
    }),
    hangs: () => ({
      ...copying("SELECT n FROM generate_series(1, 9) n WHERE n < 5 OR pg_sleep(200) IS NULL"),
      isRunning: isSleeping,
    }),
    failures: () => [
      {
        ...copying("SELECT 1 / (5 - n) + 1 AS n FROM generate_series(1, 5) n"),
        hard: true,
        error: { code: "PG_22012" },
      },
      { ...copying("SELECT 'many' AS n"), hard: true, error: { code: type === "postgres" ? "PG_22P02" : "SF_100038" } },
      { ...copying("SELECT 1 AS other"), hard: true, error: { code: "CONFIG" } },
      { ...copying("SELECT"), hard: true, error: { code: "CONFIG" } },
    ],
  });
}

describe("a transfer with PostgreSQL", () => {
  test.each<JsonObject>([{ table: "once" }, { query: "INSERT INTO once VALUES (%s)" }])(
    "appends once to %j, after a crash before or after its commit",
    async (target) => {
      await server.query("DROP TABLE IF EXISTS once; CREATE TABLE once (n int)");
      const checkpoint = memoryCheckpoint((count) => {
        if (count === 1) throw new KeywardError("internal", "A crash.");
      });
      const fields = {
        source: { type: "postgres", query: "SELECT generate_series(1, 2) AS n" },
        target: { type: "postgres", ...target },
      };
      const run = () => start().run("transfer", fields, { credentials: { pg: pg() }, checkpoint });
      expect((await run()).error.message).toBe("A crash.");
      const committed = await run();
      expect(committed.data).toMatchObject({ rows_transferred: 2, columns: ["n"] });
      expect((await run()).data).toEqual(committed.data);
      expect(await column("SELECT n FROM once")).toEqual([1, 2]);
    },
  );

  test("a connection that is lost at the commit of an append is not retryable", async () => {
    await server.query("CREATE TABLE lost (n int)");
    const checkpoint = {
      read: async () => undefined,
      save: async () =>
        void (await server.query(
          "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL",
        )),
    };
    const fields = {
      source: { type: "postgres", query: "SELECT 1 AS n" },
      target: { type: "postgres", table: "lost" },
    };
    const { error } = await start().run("transfer", fields, { credentials: { pg: pg() }, checkpoint });
    expect(error).toMatchObject({ code: "OUTCOME_UNKNOWN", retryable: false });
  });

  test("appends, upserts and replaces, and a failure at either end leaves the table as it was", async () => {
    const { transfer } = start({ settings: { tool_limits: { connections: 1 } } });
    await server.query("CREATE TABLE stock (id int PRIMARY KEY GENERATED ALWAYS AS IDENTITY, n varchar(2))");
    const after = async (mode: string, query: string) => {
      const { error } = await transfer(query, "public.Stock", { mode, chunk_size: 1 });
      return [error?.code ?? "ok", ...(await column("SELECT id || '=' || n FROM stock ORDER BY id"))].join(" ");
    };
    const rows = (values: string) => `SELECT * FROM (VALUES ${values}) AS v (id, n)`;
    expect(await after("append", rows("(1, 1), (2, 2)"))).toBe("ok 1=1 2=2");
    expect(await after("upsert", rows("(2, 3), (3, 4), (2, 5)"))).toBe("ok 1=1 2=5 3=4");
    for (const mode of ["append", "upsert", "replace"]) {
      expect(await after(mode, rows("(7, 7), (8, 800)"))).toBe("PG_22001 1=1 2=5 3=4");
      expect(await after(mode, "SELECT id, 1 / (9 - id) AS n FROM generate_series(5, 9) id")).toBe(
        "PG_22012 1=1 2=5 3=4",
      );
    }
    expect(await after("replace", rows("(7, 7), (7, 8)"))).toBe("PG_23505 1=1 2=5 3=4");
    expect(await after("append", "DELETE FROM stock RETURNING id, 800 AS n")).toBe("PG_25006 1=1 2=5 3=4");
    expect(await after("replace", "SELECT * FROM stock WHERE id > 1")).toBe("ok 2=5 3=4");
    expect(await after("replace", "SELECT * FROM stock WHERE false")).toBe("ok");
  });

  test("upserts by a named key, in which nulls differ, and writes through a view or a query", async () => {
    const { transfer } = start();
    await server.query("CREATE TABLE tags (tag text UNIQUE, n int); CREATE VIEW tag_view AS TABLE tags");
    const source = "VALUES ('a', 1), (NULL, 2), (NULL, 3), ('a', 4)";
    const mapping = { tag: "column1", n: "column2" };
    await transfer(source, { table: "tags", key: "tag", mapping }, { mode: "upsert" });
    await transfer("VALUES ('b', 5)", { table: "tag_view", mapping });
    await transfer("VALUES (6, 'c''')", { query: "INSERT INTO tags (n, tag) VALUES (%s, %s)" });
    expect(await column("SELECT concat(tag, n) FROM tags ORDER BY n")).toEqual(["2", "3", "a4", "b5", "c'6"]);
  });

  test("every value arrives as it was, directly and by way of DuckDB", async () => {
    const { transfer, run } = start();
    const odd = '"a""); DROP TABLE sink; --"';
    await server.query(`CREATE TABLE kinds AS SELECT 9007199254740993 AS big, 0.1234567890123456789012345 AS fine,
        0.1::float8 + 0.2 AS sum, '-Infinity'::float8 AS low, '\\x005c0aff'::bytea AS bytes, true AS yes,
        '{"n": 12345678901234567890.10}'::jsonb AS doc, 'null'::jsonb AS nothing, '{{1,NULL},{9007199254740993,4}}'::int8[] AS grid,
        ARRAY['a,"b', 'NULL', '\\', NULL] AS words, '2024-01-02 03:04:05.678901+05:30'::timestamptz AS seen,
        '2024-02-29'::date AS day, '1 mon 2 days 00:00:03.5'::interval AS span, E'\\t\\r\\n\\\\N\\\\.''é😀' AS ${odd}, '' AS empty;
      INSERT INTO kinds DEFAULT VALUES; CREATE TABLE ${odd} (LIKE kinds);
      ALTER ROLE app SET DateStyle = 'SQL, DMY'; ALTER ROLE app SET extra_float_digits = 0`);
    const text = (table: string) => column(`SELECT t::text FROM ${table} t ORDER BY big`);
    expect((await transfer("TABLE kinds", odd)).error).toBeUndefined();
    expect(await text(odd)).toEqual(await text("kinds"));

    await run("duckdb", {
      command:
        `CREATE TABLE kinds (big BIGINT, fine DECIMAL(26, 25), sum DOUBLE, low DOUBLE, bytes BLOB, yes BOOLEAN, doc JSON,
        nothing JSON, grid BIGINT[][], words TEXT[], seen TIMESTAMPTZ, day DATE, span INTERVAL, ${odd} TEXT, empty TEXT)`.replace(
          "nothing",
          '"nothing"',
        ),
    });
    expect((await transfer("TABLE kinds", { type: "duckdb", table: "kinds" })).error).toBeUndefined();
    expect((await transfer({ type: "duckdb", query: "FROM kinds" }, odd, { mode: "replace" })).error).toBeUndefined();
    expect(await text(odd)).toEqual(await text("kinds"));
  });

  test("Snowflake's values arrive exactly, from every partition", async () => {
    const { transfer, run } = start();
    await server.query(`CREATE TABLE samples (big int8, price numeric, fine numeric, low float8, yes bool, bytes bytea, day date,
      clock time, early timestamp, exact text, zoned timestamptz, list text[], "nothing" text); CREATE TABLE counted (n int)`);
    expect((await transfer({ type: "snowflake", query: "SAMPLES" }, "samples")).error).toBeUndefined();
    expect(
      await column(`SELECT t IS NOT DISTINCT FROM (9007199254740993, 100.50, 0.12345678901234567890123, '-Infinity', true, '\\x00ff',
        '1969-12-31', '23:01:59', '1969-12-31 23:59:58.75', '2021-01-28T22:09:37.123456789+00:00', '2021-03-19 17:06:59Z',
        '{9007199254740993,NULL,undefined}', NULL)::samples FROM samples t`),
    ).toEqual([true]);
    const fields = {
      direction: "sf_to_pg",
      source: { query: "SELECT range AS N FROM range(250)" },
      target: { table: "counted" },
    };
    await run("snowflake_transfer", fields, { credentials: { pg: pg(), sf: sf() } });
    expect(await column("SELECT count(DISTINCT n)::int FROM counted")).toEqual([250]);
  });

  test("a source that fails late leaves a Snowflake table as it was, and nothing beside it", async () => {
    await tables.query("CREATE TABLE KEPT AS SELECT 'before' AS PAD");
    const source = "SELECT repeat('x', 1000 + 1 / (1500 - n)) AS pad FROM generate_series(1, 1500) n";
    const { error } = await start().transfer(
      source,
      { type: "snowflake", table: "kept" },
      { mode: "replace", chunk_size: 100 },
    );
    expect(error.message).toMatch(/^At the source: division by zero/);
    expect(snowflake.submitted.at(-2).statement).toMatch(/^INSERT INTO "KEYWARD_TRANSFER/);
    expect(await tables.query("FROM KEPT")).toEqual([["before"]]);
    expect(await tables.query("SELECT name FROM (SHOW TABLES) WHERE name LIKE 'KEYWARD%'")).toEqual([]);
  });

  test("a target that fails stops the source's query, and a chunk is limited in size", async () => {
    const { transfer } = start({ settings: { tool_limits: { response_bytes: 100_000 } } });
    const slow = "SELECT -n AS n FROM generate_series(1, 2) n WHERE n < 2 OR pg_sleep(200) IS NULL";
    expect((await transfer(slow, "sink", { chunk_size: 1 })).error).toMatchObject({
      code: "PG_23514",
      kind: "db_constraint",
    });
    await expect.poll(isSleeping, { timeout: 30_000 }).toBe(false);
    const wide = "SELECT lpad('1', 1000, '0') AS n FROM generate_series(1, 500)";
    expect((await transfer(wide, "sink")).error.code).toBe("too_large");
    expect((await transfer(wide, "sink", { chunk_size: 20 })).data.rows_transferred).toBe(500);
  });

  test("a playbook's credentials keep to their own destinations, and a secret cannot become SQL", async () => {
    await using api = await startHttp((_, response) => answer(response, 200, [{ id: 7 }]));
    const cwd = scratch();
    const write = (name: string, content: object) => writeFileSync(join(cwd, name), JSON.stringify(content));
    write("fixtures.yaml", {
      entries: { db: server.login, feed: { token: "feed-token-4410" }, odd: { token: "1' OR 'secret" } },
      origins: { "https://feed.example": api.url },
    });
    const play = (source: JsonObject) => {
      const target = { type: "postgres", auth: "db", table: "sink", mapping: { n: "id" } };
      const entry = (name: string, more = {}) => ({ name, kind: "credential", ...more });
      write("play.yaml", {
        ...{ apiVersion: "noetl.io/v2", kind: "Playbook", metadata: { name: "play" } },
        keychain: [
          entry("db", { destinations: [`127.0.0.1:${server.login.port}`] }),
          entry("feed", { destinations: ["https://feed.example"] }),
          entry("odd"),
        ],
        workflow: [{ step: "start", tool: { kind: "transfer", source, target } }],
      });
      return keyward(["run", "play.yaml", "--fixtures", "fixtures.yaml"], { cwd });
    };
    expect(await play({ type: "http", url: "https://feed.example/ids", auth: "feed" })).toMatchObject({ status: 0 });
    expect(api.requests).toMatchObject([{ headers: { authorization: "Bearer feed-token-4410" } }]);
    const { stdout, stderr } = await play({
      type: "postgres",
      auth: "db",
      query: "SELECT '{{ keychain.odd.token }}' AS id",
    });
    expect(stdout + stderr).toContain("A secret in `source.query` holds a character that is special in SQL");
  });
});
