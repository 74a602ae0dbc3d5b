import { MAX_STORED_DEPTH, parseJson, stringifyJson } from "../../../core/json.js";
import type { Failure } from "../../machine/outcome.js";
import type { ChildRequest, End, Names, CommandReply, TransitionReport } from "../../machine/protocol.js";
import type { MachineState } from "../../machine/state.js";
import type { Work } from "../../task/perform.js";
import type { PlacementHints } from "../../task/placement.js";

// What passes through Temporal. Like the machine's own protocol, it holds references and never a playbook's data.

export const WORKFLOW = "playbook";
export const CANCEL = "cancel";
export const CHILD_ENDED = "childEnded";

/** A value as exact JSON. Temporal's own conversion refuses the long integers that an error's details may hold. */
export type Packed<T> = string & { readonly packed?: T };

export function pack<T>(value: T): Packed<T> {
  return stringifyJson(value);
}

export function unpack<T>(text: Packed<T>): T {
  return parseJson(text, MAX_STORED_DEPTH) as T;
}

export function workflowIdOf(executionId: string): string {
  return `keyward-${executionId}`;
}

export function executionIdOf(workflowId: string | undefined): string | undefined {
  return workflowId?.slice(workflowIdOf("").length);
}

export function queueOf(prefix: string, region: string): string {
  return region === "" ? prefix : `${prefix}.${region}`;
}

/** Names a task's place in its playbook. A cursor's claim has the empty path. */
export function taskKey(step: number, path: readonly number[]): string {
  return [step, ...path].join(".");
}

/** What is fixed when an execution starts, since a replay must not depend on a worker's settings. */
export interface WorkflowSettings {
  readonly executionId: string;
  /** The execution that called it as a tool. */
  readonly parentId?: string;
  /** The region that it was started in. Empty for an unknown one. */
  readonly home: string;
  readonly queuePrefix: string;
  /** In milliseconds, as is the timeout. */
  readonly lease: number;
  readonly placementTimeout: number;
  readonly historyEvents: number;
  /** The `taskKey` of each task that uses the work directory. */
  readonly tasksWithFiles: readonly string[];
  readonly isRetry: boolean;
}

/** What an execution has learnt about where its tasks run. */
export interface TaskRoutes {
  /** By region, the own queue of the worker that has the work directory. */
  readonly pins: Record<string, string>;
  /** By step run and `taskKey`, where the task last went, so that the items of a loop go straight there. */
  readonly places: Record<string, Record<string, TaskPlacement>>;
}

export interface TaskPlacement {
  readonly region: string;
  readonly stay?: boolean;
}

/** The workflow's argument, at the start and in each fresh history. */
export interface WorkflowInput {
  readonly settings: WorkflowSettings;
  readonly state: MachineState;
  readonly routes: TaskRoutes;
}

/** Reports that are stored together. Storing a batch again changes nothing. */
export type Batch = Omit<TransitionReport, "end">;

export interface TaskJob extends PlacementHints {
  readonly command: Work;
  readonly names: Names;
  /** To be stored, whatever becomes of the command. */
  readonly batches: readonly Batch[];
  /** An earlier activity may have begun or finished the command. */
  readonly repeated?: boolean;
}

export type TaskJobResult =
  /** `followUpAt` is the own queue of a worker that has more to do once the reply is part of the execution. */
  | { readonly type: "done"; readonly reply: CommandReply; readonly followUpAt?: string; readonly leaving?: boolean }
  | { readonly type: "elsewhere"; readonly regions: readonly string[] }
  /** The worker is shutting down, or has closed the execution. */
  | { readonly type: "left" };

export interface Abridgement {
  /** The stored copy that the job's names are laid over. */
  readonly base?: string;
  /** Under which to store a copy of the whole. */
  readonly storeAs?: string;
}

/** The execution's names, or those of one run of a pipeline. */
export type NameScope = "shared" | "local";

/** A job, whole or with only the names that differ from stored copies. */
export type SentJob = TaskJob | { readonly job: TaskJob; readonly scopes: Partial<Record<NameScope, Abridgement>> };

/** Each activity is given one payload, with the execution's id and its argument. */
export interface Activities {
  perform(job: SentJob): Promise<TaskJobResult>;
  /** A local activity. It stores no events, as a workflow task that fails may decide otherwise the next time. */
  evaluate(job: SentJob): Promise<CommandReply>;
  record(batches: readonly Batch[]): Promise<null>;
  followUp(commandId: string): Promise<null>;
  /** Gives the reason why an output could not be kept. `lostIn` is a region whose worker did not answer. */
  keepFiles(request: { readonly completed: boolean; readonly lostIn?: string }): Promise<Failure | null>;
  finish(last: { readonly batches: readonly Batch[]; readonly end: End }): Promise<null>;
  /** Gives the own queue of whichever worker takes it. */
  findWorker(none: null): Promise<string>;
  /** Gives the reason why it cannot start. */
  startChild(request: { readonly child: ChildRequest; readonly secretsFound: number }): Promise<Failure | null>;
  /** Cancels a child that is out of time, and gives the error, unless it has ended. */
  expireChild(child: ChildRequest): Promise<Failure | null>;
  cancelChild(child: ChildRequest): Promise<null>;
}

export type ArgumentOf<Name extends keyof Activities> = Parameters<Activities[Name]>[0];
export type ResultOf<Name extends keyof Activities> = Awaited<ReturnType<Activities[Name]>>;
