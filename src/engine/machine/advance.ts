import { ActiveSteps } from "./active-steps.js";
import type { Command, MachineEvent, CommandReply, TransitionReport } from "./protocol.js";
import { deliver, reportEnd } from "./replies.js";
import { begin, cancel, resume, schedule, stop } from "./schedule.js";
import type { MachineState } from "./state.js";
import { type Turn, issue, nextId } from "./turn.js";
import { WorkIndex } from "./work-index.js";

export interface Transition extends TransitionReport {
  readonly state: MachineState;
  /** To be carried out, each answered by a `reply` event. */
  readonly commands: readonly Command[];
  /** Ids of earlier commands to stop. A reply to one is ignored. */
  readonly aborted: readonly string[];
}

/** A state with its indexes. They are kept apart from it, since it is stored and must stay small. */
export type Machine = Pick<Turn, "state" | "active" | "work">;

/** From then on, change the state only by advancing the machine. */
export function machineOf(state: MachineState): Machine {
  return { state, active: new ActiveSteps(state), work: new WorkIndex(state) };
}

/**
 * All the control flow of a playbook. It has no I/O, clock or randomness, so the same events always lead to the
 * same state. The state is changed in place: a copy for each event would cost as much as the playbook is long.
 */
export function advance({ state, active, work }: Machine, event: MachineEvent): Transition {
  const turn: Turn = {
    state,
    active,
    work,
    now: event.at,
    commands: [],
    aborted: [],
    events: [],
    composites: [],
    finished: [],
  };
  if (state.ended) return turn;
  switch (event.type) {
    case "start":
      begin(turn);
      break;
    case "resume":
      resume(turn);
      break;
    case "reply":
      receive(turn, event.id, event.reply);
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

function receive({ state, work }: Turn, id: string, reply: CommandReply): void {
  const pending = work.pending.take(id);
  if (!pending) return;
  state.names.secretsFound += reply.secretsFound ?? 0;
  if (state.evaluating === id) {
    state.evaluating = undefined;
    work.inbox.add({ pending, reply }, "first");
  } else {
    work.inbox.add({ pending, reply });
  }
}

/** Goes on until all that remains is waiting for the driver. */
function settle(turn: Turn): void {
  const { state } = turn;
  while (state.evaluating === undefined) {
    const received = turn.work.inbox.takeFirst();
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
  const next = turn.work.questions.takeFirst();
  if (!next) return;
  const { question, ...waiter } = next;
  const id = nextId(turn, "e");
  turn.state.evaluating = id;
  issue(turn, waiter, { id, type: "evaluate", question });
}
