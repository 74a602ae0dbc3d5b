import { CancellationScope, condition, sleep } from "@temporalio/workflow";
import type { Command, CommandReply } from "../../../machine/protocol.js";
import type { WorkflowInput } from "../protocol.js";
import { FOR_EVER_MS, call } from "./calls.js";

type Wait = Extract<Command, { type: "timer" | "child" }>;

/** The commands that are under way, each of which can be aborted. */
export class PendingCommands {
  /** Activities, which cannot move to a fresh history as timers can. */
  busy = 0;
  readonly #scope = CancellationScope.current();
  readonly #aborts = new Map<string, () => void>();

  constructor(
    private readonly input: WorkflowInput,
    private readonly replied: (id: string, reply: CommandReply) => void,
  ) {}

  async whileBusy<T>(work: Promise<T>): Promise<T> {
    this.busy++;
    try {
      return await work;
    } finally {
      this.busy--;
    }
  }

  /** `afterAbort` runs synchronously, so that `busy` counts what it starts before a rollover is considered. */
  launch(id: string, work: () => Promise<CommandReply>, afterAbort?: () => void): void {
    const scope = new CancellationScope({ cancellable: true, parent: this.#scope });
    this.#aborts.set(id, () => {
      scope.cancel();
      afterAbort?.();
    });
    void scope.run(work).then(
      (reply) => {
        if (this.#aborts.delete(id)) this.replied(id, reply);
      },
      (error: unknown) => {
        // Temporal does not retry an aborted activity, so one may also end in a failure of its own.
        if (this.#aborts.has(id)) throw error;
      },
    );
  }

  abort(id: string): void {
    this.#aborts.get(id)?.();
    this.#aborts.delete(id);
  }

  /** `isNew` is false in a fresh history, whose children have all been started. */
  wait(command: Wait, isNew: boolean): void {
    if (command.type === "child") this.#awaitChild(command, isNew);
    else this.launch(command.id, () => sleepUntil(command.until).then(() => ({ type: "waited" })));
  }

  /** A child's end comes as a signal, which finds the parent in whatever history it has got to. */
  #awaitChild({ id, child, until }: Wait & { type: "child" }, isNew: boolean): void {
    const { settings, state } = this.input;
    const shielded = <T>(work: () => Promise<T>): Promise<T> => this.whileBusy(CancellationScope.nonCancellable(work));
    const { secretsFound } = state.names;
    const starting = isNew
      ? shielded(() => call(settings, "startChild", { child, secretsFound }))
      : Promise.resolve(null);
    const waiting = async (): Promise<CommandReply> => {
      const error = await starting;
      if (error || child.detached) return { type: "waited", error: error ?? undefined };
      await (until === undefined ? condition(() => false) : sleepUntil(until));
      return { type: "waited", error: (await shielded(() => call(settings, "expireChild", child))) ?? undefined };
    };
    this.launch(id, waiting, () => {
      // It is still pending when its own end is what stops the wait.
      if (state.pending[id]) return;
      void shielded(() => starting.then(() => call(settings, "cancelChild", child)));
    });
  }
}

function sleepUntil(time: number): Promise<void> {
  return sleep(Math.min(Math.max(1, time - Date.now()), FOR_EVER_MS));
}
