import { createHash } from "node:crypto";
import { existsSync, readlinkSync } from "node:fs";
import { lstat, mkdtemp, readdir, rm } from "node:fs/promises";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { systemCode } from "./errors.js";

const PID_NAMESPACE = "/proc/self/ns/pid";

/** Equal for processes that can see one another's ids. Containers can share a host name and still not do so. */
export function processHost(): string {
  return `${hostname()} ${existsSync(PID_NAMESPACE) ? readlinkSync(PID_NAMESPACE) : ""}`;
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) !== "ESRCH";
  }
}

/** A private directory that the caller removes. Its name says whose it is, in case that process is killed first. */
export function makeTemporaryDirectory(): Promise<string> {
  return mkdtemp(join(tmpdir(), `${temporaryPrefix()}${process.pid}-`));
}

/** Removes the temporary directories of processes that have died. */
export async function removeDeadTemporaries(): Promise<void> {
  const prefix = temporaryPrefix();
  for (const name of await readdir(tmpdir()).catch(() => [])) {
    const pid = name.startsWith(prefix) ? parseInt(name.slice(prefix.length), 10) : NaN;
    if (pid > 0 && !isAlive(pid)) await removeIfOwn(join(tmpdir(), name)).catch(() => undefined);
  }
}

/** Anyone can make a directory of that name, and swap a link into it while it is being removed. */
async function removeIfOwn(path: string): Promise<void> {
  const found = await lstat(path);
  if (found.isDirectory() && found.uid === process.getuid?.()) await rm(path, { recursive: true, force: true });
}

/** Short, since a socket's path may have about 100 bytes. */
function temporaryPrefix(): string {
  const owner = createHash("sha256").update(`${processHost()} ${process.getuid?.()}`);
  return `keyward-${owner.digest("hex").slice(0, 8)}-`;
}
