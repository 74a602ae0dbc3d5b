import { Worker } from "node:worker_threads";
import type { ConfigSource } from "../../config/index.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { programPath } from "../../core/programs.js";
import type { Engine } from "../../engine/drivers/engine-types.js";
import type { Keyward } from "../keyward.js";
import { Channel } from "./channel.js";
import type { EngineSide, ServerSide } from "./messages.js";

interface Thread {
  readonly worker: Worker;
  readonly channel: Channel<EngineSide, ServerSide>;
}

/**
 * Validates and drives playbooks on a thread of their own, so that a heavy one cannot keep resolves waiting.
 * Its credentials still come from this thread's resolver. It starts on first use, and again should it die.
 */
export class EngineThread {
  /** Reads the store on this thread, and does the rest on the other. */
  readonly engine: Engine;
  readonly #firstSource: ConfigSource;
  #thread: Promise<Thread> | undefined;
  #closing: Promise<void> | undefined;

  constructor(private readonly keyward: Keyward) {
    const { engine } = keyward;
    this.#firstSource = keyward.config.source();
    const channel = async (): Promise<Thread["channel"]> => {
      if (this.#closing) throw new KeywardError("overloaded", "The engine is shutting down.");
      return (await (this.#thread ??= this.#start())).channel;
    };
    const isNeeded = async (): Promise<boolean> =>
      this.#thread !== undefined || (await engine.executions.list({ status: "RUNNING", limit: 1 })).length > 0;
    this.engine = {
      ...engine,
      catalog: { ...engine.catalog, register: async (...args) => (await channel()).call("register", ...args) },
      start: async (request) => (await channel()).call("start", request),
      retry: async (request) => (await channel()).call("retry", request),
      cancel: async (id, reason) => (await channel()).call("cancel", id, reason),
      resume: async (id) => ((await isNeeded()) ? (await channel()).call("resume", id) : []),
      close: () => (this.#closing ??= this.#stop()),
    };
  }

  /** Passes on the configuration that is now in force. */
  async reload(): Promise<void> {
    // A thread that is gone needs nothing: the next one is given the configuration as it starts.
    const thread = await this.#thread?.catch(() => undefined);
    await thread?.channel.call("reload", this.keyward.config.source());
  }

  async #stop(): Promise<void> {
    const thread = await this.#thread?.catch(() => undefined);
    try {
      await thread?.channel.call("close");
    } finally {
      await thread?.worker.terminate();
    }
  }

  async #start(): Promise<Thread> {
    const worker = new Worker(programPath("engine.cjs"));
    const channel: Thread["channel"] = new Channel(worker, this.#serverSide());
    worker.on("error", (thrown) => {
      const { code, message } = asKeywardError(thrown);
      this.keyward.log.error({ code }, `The engine stopped. Its executions resume when their leases end. ${message}`);
    });
    worker.on("exit", () => {
      this.#thread = undefined;
      channel.abandon(new KeywardError("overloaded", "The engine stopped.", "Try again, and see the server's log."));
    });
    try {
      await channel.call("open", this.#firstSource);
      await channel.call("reload", this.keyward.config.source());
    } catch (error) {
      await worker.terminate();
      throw error;
    }
    return { worker, channel };
  }

  #serverSide(): ServerSide {
    const { keychain, log } = this.keyward;
    return {
      async plan(request) {
        const { error, ...facts } = await keychain.plan(request);
        return { ...facts, error: error?.toJSON() };
      },
      resolve: (request) => keychain.resolve(request),
      recordUse: (receipt, use) => keychain.recordUse(receipt, use),
      recordRefusedConnection: (refusal) => keychain.recordRefusedConnection(refusal),
      log: (level, fields, message) => log[level](fields, message),
    };
  }
}
