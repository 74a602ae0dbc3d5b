// A process that works on a store until it is killed, and prints each piece of work that was acknowledged.
import { Scheduler } from "../../src/app/scheduler.js";
import { openAuditLog } from "../../src/audit/index.js";
import { administrative } from "../../src/audit/record.js";
import { silentLog } from "../../src/core/log.js";
import { Secret } from "../../src/core/secret.js";
import { openStore } from "../../src/store/index.js";

const [job, directory, postgres] = process.argv.slice(2);
const store = await openStore({ directory, postgres: postgres ? new Secret(postgres) : undefined, timeout: 30_000 });
const audit = openAuditLog({ store, settings: { checkpoints: { every: 20 } } });
new Scheduler(store.database, silentLog).add(...audit.jobs);

async function append() {
  const draft = administrative("start", { client: `process ${process.pid}` });
  await audit.append(draft);
  return draft.request_id;
}

async function setCredential(round: number) {
  const name = `c${round % 25}`;
  await store.credentials.set({ name, type: "bearer", data: new Secret(`{"token":"${name}"}`) });
  const other = `c${Math.floor(Math.random() * Math.min(round, 25))}`;
  return (await store.credentials.get(other))?.data.revealText();
}

async function rotate() {
  console.log("rotating");
  return (await store.rotate({ batchSize: 3 })).version;
}

const work = { append, setCredential, rotate }[job]!;
for (let lane = 0; lane < (job === "append" ? 16 : 1); lane++) {
  void (async () => {
    for (let round = 0; ; round++) console.log(await work(round));
  })();
}
