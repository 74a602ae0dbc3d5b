import { execFile } from "node:child_process";
import { readFileSync, readdirSync, statfsSync } from "node:fs";
import { orUndefined } from "../../core/errors.js";

export interface ProcessUsage {
  readonly pid: number;
  readonly threads: number;
  /** Counts a page that forked processes share once for each of them. */
  readonly residentBytes: number;
  /** It is the first process of a sandbox's own process namespace. */
  readonly isInit: boolean;
}

/** These processes and all below them. There are none where the system has no /proc. */
export function processesUnder(roots: readonly number[]): ProcessUsage[] {
  const found: ProcessUsage[] = [];
  const pids = new Set(roots);
  for (const pid of pids) {
    const status = readOrEmpty(`/proc/${pid}/status`);
    if (status === "") continue;
    const threads = sumOf(status, ["Threads"]);
    const residentBytes = 1024 * sumOf(status, ["RssAnon", "RssShmem", "VmSwap"]);
    found.push({ pid, threads, residentBytes, isInit: /^NSpid:.*\d\s+1$/m.test(status) });
    for (const thread of threads > 1 ? threadsOf(pid) : [pid]) {
      for (const child of readOrEmpty(`/proc/${pid}/task/${thread}/children`).match(/\d+/g) ?? [])
        pids.add(Number(child));
    }
  }
  return found;
}

/** Counts each shared page once in all. It is slower, since the kernel walks the process's pages. */
export function proportionalBytes({ pid, residentBytes }: ProcessUsage): number {
  const rollup = readOrEmpty(`/proc/${pid}/smaps_rollup`);
  return rollup.includes("Pss_Anon") ? 1024 * sumOf(rollup, ["Pss_Anon", "Pss_Shmem", "SwapPss"]) : residentBytes;
}

/** Files in a sandbox's `/` and `/dev/shm` are held in memory. */
export function memoryFileBytes({ pid }: ProcessUsage): number {
  const TMPFS = 0x01021994;
  try {
    // Until bubblewrap has changed its root, these are the machine's own.
    if (!/^\S+ \S+ \S+ \/newroot \/ /.test(readOrEmpty(`/proc/${pid}/mountinfo`))) return 0;
    const systems = ["/", "/dev"].map((path) => statfsSync(`/proc/${pid}/root${path}`));
    return systems.reduce(
      (sum, { type, blocks, bfree, bsize }) => sum + (type === TMPFS ? (blocks - bfree) * bsize : 0),
      0,
    );
  } catch {
    return 0;
  }
}

export function freeBytes(directory: string): number {
  const stats = orUndefined(() => statfsSync(directory));
  return stats ? stats.bfree * stats.bsize : 0;
}

/** `du` copes with paths of any length, and still prints totals when it cannot read a part. */
export function diskBytes(directories: readonly string[]): Promise<number> {
  return new Promise((resolve) => {
    execFile("/bin/sh", ["-c", 'exec du -sk "$@" 2>/dev/null', "du", ...directories], { env: {} }, (_, stdout) => {
      resolve([...stdout.matchAll(/^\d+/gm)].reduce((sum, [size]) => sum + 1024 * Number(size), 0));
    });
  });
}

/** What the kernel shows of a process or a cgroup can be gone at any moment. */
export function readOrEmpty(file: string): string {
  return orUndefined(() => readFileSync(file, "latin1")) ?? "";
}

function threadsOf(pid: number): string[] {
  return orUndefined(() => readdirSync(`/proc/${pid}/task`)) ?? [];
}

function sumOf(text: string, fields: readonly string[]): number {
  return fields.reduce((sum, field) => sum + Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(text)?.[1] ?? 0), 0);
}
