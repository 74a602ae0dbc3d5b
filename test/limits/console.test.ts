import { createHash } from "node:crypto";
import { deflateRawSync } from "node:zlib";
import { afterEach, expect, test, vi } from "vitest";
import { admin, client, serve, textOf } from "../api/support.js";
import { appendAt, appendMany, denial, read } from "../audit/support.js";

afterEach(() => vi.useRealTimers());

const count = (page: string, pattern: RegExp) => page.match(pattern)?.length ?? 0;

async function open(...clients: object[]) {
  const api = await serve({ clients: [admin, ...clients] });
  const page = async (path: string) => (await api.call("admin", `GET /console${path}`)).text;
  return {
    ...api,
    audit: api.keyward.audit,
    page,
    /** What a page's only list shows on a screen and on paper. */
    async media(path: string) {
      const text = await page(path);
      return /"screen-only">(.*)<div class="print-only">(.*)/s.exec(text)?.slice(1) ?? [text, text];
    },
    async recordPage(name: string) {
      const [{ writer, seq }] = (await api.keyward.audit.list({ entry: name })).records;
      return page(`/records/${writer}/${seq}`);
    },
    signIn: (token: string) => api.call(undefined, "POST /console/sign-in", `token=${token}`),
  };
}

test("a session lasts 8 hours", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const { signIn, call } = await open();
  const headers = { cookie: String((await signIn("admin")).headers["set-cookie"]).split(";")[0] };
  const visit = () => call(undefined, "GET /console", undefined, { headers });
  vi.advanceTimersByTime(8 * 3_600_000 - 1);
  expect((await visit()).status).toBe(200);
  vi.advanceTimersByTime(1);
  expect((await visit()).headers.location).toMatch(/sign-in.*ended=yes/);
});

test("a token of 2,900 bytes compressed fits in a browser's cookie, and one of 2,901 is refused", async () => {
  const noise = createHash("shake256", { outputLength: 3_000 }).digest("base64url");
  const starts = Array.from({ length: 200 }, (_, n) => noise.slice(0, 3_750 + n));
  const [fits, long] = [2_900, 2_901].map((bytes) => starts.find((text) => deflateRawSync(text).length === bytes)!);
  const { signIn } = await open(...[fits, long].map((token, n) => client(`c${n}`, { token, roles: ["audit"] })));
  const [accepted, refused] = [await signIn(fits), await signIn(long)];
  expect([accepted.status, refused.status, refused.headers["set-cookie"]]).toEqual([303, 413, undefined]);
  expect(String(accepted.headers["set-cookie"]).length).toBeLessThanOrEqual(4_096);
  expect(refused.text).toContain("too long for a cookie");
});

test.each([
  ["home_region", "client_region"],
  ["client_region", "home_region"],
])("the matrix has 16 values of %s, and then drops the one with the fewest findings", async (side, other) => {
  const { audit, page } = await open();
  const matrix = async () => textOf(/Region by region.*?<\/table>/s.exec(await page(""))![0]);
  await appendMany(audit, 31, (n) => denial({ [side]: `side-${n % 16}` }));
  const whole = await matrix();
  expect([count(whole, /side-\d+/g), whole.includes("The 16 regions")]).toEqual([16, false]);
  // It has the most findings, though each of its cells has the fewest.
  await appendMany(audit, 3, (n) => denial({ [side]: "spread", [other]: `other-${n}` }));
  const cut = await matrix();
  expect(cut).toMatch(/The 16 regions.*spread/);
  expect([count(cut, /side-\d+/g), cut.includes("side-15")]).toEqual([15, false]);
});

test("the overview shows 25 groups and prints 1,000, and its downloads have all", async () => {
  const { audit, page, media } = await open();
  const groups = (text: string) => new Set(text.match(/entry-\d+/g)).size;
  let total = 0;
  // prettier-ignore
  for (const [size, ...expected] of [
    [25, [25, undefined], [25, undefined]],
    [26, [25, "1"], [26, undefined]],
    [1_000, [25, "975"], [1_000, undefined]],
    [1_001, [25, "976"], [1_000, "1"]],
  ] as const) {
    await appendMany(audit, size - total, () => denial({ name: `entry-${total++}` }));
    expect((await media("")).map((text) => [groups(text), /hold (\d+) more/.exec(text)?.[1]])).toEqual(expected);
  }
  expect([groups(await page("/download/groups")), groups(await page("/download/report"))]).toEqual([1_001, 1_001]);
});

test("the list shows 50 records and prints 1,000, or 10,000 on request, and its CSV has all", async () => {
  const { audit, page, media } = await open();
  let total = 0;
  // prettier-ignore
  for (const [size, query, ...expected] of [
    [50, "", 50, 50, false, false],
    [51, "", 50, 51, true, false],
    [1_000, "", 50, 1_000, true, false],
    [1_001, "", 50, 1_000, true, true],
    [10_000, "&rows=all", 10_000, 10_000, false, false],
    [10_001, "&rows=all", 10_000, 10_000, true, true],
  ] as const) {
    await appendMany(audit, size - total, () => read());
    total = size;
    const [screen, paper] = await media(`/records?operation=resolve${query}`);
    const rows = [count(screen, /orders_db/g), count(paper, /orders_db/g)];
    expect([...rows, paper.includes("cursor="), paper.includes("Incomplete.")]).toEqual(expected);
  }
  expect(count(await page("/download/records"), /orders_db/g)).toBe(10_001);
});

test("Chain's first view verifies a log of 10,000 records, and the newest 1,000 of a longer one", async () => {
  const { audit, page } = await open();
  const note = () => audit.note("start", { client: "operator" });
  await Promise.all(Array.from({ length: 10_000 - (await audit.count({})).count }, note));
  const whole = textOf(await page("/chain"));
  expect([whole.includes("Checked 10,000 records"), whole.includes("Partly checked")]).toEqual([true, false]);
  await note();
  expect(textOf(await page("/chain"))).toContain("Partly checked: 9,001 records not read. Checked 1,000 records");
});

test("two exports are packed at once, a third is refused, and one that is abandoned frees its place", async () => {
  const { audit, url } = await open();
  const leave = new AbortController();
  const download = (line: string, signal?: AbortSignal) => {
    const [method, path] = line.split(" ");
    return fetch(url + path, { method, signal, headers: { authorization: "Bearer admin" } });
  };
  const [viaApi, viaConsole] = ["GET /v1/audit/export", "POST /console/download/export"];
  const { exportTo } = audit.evidence;
  const waiting: (() => void)[] = [];
  const held = vi.spyOn(audit.evidence, "exportTo").mockImplementation(async (...args) => {
    await new Promise<void>((proceed) => waiting.push(proceed));
    return exportTo.apply(audit.evidence, args);
  });
  const first = [download(viaApi), download(viaConsole, leave.signal).catch(() => undefined)];
  await expect.poll(() => waiting.length).toBe(2);
  expect(await (await download(viaApi)).json()).toMatchObject({ code: "overloaded" });
  expect(await (await download(viaConsole)).text()).toContain("packing 2 exports already");
  leave.abort();
  held.mockRestore();
  for (const proceed of waiting) proceed();
  expect(await (await first[0])!.text()).toMatch(/^PK/);
  const start = async (line: string) => (await (await download(line)).text()).slice(0, 2);
  await expect.poll(() => Promise.all([viaApi, viaConsole].map(start)), { timeout: 20_000 }).toEqual(["PK", "PK"]);
});

test.each([
  [200, true],
  [201, false],
])("a graph of %d steps is drawn: %s, and the table has them all", async (length, isDrawn) => {
  const { keyward, page } = await open();
  const workflow = Array.from({ length }, (_, n) => ({ step: n ? `s${n}` : "start", tool: { kind: "noop" } }));
  const content = JSON.stringify({ apiVersion: "noetl.io/v2", kind: "Playbook", metadata: { name: "job" }, workflow });
  const text = await page(`/executions/${(await keyward.run({ playbook: { content } })).execution_id}`);
  expect([/<text[^>]*>[^]*s199/.test(text), text.includes("is not drawn")]).toEqual([isDrawn, !isDrawn]);
  expect(textOf(text)).toContain(`s${length - 1} not run`);
});

test.each([
  [100, "first", false],
  [100, "last", false],
  [101, "first", true],
  [101, "last", true],
])(
  "with %d others of its request, the %s record shows 100, and says that there are more: %s",
  async (others, place, isCut) => {
    const { audit, page, recordPage } = await open();
    const own = place === "first" ? 0 : others;
    await appendMany(audit, others + 1, (n) => denial({ name: n === own ? "own" : "sibling", request_id: "7" }));
    const text = await recordPage("own");
    expect([count(text, /sibling/g), text.includes("has more records")]).toEqual([100, isCut]);
    expect(count(await page(`${/\/records\?request=\w+/.exec(text)![0]}&rows=all`), /sibling/g)).toBe(others);
  },
);

test("a record's page has its request's records from two minutes on either side", async () => {
  const { audit, recordPage } = await open();
  const start = Date.now();
  for (const ms of [0, 1, 120_001, 240_001, 240_002]) {
    await appendAt(audit, new Date(start + ms).toISOString(), denial({ name: `at${ms}`, request_id: "7" }));
  }
  const names = textOf(await recordPage("at120001")).match(/\bat\d+/g);
  expect(new Set(names)).toEqual(new Set(["at1", "at120001", "at240001"]));
});
