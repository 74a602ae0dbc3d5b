import type { JsonObject } from "../../../core/json.js";
import type { Reservation } from "../reply-budget.js";

/** A message as its queue gave it. */
export interface Delivery {
  /** The same each time that the message is delivered. */
  readonly id: string;
  readonly payload: Uint8Array;
  readonly attributes: JsonObject;
  readonly metadata: JsonObject;
  /** Settles the message from any connection or process. */
  readonly ackId: string;
}

export interface BatchRequest {
  readonly batch: number;
  readonly waitMs: number;
  /** Counts the messages against the process's budget. */
  readonly reservation: Reservation;
}

/** `ack`: it is done. `nack`: deliver it again. `term`: it is not done, and must not come again. */
export interface Acknowledgement {
  readonly operation: "ack" | "nack" | "term";
  readonly delayMs?: number;
}

/** One queue. Neither method keeps a connection, and both stop when the signal fires. */
export interface MessageSource {
  /** Acknowledges nothing. */
  receive(wanted: BatchRequest, signal: AbortSignal): Promise<Delivery[]>;
  /** Gives one sentence for each id that was not settled. */
  settle(ackIds: readonly string[], acknowledgement: Acknowledgement, signal: AbortSignal): Promise<string[]>;
}
