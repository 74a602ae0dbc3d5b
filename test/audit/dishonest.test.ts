import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readCheckpoints, saveCheckpoint, signCheckpoint } from "../../src/audit/checkpoint.js";
import { attestExports } from "../../src/audit/evidence/attest.js";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { identityOf } from "../../src/audit/identity.js";
import { directly } from "../store/support.js";
import { scratch } from "../support/scratch.js";
import { appendAt, editLines, exportOf, forge, march, read, testLog } from "./support.js";

const claim = { home: ["eu-*"], notIn: ["us-*"] };
const leak = () => read({ residency: "none", client_region: "us-east-1" });

/** A harmless read on the 1st, a leak on the 15th with a checkpoint outside, and a harmless read on the 20th. */
async function leaked() {
  const copyTo = join(scratch(), "checkpoints.jsonl");
  const first = await testLog({ copyTo });
  await appendAt(first.audit, march(1), read());
  await appendAt(first.audit, march(15), leak());
  await first.audit.close();
  const log = await testLog({ directory: first.directory });
  await appendAt(log.audit, march(20), read());
  const trust = { roster: await log.audit.evidence.chains(), checkpoints: await readCheckpoints(copyTo) };
  return { ...log, trust };
}

/** The chain of a second replica, which an operator could leave out of a store or an export. */
async function secondWriter({ directory, store }: Awaited<ReturnType<typeof testLog>>) {
  const other = await testLog({ directory });
  const first = `${(await identityOf(store)).name}-1`;
  other.store.database.reserve = async (writer) => writer !== first;
  return other.audit;
}

test("a writer that one period's export leaves out is a gap, and one that started later is none", async () => {
  const log = await testLog();
  await appendAt(log.audit, march(1), read());
  const early = await exportOf(log.audit, { until: march(5) });
  const replica = await secondWriter(log);
  await appendAt(replica, march(6), read());
  await appendAt(replica, march(15), leak());
  await replica.close();
  const roster = await log.audit.evidence.chains();
  const middle = await exportOf(log.audit, { since: march(5), until: march(10) });
  expect(await attestExports([early, middle], { ...claim, roster })).toMatchObject({ verdict: "upheld" });

  const { writer } = roster[1];
  directly(log.directory).exec(`DELETE FROM audit_records WHERE writer = '${writer}'; DELETE FROM audit_checkpoints`);
  const late = await exportOf(log.audit, { since: march(10), until: march(20) });
  expect((await attestExports([early, middle, late], { ...claim, roster })).gaps).toEqual([
    `No evidence of ${writer} covers the time from ${march(10)} to ${march(20)}.`,
  ]);
});

test("a rewritten log cannot hide an earlier export that lies within it", async () => {
  const log = await testLog();
  await appendAt(log.audit, march(1), read());
  await appendAt(log.audit, march(15), leak());
  const honest = await exportOf(log.audit, { since: march(10), until: march(16) });
  await log.audit.close();
  directly(log.directory).exec("DELETE FROM audit_records WHERE seq > 1; DELETE FROM audit_checkpoints");
  const { audit } = await testLog({ directory: log.directory });
  await appendAt(audit, march(15), read(), read(), read());
  const { verdict, gaps } = await attestExports([await exportOf(audit), honest], claim);
  expect([verdict, gaps]).toEqual(["incomplete", [expect.stringMatching(/^Two exports disagree .* record 2/)]]);
});

test("a region that is neither exported nor on the roster shows by its checkpoints", async () => {
  const [{ audit }, hidden] = [await leaked(), await leaked()];
  const { checkpoints } = hidden.trust;
  const evidence = [await exportOf(audit, { since: march(16) })];
  expect((await attestExports(evidence, { ...claim, checkpoints })).verdict).toBe("upheld");
  expect((await attestExports(evidence, { ...claim, checkpoints, since: march(2) })).gaps).toContainEqual(
    expect.stringContaining(`A checkpoint shows ${checkpoints[0].writer}`),
  );
});

test("records left out between two exports whose periods meet are a gap", async () => {
  const { audit, store } = await leaked();
  const halves = [
    await exportOf(audit, { until: march(10) }),
    await exportOf(audit, { since: march(16), until: march(17) }),
  ];
  await forge(store, halves[1], ({ period }) => (period.since = march(10)));
  expect((await attestExports(halves, claim)).gaps).toEqual([expect.stringContaining("records 2 to 2")]);
});

test("one region's key cannot sign for another's writer", async () => {
  const [eu, us] = [await leaked(), await testLog()];
  await us.audit.append(read());
  const roster = [...eu.trust.roster, ...(await us.audit.evidence.chains())];
  const [before, after] = [
    await exportOf(eu.audit, { until: march(10) }),
    await exportOf(eu.audit, { until: march(10) }),
  ];
  await forge(us.store, after, (manifest) => {
    Object.assign(manifest, { public_key: roster[1].public_key, period: { since: null, until: march(25) } });
  });
  const request = { ...claim, roster, until: march(25) };
  expect((await attestExports([before, after, await exportOf(us.audit)], request)).gaps).toEqual([
    expect.stringContaining(`from ${march(10)} to ${march(25)}`),
  ]);
});

test.each<[string, object]>([
  ["as it is", {}],
  ["under another log's name", { log: "log-other" }],
  ["dated before its period ends", { exported_at: march(10) }],
])("an export that claims more time than it holds fails against a checkpoint, %s", async (_, disguise) => {
  const { audit, store, trust } = await leaked();
  const evidence = await exportOf(audit, { until: march(10) });
  await forge(store, evidence, (manifest) =>
    Object.assign(manifest, { period: { since: null, until: march(25) } }, disguise),
  );
  expect(await verifyExport(evidence, trust)).toMatchObject({ ok: false });
});

test("a marker that backdates what was pruned fails against a checkpoint", async () => {
  const { audit, store, directory, trust } = await leaked();
  const marker = { ...trust.checkpoints[0], kind: "pruned", time: march(1) } as const;
  directly(directory).exec("DELETE FROM audit_records WHERE seq <= 2; DELETE FROM audit_checkpoints");
  await store.database.commit([saveCheckpoint(await signCheckpoint(await identityOf(store), marker))]);
  const [evidence, request] = [[await exportOf(audit)], { ...claim, since: march(10) }];
  expect(await attestExports(evidence, request)).toMatchObject({ verdict: "upheld", unvouched: 2 });
  for (const { gaps } of [
    await attestExports(evidence, { ...request, ...trust }),
    await audit.evidence.attest({ ...request, ...trust }),
  ]) {
    expect(gaps).toEqual([expect.stringContaining("after all that was said to be pruned")]);
  }
});

test("a spreadsheet that is signed but says something else than the records fails", async () => {
  const { audit, store, trust } = await leaked();
  const evidence = await exportOf(audit);
  editLines(join(evidence, "records.csv"), (lines) => lines.filter((line) => !line.includes("us-east-1")));
  await forge(store, evidence, () => undefined);
  expect((await verifyExport(evidence, trust)).faults).toEqual([
    { message: "records.csv does not say what records.jsonl says." },
  ]);
});

test("a clock that ran ahead does not move a release out of the period", async () => {
  const { audit } = await testLog();
  await appendAt(audit, march(1), read());
  await appendAt(audit, march(28), read());
  await appendAt(audit, march(5), leak());
  const request = { ...claim, since: march(1), until: march(10) };
  expect((await audit.evidence.attest(request)).verdict).toBe("violated");
  expect((await attestExports([await exportOf(audit)], request)).verdict).toBe("violated");
  const { verdict, gaps } = await attestExports([await exportOf(audit, { until: march(10) })], request);
  expect([verdict, gaps]).toEqual(["violated", [expect.stringMatching(/A clock jumped.*without --until/)]]);
});

test("an export that is given twice counts once, and says where values were opened and what is vouched for", async () => {
  const { audit, trust } = await leaked();
  const [evidence, copy] = [await exportOf(audit), scratch()];
  cpSync(evidence, copy, { recursive: true });
  expect(await attestExports([evidence, copy], { ...claim, notIn: ["in:jp"], ...trust })).toMatchObject({
    verdict: "upheld",
    releases: { strict: 2, none: 1 },
    released_in: { "eu-west-1": 3, "us-east-1": 1 },
    unvouched: 2,
  });
});
