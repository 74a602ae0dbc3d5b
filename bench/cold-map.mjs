// A map of 8 secrets that are not in the cache, beside one bare read of the same slow backend.
import { startAnyVault } from "./support/any-vault.mjs";
import { TOKEN, serve } from "./support/command.mjs";
import { median, report, timeMs } from "./support/figures.mjs";

const SECRETS = 8;
const DELAY_MS = 50;
const ROUNDS = 21;

const vault = await startAnyVault(DELAY_MS);
const keys = Array.from({ length: SECRETS }, (_, index) => [`key${index}`, `secret/{{ tenant }}/${index}#password`]);
const keyward = await serve({
  providers: { vault: vault.settings },
  keychain: [{ name: "map", provider: "vault", map: Object.fromEntries(keys) }],
  clients: [{ name: "worker", token: TOKEN, allow: ["map", "vault:secret/**"] }],
});
try {
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    const bare = await timeMs(async () => (await fetch(`${vault.settings.address}/v1/secret/data/bare`)).text());
    const map = await timeMs(() => keyward.request("/v1/resolve", { name: "map", workload: { tenant: `t${round}` } }));
    rounds.push({ bare, map });
  }
  if (vault.reads.count !== ROUNDS * (SECRETS + 1)) throw new Error("Not every secret was read exactly once.");
  const ms = (key) => median(rounds.map((round) => round[key]));
  const detail = `${ms("map").toFixed(0)} ms against ${ms("bare").toFixed(0)}; the first, which loads the SDK, took ${rounds[0].map.toFixed(0)}`;
  report(`A cold map of ${SECRETS} secrets, in round trips`, ms("map") / ms("bare"), { atMost: 1.5 }, detail);
} finally {
  await keyward.stop();
}
