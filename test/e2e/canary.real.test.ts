import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { toolboxFor } from "../../src/app/toolbox.js";
import { parseConfig } from "../../src/config/index.js";
import { ENGINE_KINDS } from "../../src/engine/playbook/capabilities.js";
import { DECOY, PASSWORD, PROVIDER_TOKEN, TOKEN, sightings } from "./canary/canaries.js";
import { type Cluster, startCluster } from "./canary/cluster.js";
import { codeCases } from "./canary/code-cases.js";
import { databaseCases } from "./canary/database-cases.js";
import { engineCases } from "./canary/engine-cases.js";
import { jobCases } from "./canary/job-cases.js";
import { messageCases } from "./canary/message-cases.js";
import { PATIENTLY, type WatchedServer, startWatchedServer } from "./canary/server.js";
import { serviceCases } from "./canary/service-cases.js";
import { type Case, type Cases, type Fields, type Stage, setStage } from "./canary/stage.js";

const CASES = { ...codeCases, ...databaseCases, ...engineCases, ...jobCases, ...messageCases, ...serviceCases };
const SECRETS = [TOKEN, PASSWORD, PROVIDER_TOKEN];
const AT_ONCE = 4;

type Trial = Case & { kind: string };

/** The tool, and then the ways in which a playbook passes an outcome on: variables, a loop and a later step. */
function playbookOf({ kind, playbook }: Trial, fields: Fields, pause?: Fields) {
  const rules = [{ when: "{{ output.status == 'error' }}", then: { do: "fail", set: { "ctx.seen": "{{ output }}" } } }];
  const tool = { kind, ...fields, spec: { policy: { rules } } };
  const workflow = [
    { step: "start", tool, set: { "ctx.seen": "{{ output }}" }, next: "pause" },
    { step: "pause", tool: pause ?? { kind: "noop" }, next: "retell" },
    {
      step: "retell",
      loop: { in: "{{ [start, ctx.seen] }}", iterator: "item" },
      tool: { kind: "noop", result: { item: "{{ item }}" } },
    },
  ];
  return { ...playbook, workflow };
}

async function succeedFailAndTimeOut(server: WatchedServer, trial: Trial) {
  const { kind, succeeds, fails, waits, timesOut = waits && { ...waits, timeout: 1 }, quiet = [] } = trial;
  async function run(name: string, fields: Fields, status: string) {
    const shown = await server.ended(await server.execute(`${kind}-${name}`, playbookOf(trial, fields)));
    const text = JSON.stringify(shown);
    expect.soft(shown.status, `${kind} ${name}: ${/"error":"(?:[^"\\]|\\.)*/.exec(text)}`).toBe(status);
    return text;
  }
  // A mark shows that the secret did come back, and that the case is not passing for want of an echo.
  const expectMark = (outcome: "succeeds" | "fails", text: string) =>
    expect.soft(text.includes("[secret]"), `${kind} ${outcome} with an echo`).toBe(!quiet.includes(outcome));

  if (succeeds) expectMark("succeeds", await run("succeeds", succeeds, "COMPLETED"));
  const failures = [];
  for (const [index, fields] of fails.entries()) failures.push(await run(`fails-${index}`, fields, "FAILED"));
  expectMark("fails", failures.join());
  if (timesOut) expect.soft(await run("times-out", timesOut, "FAILED"), kind).toContain('"kind":"timeout"');
}

/** Gives the execution once it is in the middle of its step. A kind that never waits is caught in the step after. */
async function startWaiting(server: WatchedServer, { api, isHeld }: Stage, trial: Trial) {
  const { kind, waits, succeeds } = trial;
  const pause = { kind: "http", url: `${api.url}/hold/${kind}` };
  const playbook = waits ? playbookOf(trial, waits) : playbookOf(trial, succeeds!, pause);
  const id = await server.execute(`${kind}-resumes`, playbook);
  const hasCredential = async () => (await server.request(`/v1/audit?execution=${id}`)).records.length > 0;
  const isWaiting = waits ? (trial.isWaiting ?? hasCredential) : isHeld(kind);
  await expect.poll(isWaiting, { ...PATIENTLY, message: `${kind} waits` }).toBe(true);
  return { kind, id };
}

/** Puts a value that is not masked where a secret must never be, to prove that the search looks there. */
function decoy({ waitInBash, isHeld }: Stage): Trial {
  const command = `echo "$AUTH_TOKEN" | base64 | tee note /tmp/note; bash -c "$WAIT; true" "$AUTH_TOKEN"`;
  const waits = { kind: "shell", auth: "decoy", command, env: { WAIT: waitInBash("decoy") } };
  return { kind: "decoy", fails: [], waits, isWaiting: isHeld("decoy") };
}

/** Runs each case to success, failure and timeout, then kills keyward in the middle of each and resumes them. */
async function tryAll(cases: Cases, cluster?: Cluster) {
  const stage = await setStage();
  Object.assign(stage.entries, {
    api: { values: { token: TOKEN } },
    login: { values: { username: "canary", password: PASSWORD } },
    decoy: { values: { token: DECOY }, public: ["token"] },
  });
  const trials: Trial[] = await Promise.all(
    Object.entries(cases).map(async ([kind, prepare]) => ({ kind, ...(await prepare(stage)) })),
  );
  const server = await startWatchedServer(stage, cluster);
  for (const [name, tool] of Object.entries(stage.children)) {
    await server.register(name, { workflow: [{ step: "start", tool }] });
  }

  const queue = trials.values();
  const work = async () => {
    for (const trial of queue) await succeedFailAndTimeOut(server, trial);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));

  const resumable = [...trials.filter(({ succeeds }) => succeeds), decoy(stage)];
  const startAll = (some: Trial[]) => Promise.all(some.map((trial) => startWaiting(server, stage, trial)));
  const waiting = [
    ...(await startAll(resumable.filter(({ impatient }) => !impatient))),
    ...(await startAll(resumable.filter(({ impatient }) => impatient))),
  ];
  await server.stop("SIGKILL");
  stage.release();
  for (const trial of trials) await trial.release?.();
  await server.restart();
  for (const { kind, id } of waiting) {
    const { status, events } = await server.ended(id);
    const resumed = events.some(({ event_type }: any) => event_type === "playbook.resumed");
    // Temporal repeats the step, and the execution itself never stopped.
    expect.soft({ kind, status, resumed }).toEqual({ kind, status: "COMPLETED", resumed: !cluster });
  }

  return { server, trials };
}

function expectNoSecret({ seen }: WatchedServer, trials: Trial[]) {
  const { traces, results, remembered } = seen;
  const elsewhere = trials.flatMap((trial) => trial.traces?.() ?? []);
  expect.soft(sightings([...traces, ...elsewhere], ...SECRETS)).toEqual([]);
  const holding = new Set(
    results.filter((result) => sightings([result], ...SECRETS).length > 0).map(({ place }) => place),
  );
  expect(holding.size).toBeGreaterThan(trials.length);
  expect(remembered.filter(({ place }) => !holding.has(place))).toEqual([]);
}

test("every built-in kind has a case", () => {
  const { kinds } = toolboxFor(parseConfig({}, { env: {} }));
  expect(Object.keys(CASES).sort()).toEqual([...kinds.keys(), ...ENGINE_KINDS].sort());
});

test(
  "no kind leaves a secret anywhere, when it succeeds, fails, times out or is resumed",
  { timeout: 600_000 },
  async () => {
    const { server, trials } = await tryAll(CASES);

    // Only a terminal sees a child's output as it is written.
    const printing = trials.filter(({ kind }) => ["shell", "python", "rhai"].includes(kind));
    const tool = printing.map(({ kind, succeeds }) => ({ kind, ...succeeds }));
    const playbook = { apiVersion: "noetl.io/v2", kind: "Playbook", metadata: { name: "prints" } };
    writeFileSync(
      join(server.cwd, "prints.yaml"),
      JSON.stringify({ ...playbook, workflow: [{ step: "start", tool }] }),
    );
    expect
      .soft(await server.command("run", "prints.yaml"))
      .toEqual({ status: 0, printed: expect.stringContaining("[secret]") });
    expect((await server.command("audit", "export", "--out", "evidence")).status).toBe(0);
    for (const path of ["/v1/audit?limit=10000", "/v1/audit/report", "/api/executions?limit=100"])
      await server.request(path);
    for (const page of ["", "/records", "/chain", "/executions"]) await server.request(`/console${page}`);
    await server.stop("SIGTERM");

    expectNoSecret(server, trials);
    const { traces } = server.seen;
    const searched = [
      "log",
      "reply of /metrics",
      "table audit_records",
      "table execution_events",
      "table execution_journal",
    ];
    expect(traces.filter(({ text }) => text !== "").map(({ place }) => place)).toEqual(
      expect.arrayContaining(searched),
    );
    const places = [/^reply of \/api/, /^table execution_values/, /^arguments/, /work\/note/, /tmp\/note/];
    expect(sightings(traces, DECOY)).toEqual(
      expect.arrayContaining(places.map((place) => expect.stringMatching(place))),
    );
  },
);

test("nor does a cluster, in PostgreSQL or in Temporal's histories", { timeout: 600_000 }, async () => {
  // What a tool leaves does not depend on the driver, so a few kinds stand for all.
  const cases = Object.entries(CASES).filter(([kind]) => ["noop", "http", "shell", "playbook"].includes(kind));
  const { server, trials } = await tryAll(Object.fromEntries(cases), await startCluster());
  await server.stop("SIGTERM");

  expectNoSecret(server, trials);
  const { traces } = server.seen;
  const searched = ["table audit_records", "table execution_events", "table execution_values", "history"];
  expect(traces.map(({ place }) => place)).toEqual(expect.arrayContaining(searched));
  expect(sightings(traces, DECOY)).toContainEqual(expect.stringMatching(/^table execution_values/));
  // A failed step's error is in the history, so the search has read text that held a secret.
  expect(traces.some(({ place, text }) => place === "decoded history" && text.includes("[secret]"))).toBe(true);
});
