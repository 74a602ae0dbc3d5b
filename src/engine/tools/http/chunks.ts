import { type Readable, type Transform, pipeline } from "node:stream";
import zlib from "node:zlib";
import { KeywardError } from "../../../core/errors.js";
import { ToolError, connectionError, toolError } from "../errors.js";

interface StreamedResponse {
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Readable;
}

type Chunks = AsyncGenerator<Buffer, void>;

const MOST_ENCODINGS = 5;
const { createZstdDecompress } = zlib as { createZstdDecompress?: () => Transform };

/** By `Content-Encoding`. Each is given the first byte, since many servers send `deflate` without zlib's header. */
const DECOMPRESSORS = new Map<string, (first: number) => Transform | undefined>([
  ["gzip", () => zlib.createUnzip()],
  ["x-gzip", () => zlib.createUnzip()],
  ["deflate", (first) => ((first & 0x0f) === 8 || first === 0x1f ? zlib.createUnzip() : zlib.createInflateRaw())],
  ["br", () => zlib.createBrotliDecompress()],
  ["zstd", () => createZstdDecompress?.()],
]);

/** A response's body as it arrives, decompressed. `spend` is told the size of each part as it was sent. */
export function chunksOf(response: StreamedResponse, spend?: (bytes: number) => void): Chunks {
  const encodings = (response.headers["content-encoding"] ?? "").toLowerCase().split(/\s*,\s*/);
  if (encodings.length > MOST_ENCODINGS) throw badEncoding(`compressed at most ${MOST_ENCODINGS} times`);
  return encodings.filter((name) => DECOMPRESSORS.has(name)).reduceRight(decompressed, received(response, spend));
}

async function* received({ body, url }: StreamedResponse, spend: ((bytes: number) => void) | undefined): Chunks {
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      spend?.(chunk.length);
      if (chunk.length > 0) yield chunk;
    }
  } catch (error) {
    throw connectionError(error, url.origin);
  }
}

async function* decompressed(chunks: Chunks, encoding: string): Chunks {
  const { value: first } = await chunks.next();
  // The answer to a HEAD names an encoding and has no body.
  if (!first) return;
  const decompressor = DECOMPRESSORS.get(encoding)?.(first.readUInt8());
  if (!decompressor) throw badEncoding("in an encoding that this version of Node can read");
  async function* all(start: Buffer): Chunks {
    yield start;
    yield* chunks;
  }
  try {
    yield* pipeline(all(first), decompressor, () => undefined);
  } catch (error) {
    throw error instanceof ToolError || error instanceof KeywardError ? error : badEncoding(`valid ${encoding}`);
  }
}

function badEncoding(expected: string): ToolError {
  return toolError("parse", "BAD_ENCODING", `The response is not ${expected}.`, "Remove `Accept-Encoding`.");
}
