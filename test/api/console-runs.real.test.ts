import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { startHttp } from "../support/http.js";
import { findProgram } from "../support/service.js";
import { client, serve } from "./support.js";

const BRANCHES = [
  "load_orders_for_the_northern_region_germany",
  "load_orders_for_the_northern_region_denmark",
  "顧客データを読み込んで検証する",
  "WAREHOUSE_MEMBERSHIPS",
  "refunds",
  "stock",
  "post_invoices",
];

test("in Chromium at 1280 px, a run's page follows the run, and seven branches with long names are readable", async () => {
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  await using shop = await startHttp(async ({ url }, response) => {
    if (url.includes("dune")) await released;
    if (/bolt|dune/.test(url)) response.statusCode = 422;
    return { reason: "The month 13 does not exist." };
  });
  const api = await serve({
    keychain: [{ name: "shop_api", values: { token: "tulip-42-zebra" } }],
    clients: [client("auditor", { roles: ["audit"] })],
  });
  const url = `${shop.url}/{{ tenant }}?key={{ keychain.shop_api.token }}`;
  const work: Record<string, object> = {
    stock: { tool: { kind: "shell", command: "echo counting; echo 'stock.csv: no such file' >&2; exit 2" } },
    post_invoices: {
      loop: { in: ["acme", "bolt", "cora", "dune"], iterator: "tenant" },
      tool: { kind: "http", method: "POST", url, json: { month: 13 } },
    },
  };
  const workflow = [
    {
      step: "start",
      tool: { kind: "noop" },
      next: { spec: { mode: "inclusive" }, arcs: BRANCHES.map((step) => ({ step })) },
    },
    ...BRANCHES.map((step) => ({ step, tool: { kind: "noop" }, next: "end", ...work[step] })),
    { step: "end", tool: { kind: "noop" } },
  ];
  const content = JSON.stringify({
    apiVersion: "noetl.io/v2",
    kind: "Playbook",
    metadata: { name: "nightly" },
    workflow,
  });
  const id = await api.keyward.start({ playbook: { content } });

  const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath: findProgram("chromium"), args });
  onTestFinished(() => browser.close());
  const extraHTTPHeaders = { authorization: "Bearer auditor" };
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, extraHTTPHeaders });
  await page.goto(`${api.url}/console/executions/${id}`);
  await page.getByRole("cell", { name: "3 of 4, 1 failed" }).waitFor();
  release();
  await page.getByRole("heading", { name: "Why it failed" }).waitFor();

  const overflowing = await page.evaluate(`[...document.querySelectorAll(".step text")]
    .filter((text) => {
      const box = [...text.parentNode.querySelectorAll(".box")].at(-1).getBoundingClientRect();
      return text.getBoundingClientRect().right > box.right || box.right > 1280;
    })
    .map((text) => text.textContent)`);
  expect(overflowing).toEqual([]);
  expect(await page.locator(".step:has(title:text('germany')) .title").last().textContent()).toContain("germany");
});
