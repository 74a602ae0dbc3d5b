import { readFileSync } from "node:fs";
import { join } from "node:path";
import BetterSqlite from "better-sqlite3";
import { expect, test, vi } from "vitest";
import { readCheckpoints } from "../../src/audit/checkpoint.js";
import { attestExports } from "../../src/audit/evidence/attest.js";
import { reportExports } from "../../src/audit/evidence/report-exports.js";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { parseDuration } from "../../src/core/duration.js";
import { SpillingMap } from "../../src/store/sqlite/spilling-map.js";
import { directly, run } from "../store/support.js";
import { scratch } from "../support/scratch.js";
import {
  appendAt,
  appendMany,
  denial,
  editLines,
  exportOf,
  findingsOf,
  forge,
  march,
  read,
  sha256,
  testLog,
} from "./support.js";

const inEu = { home: ["in:eu"], onlyIn: ["in:eu"] };
const seqsIn = (directory: string) =>
  [...readFileSync(join(directory, "records.jsonl"), "utf8").matchAll(/"seq":(\d+),"time"/g)].map(([, seq]) =>
    Number(seq),
  );

/** Each day has two routine reads, a denial and a checkpoint. So the denial of day `n` is record `3n`. */
async function sixDays() {
  const copyTo = join(scratch(), "checkpoints.jsonl");
  const log = await testLog({ copyTo });
  for (let day = 1; day <= 6; day++) {
    await appendAt(log.audit, march(day), read(), read(), denial());
    await log.audit.jobs[0].run();
  }
  return { ...log, checkpoints: await readCheckpoints(copyTo) };
}

test("a findings export holds the period's findings and one on either side, and a stranger can verify it", async () => {
  const { audit, checkpoints } = await sixDays();
  const period = { since: march(3), until: march(5) };
  const evidence = await findingsOf(audit, period);
  expect(seqsIn(evidence)).toEqual([6, 9, 12, 15]);
  expect(await verifyExport(evidence, { checkpoints })).toMatchObject({ faults: [], chains: [{ vouched_seq: 15 }] });
  expect((await run("python3", ["test/audit/verifier.py", evidence])).stdout).toBe("4\n");
  expect(await reportExports([evidence], {})).toMatchObject({ totals: { denials: 2 }, gaps: [] });
  expect(await attestExports([evidence], inEu)).toMatchObject({ verdict: "upheld", period, findings_only: true });
  const overlapping = [evidence, await findingsOf(audit), await exportOf(audit, { since: march(4) })];
  expect(await reportExports(overlapping, {})).toMatchObject({ totals: { denials: 6 }, gaps: [] });
  await expect(findingsOf(audit, { outcome: ["denied"] })).rejects.toThrow("no filter but a period");
});

test.each([0, 3, 6])("finding %i, left out of an export that is then signed anew, is missed", async (index) => {
  const { audit, store } = await sixDays();
  const evidence = await findingsOf(audit);
  editLines(join(evidence, "records.jsonl"), (lines) => lines.toSpliced(index, 1));
  editLines(join(evidence, "records.csv"), (lines) => lines.toSpliced(index + 1, 1));
  await forge(store, evidence, (manifest) => [manifest.count--, manifest.chains[0].count--]);
  expect((await verifyExport(evidence)).faults).toMatchObject([
    { message: expect.stringContaining("finding that is missing") },
  ]);
  expect((await attestExports([evidence], inEu)).verdict).toBe("incomplete");
  await expect(run("python3", ["test/audit/verifier.py", evidence])).rejects.toThrow("bad findings");
});

test("a finding taken out of the index fails the export, and so does signing the checkpoints anew", async () => {
  const { audit, directory, checkpoints } = await sixDays();
  directly(directory).exec("UPDATE audit_records SET finding = NULL WHERE seq = 9");
  expect((await verifyExport(await findingsOf(audit))).faults[0]?.message).toContain("finding that is missing");
  directly(directory).exec("DELETE FROM audit_checkpoints");
  const evidence = await findingsOf((await testLog({ directory })).audit);
  expect(await verifyExport(evidence)).toMatchObject({ ok: true, chains: [{ vouched_seq: null }] });
  expect((await verifyExport(evidence, { checkpoints })).faults).toMatchObject([{ seq: 7 }]);
});

test("findings are proved from a pruning marker on", async () => {
  const { audit, checkpoints } = await sixDays();
  await audit.evidence.prune({ before: march(3), client: "operator", force: true });
  const evidence = await findingsOf(audit);
  expect(await verifyExport(evidence, { checkpoints })).toMatchObject({ faults: [], count: 6 });
  expect((await attestExports([evidence], inEu)).verdict).toBe("incomplete");
  expect((await attestExports([evidence], { ...inEu, since: march(3) })).verdict).toBe("upheld");
});

test.each<[string, object, object, string]>([
  ["an allowed crossing", { client_region: "us-east-1", crossing: true }, inEu, "violated"],
  ["a client of unknown region", { client_region: null }, inEu, "violated"],
  ["an author abroad", { detail: { author: "bob", author_region: "us-east-1" } }, inEu, "violated"],
  ["a server with no region", { home_region: null, server_region: null, client_region: null }, inEu, "incomplete"],
  [
    "a claim within a country",
    { client_region: "northeurope" },
    { home: ["eu-west-1"], onlyIn: ["eu-west-1"] },
    "incomplete",
  ],
  ["a read at home", {}, inEu, "upheld"],
])("findings do not hide %s", async (_, changes, claim, verdict) => {
  const { audit } = await testLog();
  await appendAt(audit, march(1), read(), read({ residency: "none", ...changes }));
  expect((await attestExports([await findingsOf(audit)], claim as any)).verdict).toBe(verdict);
});

test("of releases to an unknown region, one an hour is a finding", async () => {
  const { audit } = await testLog();
  for (const time of ["00:10", "00:50", "01:05"]) {
    await appendAt(audit, `2020-03-01T${time}:00Z`, read({ client_region: null }), read({ client_region: null }));
  }
  expect(seqsIn(await findingsOf(audit))).toEqual([1, 5, 7]);
  const late = await findingsOf(audit, { since: "2020-03-01T00:30:00.000Z", until: "2020-03-01T01:00:00.000Z" });
  expect((await attestExports([late], inEu)).gaps).toEqual([expect.stringContaining("full hour")]);
  expect(await audit.evidence.verify()).toMatchObject({ faults: [] });
});

test("a broker's record without the asking server's leaves the claim open", async () => {
  const { audit } = await testLog();
  const detail = { claimed: { recipient_region: "us-east-1" } };
  await audit.append(read({ operation: "broker_serve", outcome: "brokered", client_region: "ca-central-1", detail }));
  expect((await audit.evidence.attest({ home: ["in:eu"], notIn: ["in:us"] })).verdict).toBe("violated");
  expect(await audit.evidence.attest({ home: ["in:eu"], notIn: ["in:cn"] })).toMatchObject({
    verdict: "incomplete",
    gaps: [expect.stringContaining("A server in ca-central-1")],
  });
});

test("records that wait for their other end go to disk past a limit, and come back whole", () => {
  const map = new SpillingMap<{ n: number }>();
  const opened = vi.spyOn(BetterSqlite.prototype, "exec");
  for (let n = 0; n < 10_003; n++) {
    map.put(String(n), { n });
    if (n >= 9_999) expect(opened).toHaveBeenCalledTimes(n === 9_999 ? 0 : 1);
  }
  expect([map.take("10001"), map.take("10001"), map.take("5")]).toEqual([{ n: 10_001 }, undefined, { n: 5 }]);
  expect([...map.drain()].slice(9_998)).toEqual([{ n: 9_999 }, { n: 10_000 }, { n: 10_002 }]);
});

test("after a command ran 400 days ahead, a denial is in this month's report, and the jump is noted once", async () => {
  const server = await testLog();
  await server.audit.append(read());
  const command = await testLog({ directory: server.directory });
  const ahead = new Date(Date.now() + 400 * 86_400_000).toISOString();
  await appendAt(command.audit, ahead, read({ residency: "none", client_region: "us-east-1", crossing: true }));
  expect(await server.audit.evidence.clockJumps()).toMatchObject([{ seq: 2, time: ahead }]);
  await server.audit.append(denial());
  await command.audit.append(denial());
  const month = {
    since: new Date(Date.now() - 86_400_000).toISOString(),
    until: new Date(Date.now() + 1).toISOString(),
  };
  expect((await server.audit.report(month)).totals.denials).toBe(2);
  expect((await server.audit.list({ operation: ["clock_jump"] })).records).toMatchObject([
    { detail: { seq: 2, time: ahead } },
  ]);
  expect(await server.audit.evidence.verify()).toMatchObject({ faults: [] });
  const evidence = await findingsOf(server.audit);
  expect(await reportExports([evidence], {})).toMatchObject({
    totals: { denials: 2 },
    clock_jumps: [{ seq: 2 }],
    gaps: [],
  });
  expect((await attestExports([evidence], inEu)).verdict).toBe("violated");
  await forge(server.store, evidence, (manifest) => (manifest.clock_jumps = []));
  expect((await attestExports([evidence], inEu)).gaps).toEqual([expect.stringContaining("leaves out the clock jump")]);
});

test.each(["in:acme", "dc*"])("findings do not hide reads at home in a region with no country, as %s", async (home) => {
  const { audit } = await testLog();
  const geography = { regions: { "eu-west-1": "IE" }, jurisdictions: { acme: ["dc1"], eu: ["in:ie"] } };
  const document = { geography, region: "dc1" };
  const digest = sha256(JSON.stringify(document));
  await audit.adoptPolicy({ digest, text: JSON.stringify(document) }, "operator");
  await audit.append(read({ home_region: "dc1", server_region: "dc1", client_region: "dc1", policy_digest: digest }));
  const claim = { home: [home], onlyIn: ["in:eu"] };
  expect((await attestExports([await exportOf(audit)], claim)).verdict).toBe("violated");
  expect((await attestExports([await findingsOf(audit)], claim)).gaps).toEqual([expect.stringContaining("from dc1")]);
});

test.each([
  ["the first 12", "DELETE FROM audit_records WHERE seq <= 12"],
  ["all", "DELETE FROM audit_records"],
  ["all, with their checkpoints", "DELETE FROM audit_records; DELETE FROM audit_checkpoints"],
])("a partial check says what it left out, and notices that %s were deleted", async (_, sql) => {
  const { audit, directory } = await testLog();
  await audit.adoptPolicy({ digest: "d1", text: JSON.stringify({}) }, "operator");
  await appendMany(audit, 23);
  await audit.jobs[0].run();
  expect(await audit.evidence.verifyEnds(10)).toMatchObject({ ok: true, count: 10, unchecked: 14 });
  directly(directory).exec(sql);
  for (const count of [10, 1_000])
    expect((await audit.evidence.verifyEnds(count)).faults[0]?.message).toContain("missing");
});

test.each([exportOf, findingsOf])(
  "a policy that is left out of the evidence leaves the claim open (%#)",
  async (take) => {
    const { audit, store } = await testLog({ noPolicy: true });
    const document = { geography: { regions: { dc1: "IE", dc2: "IE" }, jurisdictions: {} } };
    const digest = sha256(JSON.stringify(document));
    await audit.adoptPolicy({ digest, text: JSON.stringify(document) }, "operator");
    await audit.append(read({ home_region: "dc1", server_region: "dc1", client_region: "dc2", policy_digest: digest }));
    const evidence = await take(audit);
    const claim = { home: ["in:ie"], onlyIn: ["dc1", "eu-west-1", "northeurope"] };
    expect((await attestExports([evidence], claim)).verdict).not.toBe("upheld");
    editLines(join(evidence, "policies.jsonl"), () => []);
    await forge(store, evidence, () => {});
    const { verdict, gaps } = await attestExports([evidence], claim);
    expect(verdict).toBe("incomplete");
    expect(gaps).toContainEqual(expect.stringContaining(`lacks the policy ${digest}`));
  },
);

test("records that no complete export has held are pruned only by force", async () => {
  const { audit } = await sixDays();
  const prune = (day: number, more = {}) => audit.evidence.prune({ before: march(day), client: "operator", ...more });
  await exportOf(audit, { since: march(2), until: march(4) });
  await findingsOf(audit);
  await expect(prune(4)).rejects.toThrow("no complete export has held 3 records");
  await exportOf(audit, { until: march(2) });
  expect(await prune(4)).toMatchObject({ count: 9, unexported: 0 });
  expect(await prune(5, { force: true })).toMatchObject({ count: 3, unexported: 3 });
});

test("seven years are never shorter than the calendar's", () => {
  expect(parseDuration("7y")).toBe(Date.UTC(2031, 0) - Date.UTC(2024, 0));
});
