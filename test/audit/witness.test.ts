import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { signCheckpoint } from "../../src/audit/checkpoint.js";
import { checkpointAt } from "../../src/audit/commitment.js";
import { attestExports } from "../../src/audit/evidence/attest.js";
import { ExportSet } from "../../src/audit/evidence/export-set.js";
import { reportExports } from "../../src/audit/evidence/report-exports.js";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { htmlExportsReport } from "../../src/audit/html/exports-report.js";
import { identityOf } from "../../src/audit/identity.js";
import { signLoss } from "../../src/audit/witness/statements.js";
import { client, dbInVault, serve } from "../api/support.js";
import { directly } from "../store/support.js";
import { keyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";
import {
  appendAt,
  appendMany,
  denial,
  editLines,
  exportOf,
  findingsOf,
  forge,
  linkTo,
  march,
  read,
  testLog,
} from "./support.js";

const inEu = { home: ["in:eu"], onlyIn: ["in:eu"] };
const leak = () => read({ residency: "none", client_region: "us-east-1", crossing: true });

/** A read on the 1st and a leak on the 15th, each witnessed. */
async function witnessed(copyTo?: string) {
  const us = (await testLog()).audit;
  const link = linkTo(us);
  const eu = await testLog({ witnesses: link, copyTo });
  for (const [day, draft] of [
    [1, read()],
    [15, leak()],
  ] as const) {
    await appendAt(eu.audit, march(day), draft);
    await eu.audit.evidence.sendToWitnesses();
  }
  /** The store as a backup of the 10th has it. */
  async function rollBack(witnesses: typeof link | null = link) {
    await eu.audit.close();
    for (const table of ["records", "checkpoints", "countersignatures"]) {
      directly(eu.directory).exec(`DELETE FROM audit_${table} WHERE seq > 1`);
    }
    const log = await testLog({ directory: eu.directory, witnesses: witnesses ?? undefined, copyTo });
    await appendAt(log.audit, march(20), read(), read());
    return log;
  }
  return { ...eu, us, link, rollBack };
}

test("an export carries the countersignature, which counts only under a key of the roster", async () => {
  const { audit, us, store } = await witnessed();
  expect(await audit.evidence.verify()).toMatchObject({
    ok: true,
    chains: [{ vouched_seq: 2 }],
    witnesses: [{ state: "agrees" }],
  });
  const evidence = await findingsOf(audit);
  const publicKeys = [...(await audit.evidence.chains()), ...(await us.evidence.chains())].map((one) => one.public_key);
  expect((await verifyExport(evidence, { publicKeys })).chains).toMatchObject([
    { vouched_seq: 3, witnessed_by: ["us-east-1"] },
  ]);
  expect((await verifyExport(evidence, { publicKeys: [publicKeys[0]] })).chains).toMatchObject([{ vouched_seq: null }]);
  await forge(store, evidence, (manifest) => (manifest.countersignatures![0].witness = "ap-south-1"));
  expect((await verifyExport(evidence)).faults[0]?.message).toContain("countersignature");
});

test("a rolled-back store is refused by its witness, which records that once", async () => {
  const { us, rollBack } = await witnessed();
  const { audit } = await rollBack();
  for (let round = 0; round < 2; round++) await expect(audit.evidence.sendToWitnesses()).rejects.toThrow("record 2 of");
  expect(await audit.evidence.verify()).toMatchObject({ ok: false, witnesses: [{ state: "disagrees" }] });
  expect((await us.list({ operation: ["witness"] })).records).toMatchObject([{ outcome: "failed", client: "eu" }]);
  expect(await verifyExport(await findingsOf(audit))).toMatchObject({ ok: false });
});

test("a sender that lies about the old hash is refused for its findings", async () => {
  const { audit: before, link, rollBack } = await witnessed();
  const hash = (await before.evidence.chains())[0].head!.hash;
  const call = (region: string, request: any) =>
    link.call(region, { ...request, continues: request.continues && { ...request.continues, hash } });
  const { audit } = await rollBack({ ...link, call });
  await audit.evidence.sendToWitnesses().catch(() => undefined);
  expect((await audit.evidence.witnesses.ask())[0].checkpoints).toMatchObject([{ seq: 2, hash }]);
});

test("a rollback that is kept from the witness shows in the witness's own export", async () => {
  const { us, rollBack } = await witnessed();
  const evidence = await findingsOf((await rollBack(null)).audit);
  expect((await attestExports([evidence], inEu)).verdict).toBe("upheld");
  expect((await attestExports([evidence, await findingsOf(us)], inEu)).gaps).toEqual([
    expect.stringContaining("finding that is missing"),
  ]);
});

test("an acknowledged restore is witnessed again, and the time that it lost cannot be attested", async () => {
  const { us, rollBack } = await witnessed(join(scratch(), "copy.jsonl"));
  const { audit, store } = await rollBack();
  const request = { reason: "disk failure", client: "operator" };
  const losses = [{ after_seq: 1, since: march(1), until: march(15), reason: "disk failure" }];
  expect(await audit.evidence.acknowledge(request)).toMatchObject({ losses, unreachable: [] });
  expect((await audit.evidence.acknowledge(request)).losses).toEqual([]);
  expect(await audit.evidence.verify()).toMatchObject({
    faults: [],
    losses,
    witnesses: [{ state: "agrees", unwitnessed: 0 }],
  });
  expect((await us.list({ operation: ["restore"] })).records).toMatchObject([{ detail: losses[0] }]);
  const evidence = [await findingsOf(audit), await findingsOf(us)];
  expect((await attestExports(evidence, inEu)).gaps).toEqual([expect.stringContaining("disk failure")]);
  expect((await attestExports(evidence, { ...inEu, since: march(16) })).verdict).toBe("incomplete");
  const since = new Date(Date.parse((await audit.evidence.verify()).losses[0].time) + 1).toISOString();
  expect((await attestExports(evidence, { ...inEu, since })).verdict).toBe("upheld");
  await forge(store, evidence[0], (manifest) => (manifest.losses = []));
  expect((await verifyExport(evidence[0])).faults[0]?.message).toContain("knows of a restore");
});

/** Takes lines out of an export, as its signer can. */
function dropRecords(evidence: string, { chains: [chain] }: any, ...seqs: number[]) {
  const lines = readFileSync(join(evidence, "records.jsonl"), "utf8").trim().split("\n");
  const isKept = (index: number) => index < 0 || !seqs.includes(JSON.parse(lines[index]).seq);
  editLines(join(evidence, "records.jsonl"), (all) => all.filter((_, index) => isKept(index)));
  editLines(join(evidence, "records.csv"), (all) => all.filter((_, index) => isKept(index - 1)));
  return (chain.count = lines.filter((_, index) => isKept(index)).length);
}

test.each([
  ["by itself", false],
  ["and beside the witness's export if it claims pruning", true],
])("a proof that starts after a leak under a false date fails, %s", async (_, asPruned) => {
  const { audit, store, us } = await witnessed();
  const period = { since: march(10) };
  const { head, writer } = (await audit.evidence.chains())[0];
  const evidence = await findingsOf(audit, period);
  const place = { ...head!, writer, time: Date.parse(march(2)) };
  const start = await checkpointAt(store.database, await identityOf(store), place, asPruned ? "pruned" : "head");
  await forge(store, evidence, (manifest) => {
    const [chain] = manifest.chains;
    manifest.count = dropRecords(evidence, manifest, 2);
    Object.assign(chain, { first_seq: 3, previous: start.hash, pruned: asPruned ? start : null });
    chain.proof!.start = start;
  });
  const exports = asPruned ? [evidence, await findingsOf(us, period)] : [evidence];
  expect((await attestExports(exports, inEu)).gaps).toEqual([expect.stringMatching(/record 2/i)]);
});

test("an export that ends before a leak and calls that the head fails against a later checkpoint", async () => {
  const { audit, store, us } = await witnessed();
  await appendAt(audit, march(20), read());
  const { writer } = (await audit.evidence.chains())[0];
  const [first] = (await audit.list({})).records;
  const identity = await identityOf(store);
  const end = await checkpointAt(store.database, identity, { ...first, time: Date.parse(first.time) });
  const [later] = await audit.evidence.chains();
  const checkpoints = [await signCheckpoint(identity, { writer, kind: "head", ...later.head! })];
  const evidence = await findingsOf(audit, { until: march(16) });
  await forge(store, evidence, (manifest) => {
    manifest.count = dropRecords(evidence, manifest, 2, 4);
    manifest.countersignatures = [];
    const head = { seq: 1, hash: end.hash };
    Object.assign(manifest.chains[0], { last_seq: 1, last_hash: end.hash, head, proof: { start: null, end } });
  });
  expect((await verifyExport(evidence)).faults).toEqual([]);
  expect((await verifyExport(evidence, { checkpoints })).faults[0]?.message).toContain("before the export");
  expect((await attestExports([evidence, await findingsOf(us)], inEu)).verdict).toBe("incomplete");
});

test("an export with no proof cannot make a leak in another count as seen", async () => {
  const { audit, store } = await witnessed();
  const [decoy, honest] = [await findingsOf(audit), await findingsOf(audit)];
  await forge(store, decoy, (manifest) => (manifest.chains[0].proof = null));
  expect((await attestExports([decoy, honest], inEu)).violation_count).toBe(1);
  await forge(store, decoy, (manifest) => (manifest.count = dropRecords(decoy, manifest, 2)));
  expect((await attestExports([decoy, honest], inEu)).violation_count).toBe(1);
});

test("a rewritten complete export cannot make a leak in the findings count as seen", async () => {
  const { audit, store, rollBack } = await witnessed();
  await appendAt(audit, march(16), read(), read());
  const honest = await findingsOf(audit);
  const [{ head }] = await audit.evidence.chains();
  const rewritten = await rollBack(null);
  const decoy = await exportOf(rewritten.audit, { until: march(21) });
  await forge(store, decoy, (manifest) => (manifest.chains[0].head = head!));
  expect((await verifyExport(decoy)).faults).toEqual([]);
  expect((await attestExports([decoy, honest], inEu)).violation_count).toBe(1);
});

test("a loss that is dated outside the period does not void the witness's checkpoints inside it", async () => {
  const { us, rollBack } = await witnessed();
  const { audit, store } = await rollBack(null);
  const evidence = await findingsOf(audit);
  const { writer } = (await audit.evidence.chains())[0];
  const time = "2999-01-01T00:00:00.000Z";
  const claim = { writer, after_seq: 0, since: time, until: time, time, reason: "none" };
  const loss = await signLoss(await identityOf(store), claim);
  await forge(store, evidence, (manifest) => (manifest.losses = [loss]));
  expect((await attestExports([evidence, await findingsOf(us)], inEu)).verdict).toBe("incomplete");
});

test("a backup that is restored twice verifies, and a restore that an export hides shows by the witness's", async () => {
  const { us, link, directory, rollBack } = await witnessed();
  const first = await rollBack();
  await first.audit.evidence.acknowledge({ reason: "first", client: "operator" });
  await first.audit.close();
  directly(directory).exec("DELETE FROM audit_losses");
  const { audit, store } = await rollBack(link);
  await audit.evidence.acknowledge({ reason: "second", client: "operator" });
  const evidence = await findingsOf(audit);
  expect(await verifyExport(evidence)).toMatchObject({ faults: [], losses: { length: 2 } });
  await forge(store, evidence, (manifest) => Object.assign(manifest, { losses: [], countersignatures: [] }));
  const { trust } = await ExportSet.open([evidence, await findingsOf(us)], {});
  expect((await verifyExport(evidence, trust)).losses).toHaveLength(2);
});

test("a report over exports says a plain Intact only with a roster and a witness", async () => {
  const { audit } = await witnessed();
  const alone = (await testLog()).audit;
  const page = async (evidence: string, roster?: any) =>
    htmlExportsReport(await reportExports([evidence], {}, { roster }), [evidence]);
  const [evidence, unwitnessed] = [await findingsOf(audit), await findingsOf(alone)];
  expect(await page(evidence)).toContain("No roster was given");
  expect(await page(unwitnessed, await alone.evidence.chains())).toContain("Intact as far as the exports show.");
  const [own] = await audit.evidence.chains();
  const checkpoints = [own.checkpoint!];
  const report = await reportExports([evidence], {}, { roster: [own], checkpoints });
  expect(htmlExportsReport(report, [evidence])).toContain("<b>Intact.</b>");
});

test("a witness that is down leaves a gap that shows, and catches up on any number of findings", async () => {
  const { audit, link } = await witnessed();
  link.down = true;
  await appendMany(audit, 5_010, () => denial());
  await expect(audit.evidence.sendToWitnesses()).rejects.toThrow("down");
  expect(await audit.evidence.witnesses.ask()).toMatchObject([{ state: "unreachable", unwitnessed: 5_010 }]);
  link.down = false;
  await audit.evidence.sendToWitnesses();
  expect(await audit.evidence.witnesses.ask()).toMatchObject([{ state: "agrees", unwitnessed: 0 }]);
});

test("a store that takes another's place is told of it, and cannot speak for it", async () => {
  const { link, audit: old } = await witnessed();
  const { audit } = await testLog({ witnesses: link });
  const [[{ writer }], [{ public_key }]] = [await old.evidence.chains(), await audit.evidence.chains()];
  const log = writer.slice(0, -2);
  expect(await audit.evidence.witnesses.ask()).toMatchObject([{ other_logs: [log] }]);
  await expect(link.call("us-east-1", { log, public_key })).rejects.toMatchObject({ code: "forbidden" });
});

test("an auditor with no store sees from two regions' findings that no EU secret left, and then which did", async () => {
  const { providers } = await dbInVault();
  const keychain = [{ name: "orders", provider: "vault", ref: "secret/db", region: "eu-west-1", residency: "strict" }];
  const eu = await serve({
    region: "eu-west-1",
    providers,
    keychain,
    clients: [
      client("us", { roles: ["peer"], allow: ["**"], region: "us-east-1" }),
      client("app", { allow: ["**"], region: "eu-west-1" }),
    ],
  });
  const us = await serve({
    providers,
    keychain,
    audit: { checkpoints: { every: "20ms" } },
    brokers: { "eu-west-1": { url: eu.url, token: "us" } },
  });
  const [euLog, usLog] = [eu.keyward.audit, us.keyward.audit];
  await vi.waitFor(
    async () => expect(await usLog.evidence.witnesses.ask()).toMatchObject([{ unwitnessed: 0 }]),
    20_000,
  );
  const cwd = scratch();
  const roster = [...(await euLog.evidence.chains()), ...(await usLog.evidence.chains())];
  writeFileSync(join(cwd, "roster"), roster.map((one) => JSON.stringify(one)).join("\n"));
  expect((await eu.resolve("app", { name: "orders" })).status).toBe(200);
  const both = async () => [await findingsOf(usLog), await findingsOf(euLog)];
  expect(await attestExports(await both(), { ...inEu, roster })).toMatchObject({ verdict: "upheld", gaps: [] });

  const { outcome, requestId } = await us.keyward.resolve("orders");
  expect(outcome).toBe("brokered");
  const evidence = await both();
  const audit = (line: string) => keyward(["audit", ...line.split(" "), ...evidence], { cwd });
  const [attested, reported, verified, page] = await Promise.all([
    audit("attest --home in:eu --only-in in:eu --roster roster"),
    audit("report --json --roster roster"),
    audit("verify --key roster"),
    audit("report --format html --roster roster"),
  ]);
  expect(attested).toMatchObject({ status: 3, stdout: expect.stringContaining("1 release against the claim") });
  expect(attested.stdout).toContain(requestId);
  expect(JSON.parse(reported.stdout)).toMatchObject({
    totals: { crossings: 1 },
    crossings: [{ client: "operator" }],
    gaps: [],
  });
  expect(verified).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/all findings[^]*countersigned in eu-west-1/),
  });
  expect(page).toMatchObject({ status: 0, stdout: expect.stringContaining("Findings only") });
});
