import type { IncomingMessage } from "node:http";
import { KeywardError } from "../../core/errors.js";

/** Read from Node's request, since a web `Request` costs more than a cached resolve. */
export function readBody(incoming: IncomingMessage, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    if (Number(incoming.headers["content-length"]) > maxBytes) throw tooLarge(maxBytes);
    if (incoming.destroyed) throw cutShort();
    const chunks: Buffer[] = [];
    let size = 0;
    incoming.on("data", (chunk: Buffer) => {
      const fitted = size <= maxBytes;
      size += chunk.length;
      if (size <= maxBytes) chunks.push(chunk);
      else if (fitted) reject(tooLarge(maxBytes));
    });
    incoming.on("end", () => resolve(Buffer.concat(chunks)));
    incoming.on("error", () => reject(cutShort()));
  });
}

export function tooLarge(maxBytes: number): KeywardError {
  return new KeywardError(
    "too_large",
    `The body is larger than ${maxBytes} bytes.`,
    "Send less, or raise `limits.body_bytes`.",
  );
}

function cutShort(): KeywardError {
  return new KeywardError("invalid_request", "The connection closed before the body ended.", "Send it again.");
}
