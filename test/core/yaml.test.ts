import { expect, test } from "vitest";
import * as z from "zod";
import { stringifyJson } from "../../src/core/json.js";
import { duration } from "../../src/core/settings.js";
import { checkShape } from "../../src/core/shape.js";
import { parseYaml } from "../../src/core/yaml.js";

const schema = z.strictObject({
  cache: z.strictObject({ ttl: duration }).optional(),
  rules: z.array(z.strictObject({ match: z.string(), residency: z.enum(["none", "strict"]).optional() })).optional(),
  token: z.union([z.string(), z.strictObject({ env: z.string() })]).optional(),
});

function problemsOf(text: string) {
  const source = parseYaml(text, "f.yaml");
  const problems = source.problems.length
    ? source.problems
    : checkShape(schema, source.value).findings?.map(source.place);
  return problems?.map(({ line, column, message, hint }) => `${line}:${column} ${message} ${hint}`);
}

test.each([
  ["rules:\n  - match: a\n    residancy: strict", "3:5 Unknown key `rules[0].residancy`. Did you mean `residency`?"],
  [
    "rules:\n  - { match: a, residency: Strict }",
    "2:28 `rules[0].residency` must be `none` or `strict`. Did you mean `strict`?",
  ],
  ["rules:\n  - residency: none", "2:5 `rules[0].match` is missing. Add `match`."],
  ["token: 12345", "1:8 `token` must be text or a mapping. Put it in quotes."],
  ["token: { env: 4 }", "1:15 `token.env` must be text. Put it in quotes."],
  ["token: a\ntoken: b", "2:1 Invalid YAML: Map keys must be unique. Keep one of the two keys."],
  [
    "token: {{ name }}",
    '1:9 Invalid YAML: A key is not text, as happens when a template has no quotes. Quote a value that starts with `{{`: "{{ name }}".',
  ],
])("%j is refused with its place and remedy", (text, problem) => {
  expect(problemsOf(text)).toEqual([problem]);
});

test("a no-break space after a key is named as the cause", () => {
  expect(problemsOf("# pasted\nregion:\u00A0eu\ntoken: a")).toEqual([expect.stringMatching(/^2:1 .*no-break space/)]);
});

test("a BOM and CRLF change nothing, also inside block text", () => {
  const text = "code: |\n  a\n  b\nid: 9007199254740993\nn: no\n";
  const expected = { code: "a\nb\n", id: 9007199254740993n, n: "no" };
  expect(parseYaml(`\uFEFF${text.replaceAll("\n", "\r\n")}`, "f").value).toEqual(expected);
});

test("a syntax error never quotes the file", () => {
  for (const text of [
    'token: "hunter2',
    "token: [a] hunter2",
    "token: *hunter2",
    "token: |hunter2",
    "token: @hunter2",
  ]) {
    expect(problemsOf(text)?.join()).toMatch(/Invalid YAML|alias/);
    expect(problemsOf(text)?.join()).not.toContain("hunter2");
  }
});

test("alias bombs, circular aliases, deep nesting and huge files are refused", () => {
  const levels = Array.from({ length: 20 }, (_, n) => `l${n + 1}: &l${n + 1} [${`*l${n},`.repeat(9)}]`);
  expect(problemsOf(["l0: &l0 x", ...levels].join("\n"))?.[0]).toContain("repeat more than 4 MiB");
  expect(problemsOf(`a: &a ${"x".repeat(100_000)}\nb: [${"*a,".repeat(50)}]`)?.[0]).toContain("repeat more than 4 MiB");
  expect(problemsOf("a: &a [*a]")?.[0]).toContain("nested more than 200");
  expect(problemsOf("[".repeat(20_000) + "]".repeat(20_000))?.[0]).toMatch(/less deeply/);
  expect(problemsOf(`a: ${"x".repeat(1024 * 1024)}`)?.[0]).toContain("larger than 1 MiB");
});

test("a number keeps its spelling, as text where JSON cannot spell it", () => {
  const { value } = parseYaml("[3.10, 1e3, 7, .5, !!int 010, 012345678901, 123e456, +4930123, 0x1F, .inf]", "f");
  expect(stringifyJson(value)).toBe('[3.10,1e3,7,0.5,10,"012345678901","123e456","+4930123","0x1F",".inf"]');
});

test("a schema gets a verbatim number as text or as a number, whichever it takes", () => {
  const schema = z.object({
    pin: z.union([z.string(), z.number()]),
    delay: z.union([z.number(), z.string().startsWith("{")]),
    data: z.unknown(),
  });
  const checked = checkShape(schema, parseYaml("{ pin: 1.10, delay: 0.50, data: 2.0 }", "f").value);
  expect(stringifyJson(checked)).toBe('{"value":{"pin":"1.10","delay":0.5,"data":2.0}}');
});
