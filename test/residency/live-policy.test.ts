import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createKeyward } from "../../src/app/keyward.js";
import { parseConfig } from "../../src/config/index.js";
import { admin, client, serve } from "../api/support.js";
import { EU, US, entries } from "../keychain/support.js";
import { startFakeVault } from "../support/fakes/vault.js";

const HEADER = "tenant,region,allowed_regions\n";
const PATIENTLY = { timeout: 20_000 };

/** A server in the EU with a worker on each side of the Atlantic, and a secret for each tenant. */
async function withTenants(rows: string, more: object = {}) {
  const vault = await startFakeVault();
  onTestFinished(vault.stop);
  for (const tenant of ["acme", "globex", "initech"]) vault.put(`secret/tenants/${tenant}/db`, { password: tenant });
  const api = await serve(
    {
      region: EU,
      providers: { vault: vault.settings },
      tenants: { file: "tenants.csv" },
      keychain: [{ name: "db", provider: "vault", ref: "secret/tenants/{{ tenant }}/db#password" }],
      rules: [{ match: "vault:secret/tenants/{tenant}/**", residency: "strict", ...more }],
      clients: [admin, ...[EU, US].map((region) => client(region, { region, allow: ["**"] }))],
    },
    { files: { "tenants.csv": HEADER + rows }, stored: {} },
  );
  const read = async (who: string, tenant: string) =>
    (await api.resolve(who, { name: "db", workload: { tenant } })).body;
  return {
    ...api,
    read,
    outcome: async (who: string, tenant: string) => read(who, tenant).then((body) => body.outcome ?? body.code),
    save: (text: string) => writeFileSync(join(api.cwd, "tenants.csv"), HEADER + text),
    /** Another process on the same store. */
    async second() {
      const { input, cwd } = api.keyward.config.source();
      const keyward = await createKeyward(parseConfig(input, { cwd, env: {} }));
      onTestFinished(() => keyward.close());
      return keyward;
    },
  };
}

describe("the tenant directory", () => {
  test("gives each tenant its home and places, and denies one that is not listed", async () => {
    const { read, outcome, records } = await withTenants(`acme,${EU},\nGlobex,${EU},in:us\n`);
    expect(await read(EU, "acme")).toMatchObject({ data: "acme", region: EU });
    expect([await outcome(US, "acme"), await outcome(US, "globex")]).toEqual(["residency_violation", "allowed"]);
    expect(await read(EU, "initech")).toMatchObject({
      error: expect.stringContaining("'initech', which is not listed"),
      hint: expect.stringContaining("tenants.file"),
    });
    expect((await records()).at(-1)).toMatchObject({ outcome: "denied", home_region: null });
  });

  test("a change applies with no reload, keeps the cache, and is recorded once", async () => {
    const { outcome, save, records, second, keyward } = await withTenants(`acme,${EU},\nglobex,${US},\n`);
    const watcher = vi.fn();
    keyward.keychain.onChange(watcher);
    expect([await outcome(EU, "acme"), await outcome(EU, "globex")]).toEqual(["allowed", "residency_violation"]);
    save(`acme,${EU},\nglobex,${EU},\ninitech,${US},\n`);
    await expect.poll(() => outcome(EU, "globex"), PATIENTLY).toBe("allowed");
    expect(watcher).toHaveBeenCalledWith(undefined);
    await outcome(EU, "acme");
    expect((await records()).at(-1)).toMatchObject({ refs: ["vault:secret/tenants/acme/db"], cached: true });
    await second();
    expect((await records("tenant_change")).slice(1).map(({ detail }) => detail.changes)).toEqual([
      [
        { tenant: "globex", from: US, to: EU },
        { tenant: "initech", from: null, to: US },
      ],
    ]);
  });

  test("a broken file is recorded with its line, and the last good one stays in force, also after a restart", async () => {
    const { outcome, save, records, second } = await withTenants(`acme,${EU},\n`);
    save(`globex,${EU},\nacme,${US},\nacme,${EU},\n`);
    await expect
      .poll(async () => (await records("tenant_change")).at(-1).detail.error, PATIENTLY)
      .toContain("tenants.csv:4:1: The tenant `acme` has other regions on line 3");
    expect([await outcome(EU, "acme"), await outcome(EU, "globex")]).toEqual(["allowed", "residency_violation"]);
    const restarted = await second();
    expect(await restarted.resolve("db", { tenant: "acme" })).toMatchObject({ outcome: "allowed" });
    expect(restarted.warnings()).toMatchObject([{ severity: "error", line: 4 }]);
  });

  test("with no good file ever, keyward does not start", async () => {
    await expect(withTenants("acme\n")).rejects.toThrow("tenants.csv:2:1");
  });
});

describe("exceptions", () => {
  const request = {
    entry: "db",
    workload: { tenant: "acme" },
    client: US,
    for: "2h",
    owner: "security",
    reason: "INC-1",
  };
  const rows = `acme,${EU},\nglobex,${EU},\n`;

  test("one covers its client, entry and workload on every process of the store, until it is revoked", async () => {
    const { call, outcome, records, second, keyward } = await withTenants(rows);
    const other = await second();
    const caller = other.clients.callerOf({ kind: "client", client: US })!;
    const planned = async (changes: object = {}) =>
      (await other.keychain.plan({ name: "db", workload: { tenant: "acme" }, caller, ...changes })).outcome;
    expect((await call(US, "POST /v1/exceptions", request)).status).toBe(403);
    const { id } = (await call("admin", "POST /v1/exceptions", request)).body;

    expect([await outcome(US, "globex"), await outcome(US, "acme")]).toEqual(["residency_violation", "excepted"]);
    expect((await records()).at(-1).detail.exception).toEqual({ id, owner: "security", reason: "INC-1" });
    await expect.poll(planned, PATIENTLY).toBe("excepted");
    expect(await planned({ caller: { ...caller, name: "another" } })).toBe("denied");
    const impostor = entries({ name: "db", provider: "vault", ref: "secret/tenants/globex/db" });
    expect(await planned({ entries: impostor })).toBe("denied");
    const inEu = { ...caller, region: EU };
    expect(await planned({ caller: inEu, authors: [caller] })).toBe("excepted");
    expect(await planned({ caller: inEu, authors: [caller, { ...caller, name: "another" }] })).toBe("denied");

    expect((await call("admin", "GET /v1/audit/report")).body.exceptions).toMatchObject([{ client: US, count: 1 }]);
    const attestation = await keyward.audit.evidence.attest({ home: ["in:eu"], onlyIn: ["in:eu"] });
    expect(attestation).toMatchObject({ verdict: "violated", excepted: 1 });

    expect((await call("admin", `DELETE /v1/exceptions/${id}`)).body).toMatchObject({ status: "revoked" });
    expect(await outcome(US, "acme")).toBe("residency_violation");
    await expect.poll(planned, PATIENTLY).toBe("denied");
    expect((await call("admin", "GET /v1/exceptions")).body.exceptions).toEqual([]);
    for (const operation of ["exception_grant", "exception_revoke"])
      expect(await records(operation)).toMatchObject([{ client: "admin", name: "db", detail: { id, client: US } }]);
  });

  test("one ends at its time, and does not cover a tenant that is not listed", async () => {
    const { call, outcome } = await withTenants(rows);
    await call("admin", "POST /v1/exceptions", { ...request, workload: {} });
    expect([await outcome(US, "globex"), await outcome(US, "initech")]).toEqual(["excepted", "residency_violation"]);
    const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 2 * 3_600_000);
    onTestFinished(() => clock.mockRestore());
    expect(await outcome(US, "globex")).toBe("residency_violation");
    expect((await call("admin", "GET /v1/exceptions?all=true")).body.exceptions).toMatchObject([{ status: "expired" }]);
  });

  test("none lifts `no_broker_fallback`, and one that could not mean what it says is refused", async () => {
    const { call, read } = await withTenants(rows, { no_broker_fallback: true });
    await call("admin", "POST /v1/exceptions", request);
    expect((await read(US, "acme")).hint).toContain("no exception lifts that");
    for (const [change, message] of [
      [{ for: "31d" }, "longer than 30 days"],
      [{ for: "2" }, "with its unit"],
      [{ owner: " " }, "owner"],
      [{ client: "us-east-2" }, "no client"],
      [{ entry: "bd" }, "no configured entry"],
      [{ workload: { tenant_id: "acme" } }, "does not read `workload.tenant_id`"],
    ] as const) {
      const { status, body } = await call("admin", "POST /v1/exceptions", { ...request, ...change });
      expect([status, body.error]).toEqual([400, expect.stringContaining(message)]);
    }
  });
});
