import { setImmediate as nextTurn } from "node:timers/promises";
import { mapValues } from "../core/json.js";
import type { Database } from "../store/database.js";
import { needsWholeRecords, type AuditFilter, compileFilter } from "./filter.js";
import { hasOutcome, parseFinding } from "./finding.js";
import { type Group, Groups, type GroupCount } from "./groups.js";
import {
  type AuditOutcome,
  type AuditRecord,
  type ReadOperation,
  type ReadRecord,
  isRead,
  isRelease,
} from "./record.js";
import { IN_RANGE, type ChainRange, allRecords, rangesOf } from "./scan.js";
import { unmarkedPeriod } from "./unmarked-period.js";

const FINDINGS_PER_QUERY = 20_000;

const sectionOf = {
  denied: "denials",
  forbidden: "forbidden",
  advisory: "advisories",
  excepted: "exceptions",
  brokered: "crossings",
  allowed: "crossings",
} as const;
type Section = (typeof sectionOf)[keyof typeof sectionOf];

const reportedOutcomes = Object.keys(sectionOf) as readonly (keyof typeof sectionOf)[];

/** Reads that were refused, and releases that broke an advisory policy, used an exception or crossed a border. */
export interface AuditReport extends Readonly<Record<Section, Group[]>> {
  readonly filter: AuditFilter;
  readonly totals: Readonly<Record<Section, number>>;
  /** Records that `totals` counts and no group does, since a section holds only so many groups. */
  readonly ungrouped: number;
}

/** The outcome that a recorded read would have under another policy. */
export type RecordEvaluator = (record: ReadRecord) => AuditOutcome;

export interface WhatIf extends AuditReport {
  /** How many releases were judged again. */
  readonly replayed: number;
  /** Releases that would end in an error, as when a new rule names another home than the entry does. */
  readonly failures: Group[];
}

export interface ReportSection {
  /** The outcomes of its records. The first gives the section its colour. */
  readonly outcomes: readonly [AuditOutcome, ...AuditOutcome[]];
  readonly title: string;
  readonly total: number;
  readonly groups: readonly Group[];
}

const TITLES: Record<Section, [recorded: string, proposed: string]> = {
  denials: ["Denied by residency", "Would be denied by residency"],
  forbidden: ["Forbidden by grant or destination", "Would be forbidden"],
  advisories: ["Released against an advisory policy", "Would be released against an advisory policy"],
  exceptions: ["Released under an exception", "Would be released under an exception"],
  crossings: ["Crossed a border", "Would be brokered across a border"],
};

export async function report(database: Database, filter: AuditFilter): Promise<AuditReport> {
  const counts = new ReportCounts();
  const outcome = reportedOutcomes.filter((one) => filter.outcome?.includes(one) ?? true);
  if (needsWholeRecords(filter)) {
    await countRecords(database, { ...filter, outcome }, counts);
  } else if ((filter.region ?? filter.client_region) === undefined) {
    await countFindings(database, { ...filter, outcome }, counts);
  } else {
    // The index does not hold the region that a peer claims for its client, so a broker's records are read.
    const only = (one: ReadOperation): ReadOperation[] => (filter.operation?.includes(one) === false ? [] : [one]);
    const [allowed, others] = [outcome.filter((one) => one === "allowed"), outcome.filter((one) => one !== "allowed")];
    await countFindings(database, { ...filter, outcome: allowed }, counts);
    await countFindings(database, { ...filter, outcome: others, operation: only("resolve") }, counts);
    await countRecords(database, { ...filter, outcome: others, operation: only("broker_serve") }, counts);
  }
  if (outcome.includes("allowed")) await countUnmarkedCrossings(database, filter, counts);
  return counts.report(filter);
}

/** Builds a report from the reads that it is handed. */
export class ReportCounts {
  readonly #sections = mapValues(TITLES, () => new Groups()) as Record<Section, Groups>;

  add(record: ReadRecord): void {
    if (record.outcome !== "allowed" || record.crossing) this.groupsFor(record.outcome)?.addRecord(record);
  }

  groupsFor(outcome: AuditOutcome): Groups | undefined {
    return outcome === "failed" ? undefined : this.#sections[sectionOf[outcome]];
  }

  report(filter: AuditFilter): AuditReport {
    return {
      filter,
      totals: mapValues(this.#sections, ({ total }) => total) as AuditReport["totals"],
      ...(mapValues(this.#sections, (groups) => groups.list()) as Record<Section, Group[]>),
      ungrouped: Object.values(this.#sections).reduce((sum, groups) => sum + groups.ungrouped, 0),
    };
  }
}

/** Reports the releases whose outcome would change, under the outcome that they would have. */
export async function whatIf(
  pages: AsyncIterable<readonly AuditRecord[]>,
  filter: AuditFilter,
  judge: RecordEvaluator,
): Promise<WhatIf> {
  const counts = new ReportCounts();
  const failures = new Groups();
  let replayed = 0;
  for await (const records of pages) {
    for (const record of records) {
      if (!isRead(record) || !isRelease(record.outcome)) continue;
      replayed++;
      const outcome = judge(record);
      if (outcome === record.outcome || outcome === "allowed") continue;
      (outcome === "failed" ? failures : counts.groupsFor(outcome))?.addRecord({ ...record, outcome });
    }
  }
  const result = counts.report(filter);
  return { ...result, ungrouped: result.ungrouped + failures.ungrouped, replayed, failures: failures.list() };
}

/** The groups of a report under their headings. */
export function partsOf(result: AuditReport | WhatIf): ReportSection[] {
  const isProposal = "replayed" in result;
  const parts = (Object.keys(TITLES) as Section[])
    // A proposed configuration grants no exception.
    .filter((section) => !isProposal || section !== "exceptions")
    .map((section): ReportSection => ({
      outcomes: reportedOutcomes.filter((outcome) => sectionOf[outcome] === section) as [AuditOutcome],
      title: TITLES[section][isProposal ? 1 : 0],
      total: result.totals[section],
      groups: result[section],
    }));
  if (!isProposal || result.failures.length === 0) return parts;
  const total = result.failures.reduce((sum, { count }) => sum + count, 0);
  return [
    ...parts,
    { outcomes: ["failed"], title: "Would fail, as their home regions disagree", total, groups: result.failures },
  ];
}

async function countRecords(database: Database, filter: AuditFilter, counts: ReportCounts): Promise<void> {
  for await (const records of allRecords(database, filter)) {
    for (const record of records.filter(isRead)) counts.add(record);
  }
}

/** Records of release 0.1 have no `crossing` and so are not indexed. Their allowed releases are read one by one. */
async function countUnmarkedCrossings(database: Database, filter: AuditFilter, counts: ReportCounts): Promise<void> {
  const period = await unmarkedPeriod(database);
  if (!period) return;
  const until = filter.until !== undefined && filter.until < period.end ? filter.until : period.end;
  for await (const records of allRecords(database, { ...filter, until, outcome: ["allowed"] })) {
    for (const record of records.filter(isRead))
      if (period.isCrossing(record)) counts.add({ ...record, crossing: true });
  }
}

/** The database groups the index of findings, and no record is read. */
async function countFindings(database: Database, filter: AuditFilter, counts: ReportCounts): Promise<void> {
  const passes = await compileFilter(database, filter);
  const sql = `SELECT finding AS key, count(*) AS count, min(time) AS earliest, max(time) AS latest
               FROM audit_records WHERE ${IN_RANGE} AND ${hasOutcome(filter.outcome ?? [])} GROUP BY finding`;
  for (const range of await rangesOf(database, filter)) {
    for await (const { writer, first, last } of piecesOfFindings(database, range)) {
      for (const row of await database.query<GroupCount & { key: string }>(sql, [writer, first, last])) {
        const finding = parseFinding(row.key);
        if (isRead(finding) && passes(finding)) counts.groupsFor(finding.outcome)?.add(row.key, row);
      }
    }
  }
}

/** Splits a range by its number of findings, so that each query groups many rows and still ends quickly. */
async function* piecesOfFindings(database: Database, { writer, first, last }: ChainRange): AsyncGenerator<ChainRange> {
  const sql = `SELECT seq FROM audit_records WHERE ${IN_RANGE} AND finding IS NOT NULL
               ORDER BY seq LIMIT 1 OFFSET ${FINDINGS_PER_QUERY}`;
  for (let start = first; start <= last;) {
    const [{ seq: next } = { seq: last + 1 }] = await database.query<{ seq: number }>(sql, [writer, start, last]);
    yield { writer, first: start, last: next - 1 };
    start = next;
    await nextTurn();
  }
}
