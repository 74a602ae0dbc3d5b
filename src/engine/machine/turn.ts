import type { ActiveSteps } from "./active-steps.js";
import { type Failure, type FailureKind, failure } from "./outcome.js";
import { type StepOutline, at } from "./outline.js";
import type {
  Command,
  Completion,
  RunFault,
  Event,
  Evaluation,
  CompositeValue,
  Ref,
  TransitionReport,
} from "./protocol.js";
import type { MachineState, Waiter } from "./state.js";
import type { WorkIndex } from "./work-index.js";

/** Runs in all of a step or task under `on_error: retry`. */
export const ON_ERROR_ATTEMPTS = 3;

/** Work that has ended, and has yet to be reported to its owner. */
export interface Finished {
  readonly what: "body" | "loop";
  readonly id: string;
  readonly ending: Completion;
}

/** The handling of one event: the state, and what comes of it so far. */
export interface Turn extends TransitionReport {
  readonly state: MachineState;
  readonly active: ActiveSteps;
  readonly work: WorkIndex;
  readonly now: number;
  readonly commands: Command[];
  /** Ids of earlier commands whose replies are no longer wanted. */
  readonly aborted: string[];
  readonly finished: Finished[];
}

export function issue(turn: Turn, waiter: Waiter, command: Command): void {
  turn.work.pending.put({ ...waiter, command });
  turn.commands.push(command);
}

export function ask(turn: Turn, waiter: Waiter, question: Evaluation): void {
  turn.work.questions.add({ ...waiter, question });
}

export function startTimer(turn: Turn, waiter: Waiter, ms: number): string {
  const id = nextId(turn, "timer");
  issue(turn, waiter, { id, type: "timer", until: turn.now + ms });
  return id;
}

export function abort(turn: Turn, id: string): void {
  if (!turn.work.pending.take(id)) return;
  if (turn.state.evaluating === id) turn.state.evaluating = undefined;
  const issuedNow = turn.commands.findIndex((command) => command.id === id);
  if (issuedNow === -1) turn.aborted.push(id);
  else turn.commands.splice(issuedNow, 1);
}

export function nextId(turn: Turn, prefix: string): string {
  return `${prefix}${++turn.state.counts.commands}`;
}

export function notify(turn: Turn, event: Omit<Event, "id" | "at">): void {
  turn.events.push({ id: ++turn.state.counts.events, at: turn.now, ...event });
}

export function compose(turn: Turn, ref: Ref, composite: CompositeValue): Ref {
  turn.composites.push({ ref, composite });
  return ref;
}

/** The step that a step run belongs to. */
export function stepOf({ state }: Turn, run: string): StepOutline {
  return at(state.outline.steps, existing(state.steps, run).step);
}

export function existing<T>(runs: Readonly<Record<string, T>>, id: string): T {
  const run = runs[id];
  if (run === undefined) throw new RangeError(`Nothing is under way as ${id}.`);
  return run;
}

export function hardFault(kind: FailureKind, code: string, message: string, hint: string): RunFault {
  return { error: failure(kind, code, message, hint), hard: true };
}

export function faultAt(place: string, { error, ...rest }: RunFault): RunFault {
  return { ...rest, error: { ...error, message: `${place}: ${error.message}` } };
}

export function limitReached(message: string, setting: string): Failure {
  return failure("schema", "too_large", message, `Check that it can end, or raise \`engine.${setting}\`.`);
}
