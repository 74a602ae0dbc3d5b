import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../../scripts/free-port.mjs";
import type { JsonObject } from "../../../src/core/json.js";
import { splitStatements } from "../../../src/engine/tools/sql/split.js";
import { answer } from "../../support/fakes/server.js";
import {
  SNOWFLAKE_SAMPLES,
  SNOWFLAKE_SAMPLE_RESULT,
  type Warehouse,
  snowflakeKeys,
  startSnowflake,
} from "../../support/fakes/snowflake.js";
import { CANARY, toolContract } from "./contract.js";
import { credential, startTools } from "./harness.js";

const warehouse: Warehouse = (sql) => {
  const [verb, argument = "", status] = sql.split(" ");
  if (verb === "WAIT") return new Promise(() => undefined);
  if (verb === "FAIL")
    throw { message: "It failed.", code: "002003", sqlState: argument, status: Number(status ?? 422) };
  if (verb === "SAMPLES") return SNOWFLAKE_SAMPLE_RESULT;
  const rowType = [{ name: "N", type: "fixed" }];
  if (verb === "UPDATE") return { rowType, rows: [["7"]], stats: { numRowsUpdated: 7, numDuplicateRowsUpdated: 2 } };
  return { rowType, rows: Array.from({ length: verb === "COUNT" ? Number(argument) : 1 }, (_, n) => [`${n}`]) };
};

let server: Awaited<ReturnType<typeof startSnowflake>>;
beforeAll(async () => void (server = await startSnowflake(CANARY, warehouse)));
afterAll(() => server.stop());

const login = (more: JsonObject = {}) => ({ auth: credential("snowflake", { ...server.login, ...more }) });
const sql = (command: string, fields: JsonObject = {}, credentials = login()) =>
  startTools().run("snowflake", { command, ...fields }, { credentials, key: crypto.randomUUID() });

let calls = 0;
toolContract({
  kind: "snowflake",
  dials: true,
  works: (password) => ({
    fields: { query: `SELECT ${calls++}` },
    credentials: login({ password }),
    data: { rows: [{ N: 0 }] },
  }),
  hangs: () => ({ fields: { query: `WAIT ${calls++}` }, credentials: login(), isRunning: server.isRunning }),
  async failures() {
    const failing = (query: string, more: JsonObject, code: string, kind: string) => ({
      ...{ fields: { query }, credentials: login(more) },
      ...{ hard: true, error: { code, kind } },
    });
    return [
      failing("FAIL 42S02", {}, "SF_002003", "unknown"),
      failing("FAIL 23000", {}, "SF_002003", "db_constraint"),
      failing("FAIL 57014 408", {}, "SF_002003", "db_timeout"),
      failing("SELECT 1", { user: "nobody" }, "SF_390100", "auth"),
      failing("SELECT 1", { token: "expired-token" }, "HTTP_401", "auth"),
      failing("SELECT 1", { url: `http://127.0.0.1:${await freePort()}` }, "CONN_REFUSED", "connection"),
      failing("SELECT 1", { account: "elsewhere.example/#" }, "CONFIG", "schema"),
      failing("SELECT 1", { private_key: CANARY }, "CONFIG", "schema"),
      failing("SELECT 1", { authenticator: "externalbrowser" }, "CONFIG", "schema"),
      failing("SELECT 1", { session_parameters: { AUTOCOMMIT: false } }, "CONFIG", "schema"),
      failing("BEGIN; SELECT 1", {}, "CONFIG", "schema"),
    ];
  },
});

describe("snowflake", () => {
  test("logs in with a password, a key or a token, and conceals what it derives", async () => {
    const pem = (more = {}) => snowflakeKeys.privateKey.export({ type: "pkcs8", format: "pem", ...more }) as string;
    const derived = [
      login(),
      login({ password: "", sf_private_key: pem(), sf_private_key_passphrase: "" }),
      login({ password: "", private_key: pem().replace(/-----.*-----/g, "") }),
      login({ private_key: pem({ cipher: "aes-128-cbc", passphrase: "open" }), private_key_passphrase: "open" }),
    ];
    for (const credentials of derived) {
      const { status, concealed } = await sql("SELECT 1", {}, credentials);
      expect({ status, concealed }).toEqual({
        status: "success",
        concealed: [expect.stringMatching(/^(session-|eyJ)/)],
      });
    }
    expect(server.sessions.size).toBe(0);
    const token = login({ password: "", token: CANARY, authenticator: "programmatic_access_token" });
    expect((await sql("SELECT 1", {}, token)).status).toBe("success");
    expect(server.requests.at(-1)?.headers["x-snowflake-authorization-token-type"]).toBe("PROGRAMMATIC_ACCESS_TOKEN");
  });

  test("dials the credential's account or its stand-in, and never the playbook's", async () => {
    const asked = new Set();
    const admit = async (url: URL) => (asked.add(url.origin), new URL(url.pathname + url.search, server.url));
    const run = (fields: JsonObject) =>
      startTools().run("snowflake", { query: "SELECT 2", ...fields }, { credentials: login({ url: "" }), admit });
    expect((await run({})).status).toBe("success");
    for (const name of ["host", "url"])
      expect((await run({ [name]: "https://other.example" })).error.code).toBe("CONFIG");
    for (const name of ["account", "sf_account"])
      expect((await run({ [name]: "other" })).error.code).toBe("destination_forbidden");
    expect([...asked]).toEqual(["https://acme.eu-west-1.snowflakecomputing.com"]);
  });

  test("values keep their types and digits", async () => {
    const expected = Object.fromEntries(SNOWFLAKE_SAMPLES.map(([name, , , value]) => [name, value]));
    expect((await sql("SAMPLES")).data.rows).toEqual([expected]);
  });

  test("values are bound, and the context is sent in Snowflake's case", async () => {
    const params = ["'; --", 9007199254740993n, 1.5, true, null, { a: [1] }];
    await sql("SELECT ?, ?, ?, ?, ?, ?", { params, role: '"lower"' }, login({ sf_database: "sales" }));
    const { bindings, ...context } = server.submitted.at(-1);
    expect(context).toMatchObject({ database: "SALES", schema: "PUBLIC", role: "lower" });
    expect(context).not.toHaveProperty("warehouse");
    expect(Object.entries<any>(bindings).map(([at, { type, value }]) => [at, type, value])).toEqual([
      ["1", "TEXT", "'; --"],
      ["2", "FIXED", "9007199254740993"],
      ["3", "REAL", "1.5"],
      ["4", "BOOLEAN", "true"],
      ["5", "TEXT", null],
      ["6", "TEXT", '{"a":[1]}'],
    ]);
  });

  test("reads every partition, up to the size limit", async () => {
    expect((await sql("COUNT 250")).data.rows).toEqual(Array.from({ length: 250 }, (_, N) => ({ N })));
    const { run } = startTools({ settings: { tool_limits: { response_bytes: 2000 } } });
    expect((await run("snowflake", { query: "COUNT 500" }, { credentials: login() })).error.code).toBe("too_large");
  });

  test("stops at a failed statement, and keeps the results before it", async () => {
    expect(await sql("UPDATE t; FAIL 42000; COUNT 2")).toMatchObject({
      error: { message: "Statement 2 of 3: It failed. (SQLSTATE 42000)" },
      data: {
        statement_0: { status: "success", row_count: 7 },
        statement_1: { status: "error", error: expect.stringContaining("It failed.") },
        statement_count: 2,
      },
    });
    expect(server.submitted.at(-1).statement).toBe("FAIL 42000");
  });

  test("statements that need one session go in one request", async () => {
    const { data } = await sql("CREATE DATABASE d; USE DATABASE d; BEGIN; COUNT 2; COMMIT", { database: "d" });
    expect(data).toMatchObject({ statement_count: 5, statement_3: { row_count: 2 } });
    expect(server.submitted.at(-1)).toMatchObject({ parameters: { MULTI_STATEMENT_COUNT: "5" } });
    expect(server.submitted.at(-1).database).toBeUndefined();
  });

  test.each([
    "CREATE SCHEMA s; CREATE TABLE t(a int)",
    "SHOW TABLES; SELECT * FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))",
  ])("%s shares one session", async (text) => {
    await sql(text, { schema: "s" }, login({ query_tag: "nightly" }));
    expect(server.submitted.at(-1)).toMatchObject({
      schema: "S",
      parameters: { MULTI_STATEMENT_COUNT: "2", query_tag: "nightly" },
    });
  });

  test("polling goes on through a 500, a 429 and a dropped connection", async () => {
    const replies = [
      (response: any) => answer(response, 202, { statementHandle: "h" }),
      (response: any) => answer(response, 500, ""),
      (response: any) => answer(response, 429, "", { "retry-after": "0" }),
      (response: any) => void response.destroy(),
      () => ({
        statementHandle: "h",
        resultSetMetaData: { numRows: 1, rowType: [1, 2].map(() => ({ name: "ID", type: "fixed" })) },
        data: [["1", "2"]],
      }),
    ];
    server.intercept((_, response) => replies.shift()!(response), replies.length);
    expect((await sql("SELECT 1", {}, login({ token: CANARY }))).data.rows).toEqual([{ ID: 1, "ID:1": 2 }]);
  });

  test("a busy server is asked again, and a repeated attempt runs nothing twice", async () => {
    const before = server.submitted.length;
    const attempt = () =>
      startTools().run(
        "snowflake",
        { query: "SELECT 3; SELECT 3" },
        { credentials: login({ token: CANARY }), key: "same" },
      );
    server.intercept((_, response) => answer(response, 503, ""), 1);
    expect([(await attempt()).status, (await attempt()).status]).toEqual(["success", "success"]);
    expect(server.submitted.length - before).toBe(2);
  });

  test("a call that is cancelled while it logs in submits nothing", async () => {
    const controller = new AbortController();
    const before = server.requests.length;
    server.intercept(() => (controller.abort(new Error("Cancelled.")), { data: { token: "late-session" } }), 1);
    const running = startTools().run(
      "snowflake",
      { query: "SELECT 4" },
      { credentials: login(), signal: controller.signal },
    );
    await expect(running).rejects.toThrow("Cancelled.");
    expect(server.requests.slice(before).map(({ url }) => url)).toEqual(["/session/v1/login-request"]);
  });

  test("a redirect is not followed, and a foreign or short reply is an error", async () => {
    const replying = async (status: number, body: unknown, headers = {}) => {
      server.intercept((_, response) => answer(response, status, body, headers), 1);
      return (await sql("SELECT 1", {}, login({ token: CANARY }))).error.code;
    };
    expect(await replying(307, "", { location: "/api/v2/statements" })).toBe("HTTP_307");
    expect(await replying(200, "<html>")).toBe("BAD_REPLY");
    const short = { statementHandle: "h", resultSetMetaData: { numRows: 2, rowType: [] }, data: [[]] };
    expect(await replying(200, short)).toBe("INCOMPLETE_RESULT");
  });

  test.each([
    [["SELECT 'a\\';b'", "SELECT $$;$$, $1"]],
    [["SELECT 1 // a;b\n+ 1", "SELECT /* /* */ 2"]],
    [["BEGIN", "LIST s3://bucket", "BEGIN TRANSACTION"]],
    [["SELECT 1", "BEGIN LET n := 1; RETURN n; END", "SELECT 2"]],
    [
      [
        "CREATE TASK t SCHEDULE = '1 m' AS BEGIN INSERT INTO a SELECT 1; DELETE FROM orders; END",
        "ALTER TASK t RESUME",
      ],
    ],
    [
      [
        "ALTER TASK t MODIFY AS DECLARE n INT; BEGIN BEGIN; DELETE FROM a; COMMIT; END",
        "SELECT 1 AS begin",
        "SELECT 2",
      ],
    ],
    [
      [
        `CREATE PROCEDURE p() RETURNS INT AS BEGIN IF (1) THEN BEGIN SELECT CASE WHEN 1 THEN 2 END; END; END IF;
          FOR i IN 1 TO 2 DO DELETE FROM a; END FOR; EXCEPTION WHEN OTHER THEN DELETE FROM b; END`,
        "CALL p()",
      ],
    ],
  ])("splits %j in Snowflake's dialect", (statements) => {
    expect(splitStatements(statements.join("; "), "snowflake")).toEqual(statements);
  });
});
