import { type Link, type SealedRecord, hashOf } from "../chain.js";
import { type Checkpoint, isGenuine } from "../checkpoint.js";
import type { AuditRecord } from "../record.js";
import type { EvidenceFaults } from "./faults.js";
import { FindingsCheck, type FindingsProof } from "./findings-check.js";

export interface Expectations {
  readonly writer: string;
  /** The record just before the first one to be checked, where that is known. */
  readonly start: Link | undefined;
  readonly checkpoints: readonly Checkpoint[];
  /** A filter has left records out, so only neighbours can be compared. */
  readonly sparse?: boolean;
  /** Of sparse records, says which findings must all be there. */
  readonly proof?: FindingsProof | undefined;
}

/** Follows one writer's records in order, in the store or in an export, and reports breaks in the chain. */
export class ChainCheck {
  readonly writer: string;
  readonly #sparse: boolean;
  readonly #faults: EvidenceFaults;
  /** Newest first, so that the next one due is at the end. */
  readonly #ahead: Checkpoint[];
  readonly #startFindings: (after: number) => FindingsCheck | undefined;
  #findings: FindingsCheck | undefined;
  #last: Link | undefined;
  #lastTime = "";
  #trustedThrough: number;
  count = 0;

  constructor({ writer, start, checkpoints, sparse = false, proof }: Expectations, faults: EvidenceFaults) {
    this.writer = writer;
    this.#sparse = sparse;
    this.#faults = faults;
    this.#ahead = checkpoints.filter((checkpoint) => checkpoint.writer === writer).sort((a, b) => b.seq - a.seq);
    const own = [...this.#ahead];
    this.#startFindings = (after) =>
      sparse && !proof
        ? undefined
        : new FindingsCheck(own, after, proof, (seq, what) => this.#findingsFault(seq, what));
    this.#findings = start && this.#startFindings(start.seq);
    this.#last = start;
    this.#trustedThrough = start?.seq ?? 0;
    if (start) this.#compareCheckpoints(start, undefined);
  }

  get last(): Link | undefined {
    return this.#last;
  }

  get lastTime(): string {
    return this.#lastTime;
  }

  /** The checkpoints of records later than any seen so far, newest first. */
  get ahead(): readonly Checkpoint[] {
    return this.#ahead;
  }

  check(record: AuditRecord, sealed: SealedRecord, line?: number): void {
    const last = this.#last;
    const { seq } = record;
    this.count++;
    if (hashOf(sealed.body) !== sealed.hash) {
      // Its own `seq` may be what was altered.
      this.altered({ seq: last && !this.#sparse ? last.seq + 1 : seq, hash: sealed.hash }, line);
      return;
    }
    if (last && seq <= last.seq) {
      this.fault(seq, `is repeated or out of order: it comes after record ${last.seq}`, line);
      return;
    }
    if (last && seq > last.seq + 1 && !this.#sparse) {
      this.fault(last.seq + 1, `is missing or out of order: record ${seq} is in its place`, line);
    } else if (last && seq === last.seq + 1 && record.previous !== last.hash) {
      const what = `is not the record that record ${seq} was chained to: one of them was replaced`;
      this.fault(Math.max(last.seq, 1), what, line);
    } else if (record.time < this.#lastTime) {
      this.fault(seq, "is dated before the record that it follows", line);
    }
    this.#last = { seq, hash: sealed.hash };
    this.#lastTime = record.time;
    this.#compareCheckpoints(this.#last, line);
    if (!last) this.#findings = this.#startFindings(seq - 1);
    this.#findings?.add(record);
  }

  /** Call it when all records up to `seq` have been seen. */
  finish(seq: number): void {
    this.#findings?.passed(seq);
  }

  /** Reports a record whose content was altered, and continues from the hash that it claims. */
  altered(link: Link, line?: number): void {
    this.fault(link.seq, "was altered: its content does not match its hash", line);
    this.#last = link;
  }

  cutShort(reached: number, expected: number, source: string): void {
    this.fault(reached + 1, `is missing: ${source} says that the chain reached record ${expected}`);
  }

  fault(seq: number, what: string, line?: number): void {
    this.#faults.add({ writer: this.writer, seq, line, message: `Record ${seq} of ${this.writer} ${what}.` });
  }

  /** A record that was already reported spoils the findings hash too, which is no second fault. */
  #findingsFault(seq: number, what: string): void {
    if (!this.#faults.list.some(({ writer }) => writer === this.writer)) this.fault(seq, what);
  }

  #compareCheckpoints({ seq, hash }: Link, line: number | undefined): void {
    for (let next = this.#ahead.at(-1); next && next.seq <= seq; next = this.#ahead.at(-1)) {
      this.#ahead.pop();
      if (next.seq < seq) continue;
      const what = `or one up to record ${seq} was rewritten: a checkpoint has another hash`;
      if (next.hash === hash) this.#trustedThrough = seq;
      else this.fault(Math.min(this.#trustedThrough + 1, seq), what, line);
    }
  }
}

/**
 * The `seq` of a writer's newest checkpoint, or null. It vouches for all before it, so only its signature
 * is checked: an older checkpoint either agrees with the chain or is reported for disagreeing.
 */
export function newestSigned(
  checkpoints: readonly Checkpoint[],
  writer: string,
  publicKey: string,
  faults: EvidenceFaults,
): number | null {
  let newest: Checkpoint | undefined;
  for (const checkpoint of checkpoints) {
    if (checkpoint.writer === writer && checkpoint.seq > (newest?.seq ?? 0)) newest = checkpoint;
  }
  if (!newest || isGenuine(newest, publicKey)) return newest?.seq ?? null;
  faults.add({
    writer,
    seq: newest.seq,
    message: `The checkpoint of record ${newest.seq} of ${writer} was not signed by ${publicKey}.`,
  });
  return null;
}

/** Records name a policy by its hash, so the chain protects it too. */
export function checkPolicy(digest: string, text: string, faults: EvidenceFaults): void {
  if (hashOf(text) !== digest) faults.add({ message: `The policy kept under the digest ${digest} was altered.` });
}

/** A marker says how long ago the pruned records end. A later date on one of them shows that it understates that. */
export function checkPruning(marker: Checkpoint, checkpoints: readonly Checkpoint[], faults: EvidenceFaults): void {
  const { writer } = marker;
  const later = checkpoints.find((one) => one.writer === writer && one.seq <= marker.seq && one.time > marker.time);
  if (!later) return;
  const message = `Record ${later.seq} of ${writer} is missing: a checkpoint dates it ${later.time}, after all that was said to be pruned.`;
  faults.add({ writer, seq: later.seq, message });
}
