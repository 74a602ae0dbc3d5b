import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { KeywardClient } from "../../src/client/index.js";
import { EU, US } from "../keychain/support.js";
import { auditRecords, keyward, keywardJson, serve } from "../support/command.js";
import { scratch } from "../support/scratch.js";
import { startVault } from "../support/vault.js";

const PATIENTLY = { timeout: 30_000 };

test("with two Vaults and two brokered servers, a tenant is added and moved, an exception expires, and both are attested", async () => {
  await using euVault = await startVault();
  await using usVault = await startVault();
  await usVault.put("tenants/globex/db", { password: "globex-in-us" });
  await euVault.put("tenants/globex/db", { password: "globex-in-eu" });
  await euVault.put("tenants/acme/db", { password: "acme-in-eu" });

  const [euDirectory, usDirectory] = [scratch(), scratch()];
  const saveTenants = (rows: string, directories = [euDirectory, usDirectory]) =>
    directories.forEach((cwd) => writeFileSync(join(cwd, "tenants.csv"), `tenant,region\n${rows}`));
  const worker = (name: string, region: string) => ({
    name,
    token: name,
    region,
    allow: ["db", "vault:secret/tenants/**"],
  });
  async function start(cwd: string, config: object) {
    const shared = {
      tenants: { file: "tenants.csv" },
      keychain: [{ name: "db", provider: "vault", ref: "secret/tenants/{{ tenant }}/db#password" }],
      rules: [{ match: "vault:secret/tenants/{tenant}/**", residency: "strict" }],
    };
    writeFileSync(join(cwd, "keyward.yaml"), JSON.stringify({ ...shared, ...config }));
    return serve({ cwd });
  }
  saveTenants(`globex,${US}\n`);
  const eu = await start(euDirectory, {
    region: EU,
    providers: { vault: { regions: { [EU]: euVault.settings } } },
    clients: [worker("eu-worker", EU), worker("support", US), { ...worker("us-server", US), roles: ["peer"] }],
  });
  const us = await start(usDirectory, {
    region: US,
    providers: { vault: { regions: { [US]: usVault.settings } } },
    brokers: { [EU]: { url: eu.url, token: "us-server" } },
    clients: [worker("us-worker", US)],
  });
  const read = ({ url }: { url: string }, token: string, tenant: string) =>
    new KeywardClient({ url, token }).resolve("db", { workload: { tenant } }).then(
      ({ outcome, data }) => `${outcome} ${data}`,
      (error) => error.code,
    );
  const [inEu, inUs] = [{ cwd: euDirectory }, { cwd: usDirectory }];
  async function attest(...more: string[]) {
    const out = scratch();
    await Promise.all(
      [inEu, inUs].map((at, index) => keyward(["audit", "export", "--out", join(out, `${index}`)], at)),
    );
    const claim = ["--home", "in:eu", "--only-in", "in:eu", ...more];
    const { status, json } = await keywardJson(["audit", "attest", "0", "1", ...claim], { cwd: out });
    return { status, ...json };
  }

  expect(await read(eu, "eu-worker", "acme")).toBe("residency_violation");
  saveTenants(`globex,${US}\nacme,${EU}\n`);
  await expect.poll(() => read(eu, "eu-worker", "acme"), PATIENTLY).toBe("allowed acme-in-eu");
  expect(await read(us, "us-worker", "globex")).toBe("allowed globex-in-us");
  expect(await attest()).toMatchObject({ status: 0, verdict: "upheld", releases: { strict: 1 } });

  saveTenants(`globex,${EU}\nacme,${EU}\n`, [euDirectory]);
  await expect.poll(() => read(eu, "eu-worker", "globex"), PATIENTLY).toBe("allowed globex-in-eu");
  const doctor = await keyward(["doctor"], inUs);
  expect([doctor.status, doctor.stdout]).toEqual([
    1,
    expect.stringMatching(/globex.*'us-east-1' here.*'eu-west-1' there/),
  ]);
  saveTenants(`globex,${EU}\nacme,${EU}\n`, [usDirectory]);
  await expect.poll(() => read(us, "us-worker", "globex"), PATIENTLY).toBe("brokered globex-in-eu");
  expect((await auditRecords(inUs, "--operation", "tenant_change")).at(-1).detail.changes).toEqual([
    { tenant: "globex", from: US, to: EU },
  ]);

  expect(await read(eu, "support", "acme")).toBe("residency_violation");
  const grant =
    "exception grant --entry db --set tenant=acme --client support --for 5s --owner security --reason INC-1";
  const granting = keywardJson(grant.split(" "), inEu);
  await expect.poll(() => read(eu, "support", "acme"), PATIENTLY).toBe("excepted acme-in-eu");
  const { expires_at } = (await granting).json;
  await expect.poll(() => read(eu, "support", "acme"), { ...PATIENTLY, interval: 500 }).toBe("residency_violation");
  expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(expires_at));

  const { status, violations, crossings, gaps } = await attest();
  expect([status, crossings.paired, gaps]).toEqual([3, 1, []]);
  expect(new Set(violations.map(({ client, outcome, region }: any) => `${client} ${outcome} ${region}`))).toEqual(
    new Set([`us-worker brokered ${US}`, `support excepted ${US}`]),
  );
}, 180_000);
