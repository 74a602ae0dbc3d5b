import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { freePort } from "../../scripts/free-port.mjs";
import { scratch } from "../support/scratch.js";
import { makeChain, testCertificate } from "../support/tls.js";
import { startVault } from "../support/vault.js";
import { anywhere, backendsFor, failure, providerFor, revealed } from "./support.js";

test("a single-use secret id and a periodic token outlive their first term, with no read in between", async () => {
  await using vault = await startVault();
  await vault.put("db", { password: "p" });
  await vault.call("sys/auth/approle", { type: "approle" });
  const role = "auth/approle/role/once";
  const token_policies = [await vault.policy("once", ["secret/data/db"])];
  await vault.call(role, { token_policies, token_ttl: "5s", token_max_ttl: "1h", secret_id_num_uses: 1 });
  const { role_id } = (await vault.call(`${role}/role-id`)).data;
  const { secret_id } = (await vault.call(`${role}/secret-id`, {})).data;
  const { address } = vault;
  const token = await vault.tokenFor(["secret/data/db"], { period: "5s" });
  const providers = {
    vault: { address, approle: { role_id, secret_id } },
    periodic: { type: "vault", address, token },
  };
  const backends = backendsFor(providers);
  const readBoth = (from: typeof backends) =>
    Promise.all(
      ["vault", "periodic"].map(async (name) => revealed((await from.get(name).locate("db", anywhere).read()).content)),
    );

  await readBoth(backends);
  for (const end = performance.now() + 6_000; performance.now() < end; await sleep(200)) await backends.keepAlive();
  expect(await readBoth(backends)).toEqual([{ password: "p" }, { password: "p" }]);
  const reloaded = backendsFor(providers);
  expect(await readBoth(reloaded)).toEqual([{ password: "p" }, { password: "p" }]);
});

test("a refused client certificate and a sealed Vault are refusals, and a stopped Vault is an outage", async () => {
  const { intermediate, leaf } = makeChain();
  const own = testCertificate();
  const directory = scratch({ ...leaf, "ca/pem": intermediate, "client.pem": own.cert, "client.key": own.key });
  const at = (name: string) => join(directory, name);
  const host = `127.0.0.1:${await freePort()}`;
  const tls = { tls_cert_file: at("cert"), tls_key_file: at("key"), tls_client_ca_file: at("client.pem") };
  const tcp = { address: host, cluster_address: "127.0.0.1:0", tls_require_and_verify_client_cert: true, ...tls };
  await using vault = await startVault(`-config=${scratch({ "tls.json": JSON.stringify({ listener: [{ tcp }] }) })}`);
  await vault.put("db", { password: "old" });
  const version = await vault.put("db", { password: "p" });

  const env = { VAULT_ADDR: `https://${host}`, VAULT_CAPATH: at("ca"), HOME: scratch({ ".vault-token": vault.token }) };
  const presenting = (cert: string, key: string) =>
    providerFor("vault", undefined, { env: { ...env, VAULT_CLIENT_CERT: at(cert), VAULT_CLIENT_KEY: at(key) } });
  const { value, locate } = presenting("client.pem", "client.key");
  expect([await value("db"), (await locate("db").read()).version]).toEqual(["p", version]);
  for (const refused of [providerFor("vault", undefined, { env }), presenting("cert", "key")]) {
    expect(await failure(refused.read("db"))).toMatchObject({
      code: "provider_denied",
      message: expect.stringContaining("client certificate"),
    });
  }

  await vault.call("sys/seal", {});
  expect(await failure(value("db"))).toMatchObject({
    code: "provider_denied",
    message: expect.stringContaining("sealed"),
  });
  await vault.stop();
  expect((await failure(value("db"))).code).toBe("provider_unavailable");
});
