import { SpillingMap } from "../../store/sqlite/spilling-map.js";
import { type ReadRecord, isRelease } from "../record.js";

/** One request's records: the asking server's first, and then its broker's. */
export type RequestRecords = readonly [ReadRecord, ...ReadRecord[]];

/** Whether a request that went to a broker left this record, at either end. */
export function isCrossingEnd({ operation, outcome, broker_region, home_region }: ReadRecord): boolean {
  if (operation === "broker_serve" || outcome === "brokered") return true;
  return broker_region !== undefined && (broker_region === home_region || !isRelease(outcome));
}

/** Joins the two ends of each crossing, however far apart they are read. */
export class CrossingPairs {
  readonly #waiting = new SpillingMap<ReadRecord>();

  /** Gives a request's records once no more of them can come. */
  add(record: ReadRecord): RequestRecords | undefined {
    // A request leaves a record for each home region that it reads from.
    const key = `${record.request_id} ${String(record.home_region)}`;
    const earlier = this.#waiting.take(key);
    if (earlier && earlier.operation !== record.operation) {
      return record.operation === "resolve" ? [record, earlier] : [earlier, record];
    }
    this.#waiting.put(key, record);
    // Two records on one side are two releases.
    return earlier && [earlier];
  }

  /** The records whose other end never came. */
  unpaired(): Iterable<ReadRecord> {
    return this.#waiting.drain();
  }
}
