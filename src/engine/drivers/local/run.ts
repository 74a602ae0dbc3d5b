import { setTimeout as sleep } from "node:timers/promises";
import { asKeywardError } from "../../../core/errors.js";
import { retry } from "../../../core/retry.js";
import type { Statement } from "../../../store/database.js";
import type { LeasesTable } from "../../../store/engine/leases.js";
import { rowConflict } from "../../../store/statements.js";
import { advance } from "../../machine/advance.js";
import { failedAtEnd } from "../../machine/ending.js";
import type { Failure } from "../../machine/outcome.js";
import type { Command, End, MachineEvent, TransitionReport } from "../../machine/protocol.js";
import type { Execution } from "../../task/execution.js";
import { keepFiles } from "../../task/files/keep.js";
import type { Commit } from "../../task/files/writer.js";
import { ABORT_GRACE_MS, UNWANTED } from "../../tools/deadline.js";
import { passOnCancel } from "../children.js";
import type { Driver } from "../driver.js";
import type { Subscribers } from "../events.js";
import { runEffect } from "./effects.js";
import type { Journal } from "./journal.js";
import { type Probation, isWork } from "./probation.js";

/** A commit is also a turn of the event loop, so a cycle of skipped steps cannot hold the process. */
const MOST_UNWRITTEN_EVENTS = 64;
const COMMIT_ATTEMPTS = 4;
const PAUSE_BETWEEN_COMMITS_MS = 700;

export interface RunHost {
  readonly driver: Driver;
  readonly leases: LeasesTable;
  readonly subscribers: Subscribers;
}

interface RunningCommand {
  readonly command: Command;
  readonly controller: AbortController;
  readonly done: Promise<void>;
}

/**
 * Drives one execution under a lease. A command with effects starts only once the journal holds all that led to
 * it, so after a crash no finished call is repeated, and one that was under way gets the same key again.
 */
export class LocalRun {
  /** Resolves when this process stops driving. Rejects if the cause was a failure of the store or a lost lease. */
  readonly stopped: Promise<void>;
  readonly #running = new Map<string, RunningCommand>();
  /** Commands and actions that wait for the next commit. */
  #held: Command[] = [];
  #afterJournal: (() => Promise<void>)[] = [];
  #committing: Promise<void> | undefined;
  /** The report that ends the execution. It is stored after the files, which may change it. */
  #last: TransitionReport | undefined;
  #phase: "driving" | "draining" | "stopped" = "driving";
  #stop: (cause?: unknown) => void = () => undefined;

  constructor(
    private readonly host: RunHost,
    readonly execution: Execution,
    private readonly journal: Journal,
    readonly epoch: number,
    private readonly probation?: Probation,
  ) {
    this.stopped = new Promise<unknown>((resolve) => {
      this.#stop = (cause) => {
        this.#phase = "stopped";
        resolve(cause);
      };
    }).then((cause) => this.#cleanUp(cause));
  }

  get hasEnded(): boolean {
    return this.journal.state.ended;
  }

  /** Starts the machine, or goes on from where the journal ends. */
  drive(cancelReason: string | null): void {
    const type = this.journal.state.counts.events === 0 ? "start" : "resume";
    this.#receive(this.journal.ending ?? { type, at: Date.now() });
    if (cancelReason !== null) this.cancel(cancelReason);
  }

  cancel(reason: string): void {
    this.#receive({ type: "cancel", reason, at: Date.now() });
  }

  fail(error: Failure): void {
    this.#receive({ type: "fail", error, at: Date.now() });
  }

  /** Stops at once and writes nothing more, unless the lease is gone because the run has just ended. */
  leaseLost(): void {
    if (!this.journal.state.ended) this.#stop(rowConflict());
  }

  /** Starts nothing more, gives running tools a while to end, and gives up the lease. */
  async suspend(graceMs: number): Promise<void> {
    if (this.#phase === "driving") this.#phase = "draining";
    const calls = [...this.#running.values()].filter(({ command }) => isWork(command));
    await waitFor(calls, graceMs);
    while (this.#committing) await this.#committing;
    if (this.#phase === "stopped") return;
    this.#phase = "stopped";
    // The whole state is stored, so that the resume has no events to replay.
    const release = this.host.leases.release(this.execution.id, this.epoch);
    await this.#commit(true, [release]).then(() => this.#stop(), this.#stop);
  }

  #receive(event: MachineEvent): void {
    const { state } = this.journal;
    if (this.#phase === "stopped" || state.ended) return;
    const transition = advance(this.journal.machine, event);
    this.journal.add(event);
    if (transition.end) this.#last = transition;
    else this.execution.record(transition);
    for (const id of transition.aborted) this.#running.get(id)?.controller.abort(UNWANTED);
    let evaluating = false;
    for (const command of transition.commands) {
      const atOnce = command.type === "evaluate" && this.journal.unwritten < MOST_UNWRITTEN_EVENTS;
      if (atOnce) this.#launch(command);
      else this.#held.push(command);
      evaluating ||= atOnce;
    }
    // The answer is about to come, and can share the commit.
    if (!evaluating || this.#phase === "draining") this.#commitSoon();
  }

  #launch(command: Command): void {
    const { state } = this.journal;
    if (this.#phase !== "driving" || !state.pending[command.id]) return;
    const controller = new AbortController();
    const { signal } = controller;
    const context = { driver: this.host.driver, execution: this.execution, names: state.names, signal };
    const start = (): ReturnType<typeof runEffect> => runEffect(command, context);
    const done = (this.probation?.beforeStart(command).then(start) ?? start())
      .then(({ reply, afterJournal }) => {
        if (signal.aborted) return;
        this.#afterJournal.push(...afterJournal);
        this.#receive({ type: "reply", id: command.id, reply, at: Date.now() });
      })
      .catch((error: unknown) => {
        // During a shutdown, the wait for a child fails as the child stops. Both will be resumed.
        if (!signal.aborted && this.#phase === "driving") this.#stop(error);
      })
      .finally(() => this.#running.delete(command.id));
    this.#running.set(command.id, { command, controller, done });
  }

  #commitSoon(): void {
    this.#committing ??= this.#commitAll().catch(this.#stop);
  }

  /** What arrives during one commit shares the next. */
  async #commitAll(): Promise<void> {
    try {
      do await this.#commit(false, []);
      while (this.#phase !== "stopped" && this.journal.unwritten + this.#held.length > 0);
    } finally {
      this.#committing = undefined;
    }
  }

  async #commit(checkpoint: boolean, others: readonly Statement[]): Promise<void> {
    const { execution, journal, host } = this;
    const end = this.#last && (await this.#recordEnd(this.#last));
    const held = this.#held.splice(0);
    const actions = this.#afterJournal.splice(0);
    const writes = execution.takeWrites();
    if (end) await passOnCancel(host.driver, execution, end);
    // Whoever follows the log stops reading once the execution has ended.
    if (end) await execution.log.flush();
    await this.#commitWithRetry([
      host.leases.fence(execution.id, this.epoch),
      ...writes.statements,
      ...journal.takeWrites(checkpoint),
      ...(this.probation?.takeWrites(journal.state) ?? []),
      ...(end ? [host.leases.remove(execution.id)] : others),
    ]);
    writes.saved();
    await execution.followUp(actions);
    await host.subscribers.publish(execution, writes.events);
    if (end) this.#stop();
    for (const command of held) this.#launch(command);
  }

  async #recordEnd(last: TransitionReport): Promise<End | undefined> {
    const { execution, journal, host } = this;
    let report = last;
    if (execution.workDirectory.mayHaveFiles) {
      const commit: Commit = (statements) =>
        this.#commitWithRetry([host.leases.fence(execution.id, this.epoch), ...statements]);
      // Files can take long to store, and a crash in that time must not repeat the last calls.
      const writes = execution.takeWrites();
      await commit([...writes.statements, journal.takeWithEnding()]);
      writes.saved();
      await host.subscribers.publish(execution, writes.events);
      report = failedAtEnd(last, await keepFiles(execution, { completed: last.end?.status === "COMPLETED", commit }));
    }
    execution.record(report);
    return report.end;
  }

  /** Giving up would repeat finished calls, so a brief outage of the store is waited out. */
  async #commitWithRetry(statements: readonly Statement[]): Promise<void> {
    await retry(() => this.execution.runtime.database.commit(statements), {
      retryIf: (error) => asKeywardError(error).code === "store_unavailable",
      attempts: COMMIT_ATTEMPTS,
      pauseMs: PAUSE_BETWEEN_COMMITS_MS,
    });
  }

  async #cleanUp(cause: unknown): Promise<void> {
    const commands = [...this.#running.values()];
    for (const { controller } of commands) controller.abort();
    await waitFor(commands, ABORT_GRACE_MS);
    const finished = cause === undefined && this.journal.state.ended;
    await this.execution.close(finished);
    if (cause !== undefined) throw asKeywardError(cause);
  }
}

async function waitFor(commands: readonly RunningCommand[], withinMs: number): Promise<void> {
  if (commands.length === 0) return;
  const timer = new AbortController();
  const allDone = Promise.all(commands.map(({ done }) => done));
  await Promise.race([allDone, sleep(withinMs, undefined, { signal: timer.signal })]);
  timer.abort();
}
