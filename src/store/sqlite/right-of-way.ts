// SQLite has no queue for its write lock, so an engine that commits step after step could keep the resolver's records
// waiting. The main thread says when it is locked out, and this process's other threads then let it go first.
import { getEnvironmentData, isMainThread, setEnvironmentData } from "node:worker_threads";

const KEY = "keyward: the main thread is locked out";
/** The main thread may be busy, or be waiting for another process. */
const LONGEST_WAIT_MS = 10;

const lockedOut = (getEnvironmentData(KEY) as Int32Array | undefined) ?? new Int32Array(new SharedArrayBuffer(4));
setEnvironmentData(KEY, lockedOut);

export function noteLockedOut(isLockedOut: boolean): void {
  if (!isMainThread) return;
  Atomics.store(lockedOut, 0, Number(isLockedOut));
  if (!isLockedOut) Atomics.notify(lockedOut, 0);
}

export function giveWay(): void {
  if (!isMainThread) Atomics.wait(lockedOut, 0, 1, LONGEST_WAIT_MS);
}
