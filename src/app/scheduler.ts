import { asKeywardError } from "../core/errors.js";
import type { Log } from "../core/log.js";
import type { BackgroundJob, PeriodicJob } from "../core/periodic.js";
import type { Database } from "../store/database.js";
import { JOB_LEASE_MS, JobLeases } from "../store/job-leases.js";

/** Runs a process's periodic jobs. A job never overlaps itself, and no timer keeps the process alive. */
export class Scheduler {
  readonly #leases: JobLeases;
  readonly #timers = new Map<PeriodicJob, NodeJS.Timeout>();
  readonly #running = new Map<BackgroundJob, Promise<void>>();
  readonly #failing = new Set<BackgroundJob>();

  constructor(
    database: Database,
    private readonly log: Log,
  ) {
    this.#leases = new JobLeases(database);
  }

  /** Each job first runs after one interval. */
  add(...jobs: PeriodicJob[]): void {
    for (const job of jobs) this.#timers.set(job, setInterval(() => void this.runNow(job), job.everyMs).unref());
  }

  /** Resolves once a run in progress has finished. */
  async remove(job: PeriodicJob): Promise<void> {
    clearInterval(this.#timers.get(job));
    this.#timers.delete(job);
    await this.#running.get(job);
  }

  /** Joins a run in progress. A failure is logged, once until the job next succeeds. */
  runNow(job: BackgroundJob): Promise<void> {
    const running =
      this.#running.get(job) ??
      this.#run(job)
        .then(
          () => void this.#failing.delete(job),
          (error: unknown) => this.#logFailure(job, error),
        )
        .finally(() => this.#running.delete(job));
    this.#running.set(job, running);
    return running;
  }

  /** Starts no more runs, and waits for those in progress. */
  async close(): Promise<void> {
    await Promise.all([...[...this.#timers.keys()].map((job) => this.remove(job)), ...this.#running.values()]);
  }

  async #run(job: BackgroundJob): Promise<unknown> {
    if (job.isDue && !(await job.isDue())) return;
    if (!job.leased) return job.run();
    if (!(await this.#leases.acquire(job.name))) return;
    // A failed extension is followed by another, and the job itself reports a store that is away.
    const extend = (): void => void this.#leases.acquire(job.name).catch(() => undefined);
    const extending = setInterval(extend, JOB_LEASE_MS / 3).unref();
    try {
      return await job.run();
    } finally {
      clearInterval(extending);
      await this.#leases.release(job.name);
    }
  }

  #logFailure(job: BackgroundJob, error: unknown): void {
    const { code, message } = asKeywardError(error);
    if (!this.#failing.has(job)) this.log.error({ code }, `Could not ${job.name}. ${message}`);
    this.#failing.add(job);
  }
}
