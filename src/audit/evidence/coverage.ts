import type { Checkpoint } from "../checkpoint.js";
import { isWithin } from "../filter.js";
import { isoTime } from "../times.js";
import type { Manifest } from "./manifest.js";
import type { RosterEntry } from "./roster.js";

export interface Period {
  /** Null means from the first record ever written. */
  readonly since: string | null;
  readonly until: string;
}

/** What one export, or the store itself, holds in full. */
export type Coverage = Pick<Manifest, "log" | "public_key" | "period" | "exported_at" | "chains">;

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
  const absent = roster.filter((entry) => rangesOf(coverages, entry.writer, [entry]).length === 0);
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
      return [
        ...uncovered(ranges, wanted).map(
          ({ since, until }) =>
            `No evidence of ${writer} covers the time from ${since ?? "its beginning"} to ${until}.`,
        ),
        ...skipped(ranges, wanted).map(
          ([first, last]) => `No evidence holds records ${first} to ${last} of ${writer}.`,
        ),
      ];
    }),
  ];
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
  return coverages.flatMap(({ public_key, period, chains }) => {
    const chain = chains.find((one) => one.writer === writer);
    if (!chain || (keys.length > 0 && !keys.includes(public_key))) return [];
    // What was pruned is not held, whatever period was asked for. Before a first record there is nothing to hold.
    const afterPruning = chain.pruned ? isoTime(Date.parse(chain.pruned.time) + 1) : null;
    const since = (afterPruning ?? "") > (period.since ?? "") ? afterPruning : period.since;
    return {
      since: chain.first_seq === 1 ? null : since,
      until: period.until,
      first: chain.first_seq,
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
