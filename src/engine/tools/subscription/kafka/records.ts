import type { KafkaRecord } from "@platformatic/kafka";
import { toolError } from "../../errors.js";
import type { FetchedPartition } from "./requests.js";

const RECORD_FORMAT = 2;
/** Bits of a batch's attributes. */
const [LOG_APPEND_TIME, TRANSACTIONAL, CONTROL] = [0x08, 0x10, 0x20];

export interface PlacedRecord extends Pick<KafkaRecord, "key" | "value" | "headers"> {
  readonly partition: number;
  readonly offset: bigint;
  readonly timestamp: bigint;
}

/**
 * The committed records from `position` on, and where to fetch next. That is after the last batch and not after its
 * last record, since compaction removes records and keeps the batch's range of offsets.
 */
export function committedRecords(
  { partition, aborted, batches }: FetchedPartition,
  position: bigint,
): { records: PlacedRecord[]; next: bigint } {
  const records: PlacedRecord[] = [];
  const upcoming = aborted.toSorted((a, b) => Number(b.firstOffset - a.firstOffset));
  const abortedProducers = new Set<bigint | undefined>();
  let next = position;
  for (const batch of batches) {
    if (batch.magic !== RECORD_FORMAT) {
      throw toolError(
        "parse",
        "BAD_REPLY",
        "The topic has records in a format from before Kafka 0.11.",
        "Copy it to a new topic.",
      );
    }
    const end = batch.firstOffset + BigInt(batch.lastOffsetDelta) + 1n;
    if (end > next) next = end;
    while ((upcoming.at(-1)?.firstOffset ?? end) < end) abortedProducers.add(upcoming.pop()?.producerId);
    // A control batch ends its producer's transaction.
    if (batch.attributes & CONTROL) abortedProducers.delete(batch.producerId);
    if (batch.attributes & CONTROL || (batch.attributes & TRANSACTIONAL && abortedProducers.has(batch.producerId)))
      continue;
    for (const { key, value, headers, offsetDelta, timestampDelta } of batch.records) {
      const offset = batch.firstOffset + BigInt(offsetDelta);
      const timestamp = batch.attributes & LOG_APPEND_TIME ? batch.maxTimestamp : batch.firstTimestamp + timestampDelta;
      if (offset >= position) records.push({ partition, offset, timestamp, key, value, headers });
    }
  }
  return { records, next };
}
