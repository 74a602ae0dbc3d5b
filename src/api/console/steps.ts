import type { AuditLog } from "../../audit/index.js";
import { type ReadRecord, isRead } from "../../audit/record.js";
import { isoTime } from "../../audit/times.js";
import type { ExecutionSummary, StepResult } from "../../engine/drivers/engine-types.js";
import type { Step } from "../../engine/playbook/model.js";

/** A worker's clock may differ from that of the process that timed the execution. */
const CLOCK_SKEW_MS = 60_000;

const TONES = { running: "brokered", success: "allowed", error: "denied", skipped: "idle" };

/** The reads of one entry by one step that had one outcome. */
export interface EntryUse {
  readonly first: ReadRecord;
  count: number;
}

export interface StepView {
  readonly name: string;
  readonly status: string;
  readonly tone: string;
  /** Its tools, and its loop. */
  readonly work: string;
  readonly loops: boolean;
  readonly next: readonly string[];
  readonly uses: readonly EntryUse[];
}

/** From the audit log, so it is what was asked for and not what the playbook mentions. */
export async function usesOf(audit: AuditLog, execution: ExecutionSummary): Promise<EntryUse[]> {
  const { execution_id, started_at, completed_at } = execution;
  const since = isoTime(Date.parse(started_at) - CLOCK_SKEW_MS);
  const until = completed_at === null ? undefined : isoTime(Date.parse(completed_at) + CLOCK_SKEW_MS);
  const uses = new Map<string, EntryUse>();
  for await (const record of audit.records({ since, until, execution: execution_id })) {
    // Any client can put an execution's id in a resolve, and only the engine can name a step.
    if (!isRead(record) || record.step === undefined) continue;
    const key = JSON.stringify([record.step, record.name, record.outcome, record.client_region]);
    const use = uses.get(key) ?? { first: record, count: 0 };
    use.count++;
    uses.set(key, use);
  }
  return [...uses.values()];
}

export function stepView(
  { name, body, loop, arcs }: Step,
  result: StepResult | undefined,
  uses: readonly EntryUse[],
): StepView {
  const kinds = [...new Set(body.tasks.map(({ kind }) => kind))].join(", ");
  return {
    name,
    status: result?.status ?? "not run",
    tone: result ? TONES[result.status] : "idle",
    work: loop ? `${kinds} for each ${loop.iterator}` : kinds,
    loops: loop !== undefined,
    next: [...new Set(arcs.map(({ step }) => step))],
    uses: uses.filter(({ first }) => first.step === name),
  };
}
