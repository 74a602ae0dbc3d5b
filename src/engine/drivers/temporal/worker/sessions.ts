import { untilAborted } from "../../../../core/http-exchange.js";
import { WorkflowsTable } from "../../../../store/engine/workflows.js";
import { ABORT_GRACE_MS, UNWANTED } from "../../../tools/deadline.js";
import type { TemporalOptions } from "../options.js";
import { WorkerSession } from "./session.js";

/** The executions that this worker has run tasks of, each kept until it ends. */
export class WorkerSessions {
  readonly #opening = new Map<string, Promise<WorkerSession>>();
  readonly #open = new Map<string, WorkerSession>();
  readonly #closing = new Set<Promise<void>>();
  readonly #stopped = new AbortController();

  constructor(private readonly options: TemporalOptions) {}

  async of(id: string): Promise<WorkerSession> {
    const known = this.#open.get(id);
    if (known && !known.isSpoiled) return known;
    const opening = this.#opening.get(id) ?? this.#openAnew(id).finally(() => this.#opening.delete(id));
    this.#opening.set(id, opening);
    return opening;
  }

  /** No call is under way, and no tool has anything left to do. */
  get areIdle(): boolean {
    return [...this.#open.values()].every(({ attempts, followUps }) => attempts.size + followUps.size === 0);
  }

  /** Closes those whose executions have ended, perhaps on another worker. */
  async sweep(): Promise<void> {
    const ended = await new WorkflowsTable(this.options.runtime.database).ended([...this.#open.keys()]);
    await Promise.all(ended.map((id) => this.close(id, true)));
  }

  /** Aborts its calls here. Once the execution is `finished`, its work directory goes too. */
  close(id: string, finished: boolean): Promise<void> {
    const session = this.#open.get(id);
    if (!session) return Promise.resolve();
    this.#open.delete(id);
    const closing = this.#wrapUp(session, finished).finally(() => this.#closing.delete(closing));
    this.#closing.add(closing);
    return closing;
  }

  async closeAll(): Promise<void> {
    this.#stopped.abort();
    await Promise.all([...this.#open.keys()].map((id) => this.close(id, false)));
    await Promise.all(this.#closing);
  }

  async #openAnew(id: string): Promise<WorkerSession> {
    const { runtime, calls } = this.options;
    await this.close(id, false);
    const session = await WorkerSession.open(runtime, calls, id, this.#stopped.signal);
    this.#open.set(id, session);
    return session;
  }

  async #wrapUp({ execution, attempts }: WorkerSession, finished: boolean): Promise<void> {
    const calls = [...attempts.values()];
    for (const { controller } of calls) controller.abort(finished ? UNWANTED : undefined);
    const ended = Promise.allSettled(calls.map((call) => call.finished));
    await untilAborted(ended, AbortSignal.timeout(ABORT_GRACE_MS)).catch(() => undefined);
    await execution.close(finished);
  }
}
