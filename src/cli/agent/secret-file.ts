import { mkdir, readFile, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { KeywardError, systemCause } from "../../core/errors.js";
import { cannotWrite } from "../files.js";

const OWNER_ONLY = 0o600;
const HINT = "Name a file in a directory that you may write to, and mount the directory and not the file.";

/** Replaces the file atomically, unless it is as it should be. Gives whether its content changed. */
export async function replaceFile(path: string, content: Buffer): Promise<boolean> {
  const directory = dirname(path);
  const prefix = `.${basename(path)}.keyward-`;
  const temporary = join(directory, `${prefix}${process.pid}`);
  try {
    await mkdir(directory, { recursive: true, mode: 0o700 });
    const stats = await stat(path).catch(() => undefined);
    if (stats && !stats.isFile()) throw cannotWrite(path, "it is not a regular file", HINT);
    // An agent that was killed may have left one.
    for (const name of await readdir(directory)) if (name.startsWith(prefix)) await rm(join(directory, name));
    const isSame = stats !== undefined && content.equals(await readFile(path).catch(() => Buffer.alloc(0)));
    if (isSame && (stats.mode & 0o777) === OWNER_ONLY) return false;
    await writeFile(temporary, content, { flag: "wx", mode: OWNER_ONLY, flush: true });
    await rename(temporary, path);
    return !isSame;
  } catch (error) {
    await rm(temporary).catch(() => undefined);
    throw error instanceof KeywardError ? error : cannotWrite(path, systemCause(error), HINT);
  }
}
