import { LRUCache } from "lru-cache";
import type { Database } from "../store/database.js";
import { type AuditFilter, clientRegionsOf, compileFilter } from "./filter.js";
import { type AuditOutcome, type ReadRecord, isRead, outcomes } from "./record.js";
import { type ChainRange, piecesOf, rangesOf, recordsOf } from "./scan.js";
import { isoTime } from "./times.js";

const BLOCK_SIZE = 10_000;
const REMEMBERED_CELLS = 100_000;
const HOUR_MS = 3_600_000;
const STEPS_IN_HOURS = [1, 6, 24, 24 * 7, 24 * 30];
const MAX_STEPS = 100;

export type OutcomeCounts = Record<AuditOutcome, number>;

/** Reads of every outcome, counted by place and by time. */
export interface Activity {
  readonly totals: OutcomeCounts;
  /** A cell for each pair of regions that occurs. Null is an unknown region. A broker's read is also under the region that the peer claims. */
  readonly matrix: readonly { home_region: string | null; client_region: string | null; counts: OutcomeCounts }[];
  /** Equal steps from the first read to the last, with the empty ones. */
  readonly timeline: readonly { start: string; counts: OutcomeCounts }[];
  readonly step_ms: number;
}

interface Cell {
  readonly hour: number;
  readonly home_region: string | null;
  readonly client_region: string | null;
  readonly claimed_region: string | null | undefined;
  readonly outcome: AuditOutcome;
  count: number;
}

/** Counting allowed reads means reading every record. A full block never changes, so it is read once. */
export class ActivityCounter {
  readonly #blocks = new LRUCache<string, Cell[]>({
    maxSize: REMEMBERED_CELLS,
    sizeCalculation: (cells) => cells.length + 1,
  });

  constructor(private readonly database: Database) {}

  /** Rejects with the signal's reason once it aborts. What was counted until then is kept for the next time. */
  async count(filter: AuditFilter, signal?: AbortSignal): Promise<Activity> {
    const { since, until, ...selection } = filter;
    const cells: Cell[][] = [];
    for (const range of (await rangesOf(this.database, { since, until })).flatMap(cutAtFirstBlock)) {
      for await (const block of piecesOf(this.database, range, BLOCK_SIZE)) {
        signal?.throwIfAborted();
        const key = JSON.stringify([block, selection]);
        const counted = this.#blocks.get(key) ?? (await this.#read(block, selection));
        if (block.last - block.first + 1 === BLOCK_SIZE) this.#blocks.set(key, counted);
        cells.push(counted);
      }
    }
    const activity = summarise(cells.flat());
    // A read that is under two client regions may match the filter by only one of them.
    const passes = await compileFilter(this.database, { client_region: filter.client_region });
    const anyRead = { operation: "resolve", outcome: "allowed", name: "", client: "" } as const;
    return {
      ...activity,
      matrix: activity.matrix.filter(({ client_region }) => passes({ ...anyRead, client_region })),
    };
  }

  async #read(block: ChainRange, selection: AuditFilter): Promise<Cell[]> {
    const counts = new ActivityCounts();
    for await (const records of recordsOf(this.database, block, selection)) {
      for (const record of records) if (isRead(record)) counts.add(record);
    }
    return counts.cells();
  }
}

/** Counts the reads that it is handed. */
export class ActivityCounts {
  readonly #cells = new Map<string, Cell>();

  add(record: ReadRecord): void {
    const { time, home_region, client_region, outcome } = record;
    const [, claimed_region] = clientRegionsOf(record);
    const hour = Math.floor(Date.parse(time) / HOUR_MS);
    const key = [hour, home_region, client_region, claimed_region, outcome].join();
    const cell = this.#cells.get(key) ?? { hour, home_region, client_region, claimed_region, outcome, count: 0 };
    cell.count++;
    this.#cells.set(key, cell);
  }

  cells(): Cell[] {
    return [...this.#cells.values()];
  }

  activity(): Activity {
    return summarise(this.cells());
  }
}

/** Blocks start at the same records whatever the period, so that "the last 30 days" finds them again a minute later. */
function cutAtFirstBlock(range: ChainRange): ChainRange[] {
  const cut = Math.min(Math.ceil((range.first - 1) / BLOCK_SIZE) * BLOCK_SIZE, range.last);
  return [
    { ...range, last: cut },
    { ...range, first: cut + 1 },
  ];
}

function summarise(cells: Cell[]): Activity {
  cells.sort((a, b) => a.hour - b.hour);
  const [firstHour, lastHour] = [cells[0]?.hour ?? 0, cells.at(-1)?.hour ?? -1];
  const step = STEPS_IN_HOURS.find((hours) => (lastHour - firstHour) / hours < MAX_STEPS) ?? 24 * 365;
  const firstStep = Math.floor(firstHour / step);
  const timeline = Array.from({ length: Math.floor(lastHour / step) - firstStep + 1 }, (_, index) => ({
    start: isoTime((firstStep + index) * step * HOUR_MS),
    counts: noCounts(),
  }));
  const totals = noCounts();
  const matrix = new Map<string, Activity["matrix"][number]>();
  const countsOf = (home_region: string | null, client_region: string | null): OutcomeCounts => {
    const key = [home_region, client_region].join();
    const pair = matrix.get(key) ?? { home_region, client_region, counts: noCounts() };
    matrix.set(key, pair);
    return pair.counts;
  };
  for (const { hour, home_region, client_region, claimed_region, outcome, count } of cells) {
    const claimed = claimed_region === undefined ? undefined : countsOf(home_region, claimed_region);
    const slot = timeline[Math.floor(hour / step) - firstStep];
    for (const counts of [totals, countsOf(home_region, client_region), claimed, slot?.counts]) {
      if (counts) counts[outcome] += count;
    }
  }
  return { totals, matrix: [...matrix.values()], timeline, step_ms: step * HOUR_MS };
}

function noCounts(): OutcomeCounts {
  return Object.fromEntries(outcomes.map((outcome) => [outcome, 0])) as OutcomeCounts;
}
