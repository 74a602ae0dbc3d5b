// Resolves 100,000 distinct references over and over, and watches the server's memory. Needs wrk.
// Usage: node bench/soak.mjs [minutes] [references]
import { startAnyVault } from "./support/any-vault.mjs";
import { TOKEN, serve } from "./support/command.mjs";
import { median, report } from "./support/figures.mjs";
import { loadOn } from "./support/wrk.mjs";

const MINUTES = Number(process.argv[2] ?? 10);
const REFERENCES = Number(process.argv[3] ?? 100_000);
const SAMPLES_PER_FIFTH = 12;

const vault = await startAnyVault();
const keyward = await serve({
  providers: { vault: vault.settings },
  keychain: [{ name: "db", provider: "vault", map: { password: "secret/{{ tenant }}/db#password" } }],
  clients: [{ name: "worker", token: TOKEN, allow: ["db", "vault:secret/*/db"] }],
});
const load = loadOn(`${keyward.url}/v1/resolve`, {
  headers: { Authorization: `Bearer ${TOKEN}` },
  tally: true,
  lua: `
local tenant = 0
function request()
  tenant = (tenant + 1) % ${REFERENCES}
  return wrk.format("POST", nil, nil, '{"name":"db","workload":{"tenant":"t' .. tenant .. '"}}')
end`,
});

const samples = [];
const sampling = setInterval(() => samples.push(keyward.megabytes()), (MINUTES * 60_000) / (5 * SAMPLES_PER_FIFTH));
try {
  const { rate, failures, unanswered, refused } = await load(MINUTES * 60);
  const resolves = rate * MINUTES * 60;
  for (const [cause, count] of failures) console.log(`${count} failed with ${cause}`);
  // A refusal that names a limit or an outage explains itself. Nothing else should happen to these requests.
  const explained = failures.filter(([cause]) => /^503 (overloaded|\w+_unavailable):/.test(cause));
  const unexplained = explained.reduce((left, [, count]) => left - count, unanswered + refused);
  report(
    "Failed requests with no explanation",
    unexplained,
    { atMost: 0 },
    `${refused} refused, ${unanswered} unanswered`,
  );
  if (vault.reads.count < REFERENCES) throw new Error("The soak was too short to reach every reference.");
  const fifths = [0, 1, 2, 3, 4].map((n) => median(samples.slice(n * SAMPLES_PER_FIFTH, (n + 1) * SAMPLES_PER_FIFTH)));
  const detail = `${fifths.map((megabytes) => megabytes.toFixed(0)).join(", ")} MB by fifth, over ${resolves.toFixed(0)} resolves`;
  // The first fifth fills the cache.
  report("Memory in the last fifth, in that of the second", fifths[4] / fifths[1], { atMost: 1.1 }, detail);
} finally {
  clearInterval(sampling);
  await keyward.stop();
}
