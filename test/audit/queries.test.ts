import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { filterSchema } from "../../src/audit/filter.js";
import type { AuditRecord } from "../../src/audit/record.js";
import { parseShape } from "../../src/core/shape.js";
import { appendAt, appendMany, denial, march, read, testLog } from "./support.js";

const filter = (query: Record<string, string>) => parseShape(filterSchema, query, "invalid_request");

/** Two logs on one store, of which the second finds the first chain taken. */
async function twoChains() {
  const first = await testLog();
  const second = await testLog({ directory: first.directory });
  vi.spyOn(second.store.database, "reserve").mockResolvedValueOnce(false);
  return [first.audit, second.audit];
}

describe("times", () => {
  test.each([
    ["2026-03-31", "2026-03-31T00:00:00.000Z", "2026-04-01T00:00:00.000Z"],
    [" 2026/3/1", "2026-03-01T00:00:00.000Z", "2026-03-02T00:00:00.000Z"],
    ["2026-12", "2026-12-01T00:00:00.000Z", "2027-01-01T00:00:00.000Z"],
    ["2026-q2", "2026-04-01T00:00:00.000Z", "2026-07-01T00:00:00.000Z"],
    ["2026-03-31t09:30:00.123456z", "2026-03-31T09:30:00.123Z", "2026-03-31T09:30:00.123Z"],
    ["2026-03-31 09:30+0200", "2026-03-31T07:30:00.000Z", "2026-03-31T07:30:00.000Z"],
    ["2026-03-31T09:30:00 02:00", "2026-03-31T07:30:00.000Z", "2026-03-31T07:30:00.000Z"],
    ["2026-03-31 09:30:00 -05", "2026-03-31T14:30:00.000Z", "2026-03-31T14:30:00.000Z"],
  ])("%s runs from %s to %s", (text, since, until) => {
    expect(filter({ since: text, until: text })).toEqual({ since, until });
  });

  test("a duration counts back from now", () => {
    const clock = vi.spyOn(Date, "now").mockReturnValueOnce(Date.parse(march(31)));
    expect(filter({ since: "30d" }).since).toBe(march(1));
    clock.mockRestore();
  });

  test.each([
    ["01/02/2026", "day and month"],
    ["2026-03-31T09:30:00", "time zone"],
    ["30", "no unit"],
    ["3M", "minutes or months"],
    ["2026-02-30", "not a day"],
    ["2026-02-30T00:00:00Z", "not a day"],
    ["2026-13", "not a day"],
    ["2026-03-01T25:00:00Z", "not a time of day"],
    ["last week", "not a time"],
  ])("%s is refused", (since, cause) => {
    expect(() => filter({ since })).toThrow(cause);
  });

  test("a period that ends before it starts is refused", () => {
    expect(() => filter({ since: "1d", until: "2d" })).toThrow("`since` is later than `until`");
  });

  test("no text does more than get refused", () => {
    const text = fc.stringMatching(/^\d{1,22}[-/.dT]?[\d:Qq+ Zd-]{0,24}$/);
    fc.assert(
      fc.property(text, (since) => void filterSchema.safeParse({ since, until: since })),
      { seed: 1, numRuns: 2_000 },
    );
  });
});

test.each<[Record<string, string>, number[]]>([
  [{ since: "2020-03-02", until: "2020-03-03" }, [2, 3]],
  [{ until: march(2) }, [1]],
  [{ outcome: "Denied, advisory" }, [2, 3]],
  [{ entry: "orders*" }, [1, 2, 4]],
  [{ entry: "orders" }, [4]],
  [{ entry: 'a"b\\' }, [3]],
  [{ client: "*-worker" }, [1, 3, 4]],
  [{ region: "US-*" }, [2]],
  [{ execution: "12" }, [4]],
  [{ request: "77", operation: "resolve" }, [1]],
  [{ since: "2020-04" }, []],
])("the filter %j finds records %j", async (query, expected) => {
  const { audit } = await testLog();
  await appendAt(audit, march(1), read({ request_id: "77", execution_id: "123" }));
  await appendAt(audit, march(2), denial({ client: "batch" }));
  await appendAt(audit, march(3), read({ name: 'a"b\\', outcome: "advisory" }));
  await appendAt(audit, march(4), read({ name: "orders", execution_id: "12" }));
  expect((await audit.list(filter(query))).records.map(({ seq }) => seq)).toEqual(expected);
});

test.each([false, true])(
  "pages interleave the chains by time and miss nothing (newest first: %s)",
  async (newestFirst) => {
    const logs = await twoChains();
    const days = Array.from({ length: 9 }, (_, index) => index + 1);
    for (const day of days)
      await appendAt(logs[day % 3 === 0 ? 1 : 0], march(day), ...Array.from({ length: 150 }, () => read()));
    const records: AuditRecord[] = [];
    let cursor: string | undefined;
    do {
      const page = await logs[0].list({}, { cursor, limit: 400, newestFirst });
      records.push(...page.records);
      cursor = page.next_cursor;
    } while (cursor);
    const times = days.flatMap((day) => Array(150).fill(march(day)));
    expect(records.map(({ time }) => time)).toEqual(newestFirst ? times.reverse() : times);
    expect([new Set(records.map(({ hash }) => hash)).size, new Set(records.map(({ writer }) => writer)).size]).toEqual([
      1_350, 2,
    ]);
    await expect(logs[0].list({}, { cursor: "nonsense" })).rejects.toMatchObject({ code: "invalid_request" });
  },
);

test("following gives each new record once, from a writer that starts later too", async () => {
  const [first, second] = await twoChains();
  await first.append(read({ name: "a" }));
  const stop = new AbortController();
  const names: string[] = [];
  for await (const { name } of first.records({}, stop.signal)) {
    names.push(name);
    if (name === "a") await second.append(read({ name: "b" }));
    if (name === "b") await first.append(read({ name: "c" }));
    if (name === "c") stop.abort();
  }
  expect(names).toEqual(["a", "b", "c"]);
});

test("a long read lets appends through", async () => {
  const { audit } = await testLog();
  await appendMany(audit, 5_000);
  const order: string[] = [];
  await Promise.all([
    audit.evidence.verify().then(() => order.push("verified")),
    audit.append(read()).then(() => order.push("appended")),
  ]);
  expect(order).toEqual(["appended", "verified"]);
});

test("a report keeps denials, violations and crossings apart, over every chain", async () => {
  const [first, second] = await twoChains();
  await appendAt(first, march(1), denial({ execution_id: "5" }), read(), read({ outcome: "failed" }));
  await appendAt(second, march(2), denial(), denial({ client_region: null }), read({ outcome: "advisory" }));
  await appendAt(
    first,
    march(3),
    denial(),
    read({ outcome: "brokered" }),
    read({ outcome: "forbidden", code: "forbidden" }),
  );
  first.noteFailedAuthentication({ code: "forbidden", client: "acme-worker", reason: "lacks a role" });
  await first.close();
  expect(await first.report({})).toMatchObject({
    totals: { denials: 4, forbidden: 1, advisories: 1, exceptions: 0, crossings: 1 },
    denials: [
      {
        name: "orders_db",
        client_region: "us-east-1",
        rules: ["vault:secret/*/db"],
        count: 3,
        first_seen: march(1),
        last_seen: march(3),
      },
      { client_region: null, count: 1 },
    ],
  });
  expect((await first.report({ since: march(2), region: "us-*" })).totals).toEqual({
    denials: 2,
    forbidden: 0,
    exceptions: 0,
    advisories: 0,
    crossings: 0,
  });
  expect((await first.report({ execution: "5" })).denials).toMatchObject([{ count: 1, last_seen: march(1) }]);
});

test("a report reads the index of findings and no record", async () => {
  const { audit, store } = await testLog();
  await audit.append(denial());
  const query = vi.spyOn(store.database, "query");
  await audit.report({ outcome: ["denied"] });
  const [sql, params] = query.mock.calls.find(([sql]) => sql.includes("GROUP BY"))!;
  expect(JSON.stringify(await store.database.query(`EXPLAIN QUERY PLAN ${sql}`, params))).toContain(
    "COVERING INDEX audit_findings",
  );
  expect((await audit.report({ outcome: ["allowed"] })).totals.denials).toBe(0);
});

test("past the limits of groups and of a page, totals stay exact and the rest is a cursor away", async () => {
  const { audit } = await testLog();
  await appendMany(audit, 10_005, (index) => denial({ name: `entry-${index}` }));
  const { denials, totals, ungrouped } = await audit.report({});
  expect([denials.length, totals.denials, ungrouped]).toEqual([10_000, 10_005, 5]);
  const { records, next_cursor } = await audit.list({}, { limit: 1e9 });
  expect([records.length, (await audit.list({}, { cursor: next_cursor })).records.length]).toEqual([10_000, 5]);

  await audit.activity({});
  await audit.append(denial());
  expect((await audit.activity({})).totals.denied).toBe(10_006);
  expect((await audit.activity({ entry: "entry-7" })).totals.denied).toBe(1);
});

test("what-if reports only the releases whose outcome would change", async () => {
  const { audit } = await testLog();
  await appendAt(
    audit,
    march(1),
    read(),
    denial(),
    read({ outcome: "advisory", client: "batch", client_region: "us-east-1" }),
  );
  const result = await audit.whatIf({}, ({ client_region }) => (client_region === "eu-west-1" ? "allowed" : "denied"));
  expect(result).toMatchObject({ replayed: 2, denials: [{ client: "batch", count: 1 }], advisories: [] });
});

test("activity counts reads by pair of regions and by step of time", async () => {
  const { audit } = await testLog();
  expect(await audit.activity({})).toMatchObject({ matrix: [], timeline: [] });
  await appendAt(audit, march(1), read(), read(), denial());
  await appendAt(audit, march(31), read());
  const { matrix, timeline, step_ms } = await audit.activity({});
  expect(matrix).toMatchObject([
    { home_region: "eu-west-1", client_region: "eu-west-1", counts: { allowed: 3, denied: 0 } },
    { home_region: "eu-west-1", client_region: "us-east-1", counts: { allowed: 0, denied: 1 } },
  ]);
  expect([step_ms, timeline.length, timeline[0], timeline[30]]).toMatchObject([
    86_400_000,
    31,
    { start: march(1), counts: { allowed: 2, denied: 1 } },
    { start: march(31), counts: { allowed: 1 } },
  ]);
});

test("a report counts each of more denials than one query takes, once", async () => {
  const { audit } = await testLog();
  await appendMany(audit, 20_003, (index) => denial({ name: `entry-${index % 2}` }));
  expect((await audit.report({})).denials.map(({ count }) => count)).toEqual([10_002, 10_001]);
});
