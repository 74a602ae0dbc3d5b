import { expect, test } from "vitest";
import { type JsonObject, parseVerbatim, stringifyJson } from "../../src/core/json.js";
import { holds, render, renderText } from "../../src/template/index.js";

test.each([
  ...[false, 0, "", "false", " False ", "0", "no", "off", "null", [], {}, null, undefined].map((x) => [x, false]),
  ...[true, 1, "true", "x", [0], { a: 0 }].map((x) => [x, true]),
])("%j is %j in every kind of test", (x, truth) => {
  const scope = { x } as JsonObject;
  const conditions = ["x", "{{ x }}", "not not x", "x and true", "x or false", "(x or false) | bool", "[x] | select"];
  expect(conditions.map((condition) => holds(condition, scope))).toEqual(conditions.map(() => truth));
  expect(holds("not x", scope)).toBe(!truth);
  expect(holds("x or true", scope)).toBe(true);
  expect(renderText("{% if x %}1{% else %}0{% endif %}{{ 1 if x else 0 }}", scope)).toBe(truth ? "11" : "00");
});

test("as a fallback, `or` keeps text that only tests false", () => {
  const given = ["NO", "0", "", "false", 0];
  expect(given.map((x) => render("{{ x or 'US' }}", { x }))).toEqual(["NO", "0", "US", "US", "US"]);
});

test("a number is printed and passed on as it was spelt, and compared exactly", () => {
  const scope = parseVerbatim('{"a": 1234.123456789012345678, "b": 1234.123456789012345679, "p": 1.10, "two": 2.0}');
  const json = (source: string) => stringifyJson(render(source, scope as JsonObject));
  expect(json("{{ a }} {{ p ~ '' }} {{ [p] | tojson }}")).toBe('"1234.123456789012345678 1.10 [1.10]"');
  expect(json('{"price": {{ p }}, "n": 2.50}')).toBe('{"price":1.10,"n":2.50}');
  expect(json("{{ [a < b, a == b, p == 1.1, p is mapping, p is number, [b, a] | min] }}")).toBe(
    "[true,false,true,false,true,1234.123456789012345678]",
  );
  expect(json("{{ [p * 10, range(two), 'abc'[two], two is even, [two, 2] | unique] }}")).toBe(
    '[11,[0,1],"c",true,[2.0]]',
  );
});

test("text from the scope is not parsed, though it looks like JSON", () => {
  const scope = { text: '{"a": 1}', list: [1] };
  expect(render("{% if true %}{{ text }}{% endif %}", scope)).toBe('{"a": 1}');
  expect(render("{% if true %}{{ list }}{% endif %}", scope)).toEqual([1]);
  expect(render("[{{ text }}]", scope)).toEqual([{ a: 1 }]);
});
