import { expect, test } from "vitest";
import { stringifyJson } from "../../../src/core/json.js";
import { startHttp } from "../../support/http.js";
import { testEngine } from "../support.js";

/** Runs the tools as the steps `start`, `s1`, `s2` and so on. */
async function runInOrder(...tools: string[]) {
  const world = await testEngine({ engine: { sandbox: "off" }, env: { PATH: process.env.PATH! } });
  const steps = tools.map(
    (tool, at) => `  - { step: ${at ? `s${at}` : "start"}, tool: ${tool}${tools[at + 1] ? `, next: s${at + 1}` : ""} }`,
  );
  const ended = await world.run(`workflow:\n${steps.join("\n")}`);
  const warnings = world.events.filter(({ event_type }) => event_type === "warning");
  return { ...ended, warnings: warnings.map(({ result }) => result.context.message) };
}

test.each([
  ["a.csv", "text/csv; charset=windows-1252", Buffer.from("price\r\n5 \x80\r\n", "latin1")],
  ["a.csv", "text/csv", Buffer.from("\uFEFFid\n1\n")],
  ["export", "text/plain", Buffer.from("\uFEFFé", "utf16le")],
  ["a.json", "application/json", Buffer.from('{\n  "b": "\\u00e9",\n  "1": 2\n}\n')],
  ["count", "text/plain", Buffer.from("12\n")],
])("the download %s of %s is sent on byte for byte", async (name, type, file) => {
  await using api = await startHttp((_, response) => response.setHeader("content-type", type).end(file));
  const post = (fields: string) => `{ kind: http, method: POST, url: "${api.url}/in", ${fields} }`;
  const { error } = await runInOrder(
    `{ kind: http, url: "${api.url}/${name}" }`,
    post('body: "{{ start.data }}"'),
    post('files: { f: { content: "{{ start.data }}" } }'),
    post('body: "{{ start.data }}", headers: { Content-Type: "text/plain; charset=utf-8" }'),
  );
  const [, body, form, converted] = api.requests;
  expect([error, body?.bytes, body?.headers["content-type"]]).toEqual([undefined, file, type]);
  expect([form?.bytes.includes(file), converted?.bytes.equals(file)]).toEqual([true, name === "count"]);
});

test("a command's output that is not UTF-8 keeps its bytes", async () => {
  const { steps, warnings } = await runInOrder(String.raw`{ kind: shell, command: 'printf "a\377"' }`);
  expect(steps.start?.data).toMatchObject({ stdout: { base64: "Yf8=", size: 2 } });
  expect(warnings).toEqual([expect.stringContaining("not UTF-8")]);
});

test("code that returns a failure gets a warning", async () => {
  const returns = (result: string) => `{ kind: python, code: "result = ${result}" }`;
  const { warnings } = await runInOrder(...["{'status': 'error'}", "{'status': 'ok'}", "{'ok': False}"].map(returns));
  expect(warnings).toEqual([expect.stringMatching(/`start`.*`status`/), expect.stringMatching(/`s2`.*`ok`/)]);
});

test("text is base64 for a BLOB only if a binary column gave it", async () => {
  const { steps, error } = await runInOrder(
    `{ kind: duckdb, query: "CREATE TABLE t (b BLOB); SELECT from_base64('abcd') AS b" }`,
    `{ kind: duckdb, query: "INSERT INTO t VALUES ($1) RETURNING hex(b) AS h", params: ["{{ start.rows[0].b }}"] }`,
    `{ kind: duckdb, query: "INSERT INTO t VALUES ($1)", params: [aB3x] }`,
  );
  expect(steps.s1?.data).toMatchObject({ rows: [{ h: "69B71D" }] });
  expect(error?.message).toContain("could be text or base64");
});

test("a transfer keeps the digits and bytes inside DuckDB's lists and structures", async () => {
  const long = "1234.123456789012345678";
  const row = `{"l":[{"n":${long}},null,"x"],"s":{"a, \\"b":["AP9cJw=="],"m":{"k":[${long}]},"d":1.5}}`;
  await using api = await startHttp((_, response) => response.end(`[${row}]`));
  const columns = `(l JSON[], s STRUCT("a, ""b" BLOB[], m MAP(VARCHAR, JSON), d DOUBLE))`;
  const copy = (source: string, table: string) =>
    `{ kind: transfer, source: ${source}, target: { type: duckdb, table: ${table} } }`;
  const { steps, error } = await runInOrder(
    `{ kind: duckdb, query: 'CREATE TABLE a ${columns}; CREATE TABLE b ${columns}; CREATE TABLE c (l JSON, s JSON)' }`,
    copy(`{ type: http, url: "${api.url}" }`, "a"),
    copy("{ type: duckdb, query: FROM a }", "b"),
    copy("{ type: duckdb, query: FROM b }", "c"),
    `{ kind: duckdb, query: 'SELECT hex(s."a, ""b"[1]) AS h FROM b; FROM c' }`,
  );
  expect(error).toBeUndefined();
  const { rows, command_0: bytes } = steps.s4?.data as any;
  expect([stringifyJson(rows), bytes.rows]).toEqual([`[${row}]`, [{ h: "00FF5C27" }]]);
});

test("a reply is read by its declared type, and its headers in any letter case", async () => {
  const replies: Record<string, [string, string]> = {
    "/csv": ["text/csv", '"Name"\n'],
    "/cut": ["application/json", '{"a": 1'],
  };
  await using api = await startHttp(({ url }, response) =>
    response.writeHead(200, { "content-type": replies[url]![0], link: "next" }).end(replies[url]![1]),
  );
  const { steps, warnings } = await runInOrder(
    `{ kind: http, url: "${api.url}/csv" }`,
    `{ kind: http, url: "${api.url}/cut" }`,
    `{ kind: noop, result: "{{ [start.data, start.headers.Link, s1.headers.get('LINK'), 'Link' in s1.headers] }}" }`,
  );
  expect(steps.s2?.data).toEqual(['"Name"\n', "next", "next", true]);
  expect(warnings).toEqual([expect.stringMatching(/`s1`.*declared as JSON/)]);
});

test("DuckDB's endless dates stay so", async () => {
  const query =
    "SELECT 'infinity'::DATE AS a, ['-infinity'::DATE] AS b, 'infinity'::TIMESTAMPTZ AS c, '-infinity'::TIMESTAMP AS d";
  const { steps } = await runInOrder(`{ kind: duckdb, query: "${query}" }`);
  expect(steps.start?.data).toMatchObject({
    rows: [{ a: "infinity", b: ["-infinity"], c: "infinity", d: "-infinity" }],
  });
});

test.each([
  [`{ kind: http, method: POST, url: "http://127.0.0.1:1", json: { a: 1 }, data: "{{ 'b' }}" }`, "cannot go together"],
  [`{ kind: duckdb, query: "SELECT {{ 1 }}", command: SELECT 2 }`, "cannot go together"],
  [`{ kind: shell, cmd: "echo {{ 1 }}", command: echo 2 }`, "cannot go together"],
  [`{ kind: duckdb, query: "SELECT 'a' NOT IN ($1)", params: [[a]] }`, "is given a list"],
  [`{ kind: python, input: { tenant: a }, code: "def main(tenatn=None): pass" }`, "the input has `tenant`"],
  [`{ kind: python, code: "result = [{1: 'a', '1': 'b'}]" }`, "two keys that are the same as text"],
  [
    `{ kind: transfer, source: { type: duckdb, query: FROM a }, target: { type: duckdb, table: b, schema: "{{ 's' }}" } }`,
    "does not apply",
  ],
])("what would be dropped or misread is refused: %s", async (tool, message) => {
  expect((await runInOrder(tool)).error?.message).toContain(message);
});

test("a parameter of `main` keeps its default beside an input that only resembles it", async () => {
  const tool = `{ kind: python, input: { _total: 2, line1: a }, code: "def main(total=0, line2=''): return {total: line2}" }`;
  expect((await runInOrder(tool)).steps.start?.data).toEqual({ 0: "" });
});
