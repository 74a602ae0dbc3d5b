import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { KeywardError, asKeywardError, ignoring } from "../../../core/errors.js";
import { isAlive, processHost } from "../../../core/processes.js";
import { type ExecutionLease, LeasesTable, type LeaseHolder } from "../../../store/engine/leases.js";
import { isConflict } from "../../../store/statements.js";
import { Execution } from "../../task/execution.js";
import type { Runtime } from "../../task/runtime.js";
import { type Driver, TooManyExecutions } from "../driver.js";
import type { Subscribers } from "../events.js";
import { Journal } from "./journal.js";
import { Probation, type ProbationHost, crashFailure, endedInCrash } from "./probation.js";
import { LocalRun } from "./run.js";

/** How soon a process hears of another's request to cancel, or of the end of another's execution. */
const POLL_MS = 200;
const RENEWALS_PER_LEASE = 3;

export interface LocalSettings {
  readonly max_running: number;
  /** In milliseconds, as is the grace. */
  readonly lease: number;
  readonly shutdown_grace: number;
}

/** Drives executions in this process, with the store as their journal. */
export class LocalDriver implements Driver {
  readonly #self: LeaseHolder = { holder: randomUUID(), host: processHost(), pid: process.pid };
  readonly #leases: LeasesTable;
  readonly #probationHost: ProbationHost;
  readonly #runs = new Map<string, LocalRun>();
  /** Executions whose run is being set up, each with whether that worked. */
  readonly #claims = new Map<string, Promise<boolean>>();
  /** Executions that `keyward run` began, remembered so that a server does not read them at each look. */
  readonly #leftToResume = new Set<string>();
  #watching = false;
  #closed = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly subscribers: Subscribers,
    private readonly settings: LocalSettings,
  ) {
    this.#leases = new LeasesTable(runtime.database, this.#self);
    this.#probationHost = { leases: this.#leases, lastTurn: Promise.resolve() };
  }

  async start(execution: Execution): Promise<void> {
    const most = this.settings.max_running;
    if (this.#runs.size + this.#claims.size >= most && this.#unfinished() >= most) throw new TooManyExecutions(most);
    await this.#claim(execution.id, async () => {
      const writes = execution.takeWrites();
      await this.runtime.database.commit([...writes.statements, this.#leases.insert(execution.id, this.#expiry())]);
      writes.saved();
      this.#newRun(execution, new Journal(execution), 0).drive(null);
      return true;
    });
  }

  async cancel(id: string, reason: string): Promise<void> {
    await this.#leases.requestCancel(id, reason);
    if (this.#closed) return;
    await this.resume(id);
    this.#runs.get(id)?.cancel(reason);
  }

  async ended(id: string, signal?: AbortSignal): Promise<void> {
    for (;;) {
      await this.#claims.get(id);
      await this.#runs.get(id)?.stopped.catch(ignoring("conflict"));
      signal?.throwIfAborted();
      const lease = await this.#leases.find(id);
      if (!lease) return;
      this.#checkOpen();
      if (!(await this.#takeUp(lease))) await sleep(POLL_MS, undefined, { signal });
    }
  }

  async resume(id?: string, includeRuns: boolean = id !== undefined): Promise<string[]> {
    const leases = id === undefined ? await this.#leases.all() : [await this.#leases.find(id)];
    const taken: string[] = [];
    for (const lease of leases.filter((found) => found !== undefined)) {
      try {
        if (await this.#takeUp(lease, includeRuns)) taken.push(lease.execution_id);
      } catch (error) {
        // One execution that cannot be read must not keep the others from going on.
        if (id !== undefined || asKeywardError(error).code === "store_unavailable") throw error;
        this.#report(lease.execution_id, error);
      }
    }
    return taken;
  }

  async close(): Promise<void> {
    this.#closed = true;
    const suspendAll = (): Promise<void>[] => [...this.#runs.values()].map((run) => this.#suspend(run));
    await Promise.all([...suspendAll(), Promise.allSettled(this.#claims.values())]);
    await Promise.all(suspendAll());
  }

  async #suspend(run: LocalRun): Promise<void> {
    await run.suspend(this.settings.shutdown_grace);
    await Promise.allSettled([run.stopped]);
  }

  async #takeUp(lease: ExecutionLease, includeRuns: boolean = true): Promise<boolean> {
    const id = lease.execution_id;
    const isFree = lease.holder === this.#self.holder || isAbandoned(lease, this.#self);
    if (!isFree || this.#runs.has(id) || this.#claims.has(id)) return false;
    if (!includeRuns && this.#leftToResume.has(id)) return false;
    return this.#claim(id, async () => {
      // Opened first, so that a process which lacks the key does not take the lease from one that has it.
      const execution = await Execution.open(this.runtime, id);
      if (!includeRuns && execution.definition.inherited.host?.directory !== undefined) {
        this.#leftToResume.add(id);
        return false;
      }
      const crashes = lease.crashes + Number(endedInCrash(lease, this.#self.holder));
      if (!(await this.#leases.takeOver(lease, this.#expiry(), crashes))) return false;
      const taken = { ...lease, epoch: lease.epoch + 1, crashes };
      const journal = await Journal.replay(execution);
      const probation = crashes > 0 ? new Probation(this.#probationHost, taken, journal.state) : undefined;
      const run = this.#newRun(execution, journal, taken.epoch, probation);
      const failure = crashFailure(lease, this.#self.holder);
      if (failure) run.fail(failure);
      else run.drive(lease.cancel_reason);
      return true;
    });
  }

  #claim(id: string, work: () => Promise<boolean>): Promise<boolean> {
    this.#checkOpen();
    const claim = work().finally(() => this.#claims.delete(id));
    this.#claims.set(id, claim);
    return claim;
  }

  #newRun(execution: Execution, journal: Journal, epoch: number, probation?: Probation): LocalRun {
    const { id } = execution;
    const host = { driver: this, leases: this.#leases, subscribers: this.subscribers };
    const run = new LocalRun(host, execution, journal, epoch, probation);
    this.#runs.set(id, run);
    const removeGate = probation && this.runtime.toolbox.budget.addGate(id, () => probation.mark());
    const forget = (): void => {
      this.#runs.delete(id);
      removeGate?.();
    };
    run.stopped.then(forget, (error: unknown) => {
      forget();
      this.#report(id, error);
    });
    if (!this.#watching) void this.#watch();
    return run;
  }

  /** Renews the leases of the runs here, and passes on requests to cancel them. */
  async #watch(): Promise<void> {
    this.#watching = true;
    while (this.#runs.size > 0) {
      await sleep(Math.min(POLL_MS, this.settings.lease / RENEWALS_PER_LEASE), undefined, { ref: false });
      // A store that is down shows in each run's next commit.
      if (this.#runs.size > 0) await this.#lookAtLeases().catch(() => undefined);
    }
    this.#watching = false;
  }

  async #lookAtLeases(): Promise<void> {
    const runs = [...this.#runs];
    const leases = new Map((await this.#leases.held()).map((lease) => [lease.execution_id, lease]));
    const renewBelow = this.#expiry() - this.settings.lease / RENEWALS_PER_LEASE;
    const renewals = [];
    for (const [id, run] of runs) {
      const lease = leases.get(id);
      if (lease?.epoch !== run.epoch) {
        run.leaseLost();
        continue;
      }
      if (lease.cancel_reason !== null) run.cancel(lease.cancel_reason);
      if (lease.expires_at < renewBelow) renewals.push(this.#leases.renew(id, run.epoch, this.#expiry()));
    }
    if (renewals.length > 0) await this.runtime.database.commit(renewals);
  }

  /** A run that has ended may still be cleaning up, and one that has just begun is still among the claims. */
  #unfinished(): number {
    const running = [...this.#runs].flatMap(([id, run]) => (run.hasEnded ? [] : [id]));
    return new Set([...running, ...this.#claims.keys()]).size;
  }

  #expiry(): number {
    return Date.now() + Math.round(this.settings.lease);
  }

  #checkOpen(): void {
    if (!this.#closed) return;
    throw new KeywardError(
      "overloaded",
      "The engine is shutting down.",
      "Unfinished executions go on with `keyward resume`.",
    );
  }

  #report(id: string, error: unknown): void {
    const { code, message } = asKeywardError(error);
    const level = isConflict(error) ? "warn" : "error";
    this.runtime.log[level]({ execution_id: id, code, cause: message }, "This process stopped driving an execution.");
  }
}

/** Nobody drives the execution: its lease ran out or was given up, or its process is seen to be dead. */
function isAbandoned(lease: ExecutionLease, self: LeaseHolder): boolean {
  return lease.expires_at <= Date.now() || (lease.host === self.host && !isAlive(lease.pid));
}
