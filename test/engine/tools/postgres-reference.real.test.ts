import { execFileSync, spawnSync } from "node:child_process";
import { chownSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { type Json, type JsonObject, parseVerbatim, stringifyJson } from "../../../src/core/json.js";
import { startPostgres } from "../../support/postgres.js";
import { findProgram } from "../../support/service.js";
import { testCertificate } from "../../support/tls.js";
import { type Extras, credential, startTools } from "./harness.js";

const PASSWORD = "p+s;w#rd 7";
const ESCAPED = encodeURIComponent(PASSWORD);
const SESSION = `SELECT current_user, current_database(), current_setting('transaction_read_only'),
  current_setting('search_path'), current_setting('statement_timeout'), ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;

let server: Awaited<ReturnType<typeof startPostgres>>;
let [port, url] = [0, ""];

beforeAll(async () => {
  server = await startPostgres();
  port = server.login.port;
  url = `postgresql://app:${ESCAPED}@127.0.0.1:${port}/shop`;
  await server.query(`CREATE ROLE app LOGIN PASSWORD '${PASSWORD}'`);
  await server.query("CREATE DATABASE shop OWNER app");
  const [{ data_directory: data }] = await server.query("SHOW data_directory");
  const { uid, gid } = statSync(data);
  for (const [name, pem] of Object.entries({
    "server.key": testCertificate().key,
    "server.crt": testCertificate().cert,
  })) {
    writeFileSync(join(data, name), pem, { mode: 0o600 });
    chownSync(join(data, name), uid, gid);
  }
  await server.query("ALTER SYSTEM SET ssl = on");
  await server.restart();
  return server.stop;
});

const sql = (login: string | JsonObject, query: string, fields: JsonObject = {}, extras: Extras = {}) =>
  startTools().run(
    "postgres",
    { query, ...fields },
    { credentials: { auth: credential("postgres", login) }, ...extras },
  );

async function session(login: string | JsonObject, fields: JsonObject = {}) {
  const { data, error } = await sql(login, SESSION, { as_objects: false, ...fields });
  return error ? "refused" : data.rows[0].join("|");
}

function psql(dsn: string, query = SESSION) {
  const { status, stdout, stderr } = spawnSync(findProgram("psql"), ["-XwAt", "-c", query, dsn], { encoding: "utf8" });
  return { shown: status === 0 ? stdout.trim() : "refused", stderr };
}

test("a connection string gives the session that it gives psql", async () => {
  const keywords = `dbname=shop user = app password='${PASSWORD}' host=127.0.0.1 port=${port}`;
  const seen = new Set();
  for (const dsn of [
    url,
    `postgresql:///shop?host=127.0.0.1&port=${port}&user=app&password=p+s;w#rd%207`,
    `${url}?options=-c%20default_transaction_read_only%3Don%20-c%20statement_timeout%3D5s`,
    ...["sslmode=disable", "ssl=true", "sslmode=disable&sslmode=require", "connect_timeout=3&client_encoding=UTF8"]
      .concat("channel_binding=require", "channel_binding=require&sslmode=disable", "sslmod=require", "sslmode=strict")
      .concat(["read-write", "read-only", "primary", "standby"].map((kind) => `target_session_attrs=${kind}`))
      .map((query) => `${url}?${query}`),
    keywords,
    `${keywords} options='-c search_path=sales'`,
    `${keywords} stray`,
  ]) {
    const { shown } = psql(dsn);
    expect(await session(dsn), dsn).toBe(shown);
    seen.add(shown);
  }
  expect(seen.size).toBe(5);
});

test("the same login in another client's form, or by keys, gives the same session", async () => {
  const options = "-c default_transaction_read_only=on";
  const { shown } = psql(`${url}?options=${encodeURIComponent(`${options} -c search_path=sales`)}`);
  expect(shown).toBe("app|shop|on|sales|0|true");
  const query = `options=${encodeURIComponent(options).replace("%20", "+")}&currentSchema=sales`;
  for (const login of [
    `${url.replace("://", "+psycopg2://")}?${query}`,
    `jdbc:postgresql://127.0.0.1:${port}/shop?user=app&password=${ESCAPED}&${query}`,
    `Host=127.0.0.1:${port};Username=app;Password="${PASSWORD}";Database=shop;SSL Mode=Require;Search Path=sales;Options=${options};`,
    { url, options, schema: "sales", ssl: true, engine: "postgres" },
  ]) {
    expect(await session(login, { options: "-c default_transaction_read_only=off" }), stringifyJson(login)).toBe(shown);
  }
});

test.each<[string | JsonObject, string]>([
  ["only-a-password", "names a database server"],
  [{ user: "app", password: "x" }, "names a database server"],
  ["dbname=shop user=app", "names a database server"],
  ["mysql://app:x@127.0.0.1/shop", "cannot be read"],
  ["postgres://app:12/34@127.0.0.1/shop", "cannot be read"],
  ["postgres://app@127.0.0.1,127.0.0.2/shop", "`host` or `port`"],
  ["postgres://app@127.0.0.1/shop?sslcrl=list.pem", "`sslcrl`"],
  ["postgres://app@127.0.0.1/shop?sslrootcert=ca.crt", "not PEM"],
  ["host=127.0.0.1 password=two words=x", "follows the password"],
  [{ host: "127.0.0.1", hostaddr: "127.0.0.2" }, "`hostaddr`"],
  [{ host: "127.0.0.1", dsn: "host=127.0.0.2" }, "given twice"],
])("the credential %j is refused before anything is dialled", async (login, cause) => {
  expect(await sql(login, "SELECT 1")).toMatchObject({
    error: { code: "CONFIG", message: expect.stringContaining(cause) },
    admitted: [],
  });
});

test("keyward's own PGOPTIONS is not sent, and a child gets the credential's parameters", async ({
  onTestFinished,
}) => {
  const { shown } = psql(url);
  process.env.PGOPTIONS = "-c statement_timeout=9s";
  onTestFinished(() => void delete process.env.PGOPTIONS);
  expect(await session(url)).toBe(shown);

  const dsn = `${url}?options=-c%20default_transaction_read_only%3Don&channel_binding=require`;
  const credentials = { auth: credential("postgres", dsn) };
  const { data, concealed } = await startTools().run(
    "shell",
    { command: 'psql -XwAt -c "$Q"', env: { Q: SESSION } },
    { credentials },
  );
  expect([data.stdout.trim(), concealed]).toEqual([psql(dsn).shown, [PASSWORD]]);
});

test("parameters and values are those of psycopg, whatever the server's output settings", async () => {
  const cases: [string, Json[]?][] = [
    ["SELECT DATE '2024-02-03', TIMESTAMP '2024-02-03 04:05:06.000007', TIME '04:05:06', 0.1::float8 + 0.2, 0.1::real"],
    ["SELECT '\\x00ff5c27'::bytea, ARRAY['\\x5c'::bytea], ARRAY[DATE '2024-02-03'], '{10.0.0.0/8}'::cidr[]"],
    [`SELECT 9223372036854775807, '{"a": 1234.123456789012345678, "b": [1.10]}'::jsonb, 'é𝄞\\', NULL`],
    ["SELECT $1, $2, $3, $4, $5", [5, true, "5", 9007199254740993n, 1.5]],
    ["SELECT $1 > $2", [9, 10]],
    ["SELECT $1 || 'x', length($2), $3::date", [5, "é𝄞", "2024-02-03"]],
    [
      "SELECT array_append($1, 3), 7 = ANY($2), $3::text[]",
      [
        [1, 2],
        [2, 1, 7],
        ['a"b', null, "NULL", "{,}"],
      ],
    ],
  ];
  const script = `
import base64, decimal, json, psycopg, sys
from psycopg.types.json import set_json_loads
set_json_loads(lambda text: json.loads(text, parse_float=lambda digits: f"<{digits}>"))
show = lambda v: base64.b64encode(v).decode() if isinstance(v, bytes) else v.isoformat() if hasattr(v, "isoformat") else str(v)
with psycopg.connect(sys.argv[1], autocommit=True) as connection:
    rows = [connection.execute(__import__("re").sub(r"\\$\\d", "%s", sql), *params).fetchone() for sql, *params in json.load(sys.stdin)]
print(json.dumps(rows, default=show).replace('"<', "").replace('>"', ""))`;
  const expected = parseVerbatim(
    execFileSync("/usr/bin/python3", ["-c", script, url], { input: stringifyJson(cases) }).toString(),
  );
  const odd = "-c DateStyle=SQL,DMY -c bytea_output=escape -c extra_float_digits=0 -c IntervalStyle=iso_8601";
  for (const login of [{ url }, { url, options: odd }] as JsonObject[]) {
    const rows = [];
    for (const [query, params = []] of cases) {
      const { data, error } = await sql(login, query, { params, as_objects: false });
      rows.push(error ?? data.rows[0]);
    }
    expect(rows).toEqual(expected);
  }
});

test("a value is spelt for the type of its place", async () => {
  await sql(
    url,
    "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE typed (m mood[], j jsonb, b bytea, c bytea, t text, n int)",
  );
  const params = [["ok"], [1], "\\x00ff", { base64: "AP8=", size: 2 }, 7, parseVerbatim("2.0")!];
  await sql(url, "INSERT INTO typed VALUES ($1, $2, $3, $4, $5, $6)", { params });
  expect(psql(url, "TABLE typed").shown).toBe("{ok}|[1]|\\x00ff|\\x00ff|7|2");
  expect((await sql(url, "SELECT length($1) AS n", { params: [123] })).data.rows).toEqual([{ n: 3 }]);
  for (const text of ["no base64", "test", "aB3x", "d41d8cd98f00b204e9800998ecf8427e"])
    expect((await sql(url, "SELECT $1::bytea", { params: [text] })).error.hint).toContain("convert_to");
  expect((await sql(url, "COPY typed TO /* out */ STDOUT")).error.code).toBe("CONFIG");
});

test("columns of one name are all kept, under the names that duckdb gives them", async () => {
  const query = "SELECT 1 AS id, 2 AS id, 3 AS id";
  const { data } = await sql(url, query);
  expect(data.rows).toEqual([{ id: 1, "id:1": 2, "id:2": 3 }]);
  expect(data).toEqual((await startTools().run("duckdb", { query })).data);
});

test("an error has psql's line and caret, counted in the masked statement", async () => {
  const query = "SELECT 1,\n  'é-tulip-42-zebra' FORM t";
  const [line, caret] = psql(url, query)
    .stderr.split("\n")
    .slice(1)
    .map((text) => text.slice("LINE 2: ".length));
  expect((await sql(url, query)).error.message).toContain(`at line 2, column 27:\n${line}\n${caret}`);
  const mask = (text: string) => text.replace("tulip-42-zebra", "[secret]");
  expect((await sql(url, query, {}, { mask })).error.message).toContain(
    `column 21:\n  'é-[secret]' FORM t\n${" ".repeat(20)}^`,
  );
});
