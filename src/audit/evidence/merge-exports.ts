import type { Link } from "../chain.js";
import type { AuditRecord } from "../record.js";
import type { Coverage } from "./coverage.js";

type Chain = Coverage["chains"][number];

/**
 * Joins exports that may overlap, in any order. A hash covers all earlier records, so exports
 * are consistent if each agrees with the hashes that the others give for their ends.
 */
export class ExportMerger {
  readonly #ends = new Map<string, Map<number, string>>();
  readonly #disputed = new Map<string, number>();
  readonly #counted: Chain[] = [];

  constructor(coverages: readonly Coverage[]) {
    for (const { writer, first_seq, previous, last_seq, last_hash, head } of coverages.flatMap(
      ({ chains }) => chains,
    )) {
      const ends = this.#ends.get(writer) ?? new Map<number, string>();
      this.#ends.set(writer, ends);
      for (const end of [{ seq: first_seq - 1, hash: previous }, { seq: last_seq, hash: last_hash }, head]) {
        this.#compare(writer, end);
        ends.set(end.seq, end.hash);
      }
    }
  }

  get gaps(): string[] {
    return [...this.#disputed].map(
      ([writer, seq]) => `Two exports disagree about ${writer}, at record ${seq} or before.`,
    );
  }

  /** False for a record that an export before this one held too. */
  isNew(record: AuditRecord): boolean {
    const { writer, seq } = record;
    this.#compare(writer, record);
    return !this.#counted.some((one) => one.writer === writer && seq >= one.first_seq && seq <= one.last_seq);
  }

  /** Call it once an export has been read to its end and found intact. */
  counted({ chains }: Coverage): void {
    this.#counted.push(...chains);
  }

  #compare(writer: string, { seq, hash }: Link): void {
    if ((this.#ends.get(writer)?.get(seq) ?? hash) === hash) return;
    this.#disputed.set(writer, Math.min(seq, this.#disputed.get(writer) ?? seq));
  }
}
