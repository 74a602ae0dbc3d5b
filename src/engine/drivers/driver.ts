import { KeywardError } from "../../core/errors.js";
import type { Execution } from "../task/execution.js";

/** Runs the machine durably. All else, from validation to reading results, is the same under every driver. */
export interface Driver {
  /** Commits a new execution's first writes. From then on it runs to its end, whatever becomes of this process. */
  start(execution: Execution): Promise<void>;
  /** Resolves once the request is durable. It does nothing to an execution that has ended. */
  cancel(id: string, reason: string): Promise<void>;
  /** Resolves once the store holds the execution's end, whichever process drives it. */
  ended(id: string, signal?: AbortSignal): Promise<void>;
  /**
   * Takes up unfinished executions that nothing drives, or only the one named, and gives their ids. Those that
   * `keyward run` began are left alone unless named, or `includeRuns` is set: their owner may have run them again.
   */
  resume(id?: string, includeRuns?: boolean): Promise<string[]>;
  /** Leaves unfinished executions ready to be resumed. */
  close(): Promise<void>;
}

/** Unlike a shutdown, which has the same code, it fails the step that asked for a child. */
export class TooManyExecutions extends KeywardError {
  constructor(most: number) {
    const hint = "Try again when some have ended, or raise `engine.max_running`.";
    super("overloaded", `This process is already running ${most} executions.`, hint);
  }
}
