import { hash } from "node:crypto";
import { type AuditFinding, findingKey, parseFinding } from "./finding.js";
import type { AuditDraft, AuditRecord } from "./record.js";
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

/** Names a group in a filter. Globs cannot: a name may hold `*`, or have been clipped. */
export function groupId(member: AuditFinding | AuditDraft): string {
  const { outcome, operation, code, name, client, home_region, server_region, client_region, rules } =
    "request_id" in member ? parseFinding(findingKey(member)) : member;
  const key = [outcome, operation, code, name, client, home_region, server_region, client_region, rules];
  return hash("sha256", JSON.stringify(key)).slice(0, 16);
}

/** Counts records by their finding, in bounded memory. */
export class Groups {
  readonly #counts = new Map<string, GroupCount>();
  /** All records, whether or not their group found room. */
  total = 0;
  /** Records whose group found no room. */
  ungrouped = 0;

  add(key: string, added: GroupCount): void {
    const { count, earliest, latest } = this.#counts.get(key) ?? { ...added, count: 0 };
    this.total += added.count;
    if (count === 0 && this.#counts.size >= MAX_GROUPS) {
      this.ungrouped += added.count;
      return;
    }
    this.#counts.set(key, {
      count: count + added.count,
      earliest: Math.min(earliest, added.earliest),
      latest: Math.max(latest, added.latest),
    });
  }

  addRecord(record: AuditRecord): void {
    const time = Date.parse(record.time);
    this.add(findingKey(record), { count: 1, earliest: time, latest: time });
  }

  /** Largest first. */
  list(): Group[] {
    return [...this.#counts]
      .sort(([, a], [, b]) => b.count - a.count || a.earliest - b.earliest)
      .map(([key, { count, earliest, latest }]) => ({
        ...parseFinding(key),
        count,
        first_seen: isoTime(earliest),
        last_seen: isoTime(latest),
      }));
  }
}
