import { createPublicKey, verify } from "node:crypto";
import { appendFileSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readCheckpoints } from "../../src/audit/checkpoint.js";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { directly, run } from "../store/support.js";
import { scratch } from "../support/scratch.js";
import { appendAt, appendMany, denial, editLines, exportOf, march, read, sha256, testLog } from "./support.js";

const policy = { digest: sha256('{"rules":[]}'), text: '{"rules":[]}' };

/** Ten records, one a day, of which the fifth is a denial, and a checkpoint of the last outside the store. */
async function tenDays() {
  const copyTo = join(scratch(), "outside", "checkpoints.jsonl");
  const first = await testLog({ copyTo });
  for (let day = 1; day <= 10; day++) await appendAt(first.audit, march(day), day === 5 ? denial() : read());
  await first.audit.close();
  return { ...(await testLog({ directory: first.directory, copyTo })), copyTo };
}

/** What a careful forger would do: change the denial, and give `count` records from there on fitting hashes. */
function rehash<Row extends { body: string; hash: string }>(rows: Row[], count: number) {
  for (let index = 4; index < Math.min(4 + count, rows.length); index++) {
    const body = rows[index].body
      .replace('"denied"', '"allowed"')
      .replace(/"previous":"\w+"/, `"previous":"${rows[index - 1].hash}"`);
    Object.assign(rows[index], { body, hash: sha256(body) });
  }
  return rows;
}

function rewriteStore(directory: string, count: number) {
  const connection = directly(directory);
  const update = connection.prepare(
    "UPDATE audit_records SET body = @body, hash = @hash, finding = NULL WHERE seq = @seq",
  );
  const rows = connection.prepare("SELECT seq, body, hash FROM audit_records ORDER BY seq").all() as any[];
  for (const row of rehash(rows, count)) update.run(row);
  connection.exec("DELETE FROM audit_checkpoints");
}

const rewriteLines = (count: number) => (lines: string[]) =>
  rehash(
    lines.map((line) => ({ body: `${line.slice(0, -75)}}`, hash: line.slice(-66, -2) })),
    count,
  ).map(({ body, hash }) => `${body.slice(0, -1)},"hash":"${hash}"}`);

describe("the store", () => {
  test("verifies when untouched, and says how far a checkpoint outside vouches", async () => {
    const { audit } = await tenDays();
    await audit.append(read());
    expect(await audit.evidence.verify()).toMatchObject({
      ok: true,
      count: 11,
      chains: [{ last_seq: 11, vouched_seq: 10 }],
    });
  });

  test.each([
    ["an edit", `UPDATE audit_records SET body = replace(body, 'us-east-1', 'eu-west-1')`, 5],
    ["a body that is not JSON", "UPDATE audit_records SET body = 'gone' WHERE seq = 5", 5],
    ["a deletion", "DELETE FROM audit_records WHERE seq = 5", 5],
    ["a cut head", "DELETE FROM audit_records WHERE seq < 4", 1],
    [
      "an insertion",
      "INSERT INTO audit_records SELECT writer, 11, time, finding, hash, body FROM audit_records WHERE seq = 3",
      3,
    ],
    [
      "a swap",
      "UPDATE audit_records SET seq = seq - 11 WHERE seq IN (5, 6); UPDATE audit_records SET seq = -seq WHERE seq < 0",
      5,
    ],
    [
      "a cut tail, with the store's checkpoints gone too",
      "DELETE FROM audit_records WHERE seq > 7; DELETE FROM audit_checkpoints",
      8,
    ],
    ["an emptied log", "DELETE FROM audit_records; DELETE FROM audit_checkpoints", 1],
    ["a denial hidden from reports", "UPDATE audit_records SET finding = NULL", 5],
    ["a record moved out of a period", "UPDATE audit_records SET time = 0 WHERE seq = 5", 5],
    [
      "a deletion passed off as pruning",
      `INSERT INTO audit_checkpoints SELECT writer, 'pruned', seq, '${march(5)}', hash, 'AAAA', NULL, NULL, NULL FROM audit_records WHERE seq = 5;
       DELETE FROM audit_records WHERE seq <= 5`,
      1,
    ],
  ])("shows %s, and names the first bad record", async (_, sql, seq) => {
    const { audit, directory } = await tenDays();
    directly(directory).exec(sql);
    const { ok, faults } = await audit.evidence.verify();
    expect([ok, faults[0]?.seq]).toEqual([false, seq]);
  });

  test("shows a record that was edited and hashed anew", async () => {
    const { audit, directory } = await tenDays();
    rewriteStore(directory, 1);
    expect((await audit.evidence.verify()).faults[0]).toMatchObject({ seq: 5 });
  });

  test("shows a log rewritten to its end, by the checkpoint outside and by nothing else", async () => {
    const { audit, directory, copyTo } = await tenDays();
    rewriteStore(directory, Infinity);
    expect((await audit.evidence.verify()).faults[0]?.message).toContain("up to record 10 was rewritten");
    const unwitnessed = (await testLog({ directory })).audit;
    expect(await unwitnessed.evidence.verify()).toMatchObject({ ok: true });
    const checkpoints = await readCheckpoints(copyTo);
    expect(await verifyExport(await exportOf(unwitnessed), { checkpoints })).toMatchObject({ ok: false });
  });

  test("shows a policy that was changed under its digest, as does its export", async () => {
    const { audit, directory } = await testLog({ noPolicy: true });
    await audit.adoptPolicy(policy, "operator");
    await audit.append(read({ policy_digest: policy.digest }));
    directly(directory).exec(`UPDATE audit_policies SET policy = '{"rules":["strict"]}'`);
    for (const { faults } of [await audit.evidence.verify(), await verifyExport(await exportOf(audit))]) {
      expect(faults).toEqual([{ message: `The policy kept under the digest ${policy.digest} was altered.` }]);
    }
  });

  test("shows that it was replaced by a new one", async () => {
    const { copyTo } = await tenDays();
    const { audit } = await testLog({ copyTo });
    await audit.append(read());
    expect(await audit.evidence.verify()).toMatchObject({ ok: false });
  });

  test("shows a tail that was cut under a running writer", async () => {
    const { audit, directory } = await testLog();
    await appendMany(audit, 5);
    directly(directory).exec("DELETE FROM audit_records WHERE seq > 3");
    await audit.append(read());
    expect((await audit.evidence.verify()).faults).toMatchObject([{ seq: 4 }]);
  });

  test("is signed at intervals, and a torn line in the copy costs no other", async () => {
    const copy_to = join(scratch({ "copy.jsonl": '{"writer":"torn' }), "copy.jsonl");
    const { audit } = await testLog({ settings: { checkpoints: { every: 10, copy_to } } });
    await audit.append(read());
    await vi.waitFor(
      async () => expect(await readCheckpoints(copy_to)).toMatchObject([{ seq: 1, kind: "head" }]),
      20_000,
    );
  });
});

describe("an export", () => {
  test("verifies with the public key alone, and with no other key", async () => {
    const { audit, directory, copyTo } = await tenDays();
    const [{ public_key }] = await audit.evidence.chains();
    const evidence = await exportOf(audit);
    await audit.close();
    rmSync(directory, { recursive: true });
    const trust = { publicKeys: [public_key], checkpoints: await readCheckpoints(copyTo) };
    expect(await verifyExport(evidence, trust)).toMatchObject({ ok: true, count: 11, chains: [{ vouched_seq: 11 }] });
    expect(await verifyExport(await exportOf((await testLog()).audit), trust)).toMatchObject({ ok: false });
  });

  test.each<[string, (lines: string[]) => string[], number]>([
    ["an edit", (lines) => lines.map((line) => line.replace('"denied"', '"allowed"')), 5],
    ["an edited number", (lines) => lines.map((line) => line.replace('"seq":5,', '"seq":50,')), 5],
    ["an edit that was hashed anew", rewriteLines(1), 5],
    ["a rewrite to the end", rewriteLines(Infinity), 1],
    ["a deletion", (lines) => lines.toSpliced(4, 1), 5],
    ["an insertion", (lines) => lines.toSpliced(7, 0, lines[4]), 5],
    ["a swap", (lines) => lines.toSpliced(4, 2, lines[5], lines[4]), 5],
    ["a cut head", (lines) => lines.slice(2), 1],
    ["a cut tail", (lines) => lines.slice(0, 7), 8],
  ])("shows %s, and names the first bad record", async (_, edit, seq) => {
    const evidence = await exportOf((await tenDays()).audit);
    editLines(join(evidence, "records.jsonl"), edit);
    const { ok, faults } = await verifyExport(evidence);
    expect([ok, faults[0]?.seq]).toEqual([false, seq]);
    await expect(run("python3", ["test/audit/verifier.py", evidence])).rejects.toThrow(/bad (hash|link|end)/);
  });

  test("shows any one changed byte of any file", async () => {
    const { audit } = await tenDays();
    await audit.adoptPolicy(policy, "operator");
    await audit.append(read({ policy_digest: policy.digest }));
    const evidence = await exportOf(audit);
    expect(await verifyExport(evidence)).toMatchObject({ ok: true });
    const property = fc.asyncProperty(fc.constantFrom(...readdirSync(evidence)), fc.nat(), async (name, place) => {
      const original = readFileSync(join(evidence, name));
      const changed = Buffer.from(original);
      changed[place % changed.length] ^= 4;
      writeFileSync(join(evidence, name), changed);
      const ok = await verifyExport(evidence).then(
        (result) => result.ok,
        () => false,
      );
      writeFileSync(join(evidence, name), original);
      return !ok;
    });
    await fc.assert(property, { seed: 6, numRuns: 200 });
  });

  test("verifies after an editor has added a BOM and CRLF", async () => {
    const evidence = await exportOf((await tenDays()).audit);
    for (const file of readdirSync(evidence).map((name) => join(evidence, name))) {
      writeFileSync(file, `\uFEFF${readFileSync(file, "utf8").replaceAll("\n", "\r\n")}\r\n`);
    }
    expect(await verifyExport(evidence)).toMatchObject({ ok: true, count: 11 });
  });

  test("with an endless line fails without being read to its end", async () => {
    const evidence = await exportOf((await tenDays()).audit);
    appendFileSync(join(evidence, "records.jsonl"), "x".repeat(3 * 2 ** 20));
    expect((await verifyExport(evidence)).faults[0]?.message).toContain("longer than 2 MiB");
  });

  test("can be checked by a stranger who has only the documented format", async () => {
    const { audit, copyTo } = await tenDays();
    await audit.append(read({ name: 'é "\u2028\ud800\r\n', detail: { n: 2n ** 70n, x: 1e21 } }));
    const evidence = await exportOf(audit, { since: march(3) });
    expect((await run("python3", ["test/audit/verifier.py", evidence])).stdout).toBe("10\n");

    const lines = readFileSync(join(evidence, "manifest.json"), "utf8").split("\n");
    const manifest = JSON.parse(lines.join("\n"));
    const key = createPublicKey(
      `-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEA${manifest.public_key}\n-----END PUBLIC KEY-----\n`,
    );
    const signed = (text: string, signature: string) =>
      verify(null, Buffer.from(text), key, Buffer.from(signature, "base64"));
    expect(signed(lines.toSpliced(1, 1).join("\n"), manifest.signature)).toBe(true);
    const [{ kind, writer, seq, time, hash, signature, ...findings }] = await readCheckpoints(copyTo);
    const committed = [writer, seq, time, hash, findings.findings_from, findings.findings_hash].join("\n");
    expect(signed(`keyward findings 1\n${committed}`, findings.findings_signature!)).toBe(true);
    expect(signed(`keyward checkpoint 1\n${kind}\n${writer}\n${seq}\n${time}\n${hash}`, signature)).toBe(true);
  });

  test("of one period joins that of the next, and an empty period verifies too", async () => {
    const { audit } = await tenDays();
    const periods = [
      { until: march(1) },
      { until: march(4) },
      { since: march(4), until: march(8) },
      { since: march(20), until: march(21) },
    ];
    const results = await Promise.all(periods.map(async (period) => verifyExport(await exportOf(audit, period))));
    expect(results.map(({ ok, count }) => [ok, count])).toEqual([
      [true, 0],
      [true, 3],
      [true, 4],
      [true, 0],
    ]);
    expect(results[2].manifest?.chains[0].previous).toBe(results[1].manifest?.chains[0].last_hash);
  });

  test("that is filtered says so, and shows a dropped record", async () => {
    const { audit } = await tenDays();
    await audit.append(denial());
    const evidence = await exportOf(audit, { outcome: ["denied"] });
    expect(await verifyExport(evidence)).toMatchObject({ ok: true, count: 2, manifest: { complete: false } });
    editLines(join(evidence, "records.jsonl"), (lines) => lines.slice(1));
    expect((await verifyExport(evidence)).faults[0]?.message).toContain("holds 1 records");
  });

  test.each([
    ["a denial deleted from the period's start", "DELETE FROM audit_records WHERE seq = 5"],
    ["a denial dated out of the period", "UPDATE audit_records SET time = 0 WHERE seq = 5"],
    ["records deleted from the period's end", "DELETE FROM audit_records WHERE seq IN (6, 7)"],
  ])("does not sign away %s", async (_, sql) => {
    const { audit, directory } = await tenDays();
    directly(directory).exec(sql);
    const { faults } = await verifyExport(
      await exportOf(audit, { since: march(5), until: march(8), outcome: ["denied"] }),
    );
    expect(faults[0]?.message).toContain("In the store at the time of export");
  });

  test("of a log whose tail was cut fails against checkpoints from outside", async () => {
    const { directory, copyTo } = await tenDays();
    directly(directory).exec("DELETE FROM audit_records WHERE seq > 4; DELETE FROM audit_checkpoints");
    const evidence = await exportOf((await testLog({ directory })).audit, { until: march(20) });
    expect(await verifyExport(evidence)).toMatchObject({ ok: true });
    expect((await verifyExport(evidence, { checkpoints: await readCheckpoints(copyTo) })).faults).toMatchObject([
      { seq: 10 },
    ]);
  });

  test("keeps formulas as text in the CSV, a record to a line", async () => {
    const { audit } = await testLog();
    const names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", 'a,"b"\n=1', "a;=1"];
    await appendMany(audit, names.length, (index) => read({ name: names[index] }));
    const file = join(await exportOf(audit, { operation: ["resolve"] }), "records.csv");
    const program =
      "import csv, json, sys; print(json.dumps([row['name'] for row in csv.DictReader(open(sys.argv[1]))]))";
    expect(JSON.parse((await run("python3", ["-c", program, file])).stdout)).toEqual([
      "'=1+1",
      "'+1",
      "'-1",
      "'@SUM(A1)",
      "\\u0020=1",
      "\\u0009=1",
      'a,"b"\\u000a=1',
      "a;=1",
    ]);
  });

  test("never overwrites a file, and leaves nothing of a failed attempt", async () => {
    const { audit } = await testLog();
    const directory = scratch({ "records.csv": "mine" });
    await expect(audit.evidence.export({ directory, filter: {}, client: "operator" })).rejects.toThrow(
      "holds an export already",
    );
    expect([readdirSync(directory), readFileSync(join(directory, "records.csv"), "utf8")]).toEqual([
      ["records.csv"],
      "mine",
    ]);
  });
});

describe("pruning", () => {
  test("leaves a recorded, verifiable chain that goes on", async () => {
    const { audit, copyTo } = await tenDays();
    expect(await audit.evidence.prune({ before: march(7), client: "operator", dryRun: true })).toMatchObject({
      count: 6,
    });
    expect(await audit.evidence.prune({ before: march(4), client: "operator", isRetention: true })).toMatchObject({
      count: 3,
    });
    expect(await audit.evidence.prune({ before: march(7), client: "operator", isRetention: true })).toMatchObject({
      count: 3,
    });
    expect(await audit.evidence.verify()).toMatchObject({ ok: true, chains: [{ first_seq: 7, last_seq: 12 }] });
    expect((await audit.list({ operation: ["prune"] })).records).toHaveLength(2);
    expect(await verifyExport(await exportOf(audit), { checkpoints: await readCheckpoints(copyTo) })).toMatchObject({
      ok: true,
    });
  });

  test("does not excuse a deletion just past it", async () => {
    const { audit, directory } = await tenDays();
    await audit.evidence.prune({ before: march(5), client: "operator", isRetention: true });
    directly(directory).exec("DELETE FROM audit_records WHERE seq = 5");
    expect((await audit.evidence.verify()).faults).toMatchObject([{ seq: 5 }]);
  });

  test("refuses to destroy the traces of tampering unless forced, and then records them", async () => {
    const { audit, directory } = await tenDays();
    directly(directory).exec("DELETE FROM audit_records WHERE seq = 5");
    await expect(audit.evidence.prune({ before: march(8), client: "operator", isRetention: true })).rejects.toThrow(
      "Nothing was pruned",
    );
    await audit.evidence.prune({ before: march(8), client: "operator", force: true });
    expect((await audit.list({ operation: ["prune"] })).records[0]?.detail?.fault).toContain("Record 5");
    expect(await audit.evidence.verify()).toMatchObject({ ok: true });
  });

  test("that stops halfway leaves the chain verifiable", async () => {
    const { audit, store } = await testLog();
    await appendAt(audit, march(1), ...Array.from({ length: 4_500 }, () => read()));
    const commit = store.database.commit.bind(store.database);
    let deletions = 0;
    vi.spyOn(store.database, "commit").mockImplementation((statements) =>
      statements[0].sql.startsWith("DELETE") && ++deletions === 2
        ? Promise.reject(new Error("stopped"))
        : commit(statements),
    );
    await expect(audit.evidence.prune({ before: march(2), client: "operator", isRetention: true })).rejects.toThrow(
      "stopped",
    );
    expect(await audit.evidence.verify()).toMatchObject({ ok: true, chains: [{ first_seq: 2_001 }] });
  });

  test("under a verification is not taken for tampering", async () => {
    const { audit, store } = await tenDays();
    const query = store.database.query.bind(store.database);
    const spy = vi.spyOn(store.database, "query").mockImplementation(async (sql, params) => {
      if (sql.includes("BETWEEN")) {
        spy.mockRestore();
        await audit.evidence.prune({ before: march(5), client: "operator", isRetention: true });
      }
      return query(sql, params);
    });
    await expect(audit.evidence.verify()).rejects.toThrow("pruned while it was being read");
  });

  test("happens by itself only where a retention is set", async () => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const checkpoints = { every: 86_400_000 };
    const logs = [
      await testLog({ settings: { checkpoints } }),
      await testLog({ settings: { checkpoints, retention: 86_400_000 } }),
    ];
    for (const { audit } of logs) await appendAt(audit, march(1), read(), read()).then(() => audit.append(read()));
    vi.advanceTimersByTime(3_600_000);
    const oldest = () => Promise.all(logs.map(async ({ audit }) => (await audit.list({})).records[0]?.seq));
    await vi.waitFor(async () => expect(await oldest()).toEqual([1, 3]), 20_000);
  });
});
