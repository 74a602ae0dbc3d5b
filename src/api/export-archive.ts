import { type ReadStream, createReadStream } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { writeExport } from "../audit/evidence/export-files.js";
import type { ExportRequest } from "../audit/evidence/export.js";
import type { AuditLog } from "../audit/index.js";
import { KeywardError } from "../core/errors.js";
import { makeTemporaryDirectory } from "../core/processes.js";
import { attachment } from "./server/attachment.js";
import { Reply } from "./server/reply.js";

export const ZIP = "application/zip";

/** Each takes its whole size in the temporary directory. */
const MAX_ARCHIVES = 2;
let archives = 0;

/** A signed export as one ZIP file. Its files are written side by side, so they go to disk before they are packed. */
export async function exportArchive(
  audit: AuditLog,
  request: ExportRequest,
  { socket }: IncomingMessage,
): Promise<Reply> {
  const { ZipFile } = await import("yazl");
  const directory = await makeTemporaryDirectory();
  const discard = async (): Promise<void> => {
    archives--;
    await rm(directory, { recursive: true, force: true });
  };
  try {
    if (++archives > MAX_ARCHIVES) {
      const hint = "Try again when one has ended, or use `keyward audit export`.";
      throw new KeywardError("overloaded", `The server is packing ${MAX_ARCHIVES} exports already.`, hint);
    }
    await writeExport(directory, (write) =>
      audit.evidence.exportTo(
        (file, text) =>
          socket.destroyed ? Promise.reject(new KeywardError("conflict", "The client has left.")) : write(file, text),
        request,
      ),
    );
  } catch (error) {
    await discard();
    throw error;
  }

  async function* chunks(): AsyncGenerator<Buffer> {
    const streams: ReadStream[] = [];
    try {
      const zip = new ZipFile();
      const output = zip.outputStream as Readable;
      for (const name of await readdir(directory)) {
        const stream = createReadStream(join(directory, name)).on("error", (error) => output.destroy(error));
        streams.push(stream);
        zip.addReadStream(stream, `evidence/${name}`);
      }
      zip.end();
      yield* output;
    } finally {
      for (const stream of streams) stream.destroy();
      await discard();
    }
  }
  return new Reply(chunks, { type: ZIP, headers: attachment("evidence", "zip") });
}
