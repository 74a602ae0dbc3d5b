import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { request } from "undici";
import { describe, expect, test } from "vitest";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { appendAt, appendMany, denial, read } from "../audit/support.js";
import { scratch } from "../support/scratch.js";
import { client, serve } from "./support.js";

const clients = [client("auditor", { roles: ["audit"] }), client("ann", { roles: ["execute"] })];

async function open() {
  const api = await serve({ clients });
  const get = (path: string) => api.call("auditor", `GET ${path}`);
  const text = async (path: string) =>
    (await get(path)).text
      .replace(/<style>.*<\/style>/s, "")
      .replace(/<[^>]*>/g, " ")
      .replace(/\s+/g, " ");
  const count = async (query: string) => /id="count">([^<]*)/.exec((await get(`/console/records?${query}`)).text)?.[1];
  const sql = (statement: string) => api.keyward.store.database.commit([{ sql: statement }]);
  return { api, audit: api.keyward.audit, get, text, count, sql };
}

describe("filters", () => {
  test("find a client by its configured name and in any case, and an unknown or a claimed region", async () => {
    const { audit, count, text } = await open();
    const claimed = { claimed: { recipient_region: "us-east-1" } };
    await audit.append(read({ client: "pods/system:sa/a", client_region: null }));
    await audit.append(read({ client: "analytics", name: "Ünits" }));
    await audit.append(
      read({ operation: "broker_serve", outcome: "brokered", client_region: "ca-central-1", detail: claimed }),
    );
    for (const query of [
      "client=pods",
      "client=Analytics",
      "entry=%C3%BCNITS",
      "region=unknown",
      "client_region=in:us",
      "client_region=us-east-1",
    ]) {
      expect(await count(query), query).toBe("1 record");
    }
    expect(await count("client=pod")).toBe("0 records");
    expect(await text("/console?client_region=us-east-1")).toMatch(/brokered 1 .*Crossed a border 1 read in 1 group/);
    expect(await text("/console")).toMatch(
      /3 reads ,.* ca-central-1 eu-west-1 us-east-1 unknown eu-west-1 1 brokered 1 allowed 1 brokered/,
    );
  });

  test("take `now` and a time copied from the list, and say when the period is backwards", async () => {
    const { audit, count, get, text } = await open();
    await audit.append(denial());
    const [{ time }] = (await audit.list({ outcome: ["denied"] })).records;
    const shown = encodeURIComponent(time.slice(0, 19).replace("T", " "));
    expect(await count(`outcome=denied&since=${shown}&until=${shown}`)).toBe("1 record");
    expect(await count("outcome=denied&since=1h&until=now")).toBe("1 record");
    for (const query of ["since=2026-03-02&until=2026-03-01", "since=2026-Q2&until=2026-01"]) {
      expect((await get(`/console?${query}`)).status).toBe(400);
      expect(await text(`/console?${query}`)).toContain("Swap the two");
    }
  });
});

describe("downloads", () => {
  test("hold the records and groups of the view, and none written since", async () => {
    const { audit, get } = await open();
    await appendMany(audit, 600, (index) => denial({ name: index === 0 ? "=1+1" : "db" }));
    await audit.append(read());
    const { text } = await get("/console/records?outcome=denied");
    await appendAt(audit, new Date(Date.now() + 10).toISOString(), denial());
    const download = (name: string) =>
      get(new RegExp(`href="(/console/download/${name}[^"]*)`).exec(text)![1].replaceAll("&#38;", "&"));
    const records = await download("records");
    expect(records.headers).toMatchObject({
      "content-type": "text/csv; charset=utf-8",
      "content-disposition": expect.stringMatching(/^attachment; filename="keyward-records-/),
    });
    const rows: any[] = parse(records.text, { columns: true });
    expect([rows.length, rows[0].name]).toEqual([600, "'=1+1"]);
    expect(parse((await download("groups")).text, { columns: true })).toMatchObject([{ count: "599" }, { count: "1" }]);
    expect((await download("report")).text).toContain("600 reads in 2 groups");
    expect((await get("/console/download/records?region=in:nowhere")).status).toBe(400);
  });

  test("give an export that verifies, from the API and from a form of the console", async () => {
    const { api, audit, get } = await open();
    await appendMany(audit, 5);
    const { public_key } = JSON.parse((await get("/console/download/roster")).text);
    for (const [method, path] of [
      ["GET", "/v1/audit/export"],
      ["POST", "/console/download/export?since=1h"],
      ["GET", "/v1/audit/export"],
    ]) {
      const reply = await request(api.url + path, { method, headers: { authorization: "Bearer auditor" } });
      const cwd = scratch();
      writeFileSync(join(cwd, "export.zip"), Buffer.from(await reply.body.arrayBuffer()));
      execFileSync("python3", ["-m", "zipfile", "-e", "export.zip", "."], { cwd });
      const verification = await verifyExport(join(cwd, "evidence"), { publicKeys: [public_key] });
      expect(verification).toMatchObject({ ok: true, faults: [] });
      expect(verification.count).toBeGreaterThan(5);
    }
    expect(await api.records("export")).toMatchObject(Array(3).fill({ client: "auditor" }));
    expect((await get("/console/download/export")).status).toBe(404);
    expect((await api.call("ann", "POST /console/download/export")).status).toBe(403);
  });
});

test("a long list says when its printout is cut, and can be shown whole", async () => {
  const { audit, text } = await open();
  await appendMany(audit, 1_010, () => denial());
  expect(await text("/console/records?outcome=denied")).toMatch(
    /This page has 50 of 1,010 records.*printout has 1,000 of 1,010 records/,
  );
  const whole = await text("/console/records?outcome=denied&rows=all");
  expect([whole.match(/orders_db/g)?.length, whole.includes("Incomplete")]).toEqual([1_010, false]);
});

test.each([
  ["is cut short", "body = substr(body, 1, 60)"],
  ["has text for its time", `body = replace(body, '"time":"2', '"time":"x')`],
  ["is filed under text for its time", "time = 'yesterday'"],
])("every page names a record that %s", async (_, change) => {
  const { audit, get, sql } = await open();
  await appendMany(audit, 3, () => denial());
  const [{ writer, seq }] = (await audit.list({}, { newestFirst: true })).records;
  await sql(`UPDATE audit_records SET ${change} WHERE seq = ${seq}`);
  const own = change.startsWith("body") ? [`/records/${writer}/${seq}`] : [];
  for (const path of ["", "/records", "/chain", ...own]) {
    const { status, text } = await get(`/console${path}`);
    expect([status, text.includes(`Record ${seq} of ${writer}`)], path).toEqual([200, true]);
  }
});

test("a page that is not permitted keeps its tabs, and the refusal is recorded", async () => {
  const { api } = await open();
  const { status, text } = await api.call("ann", "GET /console/chain");
  expect([status, text.includes('href="/console/executions"')]).toEqual([403, true]);
  await expect.poll(() => api.records("authentication")).toMatchObject([{ client: "ann", outcome: "forbidden" }]);
});
