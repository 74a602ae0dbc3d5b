import type { JsonObject } from "../../core/json.js";
import type { Outline } from "./outline.js";
import type {
  BodyPosition,
  Command,
  ItemCounts,
  RetryPosition,
  Unfinished,
  End,
  Completion,
  RunFault,
  Items,
  Locals,
  Names,
  Ref,
  Evaluation,
  CommandReply,
  StepToken,
  CallTrace,
} from "./protocol.js";

/** Raise it with each migration in `upgrade.ts`. */
export const STATE_VERSION = 2;

export interface RunPolicy {
  /** Soft failures do not stop a branch or fail the execution. */
  readonly lenient: boolean;
  readonly maxStepRuns: number;
  /** In one run of a pipeline. */
  readonly maxTaskRuns: number;
  readonly maxLoopItems: number;
}

/** A run's position, as plain data. It grows with the playbook and the work in flight, and with nothing else. */
export interface MachineState {
  readonly version: number;
  readonly outline: Outline;
  readonly policy: RunPolicy;
  /** The context of the first event. */
  readonly about: JsonObject;
  readonly names: Names;
  readonly counts: { stepRuns: number; commands: number; events: number };
  /** Steps that may start once no other active step precedes them, by index. */
  readonly tokens: Record<number, StepToken>;
  /** Targets of arcs not taken, which count as skipped once no active step can reach them. */
  passedOver: number[];
  /** Steps that have run or been skipped, by index. */
  readonly visited: Record<number, true>;
  /** All that is under way, by id. */
  readonly steps: Record<string, StepRun>;
  readonly loops: Record<string, LoopRun>;
  readonly bodies: Record<string, BodyRun>;
  readonly pending: Record<string, Pending>;
  /** Evaluations go one at a time, and replies wait for them, so that no name changes while one is read. */
  evaluating?: string;
  readonly questions: (Waiter & { readonly question: Evaluation })[];
  readonly inbox: { readonly pending: Pending; readonly reply: CommandReply }[];
  /** The first failure that nothing handled. */
  failure?: End["error"];
  /** Where a retry starts, until it has. */
  retry?: RetryPosition;
  lastEventAt: number;
  ended: boolean;
}

/** Who is waiting for a reply, and for what. */
export interface Waiter {
  readonly wants: "opening" | "closing" | "timeout" | "rows" | "task" | "retry";
  /** The id of a step run, loop or body. */
  readonly owner: string;
  /** The step run that it is part of. */
  readonly run: string;
}

export interface Pending extends Waiter {
  readonly command: Command;
}

export interface StepRun {
  readonly id: string;
  readonly step: number;
  readonly token: StepToken;
  /** From 1. It rises under `on_error: retry`. */
  readonly attempt: number;
  readonly startedAt: number;
  entered: boolean;
  timer?: string;
  /** The id of the failed attempt that the first task of the step's next attempt repeats. */
  repeats?: string;
  /** Set once the work is over and only the arcs remain. */
  ending?: Completion;
  /** Both are set when its work stops. */
  unfinished?: Unfinished;
  items?: ItemCounts;
}

/** A step's loop, or an `iterator` task. Its items come in frames; a plain loop has a single one. */
export interface LoopRun {
  readonly id: string;
  readonly run: string;
  /** The body whose task it is, for an `iterator`. */
  readonly parent?: string;
  readonly iterator: string;
  /** Items of one frame that run at once. */
  readonly width: number;
  readonly frames: LoopFrame[];
  readonly cursor?: CursorState;
  started: number;
  success: number;
  failed: number;
  /** The first failure that stops the loop, else the first of any kind. */
  fault?: RunFault;
  /** The names of the first items that failed. */
  failedItems?: string[];
  /** Frames that still had items to start when the loop was stopped. */
  stoppedFrames?: LoopFrame[];
  /** The items of a list, of which some may never start. */
  readonly total?: number;
}

export interface LoopFrame {
  readonly items: Items;
  next: number;
  running: number;
  /** In a retry, the items that an earlier execution did not finish. The last starts first. */
  readonly again?: BodyPosition[];
}

export interface CursorState {
  readonly maxFrames: number;
  readonly maxRows: number;
  claims: number;
  claiming: number;
  /** Claims that gave rows. */
  filled: number;
  /** The last claim was empty, and no frame has ended since. */
  dry: boolean;
}

/** A body changes its names in place, since a copy for each task would cost as much as the pipeline is long. */
export type OwnLocals = Locals & Readonly<Record<"labels" | "iter" | "ctx", Record<string, Ref>>>;

/** One run of a tool or pipeline: for a step, for a loop item, or nested in a task. */
export interface BodyRun {
  readonly id: string;
  readonly run: string;
  readonly owner: { readonly is: "step" } | { readonly is: "loop" | "task"; readonly id: string };
  /** The indexes of the tasks that it is nested in. */
  readonly path: readonly number[];
  locals: OwnLocals;
  task: number;
  attempt: number;
  /** How often its task has started again under `on_error: retry`. */
  restarts?: number;
  /** The id of the first of the failed attempts that its task is repeating. */
  repeats?: string;
  taskRuns: number;
  /** The labels that have run, with the latest last. */
  order: string[];
  entries: CallTrace["entries"][number][];
  /** Set when a task fails it, as `locals` then hold what that task wrote. */
  failedAt?: BodyPosition;
  /** The name of its loop item, once a task has failed. */
  item?: string;
}

export function initialState(outline: Outline, policy: RunPolicy, about: JsonObject): MachineState {
  return {
    version: STATE_VERSION,
    outline,
    policy,
    about,
    names: { results: {}, variables: {}, vars: {}, secretsFound: 0 },
    counts: { stepRuns: 0, commands: 0, events: 0 },
    tokens: {},
    passedOver: [],
    visited: {},
    steps: {},
    loops: {},
    bodies: {},
    pending: {},
    questions: [],
    inbox: [],
    lastEventAt: 0,
    ended: false,
  };
}
