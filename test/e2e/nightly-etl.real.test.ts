import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { keyward, keywardJson, serve } from "../support/command.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { findProgram } from "../support/service.js";

const EXAMPLE = resolve("examples/nightly-etl");
const SHOP_SECRET = "shop-secret-5521-lilac";
const ETL_TOKEN = "etl-token-8810-cobalt-marmot-zinc-44";

test("the example's own cases pass", async () => {
  const { status, stdout } = await keyward(["test", join(EXAMPLE, "orders.test.yaml")], { cwd: scratch() });
  expect(stdout).toContain("3 cases: 3 passed, 0 failed");
  expect(status).toBe(0);
});

test("a broken nightly run shows its cause in the console, and its corrected retry loads no row twice", async () => {
  const shop = spawn(process.execPath, [join(EXAMPLE, "shop.mjs"), "0"], { env: { SHOP_SECRET } });
  onTestFinished(() => void shop.kill());
  let shopLog = "";
  shop.stdout.on("data", (chunk) => (shopLog += chunk));
  const [postgres] = await Promise.all([startPostgres(), once(shop.stdout, "data")]);
  onTestFinished(() => postgres.stop());
  const read = (name: string) =>
    readFileSync(join(EXAMPLE, name), "utf8").replaceAll("http://127.0.0.1:8091", /http:\S+/.exec(shopLog)![0]);
  const cwd = scratch({
    "keyward.yaml": read("keyward.yaml").replace(/^listen:.*/m, ""),
    "orders.yaml": read("orders.yaml"),
  });
  const env = { SHOP_SECRET, ETL_TOKEN, WAREHOUSE_URL: postgres.url() };
  const server = await serve({ cwd, env });
  const asEtl = { cwd, env: { KEYWARD_URL: server.url, KEYWARD_TOKEN: ETL_TOKEN } };

  // The upsert would hide a row that was sent twice, so a trigger notes each one that is committed.
  await postgres.query(`
    ${/CREATE TABLE IF NOT EXISTS orders \(.*?\n {8}\)/s.exec(read("orders.yaml"))![0]};
    CREATE TABLE loads (tenant text, id bigint);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN INSERT INTO loads VALUES (NEW.tenant, NEW.id); RETURN NEW; END';
    CREATE TRIGGER note BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION note()`);
  const broken = read("orders.yaml").replace("replace(total, ',', '')", "total");
  expect((await server.request("/api/catalog/register", ETL_TOKEN, { content: broken })).status).toBe(200);
  const night = await keyward("schedule backfill nightly --since 2026-03-02 --until 2026-03-02".split(" "), {
    cwd,
    env,
  });
  expect(night.status, night.stderr).toBe(1);
  const [{ execution_id: failed }] = (await server.request("/api/executions", ETL_TOKEN)).json;

  const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath: findProgram("chromium"), args });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${server.url}/console/executions/${failed}`);
  await page.fill("[name=token]", ETL_TOKEN);
  await page.keyboard.press("Enter");
  await page.waitForURL(new RegExp(`executions/${failed}$`));
  const shown = await page.locator("main").innerText();
  expect(shown).toContain("globex");
  expect(shown).toContain('invalid input syntax for type numeric: "1,250.00"');
  for (const secret of [SHOP_SECRET, postgres.login.password]) expect(await page.content()).not.toContain(secret);

  const retry = await keywardJson(["retry", failed, "--playbook", "orders.yaml"], asEtl);
  expect(retry.json.status, retry.stderr).toBe("COMPLETED");
  const loads =
    "SELECT tenant, count(*)::int AS sent, count(DISTINCT id)::int AS orders FROM loads GROUP BY 1 ORDER BY 1";
  expect(await postgres.query(loads)).toEqual([
    { tenant: "acme", sent: 120, orders: 120 },
    { tenant: "globex", sent: 130, orders: 130 },
    { tenant: "initech", sent: 40, orders: 40 },
  ]);
  const pages = shopLog.match(/^200 GET .*/gm)!;
  expect([pages.length, new Set(pages).size]).toEqual([7, 7]);

  await page.goto(`${server.url}/console/executions/${retry.json.execution_id}`);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "revenue-2026-03-01.csv" }).click(),
  ]);
  expect(download.suggestedFilename()).toBe("revenue-2026-03-01.csv");
  const report = readFileSync(await download.path(), "utf8");
  expect(report.split("\n")).toHaveLength(11);
  // Orders 1, 4, ..., 127 at 10 + n / 4 each, with 1,250 in place of 27.50.
  expect(report).toContain("\nglobex,magnet,43,2340.50,50.7\n");
  await keyward(["executions", "download", retry.json.execution_id, "--out", "reports"], asEtl);
  expect(readFileSync(join(cwd, "reports/revenue-2026-03-01.csv"), "utf8")).toBe(report);
});
