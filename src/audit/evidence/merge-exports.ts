import { SpillingMap } from "../../store/sqlite/spilling-map.js";
import type { Link } from "../chain.js";
import { isFinding } from "../finding.js";
import type { AuditRecord } from "../record.js";
import type { Coverage } from "./coverage.js";
import { unprovedUpTo } from "./proofs.js";

type Chain = Coverage["chains"][number];

/**
 * Joins exports that may overlap, in any order. A hash covers all earlier records, so exports
 * are consistent if each agrees with the hashes that the others give for their ends.
 */
export class ExportMerger {
  readonly #ends = new Map<string, Map<number, string>>();
  readonly #disputed = new Map<string, number>();
  /** The chains of the complete exports that have been read. */
  readonly #counted: Chain[] = [];
  readonly #chains: Chain[];
  /** The chains of findings exports, and the parts of them that are proved. */
  readonly #findings: Chain[];
  readonly #proved: Chain[];
  /** A findings export lacks most ends of other exports, so where it overlaps one, each record's hash is compared. */
  readonly #hashes = new SpillingMap<{ hash: string }>();

  constructor(coverages: readonly Coverage[]) {
    this.#chains = coverages.flatMap(({ chains }) => chains);
    this.#findings = coverages.flatMap(({ findings, chains }) => (findings ? chains : []));
    this.#proved = this.#findings.map((chain) => ({
      ...chain,
      first_seq: (unprovedUpTo(chain) ?? chain.first_seq - 1) + 1,
    }));
    for (const { writer, first_seq, previous, last_seq, last_hash, head } of this.#chains) {
      const ends = this.#ends.get(writer) ?? new Map<number, string>();
      this.#ends.set(writer, ends);
      for (const end of [{ seq: first_seq - 1, hash: previous }, { seq: last_seq, hash: last_hash }, head]) {
        this.#compare(writer, end);
        ends.set(end.seq, end.hash);
      }
    }
  }

  /** Call it once, after the last record. Gives the disagreements. */
  finish(): string[] {
    this.#hashes.clear();
    return [...this.#disputed].map(
      ([writer, seq]) => `Two exports disagree about ${writer}, at record ${seq} or before.`,
    );
  }

  /** False for a record that an export before this one held too. */
  isNew(record: AuditRecord): boolean {
    const { writer, seq } = record;
    this.#compare(writer, record);
    const holds = (one: Chain): boolean => one.writer === writer && seq >= one.first_seq && seq <= one.last_seq;
    const isProved = isFinding(record) && this.#proved.some(holds);
    if (!isProved && this.#counted.some(holds)) return false;
    if ((isProved ? this.#chains : this.#findings).filter(holds).length < 2) return true;
    const key = `${writer} ${seq}`;
    const earlier = this.#hashes.take(key);
    this.#hashes.put(key, earlier ?? { hash: record.hash });
    if (earlier && earlier.hash !== record.hash) this.#dispute(writer, seq);
    return earlier?.hash !== record.hash;
  }

  /** Call it once an export has been read to its end and found intact. */
  counted({ chains, findings }: Coverage): void {
    if (!findings) this.#counted.push(...chains);
  }

  #compare(writer: string, { seq, hash }: Link): void {
    if ((this.#ends.get(writer)?.get(seq) ?? hash) !== hash) this.#dispute(writer, seq);
  }

  #dispute(writer: string, seq: number): void {
    this.#disputed.set(writer, Math.min(seq, this.#disputed.get(writer) ?? seq));
  }
}
