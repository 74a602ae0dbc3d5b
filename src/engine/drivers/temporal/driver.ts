import { KeywardError, asKeywardError } from "../../../core/errors.js";
import { missingPackages } from "../../../core/optional.js";
import { type WorkflowRow, WorkflowsTable } from "../../../store/engine/workflows.js";
import { failure } from "../../machine/outcome.js";
import { Execution } from "../../task/execution.js";
import type { Driver } from "../driver.js";
import type { Cluster, Worker } from "../engine-types.js";
import { rowOf } from "../executions.js";
import type { TemporalClient } from "./client.js";
import { follow } from "./follow.js";
import type { TemporalOptions } from "./options.js";
import { firstPosition } from "./position.js";
import { CANCEL, CHILD_ENDED, queueOf } from "./protocol.js";
import type { RunningWorker } from "./worker/index.js";

const CLIENT_PACKAGES = ["@temporalio/client", "@temporalio/common"];
const WORKER_PACKAGES = [...CLIENT_PACKAGES, "@temporalio/activity", "@temporalio/worker", "@temporalio/workflow"];

/** Hands executions to Temporal, whose workers run them. It loads the SDK when it first needs it. */
export class TemporalDriver implements Driver, Cluster {
  readonly queue: string;
  readonly #workflows: WorkflowsTable;
  readonly #closed = new AbortController();
  #client: Promise<TemporalClient> | undefined;
  #worker: Promise<RunningWorker> | undefined;
  #running: RunningWorker | undefined;
  #closing: Promise<void> | undefined;

  constructor(private readonly options: TemporalOptions) {
    this.queue = queueOf(options.settings.task_queue, options.region);
    this.#workflows = new WorkflowsTable(options.runtime.database);
  }

  async start(execution: Execution): Promise<void> {
    const { runtime, region } = this.options;
    await this.#connect();
    const writes = execution.takeWrites();
    await runtime.database.commit([...writes.statements, this.#workflows.insert(execution.id, region)]);
    writes.saved();
    // The execution is stored; `resume` retries a failed start.
    await this.#handOver(execution, region).catch((error: unknown) => {
      const { code, message } = asKeywardError(error);
      runtime.log.warn({ execution_id: execution.id, code }, `${message} The execution is stored, and starts later.`);
    });
  }

  async cancel(id: string, reason: string): Promise<void> {
    const workflow = await this.#workflows.find(id);
    if (!workflow) return;
    await this.#startLate(workflow);
    if (!(await (await this.#connect()).signal(id, CANCEL, reason))) await this.#closeOrphan(id, reason);
  }

  ended(id: string, signal?: AbortSignal): Promise<void> {
    const { runtime, subscribers } = this.options;
    return follow(runtime, subscribers, id, AbortSignal.any([this.#closed.signal, ...(signal ? [signal] : [])]));
  }

  /** Temporal resumes all that it knows of, so this starts the executions that it has yet to hear of. */
  async resume(id?: string): Promise<string[]> {
    const found = id === undefined ? await this.#workflows.unstarted() : [await this.#workflows.find(id)];
    const started: string[] = [];
    for (const workflow of found.filter((row) => row !== undefined)) {
      try {
        if (await this.#startLate(workflow)) started.push(workflow.execution_id);
      } catch (error) {
        // One execution that cannot be read must not keep the others from starting.
        const { code, message } = asKeywardError(error);
        if (id !== undefined || code !== "decryption_failed") throw error;
        this.options.runtime.log.error({ execution_id: workflow.execution_id, code }, message);
      }
    }
    return started;
  }

  work(): Promise<Worker> {
    return (this.#worker ??= (async () => {
      throwIfMissing("A worker", WORKER_PACKAGES);
      // Its errors say more than those of the worker's own connection.
      await this.countWorkers();
      const { startWorker } = await import("./worker/index.js");
      const { codec } = await this.#connect();
      return (this.#running = await startWorker({ ...this.options, codec, driver: this, queue: this.queue }));
    })());
  }

  async countWorkers(): Promise<number> {
    return (await this.#connect()).countWorkers(this.queue);
  }

  close(): Promise<void> {
    return (this.#closing ??= (async () => {
      // A worker that is up stops taking tasks before this function first waits.
      await (this.#running ?? (await this.#worker?.catch(() => undefined)))?.stop();
      this.#closed.abort(new KeywardError("overloaded", "The engine is shutting down.", "The execution goes on."));
      await (await this.#client?.catch(() => undefined))?.close();
    })());
  }

  async #connect(): Promise<TemporalClient> {
    this.#closed.signal.throwIfAborted();
    if (!this.#client) throwIfMissing("`engine.temporal`", CLIENT_PACKAGES);
    const { settings, runtime } = this.options;
    return (this.#client ??= import("./client.js").then((loaded) => new loaded.TemporalClient(settings, runtime)));
  }

  async #startLate({ execution_id: id, region, started }: WorkflowRow): Promise<boolean> {
    if (!started) await this.#handOver(await Execution.open(this.options.runtime, id), region);
    return !started;
  }

  async #handOver({ id, definition }: Execution, region: string): Promise<void> {
    await (await this.#connect()).start(firstPosition(definition, region, this.options.settings));
    await this.#workflows.markStarted(id);
  }

  /** Ends an execution whose workflow was terminated in Temporal, or lost with Temporal's database. */
  async #closeOrphan(id: string, reason: string): Promise<void> {
    const { runtime } = this.options;
    const { status, event_count: events, parent_id: parentId } = await rowOf(runtime, id);
    if (status !== "RUNNING") return;
    const execution = await Execution.open(runtime, id);
    const end = { status: "CANCELLED", error: failure("unknown", "CANCELLED", reason) } as const;
    const last = { id: events + 1, at: Date.now(), type: "playbook_cancelled", ...end };
    execution.record({ events: [last], composites: [], end });
    await runtime.database.commit([...execution.takeWrites().statements, this.#workflows.remove(id)]);
    if (parentId !== null) await (await this.#connect()).signal(parentId, CHILD_ENDED, id);
  }
}

function throwIfMissing(purpose: string, packages: readonly string[]): void {
  const missing = missingPackages(purpose, packages);
  if (missing) throw missing;
}
