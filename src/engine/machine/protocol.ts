import type { JsonObject } from "../../core/json.js";
import type { Failure } from "./outcome.js";

// What passes between the machine and its driver. None of it holds a playbook's data: values stay
// in the store under references, and the only text is names and masked errors.

/** Names a stored value of one execution. A value never changes once the machine knows its reference. */
export type Ref = string;
export type Refs = Readonly<Record<string, Ref>>;

export interface RunFault {
  readonly error: Failure;
  readonly hard: boolean;
  /** `on_error: retry` is done with it. Running the step or an outer loop again would repeat finished work. */
  readonly retried?: true;
}

/** How a task, a pipeline, a loop or a step ended. */
export interface Completion {
  readonly result?: Ref;
  readonly fault?: RunFault;
}

/** The names that a whole execution shares. */
export interface Names {
  readonly results: Record<string, Completion>;
  readonly variables: Record<string, Ref>;
  readonly vars: Record<string, Ref>;
  /** How many secrets results have held so far. A worker that knows fewer reads them again. */
  secretsFound: number;
}

/** Where a loop's items are: a stored array, or the `rows` of a cursor's claim. */
export interface Items {
  readonly ref: Ref;
  readonly total: number;
  readonly from: "list" | "rows" | "frame";
}

export interface LoopItem {
  readonly iterator: string;
  readonly items: Items;
  readonly index: number;
}

/** What the arcs that led to a step run gave it. */
export interface StepToken {
  readonly args: Refs;
  /** Of the step that the arc left. */
  readonly result?: Ref;
  readonly error?: Failure;
}

/** The names that only one run of a body sees. */
export interface Locals extends StepToken {
  /** Outermost first. */
  readonly items: readonly LoopItem[];
  readonly labels: Refs;
  readonly iter: Refs;
  /** Writes to `ctx` that the rest of the execution sees when this run ends. */
  readonly ctx: Refs;
  readonly previous?: Ref;
}

/** One attempt of a task. `path` holds its index in the step's body, then in each body nested below. */
export interface TaskLocation {
  readonly step: number;
  readonly path: readonly number[];
  readonly attempt: number;
  readonly locals: Locals;
}

export type Evaluation =
  /** May the step run, and over which items? */
  | { readonly ask: "open"; readonly step: number; readonly token: StepToken; readonly guarded: boolean }
  /** What does the step write, and which of these arcs are taken? */
  | {
      readonly ask: "close";
      readonly step: number;
      readonly token: StepToken;
      readonly event: "call.done" | "call.error" | "loop.done";
      readonly ending: Completion;
      readonly arcs: readonly number[];
    }
  /** Which items does an `iterator` task run over? */
  | { readonly ask: "items"; readonly location: TaskLocation }
  /** What follows from a task whose work the machine or another execution did? */
  | { readonly ask: "settle"; readonly location: TaskLocation; readonly ending: Completion; readonly facts?: Ref }
  | { readonly ask: "child"; readonly location: TaskLocation; readonly child: ChildRequest; readonly error?: Failure };

export interface ChildRequest {
  readonly executionId: string;
  /** The task's rendered fields. */
  readonly request: Ref;
  readonly detached: boolean;
  /** Without it, the parent waits for as long as the child runs. */
  readonly timeoutMs?: number;
}

/** `id` is the same whenever the same work is issued again, and no other work has it. */
export type Command = { readonly id: string } & (
  | {
      readonly type: "task";
      readonly location: TaskLocation;
      /** The id of the failed attempt whose idempotency key it has. */
      readonly repeats?: string;
    }
  | { readonly type: "claim"; readonly step: number; readonly token: StepToken; readonly maxRows: number }
  /** It has no effect but storing values, so it may run before the journal is durable. */
  | { readonly type: "evaluate"; readonly question: Evaluation }
  | { readonly type: "timer"; readonly until: number }
  /** Start the child unless it exists, wait for it, and cancel it at the time `until` or when aborted. */
  | { readonly type: "child"; readonly child: ChildRequest; readonly until?: number }
);

export type Move =
  { readonly do: "continue" | "break" | "fail" } | { readonly do: "jump"; readonly to: number } | Retry;

export interface Retry {
  readonly do: "retry";
  readonly attempts: number;
  readonly backoff: "none" | "fixed" | "linear" | "exponential";
  readonly delayMs: number;
}

/** The entries that a tool call used, and the events that it emitted. */
export interface CallTrace {
  readonly entries: readonly { readonly name: string; readonly request_id: string; readonly outcome: string }[];
  /** Events that the tool emitted, each with its stored context. */
  readonly notes: readonly { readonly type: string; readonly context: Ref }[];
}

/** A task's attempt, with its `set` and rules applied. */
export interface Settled extends Completion {
  readonly type: "settled";
  readonly ctx: Refs;
  readonly iter: Refs;
  readonly move: Move;
  /** Set when the tool succeeded and its `set` or a rule could not be evaluated: what else the rules read. */
  readonly facts?: Ref;
}

export interface Waited {
  readonly type: "waited";
  /** The child could not start, or ran out of time. */
  readonly error?: Failure;
}

export interface TakenArc {
  readonly index: number;
  readonly args: Refs;
}

export interface Routed {
  readonly type: "routed";
  readonly variables: Refs;
  readonly vars: Refs;
  readonly taken: readonly TakenArc[];
}

export type LoopPlan =
  | { readonly items: Items; readonly width: number }
  | { readonly frames: number; readonly maxRows: number; readonly width: number };

export type CommandReply = {
  readonly traces?: CallTrace;
  readonly secretsFound?: number;
  /** After a failure in a loop, what people call the item. It is masked. */
  readonly item?: string;
} & (
  | Settled
  | Waited
  /** To `open`, it means that the step's `when` was false. */
  | Routed
  | { readonly type: "refused" }
  | { readonly type: "opened"; readonly loop?: LoopPlan }
  | { readonly type: "claimed"; readonly rows: Items }
  | { readonly type: "child"; readonly child: ChildRequest }
  | { readonly type: "failed"; readonly fault: RunFault }
);

/** `at` is the time in milliseconds. */
export type MachineEvent = { readonly at: number } & (
  | { readonly type: "start" }
  /** The driver was interrupted, and has none of the commands that were under way. */
  | { readonly type: "resume" }
  | { readonly type: "reply"; readonly id: string; readonly reply: CommandReply }
  | { readonly type: "cancel"; readonly reason: string }
  /** The driver cannot go on with it. */
  | { readonly type: "fail"; readonly error: Failure }
);

export interface LoopStats {
  readonly total: number;
  readonly success: number;
  readonly failed: number;
  /** Items that never started, because a hard failure stopped the loop. */
  readonly skipped?: number;
}

/** A value made of others. It is put together only when someone reads it. */
export type CompositeValue =
  | { readonly of: "same"; readonly ref: Ref }
  /** Labels with their latest results, in the order in which they last ran. */
  | { readonly of: "pipeline"; readonly parts: readonly (readonly [label: string, result: Ref])[] }
  /** The result of item `n` is under `itemRef(loop, n)`. Without `started`, as many started as ended. */
  | { readonly of: "loop" | "iterator"; readonly loop: string; readonly stats: LoopStats; readonly started?: number }
  | { readonly of: "cursor"; readonly frames: number; readonly stats: LoopStats };

export function itemRef(loop: string, index: number): Ref {
  return `${loop}.${index}`;
}

/** What kind of result a reference names, where the machine put it together. */
export function compositeOf(ref: Ref): "pipeline" | "loop" | undefined {
  return ref.endsWith(".all") ? "pipeline" : ref.endsWith(".loop") ? "loop" : undefined;
}

/** How far a step's loop is. `done` counts the failed items too, and a cursor has no `total`. */
export interface ItemCounts {
  readonly done: number;
  readonly failed: number;
  readonly total?: number;
}

/** Where a step's body, or that of one item, stood before the task that it did not finish. */
export interface BodyPosition {
  readonly id: string;
  readonly locals: Locals;
  readonly task: number;
  readonly taskRuns: number;
  readonly order: readonly string[];
  /** It finished every task, and the step's `set` or arcs failed. */
  readonly finished?: true;
  /** The task's tool succeeded, so only its `set` and rules remain. */
  readonly called?: { readonly result?: Ref; readonly facts: Ref };
}

export interface LoopPosition {
  readonly width: number;
  readonly started: number;
  readonly success: number;
  readonly total?: number;
  /** Those with items that have not started. */
  readonly frames: readonly { readonly items: Items; readonly next: number }[];
  readonly cursor?: {
    readonly maxFrames: number;
    readonly maxRows: number;
    readonly claims: number;
    readonly filled: number;
  };
}

/** The work that a step run has left to do. */
export interface Unfinished {
  readonly bodies: readonly BodyPosition[];
  readonly loop?: LoopPosition;
}

/** A step run that ended or was skipped. Steps go by name, since a corrected playbook may have others between them. */
export interface StepCheckpoint {
  readonly of: "step";
  readonly run: string;
  readonly ending?: Completion;
  readonly routed?: Omit<Routed, "type">;
  /** After a failure. `stepRuns` is how many had started by then. */
  readonly failed?: { readonly token: StepToken; readonly stepRuns: number; readonly unfinished?: Unfinished };
}

/** What an event adds to the position from which a retry goes on. */
export type RetryCheckpoint =
  | { readonly of: "start" }
  | StepCheckpoint
  | { readonly of: "failed body"; readonly run: string; readonly position: BodyPosition }
  | { readonly of: "variables"; readonly run: string; readonly afterFailure: boolean }
  | { readonly of: "end"; readonly stepRuns: number; readonly commands: number };

/** The latest run of a step that a retry does not repeat. */
export interface KeptStep {
  readonly step: string;
  readonly stepStatus: StepStatus;
  readonly ending?: Completion;
  /** The steps that it led to, in any of its runs. */
  readonly next: readonly string[];
}

/** The position at which a retry starts. */
export interface RetryPosition {
  readonly stepRuns: number;
  readonly commands: number;
  readonly variables: Refs;
  readonly vars: Refs;
  /** In the order in which they ended. */
  readonly kept: readonly KeptStep[];
  /** Steps that start from their beginning. */
  readonly waiting: readonly { readonly step: string; readonly token: StepToken }[];
  readonly unfinished: readonly UnfinishedStep[];
}

export interface UnfinishedStep extends Unfinished {
  readonly step: string;
  readonly run: string;
  readonly token: StepToken;
}

export interface StepStatus {
  readonly status: "running" | "success" | "error" | "skipped";
  readonly result?: Ref;
  readonly error?: Failure;
  readonly items?: ItemCounts;
}

/** An event for people. The masked views of the values that it refers to are filled in when it is read. */
export interface Event {
  /** From 1, without gaps. */
  readonly id: number;
  readonly at: number;
  readonly type: string;
  readonly status: string;
  readonly step?: string;
  readonly context?: JsonObject;
  readonly error?: Failure;
  /** Values to show as keys of the context. */
  readonly refs?: Refs;
  /** Values to show under `values`. */
  readonly values?: Refs;
  /** A value that is the whole context. */
  readonly note?: Ref;
  /** The step's new status. */
  readonly stepStatus?: StepStatus;
  /** The new counts of a step that is still running. */
  readonly items?: ItemCounts;
  readonly checkpoint?: RetryCheckpoint;
}

export interface End {
  readonly status: "COMPLETED" | "FAILED" | "CANCELLED";
  readonly error?: Failure & { readonly step?: string };
}

/** What must be stored after an event. */
export interface TransitionReport {
  readonly events: Event[];
  readonly composites: { readonly ref: Ref; readonly composite: CompositeValue }[];
  end?: End;
}

/** The effective workload and the top-level `vars`, which are stored before the machine starts. */
export const WORKLOAD: Ref = "workload";
export const VARS: Ref = "vars";
