import { readdirSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { htmlReport } from "../../src/audit/html/report.js";
import { admin, serve } from "../api/support.js";
import { keyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";
import { appendAt, appendMany, denial, march, read, testLog } from "./support.js";

const textOf = (page: string) => page.replace(/<style>.*<\/style>|<[^>]*>/gs, " ").replace(/\s+/g, " ");

test("the report sets each kind apart, within its period, and needs nothing outside itself", async () => {
  const { audit } = await testLog();
  await appendAt(audit, march(1), denial({ name: "too_early" }));
  await appendAt(audit, march(2), read(), denial(), denial(), read({ outcome: "brokered", name: "sent" }));
  await appendAt(audit, march(9), read({ outcome: "advisory", name: "<script>x</script>\u202e", client_region: null }));
  const page = await htmlReport(audit, { since: march(2), client: "acme-*" });
  const text = textOf(page);
  expect(text).toMatch(/Period from 2020-03-02 00:00:00 until .* Filters client acme-\*/);
  expect(text).toContain("Intact as far as the store shows. Checked 5 records");
  expect(text).toContain("eu-west-1 us-east-1 unknown eu-west-1 1 brokered 1 allowed 2 denied 1 advisory");
  expect(text).toMatch(
    /Denied by residency 2 reads in 1 group.* 2 orders_db .*advisory policy 1 read.*script.*\\u202e.*Crossed a border.* 1 sent /,
  );
  expect(page).not.toMatch(/<script|src=|href=|url\(|too_early|\u202e/);
});

test("the report says so when its records were altered", async () => {
  const { audit, store } = await testLog();
  await appendAt(audit, march(1), read(), denial(), read());
  await store.database.commit([{ sql: "DELETE FROM audit_records WHERE seq = 2" }]);
  expect(textOf(await htmlReport(audit, {}))).toMatch(/Altered\..*Record 2 of \S+ is missing/);
});

test("the report says so when part of its period was pruned", async () => {
  const { audit } = await testLog();
  for (const day of [1, 5]) await appendAt(audit, march(day), denial());
  await audit.evidence.prune({ before: march(3), client: "operator", isRetention: true });
  expect(textOf(await htmlReport(audit, {}))).toMatch(/Intact.*Incomplete. Records up to 2020-03-01/);
  expect(await htmlReport(audit, { since: march(3) })).not.toContain("Incomplete");
});

test("the matrix keeps the regions with refusals when there are too many", async () => {
  const { audit } = await testLog();
  const quiet = Array.from({ length: 30 }, (_, index) => read({ home_region: `a-${index}` }));
  await appendAt(audit, march(1), ...quiet, denial({ home_region: "z-1" }));
  const page = await htmlReport(audit, {});
  expect(page.match(/scope="row"/g)).toHaveLength(16);
  expect(textOf(page)).toMatch(/The 16 regions .* z-1 none 1 denied/);
});

test("a what-if counts only what would change, errors included", async () => {
  const { audit } = await testLog();
  await appendAt(audit, march(1), read(), read({ name: "denied" }), read({ name: "failed" }), denial());
  const judge = ({ name }: { name: string }) => (name === "denied" || name === "failed" ? name : "allowed");
  const text = textOf(await htmlReport(audit, {}, { name: "stricter.yaml", judge }));
  expect(text).toMatch(
    /stricter.yaml ?, on 3 releases.* allowed 0 .* denied 1 .*Would be denied by residency 1 read.*Would fail/,
  );
});

test("the regions of a matrix cell can be filtered for, the unknown one too", async () => {
  const { audit } = await testLog();
  await appendAt(audit, march(1), read(), denial(), denial({ client_region: null }));
  await audit.note("start", { client: "operator" });
  const found = async (filter: object) => (await audit.list(filter)).records.map(({ seq }) => seq);
  expect(await found({ home_region: "eu-*", client_region: "us-east-1" })).toEqual([2]);
  expect(await found({ client_region: "unknown" })).toEqual([3]);
  expect(await found({ home_region: "us-*" })).toEqual([]);
});

test("a period that slides does not count its full blocks again", async () => {
  const { audit, store } = await testLog();
  for (const day of [1, 2, 3]) await appendAt(audit, march(day), read());
  await appendMany(audit, 20_000);
  await audit.activity({ since: march(2) });
  const query = vi.spyOn(store.database, "query");
  expect((await audit.activity({ since: march(3) })).totals.allowed).toBe(20_001);
  expect(query.mock.calls.filter(([, params]) => params?.[2] === 20_000)).toEqual([]);
  await expect(audit.activity({}, AbortSignal.abort("enough"))).rejects.toBe("enough");
});

test("the API and the command both give the page, and a report tells of pruning", async () => {
  const api = await serve({ clients: [admin] });
  await api.resolve("admin");
  const { headers, text } = await api.call("admin", "GET /v1/audit/report?format=html&entry=db");
  expect(headers["content-type"]).toBe("text/html; charset=utf-8");
  const args = ["audit", "report", "--format", "html", "--home-region", "us-*"];
  const { stdout } = await keyward(args, { cwd: api.cwd });
  for (const page of [text, stdout]) expect(textOf(page)).toContain("allowed 1 Released within policy");
  expect(textOf(stdout)).toContain("Filters home region us-*");
  await api.keyward.audit.evidence.prune({ before: new Date().toISOString(), client: "operator", isRetention: true });
  expect((await keyward(["audit", "report"], { cwd: api.cwd })).stderr).toContain("were pruned");
});

test.each(["report", "list", "prune --before 1d"])(
  "audit %s in the wrong directory says so, and makes no store",
  async (line) => {
    const cwd = scratch();
    expect((await keyward(["audit", ...line.split(" ")], { cwd })).stderr).toContain("There is no store");
    expect(readdirSync(cwd)).toEqual([]);
  },
);
