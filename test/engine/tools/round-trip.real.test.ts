import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { type Json, type JsonObject, exactNumber, parseVerbatim, stringifyJson } from "../../../src/core/json.js";
import { cases } from "../../fuzz/support.js";
import { startHttp } from "../../support/http.js";
import { startPostgres } from "../../support/postgres.js";
import { testEngine } from "../support.js";
import { startTools } from "./harness.js";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let echo: Awaited<ReturnType<typeof startHttp>>;

beforeAll(async () => {
  postgres = await startPostgres();
  for (const setting of ["DateStyle = 'SQL, DMY'", "bytea_output = escape", "extra_float_digits = 0"])
    await postgres.query(`ALTER DATABASE postgres SET ${setting}`);
  echo = await startHttp(({ bytes }, response) => response.end(bytes));
  return () => Promise.all([postgres.stop(), echo.stop()]);
});

const digits = (length: number) => fc.stringMatching(new RegExp(`^[1-9]\\d{${length - 2}}[1-9]$`));
const AWKWARD = [
  "",
  " ",
  "NULL",
  "\\N",
  "007",
  "1.10",
  "true",
  '{"a": 1}',
  "[1]",
  "{{ x }}",
  "'; --",
  '"',
  "\\",
  "\t\r\n",
];
const text = fc.oneof(
  fc.constantFrom(...AWKWARD, "\uFEFF€𝄞", "$1 %s"),
  fc.string({ unit: "grapheme" }).filter((s) => !s.includes("\0")),
);
const decimal = fc.tuple(digits(4), digits(18)).map((parts) => parts.join("."));
const bigint = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map((n) => exactNumber(String(n)));
const number = fc.oneof(bigint, fc.oneof(decimal, fc.constantFrom("1.10", "2.0")).map(exactNumber));

/** Each column's type in PostgreSQL and DuckDB, and its values. */
const COLUMNS: Record<string, [string, string, fc.Arbitrary<Json>]> = {
  t: ["text", "VARCHAR", text],
  i: ["bigint", "BIGINT", bigint],
  f: ["float8", "DOUBLE", fc.double({ noNaN: true, min: 1e-3, max: 1e15 })],
  d: ["numeric(22, 18)", "DECIMAL(22, 18)", decimal],
  b: ["bytea", "BLOB", fc.uint8Array().map((bytes) => Buffer.from(bytes).toString("base64"))],
  y: ["boolean", "BOOLEAN", fc.boolean()],
  day: ["date", "DATE", fc.constantFrom("2024-02-03", "0099-12-31")],
  ts: ["timestamp", "TIMESTAMP", fc.constantFrom("2024-02-03T04:05:06.000007", "1969-12-31T23:59:59")],
  j: ["jsonb", "JSON", fc.record({ n: fc.array(number), s: text }, { noNullPrototype: true })],
};
const NAMES = ["id", ...Object.keys(COLUMNS)];
const row = fc.record(
  Object.fromEntries(Object.entries(COLUMNS).map(([name, [, , values]]) => [name, fc.option(values)])),
);
const ROWS: JsonObject[] = fc.sample(row, cases(12)).map((values, id) => ({ id, ...values }));

async function carriers() {
  const { run } = startTools();
  const data = async (kind: string, fields: JsonObject, input: JsonObject = {}) => {
    const outcome = await run(kind, fields, { input });
    expect(outcome.error).toBeUndefined();
    return outcome.data;
  };
  const login = { postgres: { connection_string: postgres.url() }, duckdb: {} };
  // The bytes start in a binary column. From anywhere else, base64 is refused as a parameter.
  const query = "SELECT decode(b, 'base64') FROM unnest($1::text[]) AS b";
  await data("postgres", { ...login.postgres, query, params: [ROWS.map(({ b }) => b!)] });
  type Database = keyof typeof login;
  async function create(kind: Database) {
    const table = `t${crypto.randomUUID().replaceAll("-", "")}`;
    const columns = Object.entries(COLUMNS).map(
      ([name, types]) => `${name} ${types[kind === "postgres" ? 0 : 1] as string}`,
    );
    await data(kind, { ...login[kind], query: `CREATE TABLE ${table} (id int, ${columns.join()})` });
    return table;
  }
  const read = async (kind: Database, table: string) =>
    (await data(kind, { ...login[kind], query: `SELECT * FROM ${table} ORDER BY id` })).rows;
  async function insert(kind: Database, rows: JsonObject[]) {
    const table = await create(kind);
    const tuples = rows.map((_, r) => `(${NAMES.map((_, c) => `$${r * NAMES.length + c + 1}`).join()})`);
    const params = rows.flatMap((values) => NAMES.map((name) => values[name]!));
    await data(kind, { ...login[kind], query: `INSERT INTO ${table} VALUES ${tuples.join()}`, params });
    return table;
  }
  async function transfer(source: JsonObject, kind: Database) {
    const table = await create(kind);
    await data("transfer", { source, target: { type: kind, table, ...login[kind] } });
    return table;
  }
  const from = (kind: Database, table: string) => ({ type: kind, query: `SELECT * FROM ${table}`, ...login[kind] });
  const post = (json: Json) => ({ url: echo.url, method: "POST", json });
  return {
    http: async (rows) => (await data("http", post(rows))).data,
    python: (rows) => data("python", { code: "result = rows" }, { rows }),
    postgres: async (rows) => read("postgres", await insert("postgres", rows)),
    duckdb: async (rows) => read("duckdb", await insert("duckdb", rows)),
    async transfer(rows) {
      const first = await transfer({ type: "http", ...post(rows) }, "postgres");
      const second = await transfer(from("postgres", first), "duckdb");
      return read("postgres", await transfer(from("duckdb", second), "postgres"));
    },
  } satisfies Record<string, (rows: JsonObject[]) => Promise<JsonObject[]>>;
}

const TOOLS = ["http", "python", "postgres", "duckdb", "transfer"] as const;

test.each(TOOLS)("awkward values that %s gives arrive unchanged through every tool", async (first) => {
  const carry = await carriers();
  const given = await carry[first](ROWS);
  expect(given).toEqual(ROWS);
  for (const second of TOOLS) expect(await carry[second](given), second).toEqual(ROWS);
});

test("a number with more digits than a double has reaches a decimal column whole", async () => {
  const rows = ROWS.map((values) => ({ ...values, d: values.d && exactNumber(values.d as string) }));
  const carry = await carriers();
  for (const tool of ["postgres", "duckdb", "transfer"] as const) expect(await carry[tool](rows), tool).toEqual(ROWS);
});

test("in a playbook, digits, text and bytes pass through templates and the store unchanged", async () => {
  const document = '{"price":1234.123456789012345678,"tax":1.10,"note":"{\\"a\\": 1}"}';
  const file = Buffer.from([0x89, 0x50, 0, 0xff]);
  await using api = await startHttp(({ url }, response) => response.end(url === "/file" ? file : document));
  const world = await testEngine({ engine: { sandbox: "off" }, env: { PATH: process.env.PATH! } });
  const post = (fields: string) => `{ kind: http, method: POST, url: "${api.url}/in", ${fields} }`;
  const tools = {
    start: `{ kind: http, url: "${api.url}/doc" }`,
    file: `{ kind: http, url: "${api.url}/file" }`,
    code: `{ kind: python, input: { d: "{{ start.body }}" }, code: "result = d" }`,
    sql: `{ kind: postgres, dsn: "${postgres.url()}", query: "SELECT $1::json AS j", params: ["{{ code }}"] }`,
    a: post('json: "{{ sql.rows[0].j }}"'),
    b: post('json: "{{ start.data | tojson }}"'),
    c: post(String.raw`body: "{\"tax\":  {{ start.data.tax }} }\n"`),
    d: post('body: "{{ file.data }}"'),
    word: `{ kind: postgres, dsn: "${postgres.url()}", query: "SELECT decode('abcd', 'base64') AS b" }`,
    back: `{ kind: postgres, dsn: "${postgres.url()}", query: "SELECT length($1::bytea) AS n", params: ["{{ word.rows[0].b }}"] }`,
  };
  const names = Object.keys(tools);
  const steps = Object.entries(tools).map(([name, tool], at) => {
    const next = names[at + 1] ? `, next: { arcs: [{ step: ${names[at + 1]} }] }` : "";
    return `  - { step: ${name}, tool: ${tool}${next} }`;
  });
  const ended = await world.run(`workflow:\n${steps.join("\n")}`);
  expect(ended.error).toBeUndefined();
  expect(ended.steps.back?.data).toMatchObject({ rows: [{ n: 3 }] });
  const [a, b, c, d] = api.requests.slice(2);
  expect([a!.body, parseVerbatim(b!.body), c!.body, d!.bytes]).toEqual([
    document,
    parseVerbatim(document),
    '{"tax":  1.10 }\n',
    file,
  ]);

  const reopened = await testEngine({ directory: world.directory });
  const { steps: stored } = (await reopened.engine.result(ended.execution_id)) as any;
  expect([stringifyJson(stored.start.data.data), stringifyJson(stored.start.data.body)]).toEqual([document, document]);
});

test("numpy and pandas values become numbers, booleans and lists", async () => {
  const code = `
import numpy as np, pandas as pd
a = np.array([[1, 2], [3, 2**62 + 1]])
frame = pd.DataFrame({"k": ["x", "x", "y"], "n": [1, 2, 2**62 + 1], "f": [0.5, None, 1.5], "at": pd.to_datetime(["2024-02-03", None, None])})
result = [a[0].sum(), (a < 0).any(), a, np.arange(2000).sum(), len(np.arange(2000)), np.array(["2024-02-03", "NaT"], "datetime64[ns]"),
    frame[frame.n < 3], frame.n, frame.groupby("k").n.sum(), frame.groupby("k")[["n"]].max(), pd.array([1, None]), {np.int64(1): np.float32("nan")}]`;
  const { run } = startTools({ settings: { python: "/usr/bin/python3" } });
  const big = 2n ** 62n + 1n;
  expect((await run("python", { code })).data).toEqual([
    ...[
      3,
      false,
      [
        [1, 2],
        [3, big],
      ],
      1999000,
      2000,
      ["2024-02-03T00:00:00.000000000", null],
    ],
    [
      { k: "x", n: 1, f: 0.5, at: "2024-02-03 00:00:00" },
      { k: "x", n: 2, f: null, at: null },
    ],
    ...[
      [1, 2, big],
      { x: 3, y: big },
      [
        { k: "x", n: 2 },
        { k: "y", n: big },
      ],
      [1, null],
      { 1: null },
    ],
  ]);
});
