import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { appendAt, denial, editLines, march, read, testLog } from "../audit/support.js";
import { directly } from "../store/support.js";
import { auditRecords, keyward, keywardJson, spawnKeyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";

async function project(files: Record<string, string> = {}) {
  const cwd = scratch({
    "keyward.yaml": "region: eu-west-1\naudit: { checkpoints: { copy_to: outside.jsonl } }\n",
    ...files,
  });
  const log = await testLog({ directory: join(cwd, ".keyward"), copyTo: join(cwd, "outside.jsonl") });
  await appendAt(log.audit, march(1), read());
  await appendAt(log.audit, march(2), denial({ name: "=cmd\u001b[2J" }));
  await appendAt(log.audit, march(3), read({ outcome: "advisory", residency: "advisory", client_region: "us-east-1" }));
  await log.audit.close();
  return { ...log, cwd, run: (line: string) => keyward(["audit", ...line.split(" ")], { cwd }) };
}

test("list filters, prints a line of JSON a record, and keeps control characters off the terminal", async () => {
  const { cwd, run } = await project();
  const records = await auditRecords({ cwd }, "--outcome", "denied", "--outcome", "allowed", "--until", "2020-03-02");
  expect(records.map(({ seq }) => seq)).toEqual([1, 2]);
  const { stdout } = await run("list --since 2020-03-02 --limit 1");
  expect(stdout.trim().split("\n")).toEqual([
    expect.stringContaining("OUTCOME"),
    expect.stringContaining("=cmd\\u001b[2J"),
  ]);
  expect(await run("list --since 01/02/2020")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("ambiguous"),
  });
});

test("list --follow prints new records until it is stopped", async () => {
  const { cwd, audit } = await project();
  const follower = spawnKeyward(["audit", "list", "--follow"], { cwd });
  await follower.printed(/"seq":3/);
  await audit.append(read({ name: "later" }));
  await follower.printed(/"name":"later"/);
  follower.child.kill("SIGTERM");
  const { status, stdout } = await follower.ended;
  expect([status, stdout.trim().split("\n").length]).toEqual([0, 4]);
});

test("report prints tables, JSON and CSV whose formulas stay text", async () => {
  const { cwd, run } = await project();
  expect((await run("report")).stdout).toMatch(/Denied by residency: 1\n.*COUNT[^]*advisory policy: 1/);
  expect((await keywardJson(["audit", "report"], { cwd })).json.totals).toEqual({
    denials: 1,
    forbidden: 0,
    advisories: 1,
    exceptions: 0,
    crossings: 0,
  });
  expect((await run("report --format csv")).stdout.split("\n")[1]).toMatch(/^denied,1,'=cmd/);
});

test("what-if lists who a stricter rule or a narrower grant would refuse", async () => {
  const { cwd } = await project({
    "strict.yaml": 'rules: [{ match: "vault:secret/*/db", region: eu-west-1, residency: strict }]',
    "narrow.yaml": "clients: [{ name: acme-worker, token: { env: UNSET }, allow: [other] }]",
  });
  const whatIf = async (file: string) => (await keywardJson(["audit", "report", "--what-if", file], { cwd })).json;
  expect(await whatIf("strict.yaml")).toMatchObject({
    replayed: 2,
    denials: [{ client_region: "us-east-1", count: 1 }],
  });
  expect((await whatIf("narrow.yaml")).totals.forbidden).toBe(2);
});

test("an auditor verifies and attests an export with only a roster, and sees it altered", async () => {
  const { cwd, run } = await project();
  const desk = scratch({ "roster.jsonl": `# eu\n${(await run("key")).stdout}` });
  expect(await run(`export --out ${desk}/eu`)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("Wrote 4 records"),
  });
  const atDesk = (line: string) => keyward(["audit", ...line.split(" ")], { cwd: desk });
  const verify = `verify eu --key roster.jsonl --checkpoints ${cwd}/outside.jsonl`;
  expect(await atDesk(verify)).toMatchObject({ status: 0, stdout: expect.stringContaining("intact"), stderr: "" });
  const attest = "attest --home eu-* --not-in us-* --roster roster.jsonl eu";
  expect(await atDesk(attest)).toMatchObject({
    status: 3,
    stdout: expect.stringContaining("1 release against the claim"),
  });
  expect(await atDesk(`${attest} --until 2020-03-02`)).toMatchObject({ status: 0 });

  editLines(join(desk, "eu", "records.jsonl"), (lines) => lines.toSpliced(2, 1));
  expect(await atDesk(verify)).toMatchObject({ status: 1, stdout: expect.stringMatching(/Record 3 of .* is missing/) });
  expect(await atDesk(attest)).toMatchObject({ status: 1, stdout: expect.stringContaining("Gaps in the evidence") });
  expect(existsSync(join(desk, ".keyward"))).toBe(false);
  writeFileSync(join(desk, "roster.jsonl"), `${readFileSync(join(desk, "roster.jsonl"), "utf8")}eu abc\n`);
  expect(await atDesk(attest)).toMatchObject({ status: 2, stderr: expect.stringContaining("roster.jsonl:3") });
});

test("verify passes a pruned store, and fails a cut or a deleted one", async () => {
  const { run, directory } = await project();
  expect((await run("prune --before 2020-03-02 --force")).stdout).toContain("Pruned 1 record");
  expect(await run("verify")).toMatchObject({ status: 0, stdout: expect.stringContaining("records 2 to 4") });
  directly(directory).exec(
    "DELETE FROM audit_records WHERE seq > 2; DELETE FROM audit_checkpoints WHERE kind = 'head'",
  );
  expect(await run("verify")).toMatchObject({ status: 1, stdout: expect.stringContaining("Record 3 of") });
  rmSync(directory, { recursive: true });
  expect(await run("verify")).toMatchObject({ status: 1, stderr: expect.stringContaining("There is no store") });
});
