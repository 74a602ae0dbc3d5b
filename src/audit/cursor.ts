import * as z from "zod";
import { KeywardError } from "../core/errors.js";
import type { Database } from "../store/database.js";
import { parseUntrusted } from "./chain.js";
import { hashAt } from "./checkpoint.js";
import { type ChainRange, rangesOf } from "./scan.js";
import { isoTime } from "./times.js";

/** No writer has this name. */
const SINCE = "";
const HASH_DIGITS = 12;
const LATEST_TIME = Date.UTC(10_000, 0);

const cursorSchema = z.array(z.tuple([z.string(), z.int().min(0).max(LATEST_TIME), z.string().optional()]));

/**
 * How far a listing has come in each chain. Writers commit out of time order, so a time could not say that.
 * It keeps the listing's first `since`, because `5m` would mean a later time on resuming, and leave a gap.
 */
export class Cursor {
  readonly #seqs = new Map<string, number>();
  /** The start of the hash at each position, which shows a chain that was restored and has grown again. */
  readonly #hashes = new Map<string, string | undefined>();
  readonly since: string | undefined;

  constructor(text: string | undefined, since: string | undefined) {
    for (const [writer, seq, hash] of text === undefined ? [] : parse(text)) this.moveTo({ writer, seq, hash });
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

  moveTo({ writer, seq, hash }: { writer: string; seq: number; hash: string | undefined }): void {
    this.#seqs.set(writer, seq);
    this.#hashes.set(writer, hash?.slice(0, HASH_DIGITS));
  }

  async advanceTo(database: Database, writer: string, seq: number): Promise<void> {
    if (seq > (this.#seqs.get(writer) ?? -1)) this.moveTo({ writer, seq, hash: await hashAt(database, writer, seq) });
  }

  /** Throws if going on, oldest first, would leave records out. */
  async checkContinues(database: Database): Promise<void> {
    const chains = await rangesOf(database, {});
    for (const [writer, seq] of this.#seqs) {
      const own = chains.filter((chain) => chain.writer === writer);
      if (own.length === 0) throw cannotResume(`is for ${writer}, which is not in this log`);
      const first = Math.min(...own.map((range) => range.first));
      const last = Math.max(...own.map((range) => range.last));
      if (seq > last) throw cannotResume(`is at record ${seq} of ${writer}, which now ends at ${last}`);
      if (seq + 1 < first)
        throw cannotResume(`is before records ${seq + 1} to ${first - 1} of ${writer}, which were pruned`);
      const [kept, stored] = [this.#hashes.get(writer), await hashAt(database, writer, seq)];
      if (kept !== undefined && stored?.startsWith(kept) === false)
        throw cannotResume(`is at record ${seq} of ${writer}, which is now another record, as after a restore`);
    }
  }

  toString(): string {
    const since = this.since === undefined ? 0 : Math.max(0, Date.parse(this.since));
    const positions = [...this.#seqs].map((position) => position.concat(this.#hashes.get(position[0]) ?? []));
    return Buffer.from(JSON.stringify([[SINCE, since], ...positions])).toString("base64url");
  }
}

function parse(text: string): z.infer<typeof cursorSchema> {
  const { data } = cursorSchema.safeParse(parseUntrusted(Buffer.from(text, "base64url").toString()));
  if (data) return data;
  throw new KeywardError("invalid_request", "`cursor` is not one that keyward gave out.", "Pass it on unchanged.");
}

function cannotResume(why: string): KeywardError {
  const hint = "Take what is missing from an export, and start again with `since` and no cursor.";
  return new KeywardError("conflict", `The cursor ${why}.`, hint);
}
