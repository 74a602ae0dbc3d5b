import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { render } from "../../src/template/index.js";
import { errorOf } from "./support.js";

const options = { functions: { now: () => "2026-03-29T23:30:05.250Z" } };
const value = (expression: string, scope = {}) => render(`{{ ${expression} }}`, scope, options);

test.each([
  ["now()", "2026-03-29T23:30:05.250Z"],
  ["now('%Y-%m-%d')", "2026-03-29"],
  ["now('%F %T %:z', tz='Europe/Berlin')", "2026-03-30 01:30:05 +02:00"],
  ["now().strftime('%-m/%-d')", "3/29"],
  ["now() | date_add(days=-1) | strftime('%F')", "2026-03-28"],
  ["now() | date_add(days=-1, tz='Europe/Berlin')", "2026-03-29T01:30:05.250+01:00"],
  ["now() | date_add(hours=-24, tz='Europe/Berlin')", "2026-03-29T00:30:05.250+01:00"],
  ["now() | date_trunc('month', tz='Europe/Berlin')", "2026-03-01T00:00:00+01:00"],
  ["now() | date_trunc('week')", "2026-03-23T00:00:00Z"],
  ["'2026-08-15' | date_trunc('quarter')", "2026-07-01"],
  ["'2024-01-31' | date_add(months=1)", "2024-02-29"],
  ["'2024-02-29' | date_add(years=1, days=1)", "2025-03-01"],
  ["'2024-02-29' | date_add(hours=1)", "2024-02-29T01:00:00"],
  ["'2026-01-02 03:04:05.123456+00' | timezone('Asia/Kolkata')", "2026-01-02T08:34:05.123456+05:30"],
  ["'31.03.2026' | to_datetime('%d.%m.%Y')", "2026-03-31"],
  ["20260331 | to_datetime('%Y%m%d')", "2026-03-31"],
  ["'Tue, 31 Mar 2026 09:30:00 GMT' | to_datetime('%a, %d %b %Y %T %Z')", "2026-03-31T09:30:00Z"],
  ["'3/1/26 12:05 am' | to_datetime('%D %I:%M %p', tz='America/New_York')", "2026-03-01T00:05:00-05:00"],
  ["'2026-03-29 02:30' | to_datetime(tz='Europe/Berlin')", "2026-03-29T03:30:00+02:00"],
  ["'2026-10-25 02:30' | to_datetime(tz='Europe/Berlin')", "2026-10-25T02:30:00+02:00"],
  ["86400.5 | to_datetime", "1970-01-02T00:00:00.5Z"],
  ["'1970-01-01T02:00:00+01:00' | timestamp", 3600],
  ["'2026-03-01' | date_diff('2026-02-01')", 28],
])("%s is %j", (expression, expected) => {
  expect(value(expression)).toBe(expected);
});

test.each([
  ["'01/02/2024' | strftime('%F')", "not an ISO 8601"],
  ["'2026-02-30' | to_datetime", "does not exist"],
  ["'31.03.2026x' | to_datetime('%d.%m.%Y')", "at character 11"],
  ["now('YYYY-MM-DD')", "no `%` directive"],
  ["now('%Q')", "directive"],
  ["now(tz='Berlin')", "time zone is unknown"],
  ["now() | date_add(day=1)", "does not take `day`"],
  ["now() | date_add(days=missing)", "Expected a number"],
  ["now() | date_add(years=10 ** 9, tz='UTC')", "outside the years"],
  ["1774827005250 | to_datetime", "not a time in seconds"],
  ["missing | strftime('%F')", "Expected a date"],
])("%s is refused", (expression, message) => {
  expect(errorOf(() => value(expression)).message).toContain(message);
});

test("formats as Python does", () => {
  const format = "%Y %y %m %B %b %d %j %A %a %u %w %G %V %H %I %p %M %S %f %z %%";
  const times = fc.sample(fc.integer({ min: -1e9, max: 4e9 }), { seed: 7, numRuns: 500 });
  const program = `import sys, datetime as d
for s in sys.argv[2:]: print((d.datetime(1970, 1, 1, tzinfo=d.timezone.utc) + d.timedelta(seconds=int(s))).strftime(sys.argv[1]))`;
  const expected = execFileSync("python3", ["-c", program, format, ...times.map(String)], { encoding: "utf8" });
  expect(times.map((time) => value("time | strftime(format)", { time, format }))).toEqual(expected.trim().split("\n"));
});

test.each([
  "'2026-03-31T09:30:00+02:00' < '2026-03-31T08:00:00Z'",
  "'2026-03-31 09:30:00' > '2026-03-31T08:00:00'",
  "'2026-03-31T08:00:00.000001Z' > '2026-03-31T08:00:00Z'",
  "['2026-03-31T09:00+05:30', '2026-03-31T04:00Z'] | max == '2026-03-31T04:00Z'",
])("times are ordered by their instants: %s", (comparison) => {
  expect(render(`{{ ${comparison} }}`, {})).toBe(true);
});
