import type { IncomingMessage, ServerResponse } from "node:http";
import type { Transform } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { RelayError } from "../placeholders.js";
import type { ReplyCleaner } from "./reply-cleaner.js";
import type { Header } from "./substitute.js";

/** A body up to this size is cleaned whole, so that its new length can be announced. */
const MAX_BUFFERED_BYTES = 2 ** 20;

const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

/** Some servers put a character set there, or a word for no compression. */
const NOT_COMPRESSED = /^(?:|identity|none|binary|utf-?8)$/;

export function headersOf({ rawHeaders }: IncomingMessage): Header[] {
  return rawHeaders.flatMap((name, at): Header[] => (at % 2 === 0 ? [[name, rawHeaders[at + 1] ?? ""]] : []));
}

export function without(headers: readonly Header[], ...names: string[]): Header[] {
  return headers.filter(([name]) => !names.includes(name.toLowerCase()));
}

/**
 * Passes a reply on to code, with the values that were sent taken out. A compressed body is decompressed
 * to be searched, unless `keepEncoding` says that its bytes are the data, as a stored object's are.
 */
export async function passReply(
  reply: IncomingMessage,
  response: ServerResponse,
  cleaner: ReplyCleaner,
  keepEncoding: boolean,
): Promise<void> {
  const { statusCode = 502, statusMessage = "" } = reply;
  // Node frames the body itself, in the way that the client's version of HTTP allows.
  const headers = without(headersOf(reply), "transfer-encoding", "trailer").map(([name, value]): Header => [
    cleaner.clean(name),
    name.toLowerCase() === "content-length" ? value : cleaner.clean(value),
  ]);
  const writeHead = (final: readonly Header[]): ServerResponse =>
    response.writeHead(statusCode, cleaner.clean(statusMessage), final.flat());
  const length = Number(reply.headers["content-length"]);
  const encoding = reply.headers["content-encoding"]?.toLowerCase() ?? "";
  const hasBody = response.req.method !== "HEAD" && statusCode !== 204 && statusCode !== 304 && length !== 0;

  if (cleaner.isEmpty || !hasBody) return pipeline(reply, writeHead(headers));
  if (!/^(?:chunked|identity)$/i.test(reply.headers["transfer-encoding"] ?? "identity")) throw unsearchable();
  if (!NOT_COMPRESSED.test(encoding) && !keepEncoding) {
    const decoder = DECODERS.get(encoding);
    if (!decoder) throw unsearchable();
    return pipeline(
      reply,
      decoder(),
      cleaner.stream(),
      writeHead(without(headers, "content-length", "content-encoding")),
    );
  }
  if (length <= MAX_BUFFERED_BYTES) {
    const body = Buffer.from(cleaner.clean((await buffer(reply)).toString("latin1")), "latin1");
    return void writeHead([...without(headers, "content-length"), ["Content-Length", String(body.length)]]).end(body);
  }
  writeHead(headers).flushHeaders();
  return pipeline(reply, (Number.isNaN(length) ? cleaner : cleaner.keepingLength()).stream(), response);
}

function unsearchable(): RelayError {
  return new RelayError("The reply is in an encoding that keyward cannot search for the credential.");
}
