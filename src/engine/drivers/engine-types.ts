import type { Author, Caller, Identity } from "../../core/caller.js";
import type { KeywardError } from "../../core/errors.js";
import type { Json, JsonObject } from "../../core/json.js";
import type { PeriodicJob } from "../../core/periodic.js";
import type { Secret } from "../../core/secret.js";
import type { Entry } from "../../keychain/entries/schema.js";
import type { StoredPlaybook } from "../../store/engine/catalog.js";
import type { ExecutionQuery, ExecutionRow } from "../../store/engine/executions.js";
import type { LogEntry, LogPage, LogQuery } from "../../store/engine/logs.js";
import type { Failure } from "../machine/outcome.js";
import type { ItemCounts } from "../machine/protocol.js";
import type { Playbook } from "../playbook/model.js";
import type { HostAccess } from "../sandbox/types.js";
import type { Fixtures } from "../task/call-types.js";
import type { FileReport, OutputContent } from "../task/files/list.js";
import type { RetryRequest } from "../task/retry/index.js";
import type { CatalogQuery } from "../task/sources.js";
import type { Timeline } from "./timeline.js";

export type ExecutionStatus = ExecutionRow["status"];

export type { CatalogQuery, ItemCounts, LogEntry, LogQuery, RetryRequest };

export interface CatalogEntry extends Omit<StoredPlaybook, "registeredBy" | "author"> {
  readonly kind: string;
}

export interface Catalog {
  /**
   * Adds a version. Throws a `ProblemsError` for an invalid playbook, and `forbidden` if the latest version is
   * another's, unless `replaceAny` is set or the operator asks.
   */
  register(content: string, by: Identity, options?: { readonly replaceAny?: boolean }): Promise<CatalogEntry>;
  /** Newest first. The reader is the operator unless one is given, here and below. */
  list(reader?: Caller): Promise<CatalogEntry[]>;
  /** Throws `not_found`. */
  get(query: CatalogQuery, reader?: Caller): Promise<CatalogEntry>;
}

export interface StartRequest {
  /** Chosen beforehand by a caller that must not start it twice. A second start throws `conflict`. */
  readonly id?: string;
  /** With `file`, children are looked for beside it, then under `catalogDirectory`, then in the catalog. */
  readonly playbook: CatalogQuery | { readonly content: string; readonly file?: string };
  readonly starter: Identity;
  readonly payload?: JsonObject;
  /** Workload values that are masked wherever they are shown. */
  readonly secrets?: Readonly<Record<string, Secret>>;
  readonly lenient?: boolean;
  readonly catalogDirectory?: string;
  readonly parentExecutionId?: string;
  readonly fixtures?: Fixtures;
  readonly host?: HostAccess;
}

/** Everything in it is masked. */
export interface ExecutionResult extends FileReport {
  readonly execution_id: string;
  readonly status: ExecutionStatus;
  readonly error?: Failure & { readonly step?: string };
  readonly steps: Readonly<Record<string, StepResult>>;
}

export interface StepResult {
  readonly status: "running" | "success" | "error" | "skipped";
  readonly data?: Json;
  readonly error?: Failure;
  /** What holds up a running step. */
  readonly waiting?: string;
  /** How far its loop is. */
  readonly items?: ItemCounts;
}

export interface ExecutionSummary extends Omit<ExecutionRow, "id" | "parent_id" | "starter"> {
  readonly execution_id: string;
  readonly parent_execution_id: string | null;
  readonly starter: Identity;
}

export interface ExecutionDetail extends ExecutionSummary {
  readonly playbook: Playbook;
  /** Masked. */
  readonly workload: JsonObject;
  readonly host?: HostAccess;
  readonly usesFixtures: boolean;
}

export interface ExecutionLogs extends LogPage {
  /** As it was before the entries were read, so none follow a page that has ended and has no `more`. */
  readonly status: ExecutionStatus;
}

/** A masked event, as people read it. */
export interface ExecutionEvent {
  readonly execution_id: string;
  readonly event_id: string;
  readonly event_type: string;
  readonly node_name: string | null;
  readonly status: string;
  readonly created_at: string;
  readonly result: { readonly status: string; readonly context: JsonObject };
  readonly error: string | null;
}

export interface ExecutionFilter extends Omit<ExecutionQuery, "starter"> {
  readonly status?: ExecutionStatus;
  readonly starter?: Identity;
  readonly limit?: number;
  readonly offset?: number;
}

export interface EventFilter {
  readonly sinceEventId?: string;
  readonly eventType?: string;
  readonly limit: number;
  readonly offset?: number;
}

/** Each method that takes an id throws `not_found` for an unknown one. */
export interface Executions {
  /** Newest first. */
  list(filter: ExecutionFilter): Promise<ExecutionSummary[]>;
  count(filter: Omit<ExecutionFilter, "limit" | "offset">): Promise<number>;
  get(id: string): Promise<ExecutionDetail>;
  /** Where it stands now. `data: false` leaves the steps' results out. */
  progress(id: string, options?: { readonly data: boolean }): Promise<ExecutionResult>;
  /** Newest first, with the count of all that match. */
  events(id: string, filter: EventFilter): Promise<{ events: ExecutionEvent[]; total: number }>;
  /** The masked output and failures of its tasks, oldest first, a page at a time. */
  logs(id: string, query?: LogQuery): Promise<ExecutionLogs>;
  /** A step's latest failures that no rule handled, oldest first. */
  failures(id: string, step: string, limit: number): Promise<LogEntry[]>;
  /** One of the files that `progress` lists under `outputs`. */
  output(id: string, name: string): Promise<OutputContent>;
  /** How often each step ran, for how long, and where it led. */
  timeline(id: string): Promise<Timeline>;
  /** The execution's own entries and unmasked workload, for a resolve that names it. */
  keychainContext(id: string, askerRegion: string | undefined): Promise<KeychainContext | undefined>;
}

export interface KeychainContext {
  readonly entries: readonly Entry[];
  readonly workload: JsonObject;
  readonly starter: Identity;
  readonly team?: string;
  readonly authors: readonly Author[];
}

/** Follows the executions that this process drives or, on a cluster, waits for. All that it receives is masked. */
export interface EventSink {
  event(event: ExecutionEvent): void;
  output?(executionId: string, step: string, stream: "stdout" | "stderr", chunk: Buffer): void;
}

export interface Worker {
  /** Resolves, with the cause, only if it can no longer take tasks. */
  readonly failed: Promise<KeywardError>;
  /** For the scheduler, until the engine is closed. */
  readonly upkeep: PeriodicJob;
}

export interface Cluster {
  /** The task queue of this process's region. */
  readonly queue: string;
  /** Makes this process a worker of its region, until the engine is closed. */
  work(): Promise<Worker>;
  /** Those that have polled the region's queue in the last few minutes. Throws `temporal_unavailable`. */
  countWorkers(): Promise<number>;
}

export interface Engine {
  /** Set under `engine.temporal`, where workers run the executions. */
  readonly cluster?: Cluster;
  readonly catalog: Catalog;
  readonly executions: Executions;
  /** Validates the playbook, and resolves with the execution's id once it is durable. */
  start(request: StartRequest): Promise<string>;
  /** Starts an execution that goes on from what another did not finish, and resolves with its id. */
  retry(request: RetryRequest): Promise<string>;
  /** Waits for the end, whichever process drives it. */
  result(id: string): Promise<ExecutionResult>;
  /** The ids of the executions cancelled, children included. Throws `conflict` for one that has ended. */
  cancel(id: string, reason?: string): Promise<string[]>;
  /**
   * Takes up unfinished executions that no live process drives, or only the one named, and gives their ids.
   * Those that `keyward run` began are left alone unless named, or `includeRuns` is set.
   */
  resume(id?: string, options?: { readonly includeRuns: boolean }): Promise<string[]>;
  /** Returns the function that unsubscribes. */
  subscribe(sink: EventSink): () => void;
  /** Stops driving, and leaves unfinished executions ready to be resumed. */
  close(): Promise<void>;
}
