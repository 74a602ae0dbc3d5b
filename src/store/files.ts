import { randomUUID } from "node:crypto";
import {
  chmodSync,
  closeSync,
  fsyncSync,
  linkSync,
  mkdirSync,
  openSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { KeywardError, systemCode, systemCause } from "../core/errors.js";

const OWNER_ONLY = 0o700;
const OTHERS = 0o077;

export function makePrivateDirectory(directory: string): void {
  try {
    mkdirSync(directory, { recursive: true, mode: OWNER_ONLY });
    const { mode, uid } = statSync(directory);
    // A mounted volume often belongs to root. The files inside are private in any case.
    if ((mode & OTHERS) !== 0 && uid === process.getuid?.()) chmodSync(directory, OWNER_ONLY);
  } catch (error) {
    throw unwritable(directory, error);
  }
}

/** The file appears whole and durable or not at all. One that exists is left alone, so processes may race. */
export function createPrivateFile(file: string, content: string): void {
  const draft = `${file}.${randomUUID()}.tmp`;
  try {
    writeFileSync(draft, content, { mode: 0o600, flush: content !== "" });
    linkSync(draft, file);
    syncDirectory(dirname(file));
  } catch (error) {
    if (systemCode(error) !== "EEXIST") throw unwritable(file, error);
  } finally {
    rmSync(draft, { force: true });
  }
}

function syncDirectory(directory: string): void {
  const descriptor = openSync(directory, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function unwritable(path: string, error: unknown): KeywardError {
  return new KeywardError(
    "store_unavailable",
    `${path} cannot be created (${systemCause(error)}).`,
    "Set `data` to a directory that this user may write to, on a disk with free space.",
  );
}
