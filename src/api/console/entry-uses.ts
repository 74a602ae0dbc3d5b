import type { AuditFilter } from "../../audit/filter.js";
import type { AuditLog } from "../../audit/index.js";
import { type ReadRecord, isRead } from "../../audit/record.js";
import { isoTime } from "../../audit/times.js";
import type { ExecutionSummary } from "../../engine/drivers/engine-types.js";

/** A worker's clock may differ from that of the process that timed the execution. */
const CLOCK_SKEW_MS = 60_000;

/** The reads of one entry by one step that had one outcome. */
export interface EntryUse {
  readonly first: ReadRecord;
  count: number;
}

export interface EntryUses {
  readonly uses: readonly EntryUse[];
  /** Entries that the execution's events name, and that the log has no record of. */
  readonly unrecorded: readonly string[];
  /** Some records are dated outside the execution's own times. */
  readonly clockMoved: boolean;
}

/**
 * The reads of an execution and of its `children`. They come from the audit log, so they are what was asked for and not
 * what the playbook mentions. The whole log is searched only if the execution's period lacks an entry that it `asked` for.
 */
export async function findUses(
  audit: AuditLog,
  execution: ExecutionSummary,
  children: readonly ExecutionSummary[],
  asked: readonly string[],
): Promise<EntryUses> {
  const family = [execution, ...children];
  const times = family.flatMap(({ started_at, completed_at }) => [started_at, completed_at]);
  const instants = times.map((time) => (time === null ? Date.now() : Date.parse(time)));
  const since = isoTime(Math.min(...instants) - CLOCK_SKEW_MS);
  const until = isoTime(Math.max(...instants) + CLOCK_SKEW_MS);
  const ids = new Set(family.map(({ execution_id }) => execution_id));
  const only = children.length === 0 ? execution.execution_id : undefined;
  const missingFrom = (uses: readonly EntryUse[]): string[] =>
    asked.filter((name) => !uses.some(({ first }) => first.name === name));

  const inPeriod = await usesIn(audit, { since, until, execution: only }, ids);
  const missing = missingFrom(inPeriod);
  if (missing.length === 0) return { uses: inPeriod, unrecorded: [], clockMoved: false };
  const uses = await usesIn(audit, { execution: only }, ids);
  const unrecorded = missingFrom(uses);
  return { uses, unrecorded, clockMoved: unrecorded.length < missing.length };
}

async function usesIn(audit: AuditLog, filter: AuditFilter, ids: ReadonlySet<string>): Promise<EntryUse[]> {
  const uses = new Map<string, EntryUse>();
  for await (const record of audit.records(filter)) {
    // Any client can put an execution's id in a resolve, and only the engine can name a step.
    if (!isRead(record) || record.step === undefined || !ids.has(record.execution_id ?? "")) continue;
    const key = JSON.stringify([record.execution_id, record.step, record.name, record.outcome, record.client_region]);
    const use = uses.get(key) ?? { first: record, count: 0 };
    use.count++;
    uses.set(key, use);
  }
  return [...uses.values()];
}

/** A value from a fixtures file was allowed, but no provider gave it. */
export function outcomeOf({ first: { fixture, outcome } }: EntryUse): { tone: string; text: string } {
  if (!fixture) return { tone: outcome, text: outcome };
  return outcome === "allowed" ? { tone: "idle", text: "fixture" } : { tone: outcome, text: `${outcome}, fixture` };
}
