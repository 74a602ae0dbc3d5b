// Ten times the input may cost about ten times the CPU time. Name some kinds of input to measure only those.
// Those on Temporal start a real one, take minutes, and run only when named: `node bench/scaling.mjs Temporal`.
import { createKeyward, parseConfig } from "../dist/index.js";
import { playbookOf, scratch } from "./support/command.mjs";
import { report } from "./support/figures.mjs";
import { inputs } from "./support/scaling-inputs.mjs";
import { importServers } from "./support/servers.mjs";

const FACTOR = 10;
const AT_MOST = 13;
const LEAST_ROUNDS = 2;
/** Short work gets more rounds, as its first two are still being compiled. */
const LEAST_MS = 1_500;

const opened = [];
const cwd = scratch();
let stores = 0;

/** What the inputs are run on. */
const bench = {
  configure: (written) => parseConfig(written, { cwd, env: {} }),
  async open(written = {}) {
    const keyward = await createKeyward(bench.configure({ data: `store${stores++}`, ...written }));
    opened.push(keyward);
    return keyward;
  },
  /** The worker is in this process, so its time counts and Temporal's does not. */
  async openOnTemporal(written = {}) {
    const temporal = await (await importServers()).startTemporal();
    opened.push({ close: () => temporal.stop() });
    const keyward = await bench.open({ ...written, engine: { temporal: { address: temporal.address } } });
    await keyward.engine.cluster.work();
    return keyward;
  },
  async run(keyward, workflow, payload, keychain) {
    const result = await keyward.run({ playbook: { content: playbookOf(workflow, keychain) }, payload });
    if (result.status !== "COMPLETED") throw new Error(result.error.message);
    return result.execution_id;
  },
  closeLater: (closable) => opened.push(closable),
};

async function cpuMs(work, times) {
  const before = process.cpuUsage();
  for (let time = 0; time < times; time++) await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 / times;
}

const asked = process.argv.slice(2);
for (const [name, { usual, prepare }] of Object.entries(inputs)) {
  if (name.includes("Temporal") !== asked.some((word) => word.includes("Temporal"))) continue;
  if (asked.length > 0 && !asked.some((word) => name.includes(word))) continue;
  const [small, large] = [await prepare(usual, bench), await prepare(usual * FACTOR, bench)];
  let [smallMs, largeMs] = [Infinity, Infinity];
  // Both sides of a round make as much garbage. The least of the rounds leaves out the compiler's work.
  const started = performance.now();
  for (let round = 0; round < LEAST_ROUNDS || performance.now() - started < LEAST_MS; round++) {
    largeMs = Math.min(largeMs, await cpuMs(large, 1));
    smallMs = Math.min(smallMs, await cpuMs(small, FACTOR));
  }
  const at = (ms, size) => `${ms.toFixed(1)} ms for ${size.toLocaleString("en")}`;
  const detail = `${at(largeMs, usual * FACTOR)} against ${at(smallMs, usual)}`;
  report(`Ten times the ${name}`, largeMs / smallMs, { atMost: AT_MOST }, detail);
  for (const closable of opened.splice(0).reverse()) await closable.close();
}
