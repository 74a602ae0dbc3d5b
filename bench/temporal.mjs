// The Temporal driver beside a bare workflow that makes as many calls, its throughput with one and two workers, and
// a long loop. It starts a real Temporal and PostgreSQL on loopback. `--small` is for a quick look.
import { fork, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { Client } from "@temporalio/client";
import { KEYWARD, playbookOf, scratch } from "./support/command.mjs";
import { median, report, timeMs } from "./support/figures.mjs";
import { importServers } from "./support/servers.mjs";

const small = process.argv.includes("--small");
const ROUNDS = small ? 3 : 5;
const ONE_BY_ONE = small ? 40 : 200;
const SIDE_BY_SIDE = small ? 200 : 1_000;
const LONG_LOOP = small ? 1_000 : 10_000;
const WIDTH = 64;
const EXECUTIONS = 8;
const HISTORY_EVENTS = 4_000;
const MAX_RATIO = 1.5;

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

function loop(count, width) {
  const spec = width > 1 ? { mode: "parallel", max_in_flight: width } : {};
  const tool = { kind: "noop", result: { n: "{{ n }}" } };
  return playbookOf([{ step: "start", loop: { in: `{{ ${count} }}`, iterator: "n", spec }, tool }]);
}

function chain(count) {
  const step = (_, n) => ({
    step: n === 0 ? "start" : `s${n}`,
    tool: { kind: "noop", result: { n } },
    next: n + 1 < count ? [`s${n + 1}`] : [],
  });
  return playbookOf(Array.from({ length: count }, step));
}

async function runBareWorker(address) {
  const { DefaultLogger, NativeConnection, Runtime, Worker } = await import("@temporalio/worker");
  Runtime.install({ logger: new DefaultLogger("ERROR") });
  const worker = await Worker.create({
    connection: await NativeConnection.connect({ address }),
    taskQueue: "bare",
    workflowsPath: here("support/bare-workflow.mjs"),
    activities: { echo: async (value) => value },
  });
  process.send("ready");
  await worker.run();
}

async function compare(temporal, postgres, children) {
  const { createKeyward, loadConfig } = await import("../dist/index.js");
  const config = {
    store: { postgres: postgres.url() },
    master_key: randomBytes(32).toString("base64"),
    engine: { temporal: { address: temporal.address, history_events: HISTORY_EVENTS } },
  };
  const directory = scratch({ "keyward.yaml": JSON.stringify(config) });
  const keyward = await createKeyward(loadConfig({ cwd: directory, env: {} }));

  // It waits for keyward's workflows, whose results are encrypted and of no interest.
  const discarding = { encode: async (payloads) => payloads, decode: async () => [] };
  const onlooker = new Client({
    connection: temporal.client.connection,
    dataConverter: { payloadCodecs: [discarding] },
  });

  function startWorker() {
    const child = spawn(process.execPath, [KEYWARD, "worker"], { cwd: directory, env: {} });
    children.push(child);
    return new Promise((resolve, reject) => {
      let log = "";
      child.stderr.on("data", (text) => (log += text).includes("is working on") && resolve());
      child.on("exit", () => reject(new Error(`The worker ended:\n${log}`)));
    });
  }

  /** Until Temporal closes the workflow, as for the bare one. */
  async function driven(content) {
    let id;
    const ms = await timeMs(async () => {
      id = await keyward.start({ playbook: { content } });
      await onlooker.workflow.getHandle(`keyward-${id}`).result();
    });
    const { status, steps } = await keyward.engine.result(id);
    if (status !== "COMPLETED") throw new Error(`The playbook ended as ${status}.`);
    return { id, ms, steps };
  }

  function bare(count, width) {
    const args = [{ count, width, historyEvents: HISTORY_EVENTS }];
    const workflowId = randomBytes(8).toString("hex");
    return timeMs(() => temporal.client.workflow.execute("bare", { taskQueue: "bare", workflowId, args }));
  }

  async function cost(what, content, count, width) {
    const rounds = [];
    // The first round warms both up.
    for (let round = 0; round <= ROUNDS; round++) rounds.push([await bare(count, width), (await driven(content)).ms]);
    rounds.shift();
    const ratio = median(rounds.map(([theirs, ours]) => ours / theirs));
    const each = (side) => `${(median(rounds.map((round) => round[side])) / count).toFixed(1)} ms`;
    report(`${what}, in bare workflows`, ratio, { atMost: MAX_RATIO }, `${each(1)} a call against ${each(0)}`);
  }

  async function throughput(workers) {
    const items = SIDE_BY_SIDE / 4;
    const all = () => Promise.all(Array.from({ length: EXECUTIONS }, () => driven(loop(items, WIDTH / 4))));
    await all();
    const perSecond = (EXECUTIONS * items * 1000) / (await timeMs(all));
    console.log(`Calls a second with ${workers}: ${perSecond.toFixed(0)} (${EXECUTIONS} loops of ${items} at once)`);
  }

  try {
    const bareWorker = fork(here("temporal.mjs"), ["bare", temporal.address]);
    children.push(bareWorker);
    await Promise.all([once(bareWorker, "message"), startWorker()]);
    await cost(`${SIDE_BY_SIDE} items, ${WIDTH} at a time`, loop(SIDE_BY_SIDE, WIDTH), SIDE_BY_SIDE, WIDTH);
    await cost(`${ONE_BY_ONE} items, one by one`, loop(ONE_BY_ONE, 1), ONE_BY_ONE, 1);
    await cost(`${ONE_BY_ONE} steps`, chain(ONE_BY_ONE), ONE_BY_ONE, 1);
    await throughput("one worker");
    await startWorker();
    await throughput("two workers");

    const { id, ms, steps } = await driven(loop(LONG_LOOP, WIDTH));
    const { results } = steps.start.data;
    if (results.length !== LONG_LOOP || results.some(({ n }, index) => n !== index))
      throw new Error("Items are wrong.");
    const histories = (await temporal.histories(id)).length;
    console.log(`A loop of ${LONG_LOOP} items: ${(ms / 1000).toFixed(1)} s, in ${histories} histories`);
  } finally {
    await keyward.close();
  }
}

if (process.argv[2] === "bare") {
  await runBareWorker(process.argv[3]);
} else {
  const { startPostgres, startTemporal } = await importServers();
  const [temporal, postgres] = await Promise.all([startTemporal({ durable: true }), startPostgres({ durable: true })]);
  const children = [];
  try {
    await compare(temporal, postgres, children);
  } finally {
    for (const child of children) child.kill("SIGKILL");
    await Promise.all([temporal.stop(), postgres.stop()]);
  }
}
