import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { exactNumber } from "../../../src/core/json.js";
import { attachStatements } from "../../../src/engine/tools/duckdb/ducklake.js";
import { secretStatements } from "../../../src/engine/tools/duckdb/secrets.js";
import { scratch } from "../../support/scratch.js";
import { credential, startTools } from "./harness.js";

const ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 7";

describe("duckdb", () => {
  test("an execution's tables last from step to step and over a resume, and no other execution has them", async () => {
    const first = startTools();
    await first.run("duckdb", { command: "CREATE TABLE t (n INT)" });
    const inserts = [1, 2, 3].map((n) => first.run("duckdb", { command: "INSERT INTO t VALUES ($1)", params: [n] }));
    for (const insert of await Promise.all(inserts)) expect(insert.data).toMatchObject({ affected_rows: 1, rows: [] });
    await first.workspace.close({ finished: false });

    const { workRoot } = first;
    const resumed = startTools({ workRoot });
    expect((await resumed.run("duckdb", { query: "SELECT sum(n) AS n FROM t" })).data.rows).toEqual([{ n: 6 }]);
    const other = await startTools({ workRoot, executionId: "2" }).run("duckdb", { query: "FROM t" });
    expect(other.error.code).toBe("DUCKDB_CATALOG");
    await resumed.workspace.close({ finished: true });
    expect(existsSync(join(workRoot, "1"))).toBe(false);
  });

  test("values keep their types and digits", async () => {
    const query = `SELECT count(*) AS n, 9007199254740993 AS big, 1.50 AS price, 0.12345678901234567890123::DECIMAL(38, 23) AS fine,
      DATE '2024-02-29' AS d, TIMESTAMP '2024-02-29 01:02:03.456789' AS t, '\\x00\\xFF'::BLOB AS b, [1::BIGINT, NULL] AS l,
      {'a': 2::BIGINT} AS s, '{"k": [1]}'::JSON AS j, 'nan'::DOUBLE AS nan, 'a\u2028b' AS text`;
    expect((await startTools().run("duckdb", { query })).data.rows).toEqual([
      {
        ...{
          n: 1,
          big: 9007199254740993n,
          price: exactNumber("1.50"),
          fine: "0.12345678901234567890123",
          d: "2024-02-29",
        },
        ...{
          t: "2024-02-29T01:02:03.456789",
          b: "AP8=",
          l: [1, null],
          s: { a: 2 },
          j: { k: [1] },
          nan: "NaN",
          text: "a\u2028b",
        },
      },
    ]);
  });

  test("a time-out or a cancellation stops the query, and what was committed stays", async () => {
    const { run } = startTools();
    await run("duckdb", { command: "CREATE TABLE kept AS SELECT 1 AS n" });
    expect((await run("duckdb", { query: ENDLESS, timeout: "300ms" })).error.kind).toBe("timeout");
    const signal = AbortSignal.timeout(500);
    await expect(run("duckdb", { query: ENDLESS }, { signal })).rejects.toMatchObject({ name: "TimeoutError" });
    expect((await run("duckdb", { query: "FROM kept" })).data.rows).toEqual([{ n: 1 }]);
  });

  test("a result past the limit is an error, and an error names its statement", async () => {
    const { run } = startTools({ settings: { tool_limits: { response_bytes: 10_000 } } });
    expect((await run("duckdb", { query: "FROM range(100000)" })).error.code).toBe("too_large");
    expect((await run("duckdb", { query: "SELECT 1; FROM absent" })).error.message).toMatch(
      /^Statement 2 of 2: Catalog/,
    );
    const late = await run("duckdb", { query: "SELECT if(range < 500, 1, error('late')) FROM range(1000)" });
    expect(late.error.message).toContain("late");
  });

  test("a transaction that is left open is an error, not a silent loss", async () => {
    const { run } = startTools();
    expect((await run("duckdb", { command: "BEGIN; CREATE TABLE t (n INT)" })).error.code).toBe("OPEN_TRANSACTION");
    expect((await run("duckdb", { command: "BEGIN; CREATE TABLE t (n INT); COMMIT" })).status).toBe("success");
  });

  test("extensions come from the operator's directory only", async () => {
    const directory = scratch({ "v0/any/postgres_scanner.duckdb_extension": "" });
    const { run, toolbox } = startTools({ settings: { duckdb_extensions: directory } });
    const command = "INSTALL json; LOAD 'json'; INSTALL postgres; -- INSTALL aws\nINSTALL httpfs;";
    expect(toolbox.kinds.get("duckdb")?.check?.({ command })).toMatchObject([
      { severity: "warning", message: expect.stringContaining("`httpfs`") },
    ]);
    expect((await run("duckdb", { command: "INSTALL json; LOAD 'json'" })).status).toBe("success");
    expect((await run("duckdb", { command: "INSTALL postgres" })).error.message).toContain(directory);
    expect((await run("duckdb", { command: "LOAD './mine.duckdb_extension'" })).error.code).toBe("UNAVAILABLE");
  });

  test("each credential becomes a temporary secret, with its values as text", () => {
    const concealed: string[] = [];
    const credentials = new Map([
      ["pg_db", credential("postgres", { db_host: "db", db_user: "u", db_password: "it's" })],
      ['a"b', credential("hmac", { key_id: "id", secret_key: "key", scope: "gs://bucket" })],
    ]);
    expect(secretStatements({ credentials, conceal: (secret) => concealed.push(secret) })).toEqual([
      "LOAD postgres",
      `CREATE OR REPLACE TEMPORARY SECRET "pg_db" (TYPE postgres, HOST 'db', USER 'u', PASSWORD 'it''s')`,
      "LOAD httpfs",
      `CREATE OR REPLACE TEMPORARY SECRET "a""b" (TYPE gcs, KEY_ID 'id', SECRET 'key', SCOPE 'gs://bucket')`,
    ]);
    expect(concealed).toEqual(["it''s"]);
  });

  test.each([
    [{}, ""],
    [{ endpoint: "minio:9000" }, ", ENDPOINT 'minio:9000', URL_STYLE 'path'"],
    [{ endpoint: "https://s3.example.com/", url_style: "vhost" }, ", ENDPOINT 's3.example.com', URL_STYLE 'vhost'"],
    [{ endpoint_url: "HTTP://minio:9000" }, ", ENDPOINT 'minio:9000', USE_SSL 'false', URL_STYLE 'path'"],
  ])("an S3 credential with %j gets the options that DuckDB needs", (place, options) => {
    const login = credential("s3", { aws_access_key_id: "id", aws_secret_access_key: "key", ...place });
    expect(secretStatements({ credentials: new Map([["auth", login]]), conceal: () => undefined }).at(-1)).toBe(
      `CREATE OR REPLACE TEMPORARY SECRET (TYPE s3, KEY_ID 'id', SECRET 'key'${options})`,
    );
  });

  test.each([
    [[], ["s3.internal.example"]],
    [["endpoint"], []],
  ])("with %j public, what is masked of an endpoint is %j", (publicKeys, expected) => {
    const concealed: string[] = [];
    const login = { ...credential("s3", { endpoint: "https://s3.internal.example/" }), publicKeys };
    secretStatements({ credentials: new Map([["auth", login]]), conceal: (secret) => concealed.push(secret) });
    expect(concealed).toEqual(expected);
  });
});

describe("ducklake", () => {
  const fields = { catalog_name: "lake", data_path: "/data/o'lake", command: "SELECT 1" };

  test("attaches a catalog through its secret or its connection string", () => {
    const credentials = new Map([["catalog", credential("postgres", { host: "db" })]]);
    expect(attachStatements({ fields, credentials })).toEqual([
      "LOAD ducklake",
      `ATTACH 'ducklake:postgres:' AS "lake" (DATA_PATH '/data/o''lake', META_SECRET 'catalog', CREATE_IF_NOT_EXISTS true)`,
      'USE "lake"',
    ]);
    const direct = { catalog_name: "lake", catalog_connection: "postgresql://db/lake", use_catalog: false };
    expect(attachStatements({ fields: direct, credentials: new Map() }).at(-1)).toMatch(
      /^ATTACH 'ducklake:postgres:postgresql:\/\/db\/lake'/,
    );
  });

  test("says what is missing: a catalog, or the extension", async () => {
    const { run } = startTools();
    expect((await run("ducklake", fields)).error.code).toBe("CONFIG");
    expect((await run("ducklake", { ...fields, catalog_connection: "lake.db" })).error).toMatchObject({
      code: "UNAVAILABLE",
      hint: expect.stringContaining("engine.duckdb_extensions"),
    });
  });
});

test("lists, structures and bytes in `params` arrive as they are", async () => {
  const { run } = startTools();
  const row = {
    l: ["a\nb", 'q"\\', "NULL", null, " é\u0001"],
    s: { n: 9007199254740993n, b: ["AP8="] },
    d: 1e30,
    f: 0.1,
  };
  await run("duckdb", { query: "CREATE TABLE t (l VARCHAR[], s STRUCT(n BIGINT, b BLOB[]), d DOUBLE, f FLOAT)" });
  await run("duckdb", { query: "SELECT from_base64('AP8=')" });
  const insert = (params: any[]) =>
    run("duckdb", { query: "INSERT INTO t VALUES ($1, $2, $3, $4) RETURNING *", params });
  expect(await insert(Object.values(row))).toMatchObject({ data: { rows: [row] } });
  expect((await insert([null, { m: 1 }, 0, 0])).error.message).toContain("a mapping of n, b");
});
