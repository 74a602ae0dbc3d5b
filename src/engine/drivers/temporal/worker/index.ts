import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { PayloadCodec } from "@temporalio/common";
import { NativeConnection, Worker as Poller, type WorkerOptions } from "@temporalio/worker";
import { newId } from "../../../../core/ids.js";
import { ABORT_GRACE_MS } from "../../../tools/deadline.js";
import type { Driver } from "../../driver.js";
import type { Worker } from "../../engine-types.js";
import { tlsOf, unavailable } from "../connection.js";
import type { TemporalOptions } from "../options.js";
import { activitiesFor } from "./activities.js";
import type { WorkerHost } from "./perform-job.js";
import { prepareSdk } from "./sdk.js";
import { WorkerSessions } from "./sessions.js";

/** A cancel reaches a running tool in the answer to a heartbeat. */
const SLOWEST_HEARTBEAT_MS = 1_000;
const HEARTBEATS_PER_LEASE = 5;
const UPKEEP_EVERY_MS = 1_000;
const IDLE_POLL_MS = 20;
/** How long a workflow waits for the worker that has it in memory before another replays it. */
const LONGEST_STICKY_WAIT_MS = 5_000;
/** A task that nobody takes from a worker's own queue means that the worker is dead, so it is never full. */
const OWN_QUEUE_SLOTS = 10_000;

export interface WorkerSetup extends TemporalOptions {
  readonly driver: Driver;
  readonly codec: PayloadCodec;
  /** The region's. */
  readonly queue: string;
}

export interface RunningWorker extends Worker {
  /** Takes no more tasks, gives running tools a while to end, and hands the rest back. */
  stop(): Promise<void>;
}

/** Polls its region's queue, and a queue of its own for the tasks that need its files. */
export async function startWorker(setup: WorkerSetup): Promise<RunningWorker> {
  const { runtime, settings, driver, queue } = setup;
  const { log } = runtime;
  const identity = `${hostname()}-${newId()}`;
  const host: WorkerHost = { ownQueue: `${queue}@${identity}`, leaving: false, lastTurn: Promise.resolve() };
  const sessions = new WorkerSessions(setup);
  const heartbeatMs = Math.ceil(Math.min(SLOWEST_HEARTBEAT_MS, settings.lease / HEARTBEATS_PER_LEASE));
  const apiKey = (): string | undefined => settings.api_key?.read().revealText();

  const workflowBundle = await prepareSdk(log);
  const connection = await NativeConnection.connect({
    address: settings.address,
    tls: tlsOf(settings),
    apiKey: apiKey(),
    // Encrypted payloads do not shrink.
    grpcCompression: { codec: "none" },
  }).catch((error: unknown) => Promise.reject(unavailable(settings, error)));
  const shared = {
    connection,
    identity,
    namespace: settings.namespace,
    dataConverter: { payloadCodecs: [setup.codec] },
    activities: activitiesFor({ sessions, driver, host, log, heartbeatMs }),
    maxHeartbeatThrottleInterval: heartbeatMs,
    // `stop` aborts the tools itself. These end a shutdown that Temporal's absence would hold up.
    shutdownGraceTime: settings.shutdown_grace + ABORT_GRACE_MS,
    shutdownForceTime: settings.shutdown_grace + 2 * ABORT_GRACE_MS,
  } satisfies Partial<WorkerOptions>;
  const regional = await Poller.create({
    ...shared,
    workflowBundle,
    taskQueue: queue,
    maxConcurrentActivityTaskExecutions: settings.concurrency,
    stickyQueueScheduleToStartTimeout: Math.ceil(Math.min(settings.lease, LONGEST_STICKY_WAIT_MS)),
  });
  const own = await Poller.create({
    ...shared,
    taskQueue: host.ownQueue,
    maxConcurrentActivityTaskExecutions: OWN_QUEUE_SLOTS,
  });
  const polling = [regional.run(), own.run()];

  let isClosing = false;
  const upkeep = {
    name: "renew the Temporal API key and close ended executions",
    everyMs: UPKEEP_EVERY_MS,
    async run(): Promise<void> {
      if (isClosing) return;
      const key = apiKey();
      if (key !== undefined) await connection.setApiKey(key);
      await sessions.sweep();
    },
  };

  const failed = Promise.race(polling).then(
    () => new Promise<never>(() => undefined),
    (error: unknown) => unavailable(settings, error),
  );
  return {
    failed,
    upkeep,
    async stop() {
      host.leaving = true;
      shutDown(regional);
      const deadline = Date.now() + settings.shutdown_grace;
      while (!sessions.areIdle && Date.now() < deadline) await sleep(IDLE_POLL_MS);
      isClosing = true;
      await sessions.sweep().catch(() => undefined);
      await sessions.closeAll();
      shutDown(own);
      await Promise.allSettled(polling);
      await sessions.closeAll();
      // It refuses while a poller that was ended by force still holds it.
      await connection.close().catch(() => undefined);
    },
  };
}

function shutDown(poller: Poller): void {
  if (poller.getState() === "RUNNING") poller.shutdown();
}
