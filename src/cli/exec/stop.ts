import { setTimeout as sleep } from "node:timers/promises";
import { orUndefined } from "../../core/errors.js";
import { processesUnder, readOrEmpty } from "../../engine/sandbox/usage.js";
import type { Child } from "./child.js";

const POLL_MS = 25;

/**
 * Sends SIGTERM to the command, and once that has ended, to the processes that it leaves behind, as a wrapper script
 * does. Resolves when they have ended too, or have been killed after `graceMs`.
 */
export async function stopChild({ signals, ended }: Child, graceMs: number): Promise<void> {
  const tree = new ProcessTree(await signals.pid());
  const deadline = new AbortController();
  const timer = setTimeout(() => {
    deadline.abort();
    tree.send("SIGKILL");
    signals.send("SIGKILL");
  }, graceMs);
  signals.send("SIGTERM");
  // Whoever started the command reports its failure.
  await ended.catch(() => undefined);
  tree.send("SIGTERM");
  while (!deadline.signal.aborted && tree.running().length > 0) await sleep(POLL_MS);
  clearTimeout(timer);
}

/** Kills the command, and the processes below it. */
export async function killChild({ signals }: Child): Promise<void> {
  new ProcessTree(await signals.pid()).send("SIGKILL");
  signals.send("SIGKILL");
}

/** A process and those below it, which stay known after their parent has ended. Only Linux shows them. */
class ProcessTree {
  /** The start time tells a process from a later one with its id. */
  #startTimes: Map<number, string>;

  constructor(root: number | undefined) {
    this.#startTimes = startTimesUnder(root === undefined ? [] : [root]);
  }

  running(): number[] {
    const known = [...this.#startTimes].filter(([pid, started]) => startTimeOf(pid) === started);
    this.#startTimes = startTimesUnder(known.map(([pid]) => pid));
    return [...this.#startTimes.keys()];
  }

  /** One that has just ended, or runs as another user, is passed over. */
  send(signal: NodeJS.Signals): void {
    for (const pid of this.running()) orUndefined(() => process.kill(pid, signal));
  }
}

function startTimesUnder(roots: readonly number[]): Map<number, string> {
  return new Map(
    processesUnder(roots).flatMap(({ pid }) => {
      const started = startTimeOf(pid);
      return started === undefined ? [] : [[pid, started]];
    }),
  );
}

/** Undefined once the process has ended, even if nobody has collected its status. */
function startTimeOf(pid: number): string | undefined {
  const stat = readOrEmpty(`/proc/${pid}/stat`);
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields[0] === "Z" ? undefined : fields[19];
}
