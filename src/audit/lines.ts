import { createReadStream } from "node:fs";
import { KeywardError, systemCode } from "../core/errors.js";
import { MAX_RECORD_LENGTH } from "./chain.js";

const MAX_LINE_LENGTH = 2 * MAX_RECORD_LENGTH;

/** A text file's lines, some at a time, without what a trip through an editor adds: a BOM and CRs. */
export async function* readLines(file: string): AsyncGenerator<string[]> {
  let rest: string | undefined;
  try {
    for await (const chunk of createReadStream(file, "utf8") as AsyncIterable<string>) {
      const lines = (rest === undefined ? chunk.replace(/^\uFEFF/, "") : rest + chunk).split("\n");
      rest = lines.pop() ?? "";
      // Only the first and the last can be longer than a chunk.
      if (Math.max(rest.length, lines[0]?.length ?? 0) > MAX_LINE_LENGTH)
        throw new KeywardError("too_large", `${file} has a line longer than 2 MiB.`);
      yield lines.map(withoutReturn);
    }
  } catch (error) {
    throw error instanceof KeywardError ? error : unreadable(file, error);
  }
  if (rest) yield [withoutReturn(rest)];
}

export function unreadable(file: string, error: unknown): KeywardError {
  const code = systemCode(error);
  const cause = code === "ENOENT" ? "does not exist" : `cannot be read (${code ?? "unknown cause"})`;
  return new KeywardError("not_found", `${file} ${cause}.`, "Check the path and its permissions.");
}

function withoutReturn(line: string): string {
  return line.endsWith("\r") ? line.slice(0, -1) : line;
}
