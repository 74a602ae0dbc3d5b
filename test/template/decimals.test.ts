import { expect, test } from "vitest";
import { exactNumber } from "../../src/core/json.js";
import { renderText } from "../../src/template/index.js";

const scope = { long: exactNumber("-1234.123456789012345678"), prices: [0.1, 0.2, exactNumber("1.10")] };

test.each([
  ["0.1 + 0.2", "0.3"],
  ["(19.99 * 100) | int", "1999"],
  ["1 - 0.9", "0.1"],
  ["0.3 / 0.1", "3"],
  ["0.3 // 0.1", "3"],
  ["-0.7 % 0.2", "0.1"],
  ["prices | sum", "1.4"],
  ["long + 1", "-1233.123456789012345678"],
  ["-long", "1234.123456789012345678"],
  ["long | abs", "1234.123456789012345678"],
  ["9007199254740993 + 0.5", "9007199254740993.5"],
  ["'12345678901234567890.5' | int", "12345678901234567890"],
  ["['1,250' | int(7), 'n/a' | int] | join", "70"],
  ["1 / 3 * 3", "1"],
  ["1e200 * 2", "2e+200"],
])("%s is %s", (expression, expected) => {
  expect(renderText(`{{ ${expression} }}`, scope)).toBe(expected);
});

test.each([
  ["'1,250' | int", "not a number"],
  ["'$5.10' | float", "not a number"],
  ["20260331 | date_add(days=1)", "looks like a date"],
])("%s is refused", (expression, message) => {
  expect(() => renderText(`{{ ${expression} }}`, scope)).toThrow(message);
});
