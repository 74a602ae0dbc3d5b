import fc from "fast-check";
import { expect, test } from "vitest";
import { parseJson, parseVerbatim, stringifyJson, withPlainNumbers } from "../../src/core/json.js";

test("integers past 2^53 keep every digit, and digits inside strings stay text", () => {
  const text = '{"id":9007199254740993,"neg":-12345678901234567890,"text":"a\\"9007199254740993","small":7}';
  expect(parseJson(text)).toEqual({
    id: 9007199254740993n,
    neg: -12345678901234567890n,
    text: 'a"9007199254740993',
    small: 7,
  });
  expect(stringifyJson(parseJson(text))).toBe(text);
});

test("verbatim numbers keep their spelling", () => {
  const text = "[1.10,1e3,-0,0.123456789012345678901234567890,5]";
  expect(stringifyJson(parseVerbatim(text))).toBe(text);
});

test("a key named __proto__ is data", () => {
  const text = '{"__proto__":{"id":9007199254740993}}';
  expect(stringifyJson(parseJson(text))).toBe(text);
});

test.each(["", "{", "{9007199254740993:1}", "[09007199254740993]"])("%j is not JSON", (text) => {
  expect(parseJson(text)).toBeUndefined();
});

test("nesting past the limit is refused", () => {
  expect(parseJson("[".repeat(200) + "]".repeat(200))).toBeDefined();
  expect(() => parseJson("[".repeat(201) + "]".repeat(201))).toThrow(/nested more than 200/);
});

test("any JSON survives beside a long integer", () => {
  fc.assert(
    fc.property(fc.json(), (json) => {
      const text = `[${json},18446744073709551615]`;
      expect(stringifyJson(parseVerbatim(text))).toBe(text);
    }),
    { seed: 1 },
  );
});

test("a number of any spelling is written back as it was read", () => {
  const number = fc.stringMatching(/^-?(0|[1-9][0-9]{0,22})(\.[0-9]{1,22})?([eE][+-]?[0-9]{1,3})?$/);
  const small = fc.stringMatching(/^-?0\.0{0,8}[0-9]$/);
  fc.assert(
    fc.property(fc.oneof(number, small), (digits) => {
      for (const text of [digits, `{"n":${digits}}`]) expect(stringifyJson(parseVerbatim(text))).toBe(text);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test("an embedding program gets plain numbers where they lose nothing, and can print the rest", () => {
  const value = parseVerbatim("[2.0, 1.10, 0.0, 1e-07, 1e999, 0.123456789012345678901]");
  expect(stringifyJson(withPlainNumbers(value))).toBe("[2,1.1,0,1e-7,1e999,0.123456789012345678901]");
  expect(JSON.stringify(value)).toBe("[2,1.1,0,1e-7,null,0.12345678901234568]");
});
