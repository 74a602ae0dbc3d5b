import { existsSync } from "node:fs";
import { KeywardError, asKeywardError } from "../../../../core/errors.js";
import { retry } from "../../../../core/retry.js";
import type { Statement } from "../../../../store/database.js";
import type { TransitionReport } from "../../../machine/protocol.js";
import type { HostAccess } from "../../../sandbox/types.js";
import type { CallOptions } from "../../../task/call/index.js";
import { Execution, type Writes } from "../../../task/execution.js";
import { type PlacementHints, callInPlace } from "../../../task/placement.js";
import type { Runtime } from "../../../task/runtime.js";
import type { Toolbox } from "../../../tools/index.js";
import { NameCopies } from "./name-copies.js";

const PAUSE_BETWEEN_COMMITS_MS = 500;

/** One execution on one worker: its cached values, its workspace and the writes that its calls share. */
export class WorkerSession {
  /** By command, its tool's `afterJournal` actions. */
  readonly followUps = new Map<string, readonly (() => Promise<void>)[]>();
  /** By command, the attempt that is under way here. */
  readonly attempts = new Map<string, { readonly controller: AbortController; readonly finished: Promise<unknown> }>();
  readonly names: NameCopies;
  /** A commit has failed, so what it has in memory may not be what the store has. */
  isSpoiled = false;
  #unsaved: Pick<Writes, "statements" | "saved">[] = [];
  #lastEventId = 0;
  #lastCommit: Promise<void> = Promise.resolve();
  #nextCommit: Promise<void> | undefined;

  private constructor(
    readonly execution: Execution,
    /** By idempotency key, for each call that is under way. */
    readonly placementHints: Map<string, PlacementHints>,
    private readonly stopped: AbortSignal,
  ) {
    this.names = new NameCopies(execution.rows);
  }

  static async open(runtime: Runtime, calls: CallOptions, id: string, stopped: AbortSignal): Promise<WorkerSession> {
    const placementHints = new Map<string, PlacementHints>();
    const callTool: Runtime["callTool"] = (call) => callInPlace(calls, call, placementHints.get(call.key) ?? {});
    const workspace: Toolbox["workspace"] = (_, host) => runtime.toolbox.workspace(id, host && presentHere(host));
    const toolbox = { ...runtime.toolbox, workspace };
    // Whoever waits for the execution reads its output from the log.
    const own = { ...runtime, callTool, toolbox, output: () => undefined };
    return new WorkerSession(await Execution.open(own, id), placementHints, stopped);
  }

  /** Each report gets a row of events to itself, which is then the same whichever worker writes it. */
  record(reports: readonly TransitionReport[]): void {
    for (const report of reports) {
      const last = report.events.at(-1)?.id ?? Infinity;
      if (last <= this.#lastEventId) continue;
      if (last !== Infinity) this.#lastEventId = last;
      this.execution.record(report);
      this.#unsaved.push(this.execution.takeWrites());
    }
  }

  /** Resolves once these and all earlier writes are durable. What arrives during one commit shares the next. */
  commit(...statements: Statement[]): Promise<void> {
    this.#unsaved.push(this.execution.takeWrites(), { statements, saved: () => undefined });
    return (this.#nextCommit ??= this.#lastCommit =
      this.#lastCommit.then(async () => {
        // Another worker may end the execution as soon as this commit is done.
        await this.execution.log.flush();
        this.#nextCommit = undefined;
        return this.#commitWithRetry(this.#unsaved.splice(0));
      }));
  }

  /** Giving up would repeat finished calls, so an outage of the store is waited out while the worker lives. */
  async #commitWithRetry(writes: readonly Pick<Writes, "statements" | "saved">[]): Promise<void> {
    const statements = writes.flatMap((write) => write.statements);
    const { database, log } = this.execution.runtime;
    const commit = (): Promise<unknown> =>
      database.commit(statements).catch((error: unknown) => {
        const { code, message } = asKeywardError(error);
        log.warn({ execution_id: this.execution.id, code }, message);
        this.isSpoiled = code !== "store_unavailable" || this.stopped.aborted;
        throw new KeywardError(code, message);
      });
    if (statements.length > 0)
      await retry(commit, { retryIf: () => !this.isSpoiled, pauseMs: PAUSE_BETWEEN_COMMITS_MS });
    for (const { saved } of writes) saved();
  }
}

/** `keyward run` may have been started on another machine, in directories that this one does not have. */
function presentHere(host: HostAccess): HostAccess {
  const ifPresent = (path: string | undefined): string | undefined => (path && existsSync(path) ? path : undefined);
  return { ...host, directory: ifPresent(host.directory), playbookDirectory: ifPresent(host.playbookDirectory) };
}
