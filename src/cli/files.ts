import { createReadStream } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { KeywardError, systemCause } from "../core/errors.js";
import { readAtMost } from "../core/streams.js";

const MAX_INPUT_MIB = 64;

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a directory",
  EACCES: "permission is denied",
};

/** The bytes of a file that the user named. `-` is standard input. */
export async function readBytes(file: string): Promise<Buffer> {
  const stream = file === "-" ? process.stdin : createReadStream(file);
  const bytes = await readAtMost(stream, MAX_INPUT_MIB * 2 ** 20).catch((error: unknown) => {
    const code = systemCause(error);
    throw new KeywardError("invalid_request", `Cannot read ${file}: ${CAUSES[code] ?? code}.`, "Check the path.");
  });
  if (bytes) return bytes;
  throw new KeywardError("too_large", `${nameOf(file)} is larger than ${MAX_INPUT_MIB} MiB.`);
}

/** Without its byte order mark. */
export async function readText(file: string): Promise<string> {
  const bytes = await readBytes(file);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new KeywardError("invalid_request", `${nameOf(file)} is not UTF-8 text.`, "Save it as UTF-8.");
  }
}

function nameOf(file: string): string {
  return file === "-" ? "Standard input" : file;
}

/** Creates the file's directory too. */
export async function writeText(file: string, text: string): Promise<void> {
  try {
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, text);
  } catch (error) {
    throw cannotWrite(file, systemCause(error));
  }
}

export function cannotWrite(
  file: string,
  cause: string,
  hint = "Name a directory that you may write to.",
): KeywardError {
  return new KeywardError("invalid_request", `Cannot write ${file} (${cause}).`, hint);
}
