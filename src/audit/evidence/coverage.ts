import type { Checkpoint } from "../checkpoint.js";
import { type ClockJump, describeJump } from "../clock-jumps.js";
import { isWithin, type TimeBounds } from "../filter.js";
import { isoTime } from "../times.js";
import { type Loss, describeLoss } from "../witness/statements.js";
import type { Manifest } from "./manifest.js";
import { unprovedUpTo } from "./proofs.js";
import type { RosterEntry } from "./roster.js";

export interface Period {
  /** Null means from the first record ever written. */
  readonly since: string | null;
  readonly until: string;
}

/** What one export, or the store itself, holds in full. */
export type Coverage = Pick<Manifest, "log" | "public_key" | "period" | "exported_at" | "chains" | "findings">;

/**
 * The period to attest when none is named: all that any export covers. Exports of a live log are
 * never taken at the same instant, so among those it ends with the first one taken.
 */
export function widestPeriod(coverages: readonly Coverage[]): Period {
  const newestOfEachLog = [...byLog(coverages).values()].flatMap((own) =>
    own.toSorted((a, b) => a.period.until.localeCompare(b.period.until)).slice(-1),
  );
  const ends = newestOfEachLog.map(({ period }) => period.until).sort();
  const openEnds = newestOfEachLog
    .filter((one) => one.period.until === one.exported_at)
    .map(({ period }) => period.until);
  const since = coverages.map(({ period }) => period.since ?? "").sort()[0] ?? "";
  return { since: since === "" ? null : since, until: openEnds.sort()[0] ?? ends.at(-1) ?? isoTime(Date.now()) };
}

/** One writer's records from `first` to `last`, which are all that it wrote in the period. */
interface CoveredRange extends Period {
  readonly first: number;
  readonly last: number;
}

/** Sources outside the evidence that list the writers. */
export interface ExpectedWriters {
  readonly roster?: readonly RosterEntry[] | undefined;
  readonly checkpoints?: readonly Checkpoint[] | undefined;
}

/** Says which writers, ranges of time and records the evidence leaves out. Each writer must be covered by itself. */
export function coverageGaps(coverages: readonly Coverage[], wanted: Period, expected: ExpectedWriters): string[] {
  const { roster = [], checkpoints = [] } = expected;
  const writers = writersIn(coverages);
  const absent = roster.filter(
    ({ writer, public_key }) => !writersIn(coverages.filter((one) => one.public_key === public_key)).includes(writer),
  );
  const active = checkpoints.filter(({ time }) => isWithin(time, wanted));
  const unlisted = new Set(active.map(({ writer }) => writer));
  for (const writer of [...writers, ...absent.map((entry) => entry.writer)]) unlisted.delete(writer);
  return [
    ...absent.map(({ writer }) => `The roster names ${writer}, and no evidence holds its chain.`),
    ...[...unlisted].map(
      (writer) => `A checkpoint shows ${writer} at work in the period, and no evidence holds its chain.`,
    ),
    ...writers.flatMap((writer) => {
      const ranges = rangesOf(coverages, writer, roster);
      const remedy = coverages.some((one) => hasUnproved(one, writer))
        ? " No checkpoint commits to the findings of its older records: add a complete export of that time."
        : "";
      return [
        ...uncovered(ranges, wanted).map(
          ({ since, until }) =>
            `No evidence of ${writer} covers the time from ${since ?? "its beginning"} to ${until}.${remedy}`,
        ),
        ...skipped(ranges, wanted).map(
          ([first, last]) => `No evidence holds records ${first} to ${last} of ${writer}.`,
        ),
      ];
    }),
  ];
}

export function lossGaps(losses: readonly Loss[], wanted: Period): string[] {
  return losses
    .filter(
      ({ since, until, time }) =>
        (since ?? "") < wanted.until && [until, time].some((end) => end >= (wanted.since ?? "")),
    )
    .map(describeLoss);
}

/** The jumps that may have moved records into or out of a period. */
export function jumpsIn(jumps: readonly ClockJump[], period: TimeBounds): ClockJump[] {
  return jumps.filter(({ time, clock }) => isWithin(time, period) || isWithin(clock, period));
}

/** Records that a wrong clock dated outside the period must be in the evidence too. */
export function jumpGaps(jumps: readonly ClockJump[], coverages: readonly Coverage[], wanted: Period): string[] {
  const chains = coverages.flatMap((one) => one.chains);
  return jumpsIn(jumps, wanted).flatMap((jump) => {
    if (!isWithin(jump.clock, wanted)) return `${describeJump(jump)} Start the period at ${jump.clock}.`;
    const isHeld = chains.some(({ writer, last_seq }) => writer === jump.writer && last_seq >= jump.seq);
    return isHeld ? [] : `${describeJump(jump)} Export again without --until.`;
  });
}

function hasUnproved({ findings, chains }: Coverage, writer: string): boolean {
  return findings === true && chains.some((chain) => chain.writer === writer && unprovedUpTo(chain) !== undefined);
}

export function writersIn(coverages: readonly Coverage[]): string[] {
  return [...new Set(coverages.flatMap(({ chains }) => chains.map(({ writer }) => writer)))];
}

function byLog(coverages: readonly Coverage[]): Map<string, Coverage[]> {
  return new Map(coverages.map(({ log }) => [log, coverages.filter((one) => one.log === log)]));
}

/** One region's key cannot speak for a writer that the roster gives another key. */
function rangesOf(coverages: readonly Coverage[], writer: string, roster: readonly RosterEntry[]): CoveredRange[] {
  const keys = roster.filter((entry) => entry.writer === writer).map(({ public_key }) => public_key);
  return coverages.flatMap(({ public_key, period, chains, findings }) => {
    const chain = chains.find((one) => one.writer === writer);
    if (!chain || (keys.length > 0 && !keys.includes(public_key))) return [];
    if (findings && !chain.proof) return [];
    // What was pruned or is not proved is not held, whatever period was asked for.
    const start = chain.proof?.start ?? chain.pruned;
    const first = chain.proof ? (chain.proof.start?.seq ?? 0) + 1 : chain.first_seq;
    const afterStart = start ? isoTime(Date.parse(start.time) + 1) : null;
    const since = (afterStart ?? "") > (period.since ?? "") ? afterStart : period.since;
    return {
      // Before a first record there is nothing to hold.
      since: first === 1 ? null : since,
      until: period.until,
      first,
      last: chain.last_seq,
    };
  });
}

/** The records between two ranges whose periods meet. Periods that do not meet are reported as such. */
function skipped(ranges: readonly CoveredRange[], wanted: Period): [first: number, last: number][] {
  const holes: [number, number][] = [];
  let reached: CoveredRange | undefined;
  for (const range of ranges.toSorted((a, b) => a.first - b.first)) {
    const since = range.since ?? "";
    if (reached && range.first > reached.last + 1) {
      const meetsInPeriod = since <= reached.until && since <= wanted.until && reached.until >= (wanted.since ?? "");
      if (meetsInPeriod) holes.push([reached.last + 1, range.first - 1]);
    }
    const until = reached && reached.until > range.until ? reached.until : range.until;
    reached = { ...range, until, last: Math.max(range.last, reached?.last ?? 0) };
  }
  return holes;
}

function uncovered(held: readonly Period[], wanted: Period): Period[] {
  const gaps: Period[] = [];
  let reached = wanted.since;
  for (const { since, until } of held.toSorted((a, b) => (a.since ?? "").localeCompare(b.since ?? ""))) {
    if (since !== null && since >= wanted.until) break;
    if (since !== null && since > (reached ?? "")) gaps.push({ since: reached, until: since });
    if (until > (reached ?? "")) reached = until;
  }
  return (reached ?? "") < wanted.until ? [...gaps, { since: reached, until: wanted.until }] : gaps;
}

/** What the counts of a report or an attestation rest on. */
export interface EvidenceBasis {
  readonly period: Period;
  readonly writers: readonly string[];
  /** Some export holds only findings, so allowed reads that stayed in their country are not counted. */
  readonly findings_only: boolean;
  /** Why the counts may be too low. */
  readonly gaps: readonly string[];
  /** How many of the records no checkpoint from outside vouches for. The signer could have rewritten them. */
  readonly unvouched: number;
  readonly clock_jumps: readonly ClockJump[];
}
