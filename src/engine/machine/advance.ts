import type { Command, MachineEvent, CommandReply, TransitionReport } from "./protocol.js";
import { deliver, reportEnd } from "./replies.js";
import { begin, cancel, resume, schedule, stop } from "./schedule.js";
import type { MachineState } from "./state.js";
import { type Turn, issue, nextId, take } from "./turn.js";

export interface Transition extends TransitionReport {
  readonly state: MachineState;
  /** To be carried out, each answered by a `reply` event. */
  readonly commands: readonly Command[];
  /** Ids of earlier commands to stop. A reply to one is ignored. */
  readonly aborted: readonly string[];
}

/**
 * All the control flow of a playbook. It has no I/O, clock or randomness, so the same events always lead to the
 * same state. The state is changed in place: a copy for each event would cost as much as the playbook is long.
 */
export function advance(state: MachineState, event: MachineEvent): Transition {
  const turn: Turn = { state, now: event.at, commands: [], aborted: [], events: [], composites: [], finished: [] };
  if (state.ended) return turn;
  switch (event.type) {
    case "start":
      begin(turn);
      break;
    case "resume":
      resume(turn);
      break;
    case "reply":
      receive(state, event.id, event.reply);
      break;
    case "cancel":
      cancel(turn, event.reason);
      return turn;
    case "fail":
      stop(turn, "FAILED", event.error);
      return turn;
  }
  state.lastEventAt = event.at;
  settle(turn);
  return turn;
}

function receive(state: MachineState, id: string, reply: CommandReply): void {
  const pending = take(state.pending, id);
  if (!pending) return;
  state.names.secretsFound += reply.secretsFound ?? 0;
  if (state.evaluating === id) {
    state.evaluating = undefined;
    state.inbox.unshift({ pending, reply });
  } else {
    state.inbox.push({ pending, reply });
  }
}

/** Goes on until all that remains is waiting for the driver. */
function settle(turn: Turn): void {
  const { state } = turn;
  while (state.evaluating === undefined) {
    const received = state.inbox.shift();
    if (received) deliver(turn, received.pending, received.reply);
    reportEnds(turn);
    schedule(turn);
    askNext(turn);
    if (state.inbox.length === 0 || state.ended) return;
  }
}

function reportEnds(turn: Turn): void {
  for (let next = turn.finished.shift(); next; next = turn.finished.shift()) reportEnd(turn, next);
}

function askNext(turn: Turn): void {
  const next = turn.state.questions.shift();
  if (!next) return;
  const { question, ...waiter } = next;
  const id = nextId(turn, "e");
  turn.state.evaluating = id;
  issue(turn, waiter, { id, type: "evaluate", question });
}
