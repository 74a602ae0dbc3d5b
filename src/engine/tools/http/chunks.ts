import { type Readable, pipeline } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { KeywardError } from "../../../core/errors.js";
import { ToolError, connectionError, toolError } from "../errors.js";

interface StreamedResponse {
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Readable;
}

/** A response's body as it arrives, decompressed. `spend` is told the size of each part as it was sent. */
export async function* chunksOf(
  response: StreamedResponse,
  spend?: (bytes: number) => void,
): AsyncGenerator<Buffer, void> {
  const encoding = response.headers["content-encoding"]?.toLowerCase() ?? "";
  let size = 0;
  async function* sent(): AsyncGenerator<Buffer, void> {
    try {
      for await (const chunk of response.body as AsyncIterable<Buffer>) {
        size += chunk.length;
        spend?.(chunk.length);
        yield chunk;
      }
    } catch (error) {
      throw connectionError(error, response.url.origin);
    }
  }

  if (!["gzip", "deflate", "br"].includes(encoding)) return yield* sent();
  try {
    yield* pipeline(sent, encoding === "br" ? createBrotliDecompress() : createUnzip(), () => undefined);
  } catch (error) {
    if (error instanceof ToolError || error instanceof KeywardError) throw error;
    // The answer to a HEAD names an encoding and has no body.
    if (size === 0) return;
    throw toolError("parse", "BAD_ENCODING", `The response is not valid ${encoding}.`, "Remove `Accept-Encoding`.");
  }
}
