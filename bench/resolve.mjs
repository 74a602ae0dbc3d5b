// Cached resolves with a durable audit record, beside Vault's KV read with a file audit. Needs wrk and vault.
// Both are asked for the secrets of 500 tenants in turn, and no two resolves have the same execution id.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { TOKEN, scratch, serve } from "./support/command.mjs";
import { median, report } from "./support/figures.mjs";
import { importSource } from "./support/source.mjs";
import { loadOn } from "./support/wrk.mjs";

const { startVault, newKeyPair } = await importSource({
  startVault: "../test/support/vault.ts",
  newKeyPair: "core/sealed.ts",
});

const TENANTS = 500;
const WORKERS = 32;
const ROUNDS = 3;
const WARM_UP_SECONDS = 2;
const ROUND_SECONDS = 5;

/** Each round visits every load in turn, so that a busy moment of the machine falls on all alike. */
async function interleave(loads) {
  const rounds = loads.map(() => []);
  for (const load of loads) await load(WARM_UP_SECONDS);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, load] of loads.entries()) rounds[index].push(await load(ROUND_SECONDS));
  }
  return rounds.map((runs) => ({
    rate: median(runs.map(({ rate }) => rate)),
    p99: median(runs.map(({ p99 }) => p99)),
  }));
}

/** wrk's `request`, given the Lua for a path and a body. They can use `tenant`, `id` and `key`. */
function eachTenant(path, body = "nil") {
  const keys = Array.from({ length: WORKERS }, () => `"${newKeyPair().publicKey}"`);
  return `
local n, keys = 0, { ${keys.join(", ")} }
local started = os.time()
function request()
  n = n + 1
  local tenant, id, key = "t" .. n % ${TENANTS}, string.format("%d%08d", started, n), keys[n % #keys + 1]
  local body = ${body}
  return wrk.format(body and "POST" or "GET", ${path}, nil, body)
end`;
}

const vault = await startVault();
let keyward;
try {
  const tenants = Array.from({ length: TENANTS }, (_, index) => `t${index}`);
  for (const tenant of tenants) {
    await vault.put(`tenants/${tenant}/db`, { user: tenant, password: randomBytes(16).toString("hex") });
  }
  await vault.call("sys/audit/file", { type: "file", options: { file_path: join(scratch(), "audit.log") } });
  // A worker's token, since the root token skips Vault's policy check.
  const token = await vault.tokenFor(["secret/data/tenants/*"]);
  const ref = "secret/tenants/{{ tenant }}/db";
  keyward = await serve({
    region: "eu-west-1",
    providers: { vault: { address: vault.address, token } },
    keychain: [{ name: "db", provider: "vault", map: { user: `${ref}#user`, password: `${ref}#password` } }],
    rules: [{ match: "vault:secret/**", region: "eu-west-1", residency: "strict" }],
    clients: [{ name: "worker", token: TOKEN, region: "eu-west-1", allow: ["db", "vault:secret/tenants/**"] }],
  });
  const resolve = (tenant) => keyward.request("/v1/resolve", { name: "db", workload: { tenant } });
  await resolve(tenants[0]);
  const megabytes = keyward.megabytes();
  for (const tenant of tenants) assert.equal((await resolve(tenant)).data.user, tenant);

  const resolving = (more) => {
    const body = `'{"name":"db","workload":{"tenant":"' .. tenant .. '"},"execution_id":"' .. id .. '"${more}}'`;
    const headers = { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" };
    return loadOn(keyward.url, { headers, lua: eachTenant('"/v1/resolve"', body) });
  };
  const [peer, plain, sealed] = await interleave([
    loadOn(vault.address, {
      headers: { "X-Vault-Token": token },
      lua: eachTenant('"/v1/secret/data/tenants/" .. tenant .. "/db"'),
    }),
    resolving(""),
    resolving(`,"recipient":"' .. key .. '"`),
  ]);
  const rates = (ours) => `${ours.rate.toFixed(0)} a second against ${peer.rate.toFixed(0)}`;
  const tails = `${plain.p99.toFixed(1)} ms against ${peer.p99.toFixed(1)}`;
  report("Cached resolves, in Vault's rate", plain.rate / peer.rate, { atLeast: 5 }, rates(plain));
  report("Their p99, in Vault's", plain.p99 / peer.p99, { atMost: 0.2 }, tails);
  report("Sealed resolves, in Vault's rate", sealed.rate / peer.rate, { atLeast: 2 }, rates(sealed));
  report("MB when idle, with Vault read once", megabytes, { atMost: 120 });
} finally {
  await Promise.all([keyward?.stop(), vault.stop()]);
}
