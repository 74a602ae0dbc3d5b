import { cpSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { directly, testStore } from "../store/support.js";
import { appendAt, appendMany, read, testLog } from "./support.js";

const unavailable = { code: "audit_unavailable" };

test("a record can be read by another connection as soon as its append resolves", async () => {
  const { audit, directory } = await testLog();
  await audit.append(read({ request_id: "41", detail: { id: 2n ** 62n, text: "é\u0000\n" } }));
  expect(directly(directory).prepare("SELECT body FROM audit_records").pluck().get()).toContain('"request_id":"41"');
  expect((await audit.list({})).records).toMatchObject([{ seq: 1, detail: { id: 2n ** 62n, text: "é\u0000\n" } }]);
});

test("the appends of one turn share one commit and keep their order", async () => {
  const { audit, store } = await testLog();
  await audit.append(read());
  const commit = vi.spyOn(store.database, "commit");
  await appendMany(audit, 200);
  expect(commit).toHaveBeenCalledOnce();
  const { records } = await audit.list({ entry: "entry-*" }, { limit: 500 });
  expect(records.map(({ seq, name }) => [seq, name])).toEqual(
    Array.from({ length: 200 }, (_, i) => [i + 2, `entry-${i}`]),
  );
});

test("appends that keep coming share a commit, which they cannot put off for ever", async () => {
  const { audit, store } = await testLog();
  await audit.append(read());
  const commit = vi.spyOn(store.database, "commit");
  const appended = [];
  for (let turn = 0; turn < 24; turn++) {
    const next = nextTurn();
    appended.push(audit.append(read()));
    await next;
  }
  await Promise.all(appended);
  expect(commit.mock.calls.length).toBeGreaterThanOrEqual(4);
  expect(commit.mock.calls.length).toBeLessThanOrEqual(6);
});

test("two logs on one store take turns on one chain", async () => {
  const server = await testLog();
  const command = await testLog({ directory: server.directory });
  for (const { audit } of [server, command, server, command]) await audit.append(read());
  const { records } = await server.audit.list({});
  expect(records.map(({ seq }) => seq)).toEqual([1, 2, 3, 4]);
  expect(records.slice(1).map(({ previous }) => previous)).toEqual(records.slice(0, -1).map(({ hash }) => hash));
});

test("time stands still when the clock is set back a little", async () => {
  const { audit } = await testLog();
  await appendAt(audit, "2026-03-02T00:00:00Z", read());
  await appendAt(audit, "2026-03-01T23:59:30Z", read());
  expect((await audit.list({ since: "2026-03-02T00:00:00Z" })).records).toHaveLength(2);
});

test("a held lock fails appends and readiness without blocking, and service returns when it is let go", async () => {
  const { audit, directory } = await testLog({ timeout: 100 });
  await audit.append(read());
  const other = directly(directory).exec("BEGIN IMMEDIATE");
  const stuck = audit.append(read()).catch((error) => error);
  for (let turn = 0; turn < 3; turn++) expect(await Promise.race([stuck, nextTurn("turned")])).toBe("turned");
  expect(await stuck).toMatchObject({ ...unavailable, message: expect.stringContaining("lock for 100ms") });
  await expect(audit.ready()).rejects.toMatchObject(unavailable);
  other.exec("ROLLBACK");
  await audit.ready();
  await audit.append(read());
  expect((await audit.list({})).records).toMatchObject([
    {},
    { operation: "outage", detail: { refused: 1 } },
    { seq: 3 },
  ]);
});

test("a lock that is let go before the deadline only delays an append", async () => {
  const { audit, directory } = await testLog({ timeout: 30_000 });
  await audit.append(read());
  const other = directly(directory).exec("BEGIN IMMEDIATE");
  setTimeout(() => other.exec("ROLLBACK"), 50);
  await audit.append(read());
  expect(other.inTransaction).toBe(false);
});

test("a full disk fails appends and readiness until there is room again", async () => {
  const { audit, store } = await testLog();
  const big = read({ detail: { padding: "x".repeat(20_000) } });
  await audit.append(read());
  await store.database.query("PRAGMA max_page_count = 1");
  await expect(audit.append(big)).rejects.toMatchObject({ ...unavailable, message: expect.stringContaining("full") });
  while (
    await audit.note("start", { client: "x" }).then(
      () => true,
      () => false,
    )
  );
  await expect(audit.ready()).rejects.toMatchObject(unavailable);
  await store.database.query("PRAGMA max_page_count = 100000");
  await audit.ready();
  await audit.append(big);
});

test.each(["", "keyward.db"])(
  "nothing is acknowledged while data/%s is away, and all is well once it is back",
  async (name) => {
    const { audit, directory } = await testLog();
    const path = join(directory, name);
    await audit.append(read());
    renameSync(path, `${directory}.away`);
    await expect(audit.append(read())).rejects.toMatchObject({
      ...unavailable,
      message: expect.stringContaining("deleted"),
    });
    await expect(audit.ready()).rejects.toMatchObject(unavailable);
    renameSync(`${directory}.away`, path);
    await audit.append(read());
    expect((await audit.list({})).records.map(({ seq }) => seq)).toEqual([1, 2]);
  },
);

test("a deleted store that is restored from a copy is used without a restart", async () => {
  const { audit, directory } = await testLog();
  await audit.append(read());
  cpSync(directory, `${directory}.copy`, { recursive: true });
  rmSync(directory, { recursive: true });
  await expect(audit.ready()).rejects.toMatchObject(unavailable);
  renameSync(`${directory}.copy`, directory);
  await audit.append(read());
  expect(directly(directory).prepare("SELECT count(*) FROM audit_records").pluck().get()).toBe(2);
});

test("a new store in the old one's place gets a chain of its own", async () => {
  const { audit, directory } = await testLog();
  await audit.append(read());
  rmSync(directory, { recursive: true });
  await testStore({ directory });
  await audit.append(read({ name: "after" }));
  expect((await audit.list({})).records).toMatchObject([{ seq: 1, name: "after" }]);
});

test("a record past the size limit is refused alone", async () => {
  const { audit } = await testLog();
  const results = await Promise.allSettled([audit.append(read({ name: "x".repeat(2 ** 20) })), audit.append(read())]);
  expect(results).toMatchObject([{ reason: unavailable }, { status: "fulfilled" }]);
});

test("appends past the limit of waiting records are refused at once", async () => {
  const { audit, directory } = await testLog();
  rmSync(directory, { recursive: true });
  const draft = { request_id: "1", operation: "start", outcome: "allowed", name: "", client: "" } as const;
  const waiting = new Set(Array.from({ length: 100_000 }, () => audit.append(draft)));
  await expect(audit.append(draft)).rejects.toThrow("waiting already");
  expect(await [...waiting].at(-1)!.catch(String)).not.toContain("waiting already");
  await Promise.allSettled(waiting);
});

test("observers hear of durable and of failed appends", async () => {
  const { audit, directory } = await testLog();
  const heard: unknown[] = [];
  audit.observe((drafts, durable) => heard.push(...drafts.map(({ name }) => [name, durable])));
  await audit.append(read({ name: "kept" }));
  rmSync(directory, { recursive: true });
  await audit.append(read({ name: "lost" })).catch(() => undefined);
  expect(heard).toEqual([
    ["kept", true],
    ["lost", false],
  ]);
});

test("a flood of failed authentications leaves ten records and one summary", async () => {
  const { audit } = await testLog();
  for (let index = 0; index < 50_000; index++) {
    audit.noteFailedAuthentication({ code: "unauthenticated", reason: `reason ${index} ${"x".repeat(500)}` });
  }
  await audit.close();
  const { records } = await audit.list({ operation: ["authentication"] });
  expect(records).toHaveLength(11);
  expect(records.at(-1)?.detail).toMatchObject({ count: 49_990, kinds: { other: 49_970 } });
  expect(JSON.stringify(records).length).toBeLessThan(10_000);
});

test("a policy is kept under its digest, and only a change is recorded", async () => {
  const { audit } = await testLog({ noPolicy: true });
  for (const digest of ["a", "a", "b", "a"])
    await audit.adoptPolicy({ digest, text: JSON.stringify({ rules: [digest] }) }, "operator");
  expect((await audit.list({})).records.map(({ detail }) => detail)).toEqual([
    { from: null, to: "a" },
    { from: "a", to: "b" },
    { from: "b", to: "a" },
  ]);
  expect(await audit.policy("b")).toEqual({ rules: ["b"] });
});
