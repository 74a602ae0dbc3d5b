import fc from "fast-check";
import { expect, test } from "vitest";
import loadWabt from "wabt";
import { Cursor } from "../../src/audit/cursor.js";
import { parseTime } from "../../src/audit/times.js";
import { destinationList } from "../../src/core/destination.js";
import { KeywardError } from "../../src/core/errors.js";
import { describeJsonError } from "../../src/core/json-error.js";
import { allowsDestination } from "../../src/egress/destinations.js";
import { ToolError } from "../../src/engine/tools/errors.js";
import { fromKeys } from "../../src/engine/tools/postgres/parameters.js";
import { limitMemory } from "../../src/engine/tools/wasm/limit-memory.js";
import { ModuleFault } from "../../src/engine/tools/wasm/messages.js";
import { render } from "../../src/template/index.js";
import { PLANTED, cases, soupOf, unlessRefused } from "./support.js";

const { WebAssembly } = globalThis as any;

test("a destination that does not name a host never admits it", () => {
  const text = soupOf(
    ["https://", "https://", "*.", "*", ".", "example.com", "example.com", ":443", ":", ..."/@#?\\[] "],
    5,
  );
  const strangers = ["https://other.test", "https://badexample.com", "https://example.com.other.test"];
  const holds = (written: string) => {
    if (!destinationList.safeParse([written]).success) return;
    expect(strangers.filter((url) => allowsDestination({ destinations: [[written]] }, new URL(url)))).toEqual([]);
  };
  fc.assert(fc.property(text, holds), cases(2_000));
});

test("a time is refused, or is a period that can be printed", () => {
  const date = soupOf(["0000", "0099", "2026", "9999", "-02", "-12", "-00", "-31", "-Q4", "9".repeat(400), "d"], 3);
  const clock = soupOf(["T00:00", "T23:59", "T24:00", ":60", ":59.999", "Z", "+23:59", "-99", " 01"], 3);
  const holds = (day: string, time: string) => {
    const parsed = parseTime(day + time);
    if ("problem" in parsed) return;
    expect(parsed.start).toBeLessThanOrEqual(parsed.end);
    for (const instant of [parsed.start, parsed.end]) expect(new Date(instant).toISOString()).toMatch(/^\d{4}-/);
  };
  fc.assert(fc.property(date, clock, holds), cases(2_000));
});

test("a cursor is refused, or is written back as one that means the same", () => {
  const number = fc.oneof(fc.nat(), fc.maxSafeInteger(), fc.double());
  const value = fc.oneof(fc.array(fc.tuple(fc.constantFrom("", "log-1", "__proto__"), number)), fc.jsonValue());
  const holds = (written: unknown) => {
    let cursor;
    try {
      cursor = new Cursor(Buffer.from(JSON.stringify(written)).toString("base64url"), undefined);
    } catch (error) {
      return void expect(error).toBeInstanceOf(KeywardError);
    }
    expect(String(new Cursor(String(cursor), "2026-01-01T00:00:00.000Z"))).toBe(String(cursor));
  };
  fc.assert(fc.property(value, holds), cases(500));
});

test("any valid module is refused, or stays valid and cannot grow past the cap", async () => {
  const source = '(module (table 1 200000 funcref) (memory (export "m") 1 300) (data (i32.const 0) "abc"))';
  const original = (await loadWabt()).parseWat("module.wat", source).toBinary({}).buffer;
  const edit = fc.tuple(fc.integer({ min: 8, max: original.length - 1 }), fc.oneof(fc.nat(7), fc.nat(255)));
  let limited = 0;
  const holds = (edits: [number, number][]) => {
    const module = Uint8Array.from(original);
    for (const [offset, byte] of edits) module[offset] = byte;
    if (!WebAssembly.validate(module)) return;
    let capped;
    try {
      capped = limitMemory(module, 4);
    } catch (error) {
      return void expect(error).toBeInstanceOf(ModuleFault);
    }
    limited++;
    expect(WebAssembly.validate(capped)).toBe(true);
    const { exports } = instantiate(capped);
    if (exports?.m instanceof WebAssembly.Memory) expect(() => exports.m.grow(5)).toThrow(RangeError);
  };
  fc.assert(fc.property(fc.array(edit, { maxLength: 2 }), holds), cases(500));
  expect(limited).toBeGreaterThan(50);
});

/** An edit may leave the module's data outside its memory. */
function instantiate(module: Uint8Array) {
  try {
    return new WebAssembly.Instance(new WebAssembly.Module(module));
  } catch (error) {
    expect(error).toBeInstanceOf(WebAssembly.RuntimeError);
    return {};
  }
}

test("a PostgreSQL connection string is read, or refused without its password", () => {
  const start = fc.constantFrom(`postgres://u:${PLANTED}`, `host=h password=${PLANTED}`, `Host=h;Password=${PLANTED}`);
  const rest = soupOf(["@h", "/db", "?", "&", "=", " ", ";", "'", '"', "\\", "%", ":", "sslmode", "x", "[", "]"], 8);
  const holds = (head: string, tail: string) => {
    try {
      expect(Object.values(fromKeys([["dsn", head + tail]])).join()).toContain(PLANTED);
    } catch (error) {
      if (!(error instanceof ToolError)) throw error;
      expect(JSON.stringify(error.failure)).not.toContain(PLANTED);
    }
  };
  fc.assert(fc.property(start, rest, holds), cases(2_000));
});

test("a template's date is refused, or is ISO text that reads back as itself", () => {
  const start = fc.constantFrom("0001-01-01", "9999-12-31", "2026-03-29", "1890-02-30", "31.03.26", "");
  const clock = soupOf(["T00:00", " 23:59", ":60", ":59.999", "Z", "+23:59", "-99", "PM", "1"], 3);
  const format = soupOf(["%F", "%d.%m.%y", "T%R", " %I:%M", "%p", "%z", "%s", "%f", "%", "%-", "%:", "("], 3);
  const filter = fc.constantFrom(
    ...["to_datetime(format)", "to_datetime(tz=tz)", "timezone(tz)", "date_trunc('week', tz)", "date_trunc('year')"],
    ...["date_add(months=n, tz=tz)", "date_add(seconds=n, tz=tz)", "timestamp | to_datetime"],
  );
  const scopes = fc.record({
    text: fc.tuple(start, clock).map((parts) => parts.join("")),
    format,
    tz: fc.constantFrom("UTC", "Pacific/Apia", "Europe/Amsterdam", "+25:00", ""),
    n: fc.oneof(fc.integer({ min: -20, max: 20 }), fc.maxSafeInteger()),
  });
  let read = 0;
  fc.assert(
    fc.property(filter, scopes, (written, scope) => {
      const text = unlessRefused(() => render(`{{ text | ${written} }}`, scope));
      if (text === undefined) return;
      read++;
      expect(render("{{ text | to_datetime }}", { text })).toBe(text);
    }),
    cases(1_000),
  );
  expect(read).toBeGreaterThan(20);
});

test("a stray character in JSON is reported at its column", () => {
  const holds = (items: number[], pick: number) => {
    const text = JSON.stringify(items.map((n) => [n, true, null]));
    const at = pick % text.length;
    expect(describeJsonError(`${text.slice(0, at)}@${text.slice(at)}`)[0]).toMatch(new RegExp(`column ${at + 1}$`));
  };
  fc.assert(fc.property(fc.array(fc.integer()), fc.nat(), holds), cases(200));
});
