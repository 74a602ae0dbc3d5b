// The library's own layouts of these requests need Kafka 3.0. These versions work from 2.1, which is Kafka 4's baseline.
import {
  type API,
  ProtocolError,
  Reader,
  type RecordsBatch,
  Writer,
  createAPI,
  readRecordsBatches,
  type saslAuthenticateV2,
} from "@platformatic/kafka";
import { readJavaSnappy } from "./snappy.js";

readJavaSnappy();

/** For each partition, the offset of the next message to read. */
export type Positions = Map<number, bigint>;

export interface BrokerAddress {
  readonly host: string;
  readonly port: number;
}

export interface FetchedPartition {
  readonly partition: number;
  readonly aborted: readonly { readonly producerId: bigint; readonly firstOffset: bigint }[];
  readonly batches: readonly RecordsBatch[];
}

const NOT_A_REPLICA = -1;
const READ_COMMITTED = 1;
const OLDEST = -2n;
const MAX_BYTES_PER_PARTITION = 2 ** 20;
const MAX_BYTES_PER_BROKER = 8 * 2 ** 20;
export const METADATA_KEY = 3;

/** The newest version that the broker has of each request. */
export const apiVersions = define(18, 0, Writer.create.bind(Writer), (r) => {
  checkError(r);
  return new Map(list(r, () => [r.readInt16(), r.skip(2).readInt16()] as const));
});

export const saslAuthenticate = define(
  36,
  0,
  (bytes: Buffer) => Writer.create().appendBytes(bytes, false),
  (r): saslAuthenticateV2.SaslAuthenticateResponse => {
    checkError(r);
    return {
      errorCode: 0,
      errorMessage: r.readNullableString(false),
      authBytes: r.readBytes(false),
      sessionLifetimeMs: 0n,
    };
  },
);

/** The leader of each partition. Only version 4 can tell the broker not to create the topic. */
export function metadata(version: 1 | 4): API<[topic: string], Map<number, BrokerAddress | undefined>> {
  const write = (topic: string): Writer => {
    const w = Writer.create().appendInt32(1).appendString(topic, false);
    return version === 4 ? w.appendBoolean(false) : w;
  };
  return define(METADATA_KEY, version, write, (r) => {
    if (version === 4) skipThrottle(r);
    const listed = list(r, () => ({ id: r.readInt32(), address: addressOf(r), rack: r.readNullableString(false) }));
    const brokers = new Map(listed.map(({ id, address }) => [id, address]));
    if (version === 4) r.readNullableString(false); // The cluster's id.
    r.skip(4); // The controller.
    const topics = list(r, () => {
      checkError(r);
      r.readString(false);
      // A partition's own error may be about a replica. One with no leader has the leader -1.
      return list(r.skip(1), () => {
        const leader = [r.skip(2).readInt32(), brokers.get(r.readInt32())] as const;
        r.skip(4 * r.readInt32()).skip(4 * r.readInt32()); // Its replicas, and those in sync.
        return leader;
      });
    });
    return new Map(topics.flat());
  });
}

export const findCoordinator = define(
  10,
  1,
  (group: string) => Writer.create().appendString(group, false).appendInt8(0),
  (r) => {
    checkError(skipThrottle(r));
    r.readNullableString(false);
    return addressOf(r.skip(4));
  },
);

/** A partition that the group has never committed has the offset -1. */
export const committedOffsets = define(
  9,
  3,
  (group: string, topic: string, partitions: number[]) =>
    appendTopic(Writer.create().appendString(group, false), topic, partitions, (w, partition) =>
      w.appendInt32(partition),
    ),
  (r): Positions => {
    const offsets = eachPartition(skipThrottle(r), (partition) => {
      const offset = r.readInt64();
      r.readNullableString(false);
      checkError(r);
      return [partition, offset] as const;
    });
    checkError(r);
    return new Map(offsets);
  },
);

export const oldestOffsets = define(
  2,
  2,
  (topic: string, partitions: number[]) =>
    appendTopic(
      Writer.create().appendInt32(NOT_A_REPLICA).appendInt8(READ_COMMITTED),
      topic,
      partitions,
      (w, partition) => w.appendInt32(partition).appendInt64(OLDEST),
    ),
  (r): Positions =>
    new Map(eachPartition(skipThrottle(r), (partition) => [partition, checkError(r).skip(8).readInt64()])),
);

/** Commits with no generation and no member id, which Kafka allows while the group has no members. */
export const commitOffsets = define(
  8,
  3,
  (group: string, topic: string, positions: Positions) => {
    const head = Writer.create().appendString(group, false).appendInt32(-1).appendString("", false).appendInt64(-1n);
    return appendTopic(head, topic, [...positions], (w, [partition, offset]) =>
      w.appendInt32(partition).appendInt64(offset).appendString("", false),
    );
  },
  (r) => eachPartition(skipThrottle(r), () => checkError(r)).length,
);

export const fetchBatches = define(
  1,
  10,
  (topic: string, positions: Positions, waitMs: number) => {
    const limits = Writer.create()
      .appendInt32(NOT_A_REPLICA)
      .appendInt32(waitMs)
      .appendInt32(1)
      .appendInt32(MAX_BYTES_PER_BROKER);
    const sessionless = limits.appendInt8(READ_COMMITTED).appendInt32(0).appendInt32(-1);
    return appendTopic(sessionless, topic, [...positions], (w, [partition, offset]) =>
      w
        .appendInt32(partition)
        .appendInt32(-1)
        .appendInt64(offset)
        .appendInt64(-1n)
        .appendInt32(MAX_BYTES_PER_PARTITION),
    ).appendInt32(0); // No topics to forget.
  },
  (r): FetchedPartition[] =>
    eachPartition(checkError(skipThrottle(r)).skip(4), (partition) => ({
      partition,
      // Before these come the high watermark, the last stable offset and the log's start.
      aborted: list(checkError(r).skip(24), () => ({ producerId: r.readInt64(), firstOffset: r.readInt64() })),
      batches: readRecordsBatches(Reader.from(r.readBytes(false))),
    })),
);

function define<Arguments extends unknown[], Reply>(
  key: number,
  version: number,
  write: (...given: Arguments) => Writer,
  read: (reader: Reader) => Reply,
): API<Arguments, Reply> {
  return createAPI(key, version, write as () => Writer, (_id, _key, _version, reader) => read(reader), false, false);
}

function appendTopic<T>(
  writer: Writer,
  topic: string,
  items: T[],
  append: (writer: Writer, item: T) => Writer,
): Writer {
  return writer.appendInt32(1).appendString(topic, false).appendArray(items, append, false, false);
}

function list<T>(reader: Reader, read: () => T): T[] {
  return reader.readArray(read, false, false);
}

function eachPartition<T>(reader: Reader, read: (partition: number) => T): T[] {
  return list(reader, () => {
    reader.readString(false);
    return list(reader, () => read(reader.readInt32()));
  }).flat();
}

function addressOf(reader: Reader): BrokerAddress {
  return { host: reader.readString(false), port: reader.readInt32() };
}

function skipThrottle(reader: Reader): Reader {
  return reader.skip(4);
}

function checkError(reader: Reader): Reader {
  const code = reader.readInt16();
  if (code !== 0) throw new ProtocolError(code);
  return reader;
}
