import { compressionsAlgorithms } from "@platformatic/kafka";

/** Java producers write this, two version numbers, and then blocks that each start with their length. */
const JAVA_MAGIC = Buffer.from("\x82SNAPPY\0", "latin1");
const JAVA_HEADER_BYTES = 16;

const { snappy } = compressionsAlgorithms;
const decompressBlock = snappy.decompressSync.bind(snappy);

/** Extends the library's table of codecs, whose snappy reads only the single raw block that librdkafka writes. */
export function readJavaSnappy(): void {
  const decompressSync: typeof decompressBlock = (data) => {
    if (!Buffer.isBuffer(data) || !data.subarray(0, JAVA_MAGIC.length).equals(JAVA_MAGIC)) return decompressBlock(data);
    const blocks: Buffer[] = [];
    for (let at = JAVA_HEADER_BYTES; at < data.length;) {
      const end = at + 4 + data.readUInt32BE(at);
      blocks.push(decompressBlock(data.subarray(at + 4, end)));
      at = end;
    }
    return Buffer.concat(blocks);
  };
  Object.assign(snappy, { decompressSync });
}
