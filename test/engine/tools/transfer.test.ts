import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { KeywardError } from "../../../src/core/errors.js";
import type { JsonObject } from "../../../src/core/json.js";
import { answer } from "../../support/fakes/server.js";
import { startSnowflake } from "../../support/fakes/snowflake.js";
import { startWarehouse } from "../../support/fakes/warehouse.js";
import { startHttp } from "../../support/http.js";
import { CANARY } from "./contract.js";
import { credential, filesUnder, memoryCheckpoint, startTools } from "./harness.js";

let tables: Awaited<ReturnType<typeof startWarehouse>>;
let snowflake: Awaited<ReturnType<typeof startSnowflake>>;
let api: Awaited<ReturnType<typeof startHttp>>;

beforeAll(async () => {
  tables = await startWarehouse();
  snowflake = await startSnowflake(CANARY, tables.warehouse);
  api = await startHttp(({ body }, response) => answer(response, 200, body));
});
afterAll(() => Promise.all([tables.stop(), snowflake.stop(), api.stop()]));

/** A source that answers with this text. */
const echo = (body: string, more: JsonObject = {}) => ({ type: "http", url: api.url, method: "POST", body, ...more });

describe.each(["duckdb", "snowflake"])("a transfer to %s", (type) => {
  function start() {
    const { run, workRoot } = startTools();
    const credentials = type === "snowflake" ? { "target.auth": credential(type, snowflake.login) } : undefined;
    const query = async (command: string) =>
      type === "snowflake" ? tables.query(command) : (await run("duckdb", { command, as_objects: false })).data.rows;
    const load = (body: string, target: JsonObject, mode = "append", checkpoint = memoryCheckpoint()) =>
      run("transfer", { source: echo(body), target: { type, ...target }, mode }, { credentials, checkpoint });
    return { query, load, workRoot };
  }

  test("an append that runs again after its commit fails, and doubles no row", async () => {
    const { query, load } = start();
    await query("CREATE TABLE ONCE (N INT)");
    const checkpoint = memoryCheckpoint((count) => {
      // Only DuckDB can tell that nothing arrived.
      if (count === 1 && type === "duckdb") throw new KeywardError("internal", "A crash.");
    });
    const run = () => load('[{"n": 1}]', { table: "once" }, "append", checkpoint);
    if (type === "duckdb") expect((await run()).error.message).toBe("A crash.");
    expect((await run()).status).toBe("success");
    expect((await run()).error).toMatchObject({ code: "OUTCOME_UNKNOWN", retryable: false });
    expect(await query("SELECT N FROM ONCE")).toHaveLength(1);
  });

  test("appends, upserts and replaces, and a failure leaves the table as it was", async () => {
    const { query, load } = start();
    await query("CREATE TABLE STOCK (ID INT PRIMARY KEY, N INT)");
    const after = async (mode: string, body: string) => {
      const { status } = await load(body, { table: "stock" }, mode);
      return [status, ...(await query("SELECT ID || '=' || N FROM STOCK ORDER BY ID")).flat()].join(" ");
    };
    expect(await after("append", '[{"id":1,"n":1},{"id":2,"n":2}]')).toBe("success 1=1 2=2");
    expect(await after("upsert", '[{"id":2,"n":3},{"id":3,"n":4},{"id":2,"n":5}]')).toBe("success 1=1 2=5 3=4");
    expect(await after("replace", '[{"id":1,"n":1},{"id":2,"n":"many"}]')).toBe("error 1=1 2=5 3=4");
    expect(await after("replace", '[{"id":3,"n":9}]')).toBe("success 3=9");
    expect(await after("replace", "[]")).toBe("success");
    expect(await query("SELECT name FROM (SHOW TABLES) WHERE name LIKE 'KEYWARD%'")).toEqual([]);
  });

  test("values arrive exactly, and neither they nor names become SQL", async () => {
    const { query, load } = start();
    const [table, odd] = ['"t""; DROP TABLE x; --"', 'a"); DROP TABLE x; --'];
    await query(`CREATE TABLE ${table} (big BIGINT, fine DECIMAL(38, 25), bytes BLOB, doc JSON, yes BOOLEAN,
      seen TIMESTAMP, "a""); DROP TABLE x; --" TEXT)`);
    const body = `[{"big": 9007199254740993, "fine": 0.1234567890123456789012345, "bytes": "AP8=", "doc": {"n": 1.10},
      "yes": true, "seen": "2024-01-02T03:04:05.678901", ${JSON.stringify(odd)}: "'); --\\n\\\\"}, {"doc": "text"}]`;
    expect((await load(body, { table })).error).toBeUndefined();
    expect(await query(`SELECT '' || COLUMNS(*)::TEXT FROM ${table}`)).toEqual([
      [
        "9007199254740993",
        "0.1234567890123456789012345",
        "\\x00\\xFF",
        '{"n":1.10}',
        "true",
        "2024-01-02 03:04:05.678901",
        "'); --\n\\",
      ],
      [null, null, null, '"text"', null, null, null],
    ]);
  });

  test("`target.query` runs for each row", async () => {
    const { query, load } = start();
    await query("CREATE TABLE NOTES (a TEXT, b TEXT)");
    const target = { query: "INSERT INTO NOTES VALUES (%s, '%s' || %s)", mapping: { a: "user.name", b: "id" } };
    expect((await load(`[{"id": 1, "user": {"name": "o'neil"}}]`, target)).data.rows_transferred).toBe(1);
    expect(await query("FROM NOTES")).toEqual([["o'neil", "%s1"]]);
  });
});

describe("transfer", () => {
  test("each end sees and is admitted for only its own credential", async () => {
    await tables.query("CREATE TABLE SEEN (N INT)");
    const asked = new Set();
    const { status } = await startTools().run(
      "transfer",
      {
        source: echo('{"page": {"items": [{"n": 1}]}}', { data_path: "page.items" }),
        target: { tool: "snowflake", table: "seen" },
      },
      {
        credentials: {
          "source.auth": credential("bearer", "source-token"),
          sf: credential(undefined, snowflake.login),
        },
        admit: async (url, only) => (asked.add(`${url.origin} ${only}`), url),
      },
    );
    expect(status).toBe("success");
    expect([...asked]).toEqual([`${api.url} source.auth`, `${snowflake.url} sf`]);
    expect(api.requests.at(-1)?.headers.authorization).toBe("Bearer source-token");
    expect(JSON.stringify(api.requests.map(({ headers }) => headers))).not.toContain(CANARY);
    expect(JSON.stringify(snowflake.requests.map(({ headers, body }) => [headers, body]))).not.toContain(
      "source-token",
    );
  });

  test("DuckDB is read and written in pages, and its scratch files are removed", async () => {
    const { run, workRoot } = startTools();
    await run("duckdb", { command: "CREATE TABLE t (n BIGINT, pad TEXT)" });
    const source = {
      type: "duckdb",
      query: "SELECT range AS n, repeat('x', 1000) AS pad FROM range(2500) ORDER BY n DESC",
    };
    const { data } = await run("transfer", { source, target: { type: "duckdb", table: "t" }, chunk_size: 100 });
    expect(data).toMatchObject({ direction: "duckdb_to_duckdb", rows_transferred: 2500, columns: ["n", "pad"] });
    const query = "SELECT count(*) FROM t WHERE n = 2499 - rowid";
    expect((await run("duckdb", { query, as_objects: false })).data.rows).toEqual([[2500]]);
    expect(filesUnder(workRoot)).toHaveLength(1);
  });

  test("says what is wrong with the rows or the target", async () => {
    const { run } = startTools();
    await run("duckdb", { command: "CREATE TABLE t (name TEXT, bytes BLOB)" });
    const problem = async (body: string, target: JsonObject = {}, more: JsonObject = {}) => {
      const { error } = await run("transfer", {
        source: echo(body),
        target: { type: "duckdb", table: "t", ...target },
        ...more,
      });
      return `${error.code}: ${error.message} ${error.hint}`;
    };
    expect(await problem("<html>")).toMatch(/^INVALID_JSON/);
    expect(await problem("[1]")).toMatch(/^CONFIG.*data_path/);
    expect(await problem('[{"nmae": 1}]')).toMatch(/The target has no column `nmae`.*name/);
    expect(await problem('[{"a": 1}]', { mapping: { name: "b" } })).toMatch(/The source has no column `b`/);
    expect(await problem('[{"name": 1}]', {}, { mode: "upsert" })).toMatch(/target\.key/);
    expect(await problem('[{"bytes": "?"}]')).toMatch(/^invalid_value/);
    expect(await problem("[]", { table: "a..b" })).toMatch(/not the name of a table/);
    expect(await problem("[]", { query: "SELECT 1; SELECT 2" })).toMatch(/one statement/);
    expect(await problem("[]", {}, { chunk_size: 100_001 })).toMatch(/at most 100/);
  });

  test.each([
    ["transfer", {}, ["This tool has no `source`.", "This tool has no `target`."]],
    [
      "transfer",
      { source: { type: "http" }, target: { type: "http" } },
      ["`source` has no `url`.", "`target.type` is not known."],
    ],
    [
      "transfer",
      { source: "{{ a }}", target: { kind: "postgres" }, mode: "merge" },
      ["`target` has no `table`.", "`mode` is not known."],
    ],
    [
      "transfer",
      { source: { type: "{{ a }}" }, target: { type: "duckdb", query: "x" }, mode: "replace" },
      ["`replace` cannot go with `target.query`."],
    ],
    [
      "snowflake_transfer",
      { source: {}, target: { table: "t" } },
      ["This tool has no `direction`.", "`source` has no `query`."],
    ],
  ])("the check of %s finds what %j lacks", (kind, fields, messages) => {
    const findings = startTools()
      .toolbox.kinds.get(kind)
      ?.check?.(fields as JsonObject);
    expect(findings).toMatchObject(messages.map((message) => ({ message, hint: expect.any(String) })));
  });
});
