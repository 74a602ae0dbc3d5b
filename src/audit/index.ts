import type { Json } from "../core/json.js";
import { type Log, silentLog } from "../core/log.js";
import type { PeriodicJob } from "../core/periodic.js";
import type { Store } from "../store/index.js";
import { type Activity, ActivityCounter } from "./activity.js";
import { Evidence } from "./evidence/index.js";
import type { FailedAuthentication } from "./failed-authentications.js";
import type { AuditFilter } from "./filter.js";
import {
  type FeedItem,
  type FeedOptions,
  type RecordCount,
  type RecordPage,
  type Paging,
  countRecords,
  feedRecords,
  listRecords,
  streamRecords,
} from "./list.js";
import { type RecordedPolicy, adoptPolicy, policyOf } from "./policies.js";
import {
  type AdministrativeOperation,
  type AuditRecord,
  type AuditWriter,
  type AdministrativeAct,
  administrative,
} from "./record.js";
import { type AppendObserver, Recorder } from "./recorder.js";
import { type RecordEvaluator, type AuditReport, type WhatIf, report, whatIf } from "./report.js";
import { allRecords, recordAt } from "./scan.js";
import { type AuditSettings, defaultAuditSettings } from "./settings.js";
import { isoTime } from "./times.js";
import { type WitnessLink, noWitnesses } from "./witness/witnesses.js";

const RETENTION_CHECK_MS = 3_600_000;

export interface AuditOptions {
  readonly store: Store;
  readonly settings?: AuditSettings;
  readonly log?: Log;
  readonly witnesses?: WitnessLink;
}

export interface AuditLog extends AuditWriter {
  /** Appends the record of an administrative act that succeeded. */
  note(operation: AdministrativeOperation, act: AdministrativeAct): Promise<void>;
  /** Safe to call for every request of a flood. */
  noteFailedAuthentication(failure: FailedAuthentication): void;
  /** Call at every start and reload. It writes only when the policy differs from the last. */
  adoptPolicy(policy: RecordedPolicy, client: string): Promise<void>;
  observe(observer: AppendObserver): void;
  /** Rejects with `audit_unavailable` unless a record could be written now. */
  ready(): Promise<void>;

  list(filter: AuditFilter, paging?: Paging): Promise<RecordPage>;
  /** Oldest first, with no limit. With `follow`, it waits for new records until that signal aborts. */
  records(filter: AuditFilter, follow?: AbortSignal): AsyncIterable<AuditRecord>;
  /** As `records`, and can be resumed after any of them. */
  feed(filter: AuditFilter, options: FeedOptions): AsyncIterable<FeedItem>;
  count(filter: AuditFilter, signal?: AbortSignal): Promise<RecordCount>;
  record(writer: string, seq: number): Promise<AuditRecord | undefined>;
  policy(digest: string): Promise<Json | undefined>;
  report(filter: AuditFilter): Promise<AuditReport>;
  whatIf(filter: AuditFilter, judge: RecordEvaluator): Promise<WhatIf>;
  /** The region matrix and the timeline. */
  activity(filter: AuditFilter, signal?: AbortSignal): Promise<Activity>;
  readonly evidence: Evidence;
  readonly jobs: readonly PeriodicJob[];

  /** Writes what is pending and signs it. Close the store afterwards. */
  close(): Promise<void>;
}

/** Touches the store only on first use. */
export function openAuditLog(options: AuditOptions): AuditLog {
  const { store, settings = defaultAuditSettings, log = silentLog, witnesses = noWitnesses } = options;
  const { database } = store;
  const recorder = new Recorder(store, settings, log);
  const evidence = new Evidence(store, recorder, settings, witnesses);
  const activity = new ActivityCounter(database);
  const { checkpoints, retention } = settings;
  const jobs: PeriodicJob[] = [
    { name: "write a checkpoint", everyMs: checkpoints.every, run: () => recorder.recoverAndCheckpoint() },
    {
      name: "have the audit log witnessed",
      everyMs: checkpoints.every,
      leased: true,
      isDue: () => Promise.resolve(evidence.witnesses.exist),
      run: () => evidence.sendToWitnesses(),
    },
  ];
  if (retention !== undefined) {
    const run = (): Promise<unknown> =>
      evidence.prune({ before: isoTime(Date.now() - retention), client: "keyward", isRetention: true });
    jobs.push({ name: "prune old audit records", everyMs: RETENTION_CHECK_MS, leased: true, run });
  }
  return {
    append: (draft) => recorder.append(draft),
    note: (operation, act) => recorder.append(administrative(operation, act)),
    noteFailedAuthentication: (failure) => recorder.noteFailedAuthentication(failure),
    adoptPolicy: (policy, client) => adoptPolicy(database, recorder, policy, client),
    observe: (observer) => recorder.observe(observer),
    ready: () => recorder.ready(),
    list: (filter, paging = {}) => listRecords(database, filter, paging),
    records: (filter, follow) => streamRecords(database, filter, follow),
    feed: (filter, options) => feedRecords(database, filter, options),
    count: (filter, signal) => countRecords(database, filter, signal),
    record: (writer, seq) => recordAt(database, writer, seq),
    policy: (digest) => policyOf(database, digest),
    report: (filter) => report(database, filter),
    whatIf: (filter, judge) => whatIf(allRecords(database, filter), filter, judge),
    activity: (filter, signal) => activity.count(filter, signal),
    evidence,
    jobs,
    close: () => recorder.close(),
  };
}
