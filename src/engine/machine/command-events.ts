import type { RetryCheckpoint, Completion, CallTrace, ItemCounts } from "./protocol.js";
import { type Turn, notify } from "./turn.js";

// NoETL's events speak of commands: one for each step run, loop item or claim.

export function notifyIssued(turn: Turn, step: string, id: string): void {
  const context = { command_id: id };
  notify(turn, { type: "command.issued", status: "PENDING", step, context });
  notify(turn, { type: "command.claimed", status: "RUNNING", step, context });
  notify(turn, { type: "command.started", status: "STARTED", step, context });
}

export interface CompletedCommand extends Completion {
  readonly id: string;
  readonly entries: CallTrace["entries"];
  /** How far the enclosing loop has got. */
  readonly items?: ItemCounts;
  readonly checkpoint?: RetryCheckpoint;
}

export function notifyCompleted(
  turn: Turn,
  step: string,
  { id, result, fault, entries, items, checkpoint }: CompletedCommand,
): void {
  const error = fault?.error;
  const call = { command_id: id, entries: [...entries] };
  const command = { command_id: id, ...items };
  if (fault?.hard) {
    notify(turn, { type: "call.error", status: "FAILED", step, context: call, error });
    notify(turn, { type: "command.failed", status: "FAILED", step, context: command, error, items, checkpoint });
    return;
  }
  const status = fault ? "error" : "success";
  const refs = result === undefined ? undefined : { data: result };
  notify(turn, { type: "call.done", status: "COMPLETED", step, context: { ...call, status }, refs, error });
  notify(turn, { type: "command.completed", status, step, context: command, items, checkpoint });
}
