import { type FileHandle, mkdir, open, rm } from "node:fs/promises";
import { join } from "node:path";
import { KeywardError, systemCode } from "../../core/errors.js";
import { MANIFEST, POLICIES, RECORDS, RECORDS_CSV } from "./manifest.js";

/** Appends to one of an export's files. */
export type ExportWriter = (file: string, text: string) => Promise<void>;

/** Makes the files of one export. None is overwritten, and an export that fails leaves none behind. */
export async function writeExport<T>(directory: string, fill: (write: ExportWriter) => Promise<T>): Promise<T> {
  const files = new Map<string, FileHandle>();
  try {
    await mkdir(directory, { recursive: true });
    for (const name of [MANIFEST, RECORDS, RECORDS_CSV, POLICIES])
      files.set(name, await open(join(directory, name), "ax"));
    const result = await fill(async (file, text) => {
      const handle = files.get(file);
      if (!handle) throw new KeywardError("invalid_value", "The export has an unknown file.", "Use a newer keyward.");
      await handle.appendFile(text);
    });
    // Records may be pruned once they are exported, so the files must outlast a power cut.
    for (const handle of files.values()) await handle.sync().then(() => handle.close());
    return result;
  } catch (error) {
    for (const [name, handle] of files) await handle.close().then(() => rm(join(directory, name)));
    const code = error instanceof KeywardError ? undefined : systemCode(error);
    if (code === undefined) throw error;
    const cause = code === "EEXIST" ? "it holds an export already, or is a file" : code;
    const message = `The export cannot be written to ${directory}: ${cause}.`;
    throw new KeywardError("invalid_request", message, "Name a new directory on a disk with free space.");
  }
}
