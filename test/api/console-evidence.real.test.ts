import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { type Browser, type Page, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { hashOf } from "../../src/audit/chain.js";
import type { FeedItem } from "../../src/audit/list.js";
import { appendAt, appendMany, denial, read } from "../audit/support.js";
import { keyward } from "../support/command.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { findProgram } from "../support/service.js";
import { client, serve } from "./support.js";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let browser: Browser;
let databases = 0;

beforeAll(async () => {
  const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"];
  [postgres, browser] = await Promise.all([
    startPostgres(),
    chromium.launch({ executablePath: findProgram("chromium"), args }),
  ]);
});
afterAll(() => Promise.all([postgres.stop(), browser.close()]));

const clients = [client("auditor", { roles: ["audit"] })];

/** Three servers on one new database, each with a chain of its own. */
async function cluster() {
  const name = `evidence${++databases}`;
  await postgres.query(`CREATE DATABASE ${name}`);
  const settings = { store: { postgres: postgres.url(name) }, clients };
  const api = await serve(settings, { stored: {} });
  const servers = [api];
  while (servers.length < 3) servers.push(await serve({ ...settings, data: api.keyward.config.data }, { stored: {} }));
  return { api, logs: servers.map(({ keyward: { audit } }) => audit) };
}

async function signIn(url: string, page?: Page) {
  if (!page) {
    const context = await browser.newContext({ viewport: { width: 1360, height: 900 } });
    onTestFinished(() => context.close());
    page = await context.newPage();
  }
  await page.goto(`${url}/console`);
  await page.getByLabel("Token").fill("auditor");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  return page;
}

async function printed(page: Page) {
  const path = join(scratch(), "page.pdf");
  await page.pdf({ path, format: "A4" });
  return execFileSync(findProgram("pdftotext"), ["-layout", path, "-"], { encoding: "utf8" });
}

test("every figure of the overview opens the records that it counts, while more are written", async () => {
  const { api, logs } = await cluster();
  const kinds = [
    read(),
    read({ client_region: "us-east-1", residency: "none", crossing: true }),
    read({ client_region: "us-east-1", residency: "none", fixture: true }),
    read({ outcome: "advisory", client_region: "us-east-1" }),
    read({ outcome: "excepted", client_region: null }),
    read({
      outcome: "brokered",
      operation: "broker_serve",
      client_region: "ca-central-1",
      detail: { claimed: { recipient_region: "us-east-1" } },
    }),
    read({ outcome: "forbidden", code: "forbidden" }),
    read({ outcome: "forbidden", code: "destination_forbidden" }),
    denial(),
    denial({ server_region: "us-east-1" }),
    denial({ rules: ["vault:**"] }),
    denial({ name: "orders_*" }),
    denial({ name: "ORDERS_DB", client: "acme-worker/one" }),
    denial({ name: "x".repeat(2_500) }),
  ];
  const write = async (hours: number) => {
    for (const [index, log] of logs.entries()) {
      const drafts = kinds.flatMap((kind, position) => Array(1 + ((position + index) % 3)).fill(kind));
      await appendAt(log, new Date(Date.now() + hours * 3_600_000).toISOString(), ...drafts);
    }
  };
  await write(0);
  await write(1.5);
  expect((await logs[0].evidence.chains()).length).toBe(3);

  const page = await signIn(api.url);
  const figures: [string, number][] = [];
  for (const query of ["", "?client_region=us-*&operation=broker_serve,export"]) {
    await page.goto(`${api.url}/console${query}`);
    const links = await page
      .locator('main a[href^="/console/records?"]')
      .evaluateAll((all) =>
        all.map((link) => [
          link.getAttribute("href")!,
          link.closest("td.name") ? link.closest("tr")!.firstElementChild!.textContent! : link.textContent!,
        ]),
      );
    for (const [href, text] of links) {
      // A bar's title is its time, and then a count for each outcome.
      const counts = text.includes(": ") ? (text.split(": ")[1].match(/\d+/g) ?? []) : [/\d+/.exec(text)![0]];
      figures.push([href, counts.reduce((sum, count) => sum + Number(count), 0)]);
    }
  }
  await write(1.6);
  expect(figures.length).toBeGreaterThan(60);
  const found = new Map<string, string>();
  for (const [href, count] of figures) {
    // The browser's own request, with its cookie. Drawing a hundred pages would add nothing.
    found.set(href, found.get(href) ?? (await (await page.request.get(api.url + href)).text()));
    expect(/id="count">(\d+) record/.exec(found.get(href)!)?.[1], href).toBe(String(count));
  }
  await page.locator(".groups td.number a").first().click();
  expect(await page.locator("#count").innerText()).toBe(`${await page.locator("tbody tr").count()} records`);
});

test("a printout has all of 170 denials and 16 regions, its filters, period and time", async () => {
  const { api, logs } = await cluster();
  await Promise.all(
    logs.map((log, writer) =>
      appendMany(log, writer === 0 ? 70 : 50, (index) =>
        denial({ name: `entry-${writer}-${index}`, client_region: `ap-southeast-${10 + (index % 16)}` }),
      ),
    ),
  );
  const page = await signIn(api.url);
  const overview = await printed(page);
  expect(new Set(overview.split("Over time")[0].match(/ap-southeast-\d\d/g)).size).toBe(16);
  expect(new Set(overview.match(/entry-\d-\d+/g)).size).toBe(170);

  await page.goto(`${api.url}/console/records?outcome=denied&home_region=eu-west-1&since=2020-Q1`);
  expect(await page.locator("tbody tr:visible").count()).toBe(50);
  const list = await printed(page);
  expect([list.match(/entry-\d-\d+/g)?.length, new Set(list.match(/entry-\d-\d+/g)).size]).toEqual([170, 170]);
  expect(list.match(/residency_violation/g)).toHaveLength(170);
  expect(list).toMatch(/170 records, from 2020-01-01 00:00:00 until 2\d{3}-.*As of 2\d{3}-.*home region eu-west-1/s);
});

test("Chain's first view names each kind of tampering, or admits that it cannot see it", async () => {
  const { api, logs } = await cluster();
  await Promise.all(logs.map((log) => appendMany(log, 24)));
  for (const log of logs) await log.jobs[0].run(undefined!);
  const { database } = api.keyward.store;
  const run = (...statements: string[]) => database.commit(statements.map((sql) => ({ sql })));
  const tables = ["audit_records", "audit_checkpoints", "audit_policies"];
  await run(...tables.map((table) => `CREATE TABLE kept_${table} AS SELECT * FROM ${table}`));
  const { writer, head } = (await logs[0].evidence.chains())[1];
  const own = `WHERE writer = '${writer}'`;
  const [{ body }] = await database.query<{ body: string }>(
    `SELECT body FROM audit_records ${own} AND seq = ${head!.seq}`,
  );
  const forged = body.replace("acme-worker", "nobody");
  const page = await signIn(api.url);
  const unseen = /^Intact as far as the store shows\..*Not checked\s+The log rewritten, its tail cut/s;
  const kinds: [string[], RegExp][] = [
    [
      [`UPDATE audit_records SET body = replace(body, 'acme', 'beta') ${own} AND seq = 9`],
      /^Altered.*Record 9 of .* was altered/s,
    ],
    [[`DELETE FROM audit_records ${own} AND seq = 9`], /^Altered.*Record 9 of .* is missing/s],
    [[`DELETE FROM audit_records ${own} AND seq <= 12`], /^Altered.*Record 1 of .* is missing/s],
    [[`DELETE FROM audit_records ${own} AND seq > 12`], /^Altered.*Record 13 of .* is missing/s],
    [[`DELETE FROM audit_records ${own}`], /^Altered.*Record 1 of .* is missing/s],
    [["DELETE FROM audit_records", "DELETE FROM audit_checkpoints"], /^Altered.*Every record is missing/s],
    [
      [`UPDATE audit_records SET time = time - 86400000 ${own} AND seq = 9`],
      /^Altered.*Record 9 of .* is filed under/s,
    ],
    [
      [`UPDATE audit_records SET body = '${forged}', hash = '${hashOf(forged)}' ${own} AND seq = ${head!.seq}`],
      /^Altered.*rewritten/s,
    ],
    [["UPDATE audit_policies SET policy = replace(policy, 'auditor', 'somebody')"], /^Altered.*policy .* was altered/s],
    [[`DELETE FROM audit_records ${own} AND seq > 12`, `DELETE FROM audit_checkpoints ${own}`], unseen],
  ];
  for (const [statements, expected] of kinds) {
    await run(...statements);
    await page.goto(`${api.url}/console/chain`);
    expect((await page.locator("main > :not(header, .print-only)").allInnerTexts()).join("\n"), statements[0]).toMatch(
      expected,
    );
    await run(
      ...tables.flatMap((table) => [`DELETE FROM ${table}`, `INSERT INTO ${table} SELECT * FROM kept_${table}`]),
    );
  }

  const cwd = scratch();
  const env = { KEYWARD_URL: api.url, KEYWARD_TOKEN: "auditor" };
  const commands = (await page.locator("pre").innerText()).trim().split("\n");
  expect(commands).toHaveLength(3);
  for (const line of commands) {
    const [words, file] = line.split(" > ");
    const { status, stdout, stderr } = await keyward(words.split(" ").slice(1), { cwd, env });
    expect(status, stderr).toBe(0);
    if (file) writeFileSync(join(cwd, file), stdout);
  }
});

test("a follower that stops and resumes gets each record of three writers once", async () => {
  const { api, logs } = await cluster();
  const writing = Promise.all(
    logs.map(async (log) => {
      for (let round = 0; round < 20; round++) await appendMany(log, 5);
    }),
  );
  const seen: FeedItem[] = [];
  for (let turn = 0; seen.length < 290; turn++) {
    const from = { cursor: seen.at(-1)?.cursor, follow: AbortSignal.timeout(20_000) };
    for await (const item of logs[turn % 3].feed({ operation: ["resolve"] }, from))
      if (seen.push(item) % 10 === 0) break;
  }
  await writing;
  const cwd = scratch({ "siem.cursor": seen.at(-1)!.cursor });
  const list = async () => {
    const args = ["audit", "list", "--operation", "resolve", "--format", "ocsf", "--cursor-file", "siem.cursor"];
    const { stdout } = await keyward(args, { cwd, env: { KEYWARD_URL: api.url, KEYWARD_TOKEN: "auditor" } });
    return stdout.split("\n").flatMap((line) => (line ? JSON.parse(line).metadata.uid : []));
  };
  const ids = [...seen.map(({ record }) => `${record.writer}:${record.seq}`), ...(await list()), ...(await list())];
  expect([ids.length, new Set(ids).size]).toEqual([300, 300]);
});

test("two consoles on one host keep their sessions, and a link from another site needs no sign-in", async () => {
  const [first, second] = [await serve({ clients }), await serve({ clients })];
  const page = await signIn(second.url, await signIn(first.url));
  const site = createServer((_, reply) =>
    reply.setHeader("content-type", "text/html").end(`<a href="${first.url}/console/records">Ticket</a>`),
  );
  await once(site.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void site.close());
  await page.goto(`http://localhost:${(site.address() as AddressInfo).port}`);
  await page.getByRole("link").click();
  expect(await page.getByRole("heading", { level: 1 }).innerText()).toBe("Records");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Signed export" }).click(),
  ]);
  expect([download.suggestedFilename(), await download.failure()]).toEqual([
    expect.stringMatching(/^keyward-evidence-.*zip$/),
    null,
  ]);
});
