import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import { KeywardError } from "../../core/errors.js";
import { parseJson, parseVerbatim } from "../../core/json.js";

const MAX_UNAUTHENTICATED_BYTES = 64 * 1024;

/** The raw body. It is read from Node's request, because a web `Request` has no limit on its size. */
export function readBody(incoming: IncomingMessage, maxBytes: number): Promise<Buffer> {
  return readAtMost(incoming, maxBytes, "Send less, or raise `limits.body_bytes`.");
}

/** For a body that holds the proof of who sent it, and so must be read first. */
export function readUnauthenticatedBody(incoming: IncomingMessage): Promise<Buffer> {
  return readAtMost(incoming, MAX_UNAUTHENTICATED_BYTES, "Send less. This route's limit is fixed.");
}

function readAtMost(incoming: IncomingMessage, maxBytes: number, hint: string): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    if (Number(incoming.headers["content-length"]) > maxBytes) throw tooLarge(maxBytes, hint);
    if (incoming.destroyed) throw cutShort();
    if (incoming.complete && incoming.readableLength <= maxBytes) {
      resolve((incoming.read() as Buffer | null) ?? Buffer.alloc(0));
      return;
    }
    const chunks: Buffer[] = [];
    let size = 0;
    incoming.on("data", (chunk: Buffer) => {
      const fitted = size <= maxBytes;
      size += chunk.length;
      if (size <= maxBytes) chunks.push(chunk);
      else if (fitted) reject(tooLarge(maxBytes, hint));
    });
    incoming.on("end", () => resolve(Buffer.concat(chunks)));
    incoming.on("error", () => reject(cutShort()));
  });
}

/** An empty body is an empty object. With `verbatim`, numbers keep their spelling. */
export function parseBody(bytes: Buffer, verbatim = false): unknown {
  if (!isUtf8(bytes)) {
    throw new KeywardError("invalid_request", "The body is not UTF-8 text.", "Send uncompressed JSON in UTF-8.");
  }
  const text = bytes.toString().replace(/^\uFEFF/, "");
  if (text === "") return {};
  const value = verbatim ? parseVerbatim(text) : parseJson(text);
  if (value === undefined) throw new KeywardError("invalid_request", "The body is not JSON.", "Send a JSON object.");
  return value;
}

function tooLarge(maxBytes: number, hint: string): KeywardError {
  return new KeywardError("too_large", `The body is larger than ${maxBytes} bytes.`, hint);
}

function cutShort(): KeywardError {
  return new KeywardError("invalid_request", "The connection closed before the body ended.", "Send it again.");
}
