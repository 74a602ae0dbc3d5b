import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { reportExports } from "../../src/audit/evidence/report-exports.js";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { adoptTenants, storedTenants } from "../../src/audit/tenants.js";
import { Secret } from "../../src/core/secret.js";
import { ExceptionTable } from "../../src/store/exceptions.js";
import type { StoreOptions } from "../../src/store/index.js";
import { appendAt, appendMany, denial, findingsOf, linkTo, read, testLog } from "../audit/support.js";
import { scratch } from "../support/scratch.js";
import { credential, newMasterKey, startBusy, testStore } from "./support.js";

const insert = (name: string, value = 1) => ({
  sql: "INSERT INTO counters (name, value) VALUES (?, ?)",
  params: [name, value],
});

/** What every store does. `emptyStore` names a new one, which may be opened any number of times. */
export function storeContract(emptyStore: () => Promise<Partial<StoreOptions>>) {
  const place = async () => ({ directory: join(scratch(), "data"), timeout: 30_000, ...(await emptyStore()) });
  const fresh = async () => testStore(await place());

  test("exceptions and the tenant directory are kept, and a report finds the crossings of older records", async () => {
    const { store, audit } = await testLog(await place());
    const table = new ExceptionTable(store.database);
    const exception = (id: string, year: number) => ({ id, expires_at: `${year}-01-01`, revoked_at: null }) as any;
    for (const each of [exception("past", 2020), exception("revoked", 2030), exception("on", 2030)])
      await table.add(each);
    expect([await table.revoke("revoked", "2025"), await table.revoke("revoked", "2026")]).toEqual([true, false]);
    expect([await table.inForce("2025"), await table.version()]).toEqual([[exception("on", 2030)], 5]);

    for (const region of ["us-east-1", "eu-west-1"]) {
      const tenants = new Map([["acme", { name: "Acme", region, allowed_regions: ["in:gb"] }]]);
      await adoptTenants(store.database, audit, { digest: region, tenants }, undefined);
      expect(await storedTenants(store.database)).toEqual({ digest: region, tenants });
    }

    await audit.adoptPolicy({ digest: "d1", text: JSON.stringify({}) }, "operator");
    await audit.append(read({ client_region: "eastus" }));
    await audit.adoptPolicy({ digest: "d2", text: JSON.stringify({ geography: {} }) }, "operator");
    expect((await audit.report({})).totals.crossings).toBe(1);
  });

  describe("database", () => {
    test("text, bytes, large integers and null come back as they went in", async () => {
      const { database } = await fresh();
      const bytes = Buffer.from([0, 255, 128, 10]);
      await database.commit([
        { sql: "INSERT INTO data_keys (owner, master_key, wrapped) VALUES (?, 'why?', ?)", params: ["é'; --?", bytes] },
        { sql: "INSERT INTO invalidations (number, name) VALUES (?, ?)", params: [2 ** 53 - 1, null] },
      ]);
      expect(await database.query("SELECT * FROM data_keys")).toEqual([
        { owner: "é'; --?", master_key: "why?", wrapped: bytes },
      ]);
      expect(await database.query("SELECT number, name FROM invalidations")).toEqual([
        { number: 2 ** 53 - 1, name: null },
      ]);
    });

    test("a commit that conflicts is undone whole, and its neighbours are kept", async () => {
      const { database } = await fresh();
      await database.commit([insert("taken")]);
      const fence = { sql: "UPDATE counters SET value = 2 WHERE name = 'absent'", mustChange: true };
      const results = await Promise.allSettled([
        database.commit([insert("a"), insert("taken")]),
        database.commit([insert("b"), { ...fence, mustChange: false }]),
        database.commit([insert("c"), fence]),
        database.commit([insert("d"), { sql: "DELETE FROM no_such_table" }]),
      ]);
      const conflict = { reason: { code: "conflict" } };
      expect(results).toMatchObject([conflict, { value: [1, 0] }, conflict, { reason: { code: "store_unavailable" } }]);
      await expect(database.commit([insert("e"), fence])).rejects.toMatchObject(conflict.reason);
      expect(await database.query("SELECT name FROM counters ORDER BY name")).toEqual([
        { name: "b" },
        { name: "taken" },
      ]);
    });

    test("closing finishes what was begun, and refuses more", async () => {
      const options = await place();
      const { database } = await testStore(options);
      await Promise.all([database.commit([insert("last")]), database.close()]);
      await expect(database.commit([insert("late")])).rejects.toMatchObject({ code: "store_unavailable" });
      expect(await (await testStore(options)).database.query("SELECT name FROM counters")).toEqual([{ name: "last" }]);
    });

    test("a store from a newer version is refused", async () => {
      const options = await place();
      await (await testStore(options)).database.commit([{ sql: "INSERT INTO schema_versions VALUES (999, '')" }]);
      await expect(testStore(options)).rejects.toThrow("A newer keyward wrote this store");
    });
  });

  describe("credentials", () => {
    test("the text is kept exactly, and found by name or id", async () => {
      const { credentials } = await fresh();
      const text = '{ "n": 1.10, "id": 12345678901234567890123, "pem": "a\\n", "__proto__": 1 }\n';
      const labels = { meta: { id: 2n ** 62n }, tags: ["x"], description: "d\u0000" };
      const { id } = await credentials.set({ ...credential("db", text), ...labels });
      expect((await credentials.get("db"))?.data.revealText()).toBe(text);
      expect(await credentials.get(id)).toMatchObject({ name: "db", type: "postgres", ...labels });
      expect(await credentials.get("d\u0000b")).toBeUndefined();
    });

    test("replacing keeps the id and clears labels; removing leaves no key behind", async () => {
      const { credentials, database } = await fresh();
      const { id } = await credentials.set({ ...credential("db"), tags: ["old"] });
      await credentials.set(credential("db", '{"v":2}'));
      expect(await credentials.list()).toEqual([
        { id, name: "db", type: "postgres", created_at: expect.any(String), updated_at: expect.any(String) },
      ]);
      expect((await credentials.get("db"))?.data.revealText()).toBe('{"v":2}');
      expect(await credentials.remove(id)).toMatchObject({ name: "db" });
      expect(await credentials.remove(id)).toBeUndefined();
      expect(await database.query("SELECT * FROM data_keys")).toEqual([]);
    });

    test("a credential named like another's id leaves that other alone", async () => {
      const { credentials } = await fresh();
      const { id } = await credentials.set(credential("db"));
      await credentials.set(credential(id));
      expect([(await credentials.get(id))?.name, (await credentials.get("db"))?.id]).toEqual([id, id]);
    });

    test("writers and readers of one name at once all succeed", async () => {
      const { credentials } = await fresh();
      const setAndGet = async (index: number) => {
        await credentials.set(credential("db", `{"v":${index}}`));
        return (await credentials.get("db"))?.data.revealText();
      };
      for (const text of await Promise.all(Array.from({ length: 20 }, (_, i) => setAndGet(i))))
        expect(text).toMatch(/^{"v":\d+}$/);
      expect(await credentials.list()).toHaveLength(1);
    });

    test.each([
      [
        "moved from another row",
        "UPDATE credentials SET data = (SELECT data FROM credentials WHERE name = 'a') WHERE name = 'b'",
        "b",
      ],
      ["renamed in the database", "UPDATE credentials SET name = 'c' WHERE name = 'a'", "c"],
      [
        "under another row's key",
        "UPDATE data_keys SET wrapped = (SELECT wrapped FROM data_keys ORDER BY owner LIMIT 1)",
        "b",
      ],
    ])("a value %s does not open", async (_, sql, name) => {
      const { credentials, database } = await fresh();
      await credentials.set(credential("a"));
      await credentials.set(credential("b"));
      await database.commit([{ sql }]);
      await expect(credentials.get(name)).rejects.toMatchObject({ code: "decryption_failed" });
    });

    test("a change reaches another process's cache, and one that has missed too many drops everything", async () => {
      const options = await place();
      const [writer, watcher] = [await testStore(options), await testStore(options)];
      await writer.invalidations.publish({ name: "before" });
      const heard: unknown[] = [];
      const job = await watcher.invalidations.watch(({ name }) => heard.push(name));
      await writer.credentials.set(credential("db"));
      await writer.invalidations.publish({});
      await job.run();
      expect(heard).toEqual(["db", undefined]);
      await writer.database.commit([{ sql: "UPDATE counters SET value = value + 1000" }]);
      await writer.invalidations.publish({ name: "late" });
      await job.run();
      expect(heard).toEqual(["db", undefined, undefined]);
    });
  });

  test("a worker's key belongs to the client that registered it", async () => {
    const { workerKeys } = await fresh();
    const worker = { kind: "worker_pool", name: "w1", client: "acme", public_key: "first", details: { capacity: 2 } };
    const { id } = await workerKeys.set(worker);
    const stranger = { ...worker, client: "other", public_key: "theirs" };
    await expect(workerKeys.set(stranger)).rejects.toMatchObject({ code: "forbidden" });
    await expect(workerKeys.remove(stranger)).rejects.toMatchObject({ code: "forbidden" });
    expect(await workerKeys.get(worker)).toMatchObject(worker);
    expect(await workerKeys.set({ ...worker, public_key: "second" })).toMatchObject({ id, public_key: "second" });
    expect([
      await workerKeys.heartbeat(worker),
      await workerKeys.remove(worker),
      await workerKeys.heartbeat(worker),
    ]).toEqual([true, true, false]);
  });

  describe("rotation", () => {
    test("a configured key is replaced by listing the old one as previous", async () => {
      const [options, old, next] = [await place(), newMasterKey(), newMasterKey()];
      const before = await testStore({ ...options, masterKey: old });
      for (const name of ["a", "b", "c"]) await before.credentials.set(credential(name));
      await expect(testStore({ ...options, masterKey: next })).rejects.toMatchObject({ code: "decryption_failed" });

      const during = await testStore({ ...options, masterKey: next, previousMasterKeys: [old] });
      await during.credentials.set(credential("d"));
      expect((await before.credentials.get("d"))?.data.revealText()).toContain("d-canary");
      expect(await during.rotate({ batchSize: 3, maxBatches: 1 })).toMatchObject({ version: 2, remaining: 1 });
      expect(await during.keyStatus()).toMatchObject([
        { version: 1, current: false, counts: { credential: 1 } },
        { version: 2, current: true, counts: { credential: 3 } },
      ]);
      expect(await during.rotate()).toMatchObject({
        version: 2,
        remaining: 0,
        counts: { credential: { rewrapped: 1 } },
      });

      const after = await testStore({ ...options, masterKey: next });
      for (const name of "abcd")
        expect((await after.credentials.get(name))?.data.revealText()).toContain(`${name}-canary`);
      await expect(testStore({ ...options, masterKey: old })).rejects.toMatchObject({ code: "decryption_failed" });
    });

    test("a damaged key is counted and stops nothing", async () => {
      const store = await fresh();
      const { id } = await store.credentials.set(credential("a"));
      await store.credentials.set(credential("b"));
      await store.database.commit([
        { sql: "UPDATE data_keys SET wrapped = ? WHERE owner = ?", params: [Buffer.from("x"), `credential:${id}`] },
      ]);
      expect(await store.rotate()).toMatchObject({
        remaining: 1,
        counts: { credential: { processed: 2, rewrapped: 1, failed: 1 } },
      });
    });

    test("killed at any point, under another process's load, it loses nothing", async () => {
      const options = await place();
      const store = await testStore(options);
      const names = Array.from({ length: 40 }, (_, index) => `resting-${index}`);
      await Promise.all(names.map((name) => store.credentials.set(credential(name))));
      const load = await startBusy("setCredential", options.directory, options.postgres);
      for (const delay of [0, 5, 20, 60]) {
        const rotation = await startBusy("rotate", options.directory, options.postgres);
        await sleep(delay);
        await rotation.kill();
        for (const name of names)
          expect((await store.credentials.get(name))?.data.revealText()).toContain(`${name}-canary`);
      }
      await store.rotate();
      for (const line of await load.kill()) expect(line).toMatch(/^{"token":"c\d+"}$/);
      expect(await store.rotate()).toMatchObject({ remaining: 0 });
      for (const { name } of await store.credentials.list())
        expect((await store.credentials.get(name))?.data).toBeInstanceOf(Secret);
    });
  });

  describe("audit log", () => {
    test("processes that create the store together and are killed under load lose no acknowledged record", async () => {
      const options = await place();
      const acknowledged: string[] = [];
      for (let round = 0; round < 2; round++) {
        const processes = await Promise.all(
          [1, 2, 3].map(() => startBusy("append", options.directory, options.postgres)),
        );
        await sleep(100);
        for (const one of processes) acknowledged.push(...(await one.kill()));
      }
      const { audit } = await testLog(options);
      const stored = new Set<string>();
      for await (const { request_id } of audit.records({})) stored.add(request_id);
      expect(acknowledged.length).toBeGreaterThanOrEqual(6);
      expect(acknowledged.filter((id) => !stored.has(id))).toEqual([]);
      expect(await audit.evidence.verify()).toMatchObject({ ok: true });
    });

    test("of several writers is witnessed, and its findings are proved complete", async () => {
      const options = await place();
      const witness = (await testLog(await place())).audit;
      const logs = [await testLog({ ...options, witnesses: linkTo(witness) })];
      logs.push(await testLog({ ...options, witnesses: linkTo(witness) }));
      for (let round = 0; round < 3; round++) {
        await Promise.all(logs.map(({ audit }) => appendMany(audit, 10, (index) => (index === 4 ? denial() : read()))));
        await Promise.all(logs.map(({ audit }) => audit.evidence.sendToWitnesses()));
      }
      const [{ audit, store }] = logs;
      const writers = (await audit.evidence.chains()).length;
      expect(writers).toBe(store.database.dialect === "postgres" ? 2 : 1);
      const evidence = [await findingsOf(audit), await findingsOf(witness)];
      expect(await reportExports(evidence, {})).toMatchObject({ totals: { denials: 6 }, gaps: [] });
      expect((await verifyExport(evidence[0])).chains).toMatchObject(
        Array(writers).fill({ witnessed_by: ["us-east-1"] }),
      );
      await store.database.commit([
        { sql: "DELETE FROM audit_records WHERE seq > 25" },
        { sql: "DELETE FROM audit_checkpoints" },
      ]);
      await Promise.all(logs.map((log) => log.audit.evidence.verify().then(({ ok }) => expect(ok).toBe(false))));
      const restored = (await testLog({ ...options, witnesses: linkTo(witness) })).audit;
      expect((await restored.evidence.acknowledge({ reason: "restored", client: "operator" })).losses).toHaveLength(
        writers,
      );
      expect(await restored.evidence.verify()).toMatchObject({ faults: [] });
    });

    test("is searched, reported on, pruned and exported", async () => {
      const { audit } = await testLog(await place());
      await appendAt(audit, "2020-01-01T00:00:00Z", read(), denial(), denial({ name: "\u{1F511}".repeat(3_000) }));
      await appendAt(audit, "2020-02-01T00:00:00Z", denial({ name: "100%_db", execution_id: "7" }), denial());
      await appendMany(audit, 40);
      expect((await audit.list({ entry: "100%_db", execution: "7", outcome: ["denied"] })).records).toMatchObject([
        { seq: 4 },
      ]);
      expect((await audit.report({ entry: "orders_db" })).denials).toMatchObject([
        { count: 2, first_seen: "2020-01-01T00:00:00.000Z", last_seen: "2020-02-01T00:00:00.000Z" },
      ]);
      expect(
        await audit.evidence.prune({ before: "2020-01-15T00:00:00.000Z", client: "operator", isRetention: true }),
      ).toMatchObject({
        count: 3,
      });
      const manifest = await audit.evidence.export({ directory: scratch(), filter: {}, client: "operator" });
      expect(manifest).toMatchObject({ count: 44, faults: [], chains: [{ first_seq: 4, pruned: { seq: 3 } }] });

      await appendAt(audit, "2020-03-01T00:00:00Z", read());
      const filter = { until: "2020-04-01T00:00:00.000Z" };
      const directory = scratch();
      const { period } = await audit.evidence.export({ directory, filter, client: "operator" });
      expect(period.until).toBe(filter.until);
      expect(readFileSync(join(directory, "records.csv"), "utf8")).toMatch(/2020-03-01T00:00:00.000Z.*orders_db/);
    });
  });
}
