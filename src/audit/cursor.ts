import * as z from "zod";
import { KeywardError } from "../core/errors.js";
import { parseUntrusted } from "./chain.js";
import type { ChainRange } from "./scan.js";
import { isoTime } from "./times.js";

/** No writer has this name. */
const SINCE = "";
const LATEST_TIME = Date.UTC(10_000, 0);

const cursorSchema = z.array(z.tuple([z.string(), z.int().min(0).max(LATEST_TIME)]));

/**
 * How far a listing has come in each chain. Writers commit out of time order, so a time could not say that.
 * It keeps the listing's first `since`, because `5m` would mean a later time on resuming, and leave a gap.
 */
export class Cursor {
  readonly #seqs: Map<string, number>;
  readonly since: string | undefined;

  constructor(text: string | undefined, since: string | undefined) {
    this.#seqs = new Map(text === undefined ? [] : parse(text));
    const kept = this.#seqs.get(SINCE);
    this.#seqs.delete(SINCE);
    this.since = kept === undefined ? since : kept === 0 ? undefined : isoTime(kept);
  }

  /** The part of a range that is still to be listed. */
  remainderOf(range: ChainRange, newestFirst: boolean): ChainRange {
    const seq = this.#seqs.get(range.writer);
    if (seq === undefined) return range;
    return newestFirst
      ? { ...range, last: Math.min(range.last, seq - 1) }
      : { ...range, first: Math.max(range.first, seq + 1) };
  }

  moveTo(writer: string, seq: number): void {
    this.#seqs.set(writer, seq);
  }

  advanceTo(writer: string, seq: number): void {
    this.#seqs.set(writer, Math.max(seq, this.#seqs.get(writer) ?? 0));
  }

  /** Throws if going on, oldest first, would leave records out. */
  checkContinues(chains: readonly ChainRange[]): void {
    for (const [writer, seq] of this.#seqs) {
      const own = chains.filter((chain) => chain.writer === writer);
      if (own.length === 0) throw cannotResume(`is for ${writer}, which is not in this log`);
      const first = Math.min(...own.map((range) => range.first));
      const last = Math.max(...own.map((range) => range.last));
      if (seq > last) throw cannotResume(`is at record ${seq} of ${writer}, which now ends at ${last}`);
      if (seq + 1 < first)
        throw cannotResume(`is before records ${seq + 1} to ${first - 1} of ${writer}, which were pruned`);
    }
  }

  toString(): string {
    const since = this.since === undefined ? 0 : Math.max(0, Date.parse(this.since));
    return Buffer.from(JSON.stringify([[SINCE, since], ...this.#seqs])).toString("base64url");
  }
}

function parse(text: string): [string, number][] {
  const { data } = cursorSchema.safeParse(parseUntrusted(Buffer.from(text, "base64url").toString()));
  if (data) return data;
  throw new KeywardError("invalid_request", "`cursor` is not one that keyward gave out.", "Pass it on unchanged.");
}

function cannotResume(why: string): KeywardError {
  const hint = "Take what is missing from an export, and start again with `since` and no cursor.";
  return new KeywardError("conflict", `The cursor ${why}.`, hint);
}
