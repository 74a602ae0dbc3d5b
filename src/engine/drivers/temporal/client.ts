import { Client, Connection, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from "@temporalio/client";
import type { Store } from "../../../store/index.js";
import { StoreCodec } from "./codec.js";
import { tlsOf, unavailable } from "./connection.js";
import { type WorkflowInput, WORKFLOW, pack, queueOf, workflowIdOf } from "./protocol.js";
import type { TemporalSettings } from "./settings.js";

const DEADLINE_MS = 5_000;

/** All that keyward asks of Temporal outside a worker. Its errors are `temporal_unavailable`. */
export class TemporalClient {
  readonly codec: StoreCodec;
  readonly #client: Client;

  constructor(
    private readonly settings: TemporalSettings,
    store: Pick<Store, "database" | "dataKeys">,
  ) {
    const { address, namespace, api_key: key } = settings;
    const connection = Connection.lazy({
      address,
      tls: tlsOf(settings),
      apiKey: key && (() => key.read().revealText()),
      // Left alone, gRPC waits up to two minutes before it notices that a server is back.
      channelArgs: { "grpc.max_reconnect_backoff_ms": 1_000 },
    });
    this.codec = new StoreCodec(store);
    this.#client = new Client({ connection, namespace, dataConverter: { payloadCodecs: [this.codec] } });
  }

  /** Does nothing if the execution has been started before, even if it has ended since. */
  start(input: WorkflowInput): Promise<void> {
    const { executionId, queuePrefix, home } = input.settings;
    return this.#ask(async ({ workflow }) => {
      try {
        await workflow.start(WORKFLOW, {
          workflowId: workflowIdOf(executionId),
          workflowIdReusePolicy: "REJECT_DUPLICATE",
          taskQueue: queueOf(queuePrefix, home),
          args: [pack(input)],
        });
      } catch (error) {
        if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      }
    });
  }

  /** False when Temporal is not running the execution. */
  signal(executionId: string, name: string, argument: string): Promise<boolean> {
    return this.#ask(async ({ workflow }) => {
      try {
        await workflow.getHandle(workflowIdOf(executionId)).signal(name, argument);
        return true;
      } catch (error) {
        if (error instanceof WorkflowNotFoundError) return false;
        throw error;
      }
    });
  }

  /** The workers that have polled the queue in the last few minutes. */
  countWorkers(name: string): Promise<number> {
    const request = { namespace: this.settings.namespace, taskQueue: { name } };
    return this.#ask(async ({ workflowService }) => (await workflowService.describeTaskQueue(request)).pollers.length);
  }

  close(): Promise<void> {
    return this.#client.connection.close();
  }

  async #ask<T>(request: (client: Client) => Promise<T>): Promise<T> {
    try {
      return await this.#client.withDeadline(Date.now() + DEADLINE_MS, () => request(this.#client));
    } catch (error) {
      throw unavailable(this.settings, error);
    }
  }
}
