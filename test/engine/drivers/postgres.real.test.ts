import { connect } from "node:net";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { createKeyward } from "../../../src/app/keyward.js";
import { parseConfig } from "../../../src/config/index.js";
import { Secret } from "../../../src/core/secret.js";
import { startPostgres } from "../../support/postgres.js";
import { scratch } from "../../support/scratch.js";
import { startTcp } from "../../support/tcp.js";
import { type WorldOptions, playbook, testEngine } from "../support.js";
import { driverContract } from "./contract.js";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres.stop());

test("four executions of a cursor loop drain 10,000 rows together, each row once", async () => {
  await postgres.query(`
    CREATE UNLOGGED TABLE jobs AS SELECT id, NULL::text AS claimed_by FROM generate_series(1, 10000) id;
    ALTER TABLE jobs ADD PRIMARY KEY (id);
    CREATE UNLOGGED TABLE done (id int, execution text)`);
  const { store, run } = await testEngine();
  await store.credentials.set({ name: "db", type: "postgres", data: new Secret(JSON.stringify(postgres.login)) });
  const drain = `
workflow:
  - step: start
    loop:
      iterator: job
      cursor:
        auth: db
        claim: |
          UPDATE jobs SET claimed_by = '{{ execution_id }}'
          WHERE id IN (SELECT id FROM jobs WHERE claimed_by IS NULL LIMIT {{ __frame_max_rows }} FOR UPDATE SKIP LOCKED)
          RETURNING id
      spec: { mode: cursor, frame: { max_rows: 100, row_concurrency: 8 } }
    tool: { kind: postgres, auth: db, command: "INSERT INTO done VALUES ({{ iter.job.id }}, '{{ execution_id }}')" }`;

  const results = await Promise.all([1, 2, 3, 4].map(() => run(drain)));
  expect(results.map(({ error }) => error)).toEqual([undefined, undefined, undefined, undefined]);
  expect(results.reduce((sum, { steps }) => sum + (steps.start?.data as any).stats.success, 0)).toBe(10_000);
  const counts =
    "SELECT count(*)::int AS rows, count(DISTINCT id)::int AS ids, count(DISTINCT execution)::int AS executions FROM done";
  expect(await postgres.query(counts)).toEqual([{ rows: 10_000, ids: 10_000, executions: 4 }]);
}, 300_000);

test("a replica that freezes in a commit is taken over once its lease has run out", async () => {
  await postgres.query("CREATE DATABASE frozen");
  const direct = new URL(postgres.url("frozen"));
  let state: "running" | "freezing" | "frozen" = "running";
  const proxy = await startTcp((client) => {
    const server = connect(Number(direct.port), direct.hostname).on("error", () => undefined);
    server.on("data", (chunk) => state === "frozen" || client.write(chunk));
    client.on("close", () => server.destroy());
    client.on("data", (chunk) => {
      if (state === "freezing" && chunk.includes("COMMIT\0")) state = "frozen";
      if (state !== "frozen") server.write(chunk);
    });
  });
  const cwd = scratch();
  const open = (url: string) =>
    createKeyward(parseConfig({ store: { postgres: url }, engine: { lease: "1s" } }, { cwd, env: {} }));
  const first = await open(direct.href.replace(direct.host, proxy.address));
  const second = await open(direct.href);
  onTestFinished(() => second.close());
  const content = playbook(`workflow: [{ step: start, loop: { in: "{{ 200 }}", iterator: n }, tool: { kind: noop } }]`);
  const id = await first.start({ playbook: { content } });
  state = "freezing";

  // Without the lease's bound, its locks would last for 30 s.
  const resume = () => second.engine.resume().catch(() => []);
  await expect.poll(resume, { timeout: 20_000 }).toEqual([id]);
  expect((await second.engine.result(id)).status).toBe("COMPLETED");
  state = "running";
  void first.close().catch(() => undefined);
}, 60_000);

describe("the local driver on a PostgreSQL store", () => {
  const databases = new Map<string, string>();
  driverContract(async ({ directory = scratch(), ...options }: WorldOptions = {}) => {
    if (!databases.has(directory)) {
      databases.set(directory, `store_${databases.size}`);
      await postgres.query(`CREATE DATABASE ${databases.get(directory)}`);
    }
    return testEngine({
      ...options,
      directory,
      config: { ...options.config, store: { postgres: postgres.url(databases.get(directory)) } },
    });
  });
});
