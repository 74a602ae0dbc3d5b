import { type Stats, constants } from "node:fs";
import { type FileHandle, lstat, open, readdir, realpath } from "node:fs/promises";
import { join } from "node:path";
import type { PathGlobs } from "../../core/path-globs.js";

/** Something that code left behind. */
export interface FoundFile {
  /** Relative to the top of the walk. */
  readonly name: string;
  readonly path: string;
  /** Of the entry itself, even if it is a link. Undefined if it cannot be read. */
  readonly stats: Stats | undefined;
  /** The globs that match it, by their places in the list. */
  readonly matched: readonly number[];
}

export interface WalkOptions {
  readonly globs: PathGlobs;
  /** Leaves out an entry and all that is under it. */
  skip(path: string, globs: PathGlobs): boolean;
}

/** All that is under a real path, by name, each directory before its contents. It follows no link. */
export async function* walk(directory: string, options: WalkOptions, prefix: string = ""): AsyncGenerator<FoundFile> {
  const names = await readdir(directory).catch(() => undefined);
  if (!names && prefix !== "")
    yield { name: prefix.slice(0, -1), path: directory, stats: undefined, matched: options.globs.matched };
  for (const name of names?.sort() ?? []) {
    const path = join(directory, name);
    const globs = options.globs.enter(name);
    if (options.skip(path, globs)) continue;
    const stats = await lstat(path).catch(() => undefined);
    yield { name: prefix + name, path, stats, matched: globs.matched };
    if (stats?.isDirectory()) yield* walk(path, { ...options, globs }, `${prefix}${name}/`);
  }
}

/** Undefined unless it is still the regular file that the walk saw, with no link on the way to it. */
export async function openFound({ path, stats }: FoundFile): Promise<FileHandle | undefined> {
  const handle = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK).catch(
    () => undefined,
  );
  const [opened, real] = await Promise.all([handle?.stat(), realpath(path).catch(() => undefined)]);
  if (opened?.isFile() && opened.ino === stats?.ino && opened.dev === stats.dev && real === path) return handle;
  await handle?.close();
  return undefined;
}
