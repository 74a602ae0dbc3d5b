import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { exactNumber } from "../../../src/core/json.js";
import { splitStatements } from "../../../src/engine/tools/sql/split.js";
import { exactDecimal } from "../../../src/engine/tools/sql/values.js";

const seeded = { seed: 4417, numRuns: 1_000 };
const noise = fc.string({ unit: fc.constantFrom(..."; '\"\\$-/*()\nEé".split(""), "$$", "--", "end", "$a$") });

/** Pieces of SQL that hold arbitrary text, each quoted by its own rules. */
const piece = fc.oneof(
  noise.map((text) => `'${text.replaceAll("'", "''")}'`),
  noise.map((text) => `"${text.replaceAll('"', '""')}"`),
  noise.map((text) => `E'${text.replace(/['\\]/g, "\\$&")}'`),
  noise.map((text) => `$body$${text} $body$`),
  noise.map((text) => `/* /* ${text.replace(/[*/]/g, "")} */ ; */ 1`),
  noise.map((text) => `-- ${text.replaceAll("\n", "")}\n1`),
  fc.constantFrom("$1", "price$usd$", "(a; b)", "1 - -2", "date'x\\'"),
);

describe("splitting SQL", () => {
  test.each([
    ["\uFEFFSELECT 1;\r\n-- it's over; really\r\nSELECT 2;\r\n", ["SELECT 1", "SELECT 2"]],
    [" ; /* nothing */ ;; -- here", []],
    ["BEGIN; SELECT CASE WHEN a THEN 1 END; END", ["BEGIN", "SELECT CASE WHEN a THEN 1 END", "END"]],
    [
      "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE 1 WHEN 1 THEN 2 END; SELECT 3; END; SELECT f()",
      ["CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE 1 WHEN 1 THEN 2 END; SELECT 3; END", "SELECT f()"],
    ],
    ["SELECT 1; SELECT 'open; SELECT 2", ["SELECT 1", "SELECT 'open; SELECT 2"]],
    ["SELECT 1; /* open; SELECT 2", ["SELECT 1", "/* open; SELECT 2"]],
  ])("%j", (sql, statements) => expect(splitStatements(sql)).toEqual(statements));

  test("statements come back as they were joined, whatever they quote", () => {
    const statement = fc.array(piece).map((pieces) => ["SELECT", ...pieces].join(" "));
    const property = fc.property(fc.array(statement), fc.constantFrom(";", ";\n", " ; -- ;\n;"), (statements, glue) => {
      expect(splitStatements(statements.join(glue))).toEqual(statements);
    });
    fc.assert(property, seeded);
  });

  test("any text splits into parts of itself that split no further", () => {
    const property = fc.property(noise, (sql) => {
      for (const statement of splitStatements(sql)) {
        expect(sql).toContain(statement);
        expect(splitStatements(statement)).toEqual([statement]);
      }
    });
    fc.assert(property, seeded);
  });

  test("megabytes of one kind of token do not overflow the stack", () => {
    for (const unit of ["/*", "(", "''", "$a", "a", " "])
      expect(splitStatements(`x ${unit.repeat(500_000)}`)).toHaveLength(1);
  });
});

test.each([
  ["100", 100],
  ["100.00", exactNumber("100.00")],
  ["-0.10", exactNumber("-0.10")],
  ["0", 0],
  ["0.000", exactNumber("0.000")],
  ["0.00000012", exactNumber("0.00000012")],
  ["9007199254740993", "9007199254740993"],
  ["0.1000000000000000055", "0.1000000000000000055"],
  ["0.00000010000000000000000001", "0.00000010000000000000000001"],
  ["NaN", "NaN"],
  ["Infinity", "Infinity"],
])("the decimal %s is a number only if that loses nothing", (digits, value) =>
  expect(exactDecimal(digits)).toStrictEqual(value),
);
