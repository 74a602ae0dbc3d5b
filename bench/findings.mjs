// Fills a log in which one record in 1,000 is a finding, then exports the findings and works from them.
// Usage: node bench/findings.mjs [records]. The full 5 million need about 6 GB of temporary disk.
import { execFileSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { createKeyward, parseConfig } from "../dist/index.js";
import { KEYWARD, scratch } from "./support/command.mjs";
import { report } from "./support/figures.mjs";

const RECORDS = Number(process.argv[2] ?? 5_000_000);
const BATCH = 1_000;
const QUARTER_MS = 90 * 86_400_000;

const cwd = scratch();
const now = Date.now;
const start = now() - QUARTER_MS;
Date.now = () => start;
const keyward = await createKeyward(parseConfig({ region: "eu-west-1" }, { cwd, env: {} }));

function draft(index) {
  const isDenied = index % BATCH === 7;
  const tenant = `tenant-${(index * 7919) % 199}`;
  return {
    request_id: String(7_000_000_000_000_000_000n + BigInt(index)),
    operation: "resolve",
    outcome: isDenied ? "denied" : "allowed",
    code: isDenied ? "residency_violation" : undefined,
    name: `${tenant}_db`,
    provider: "vault",
    refs: [`vault:secret/${tenant}/db`],
    endpoint: "https://vault.eu.example.com",
    client: `worker-${index % 11}`,
    execution_id: String(8_000_000_000_000_000_000n + BigInt(index)),
    residency: "strict",
    rules: ["vault:secret/*/db"],
    home_region: "eu-west-1",
    allowed_regions: ["eu-west-1", "eu-central-1"],
    server_region: "eu-west-1",
    client_region: isDenied ? "us-east-1" : "eu-west-1",
    region_source: "configured",
    cached: true,
    policy_digest: keyward.keychain.policy().digest,
  };
}

const checkpoint = keyward.audit.jobs.find(({ name }) => name === "write a checkpoint");
for (let done = 0; done < RECORDS; done += BATCH) {
  Date.now = () => start + Math.floor((done / RECORDS) * QUARTER_MS);
  await Promise.all(Array.from({ length: BATCH }, (_, index) => keyward.audit.append(draft(done + index))));
  await checkpoint.run();
}
Date.now = now;
await keyward.close();

function measure(name, line) {
  const started = performance.now();
  const output = execFileSync(process.execPath, [KEYWARD, "audit", ...line.split(" ")], { cwd, stdio: "pipe" });
  report(`Seconds to ${name}`, Number(((performance.now() - started) / 1000).toFixed(2)), { atMost: 5 });
  return output;
}

measure(`export the findings of ${RECORDS} records`, "export --findings --out findings");
const bytes = readdirSync(join(cwd, "findings")).reduce(
  (sum, name) => sum + statSync(join(cwd, "findings", name)).size,
  0,
);
report("MB of the export", Number((bytes / 1e6).toFixed(2)), { atMost: 20 });
measure("verify them", "verify findings");
measure("attest from them", "attest findings --home in:eu --only-in in:eu");
const { denials } = JSON.parse(measure("report on them", "report findings --json")).totals;
if (denials !== Math.ceil(RECORDS / BATCH)) throw new Error(`The report counts ${denials} denials.`);
