import { once } from "node:events";
import { PassThrough } from "node:stream";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";
import { Reply } from "./reply.js";

export const JSON_LINES = "application/x-ndjson";

/** Proxies close a connection that stays silent. */
const KEEP_ALIVE_MS = 15_000;

/** `send` waits for a slow reader, and throws once `closed` is aborted. */
export type LineProducer = (send: (data: unknown) => Promise<void>, closed: AbortSignal) => Promise<void>;

/** Lines of `{data}`, and last `{end: true}` or an error, so that a reader can tell a whole reply from a cut one. */
export function jsonLines(produce: LineProducer): Reply {
  async function* chunks(stopped: AbortSignal): AsyncGenerator<Buffer> {
    const lines = new PassThrough();
    const left = new AbortController();
    const closed = AbortSignal.any([stopped, left.signal]);
    const send = async (data: unknown): Promise<void> => {
      closed.throwIfAborted();
      if (!lines.write(`${stringifyJson({ data })}\n`)) await once(lines, "drain", { signal: closed });
    };
    const keepAlive = setInterval(() => lines.write("\n"), KEEP_ALIVE_MS);
    void produce(send, closed)
      .then(() => closed.throwIfAborted())
      .then(
        () => ({ end: true }),
        (error: unknown) =>
          closed.aborted ? new KeywardError("overloaded", "The server is stopping.") : asKeywardError(error),
      )
      .then((last) => {
        clearInterval(keepAlive);
        lines.end(`${stringifyJson(last)}\n`);
      });
    try {
      yield* lines;
    } finally {
      left.abort();
    }
  }
  return new Reply(chunks, { type: JSON_LINES, headers: { "x-accel-buffering": "no" } });
}
