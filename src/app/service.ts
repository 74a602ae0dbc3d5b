import type { Server } from "../api/index.js";
import type { Config } from "../config/index.js";
import { KeywardError, asKeywardError } from "../core/errors.js";
import { oneAtATime } from "../core/one-at-a-time.js";
import type { PeriodicJob } from "../core/periodic.js";
import { type Problem, placeOf } from "../core/problems.js";
import { inSlices, mapPausing } from "../core/slices.js";
import type { Engine, Worker } from "../engine/drivers/engine-types.js";
import type { Keyward } from "./keyward.js";
import { checkReload, saveReloadFailure } from "./reload.js";
import { keepPruning } from "./retention.js";

/** How often a server looks for executions whose process has died. */
const RESUME_EVERY_MS = 5_000;

/** The HTTP API, which also resumes unfinished executions. */
export interface Service {
  readonly url: string;
  /**
   * Throws `invalid_config`, and leaves the old configuration in force, when the new one cannot be used.
   * Pass a function that reads it, and a failure to read shows in the metric and in `doctor` too.
   */
  reload(config: Config | (() => Config | Promise<Config>)): Promise<void>;
  /** Lets requests and calls in progress finish, and closes the engine. Close the `Keyward` afterwards. */
  close(): Promise<void>;
}

/** A worker for Temporal, which also starts the stored executions that Temporal does not have yet. */
export interface WorkerService extends Pick<Worker, "failed">, Pick<Service, "reload"> {
  readonly queue: string;
  /** Lets calls in progress finish, and closes the engine. Close the `Keyward` afterwards. */
  close(): Promise<void>;
}

/** An engine that has its own copy of the configuration. */
interface EngineHost {
  readonly engine: Engine;
  reload(): Promise<void>;
}

/** With `thread`, its playbooks run there. */
export async function startService(keyward: Keyward, thread?: EngineHost): Promise<Service> {
  const { audit, log, operator } = keyward;
  const { engine } = thread ?? keyward;
  // On a cluster only workers run a playbook's code.
  const isolation = keyward.engine.cluster ? { sandbox: null } : await checkSandbox(keyward);
  await logWarnings(keyward);

  await keyward.keychain.index();
  const { startServer } = await import("../api/index.js");
  const server = await startServer({ ...keyward, engine }, keyward.config.api);
  const { adminTokenFile } = keyward.config.api;
  if (adminTokenFile) log.info({}, `No client is configured, so the admin token is in ${adminTokenFile}`);
  try {
    await keyward.schedules.adopt();
    await audit.note("start", { client: operator.name, detail: { url: server.url, ...isolation } });
  } catch (error) {
    await server.close();
    throw error;
  }

  // A client may have been removed while no server was up.
  void keyward.scheduler.runNow({
    name: "revoke the leases of removed clients",
    run: () => keyward.keychain.revokeUngranted((identity) => keyward.clients.callerOf(identity)),
  });
  await saveReloadFailure(keyward.config);
  const resuming = keepResuming({ ...keyward, engine });
  const scheduling = keyward.schedules.job(engine);
  keyward.scheduler.add(scheduling);
  const stopPruning = keepPruning(keyward);
  return {
    url: server.url,
    reload: oneAtATime((next) => reload(keyward, next, server, thread)),
    async close() {
      void keyward.scheduler.remove(resuming);
      await Promise.all([keyward.scheduler.remove(scheduling), stopPruning(), server.close()]);
      await engine.close();
      await audit.note("stop", { client: operator.name });
    },
  };
}

export async function startWorker(keyward: Keyward): Promise<WorkerService> {
  const { audit, engine, operator } = keyward;
  if (!engine.cluster) {
    const hint = "Set `engine.temporal.address`. Without Temporal, `keyward serve` and `keyward run` need no worker.";
    throw new KeywardError("invalid_config", "A worker needs `engine.temporal`.", hint);
  }
  const { queue } = engine.cluster;
  const isolation = await checkSandbox(keyward);
  await logWarnings(keyward);
  const { failed, upkeep } = await engine.cluster.work();
  keyward.scheduler.add(upkeep);
  await audit.note("start", { client: operator.name, detail: { queue, ...isolation } });

  await saveReloadFailure(keyward.config);
  const resuming = keepResuming(keyward);
  const stopPruning = keepPruning(keyward);
  return {
    queue,
    failed,
    reload: oneAtATime((next) => reload(keyward, next)),
    async close() {
      void keyward.scheduler.remove(resuming);
      await Promise.all([stopPruning(), engine.close()]).finally(() => keyward.scheduler.remove(upkeep));
      await audit.note("stop", { client: operator.name });
    },
  };
}

/** Gives the isolation that code has here, and warns of what is missing. */
async function checkSandbox({ toolbox, log }: Keyward): Promise<{ sandbox: boolean; private_network: boolean }> {
  toolbox.expectPlaceholders();
  const status = await toolbox.sandboxStatus();
  if (!status.privateNetwork) log.warn({ hint: status.hint }, status.message);
  return { sandbox: status.active, private_network: status.privateNetwork };
}

async function reload(
  keyward: Keyward,
  source: Parameters<Service["reload"]>[0],
  server?: Server,
  thread?: EngineHost,
): Promise<void> {
  let failure: KeywardError | undefined;
  /** Set at the instant when the new configuration takes effect. */
  let passedOn: Promise<void> | undefined;
  const warnOfUnfinished = (error: unknown): void => {
    const { code, message } = asKeywardError(error);
    const hint = "Reload again, so that its schedules start and the leases that it no longer grants are revoked.";
    keyward.log.error({ code, hint }, `The new configuration is in force, but the reload did not finish. ${message}`);
  };
  try {
    const next = typeof source === "function" ? await source() : source;
    checkReload(keyward.config, next);
    await keyward.audit.ready();
    const applyServer = await server?.prepare(next.api);
    await keyward.reload(next, () => {
      applyServer?.();
      // Executions must lose a grant now, and not once its leases have been revoked.
      passedOn = Promise.resolve(thread?.reload()).catch(warnOfUnfinished);
    });
    if (server) await keyward.schedules.adopt();
    await logWarnings(keyward);
  } catch (error) {
    if (!passedOn) {
      failure = asKeywardError(error);
      throw error;
    }
    warnOfUnfinished(error);
  } finally {
    await passedOn;
    server?.noteReload(failure === undefined);
    await saveReloadFailure(keyward.config, failure);
  }
}

function keepResuming({ engine, log, scheduler }: Keyward): PeriodicJob {
  const job = {
    name: "look for unfinished executions",
    everyMs: RESUME_EVERY_MS,
    async run(): Promise<void> {
      for (const id of await engine.resume()) log.info({ execution_id: id }, "Resumed an unfinished execution.");
    },
  };
  scheduler.add(job);
  void scheduler.runNow(job);
  return job;
}

async function logWarnings(keyward: Keyward): Promise<void> {
  const warn = (problem: Problem): void =>
    keyward.log.warn({ place: placeOf(problem), hint: problem.hint }, problem.message);
  await inSlices(mapPausing(keyward.warnings(), warn));
}
