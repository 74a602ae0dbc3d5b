import { type AuditFinding, findingKey, parseFinding } from "./finding.js";
import type { AuditRecord } from "./record.js";
import { isoTime } from "./times.js";

const MAX_GROUPS = 10_000;

export interface Group extends AuditFinding {
  readonly count: number;
  readonly first_seen: string;
  readonly last_seen: string;
}

export interface GroupCount {
  readonly count: number;
  readonly earliest: number;
  readonly latest: number;
}

/** Counts records by their finding, in bounded memory. */
export class Groups {
  readonly #tallies = new Map<string, GroupCount>();
  /** All records, whether or not their group found room. */
  total = 0;
  /** Records whose group found no room. */
  ungrouped = 0;

  add(key: string, tally: GroupCount): void {
    const { count, earliest, latest } = this.#tallies.get(key) ?? { ...tally, count: 0 };
    this.total += tally.count;
    if (count === 0 && this.#tallies.size >= MAX_GROUPS) {
      this.ungrouped += tally.count;
      return;
    }
    this.#tallies.set(key, {
      count: count + tally.count,
      earliest: Math.min(earliest, tally.earliest),
      latest: Math.max(latest, tally.latest),
    });
  }

  addRecord(record: AuditRecord): void {
    const time = Date.parse(record.time);
    this.add(findingKey(record), { count: 1, earliest: time, latest: time });
  }

  /** Largest first. */
  list(): Group[] {
    return [...this.#tallies]
      .sort(([, a], [, b]) => b.count - a.count || a.earliest - b.earliest)
      .map(([key, { count, earliest, latest }]) => ({
        ...parseFinding(key),
        count,
        first_seen: isoTime(earliest),
        last_seen: isoTime(latest),
      }));
  }
}
