import { type ChildProcessByStdio, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { orUndefined } from "../../core/errors.js";

export const RELAYED_SIGNALS = [
  "SIGHUP",
  "SIGINT",
  "SIGQUIT",
  "SIGABRT",
  "SIGUSR1",
  "SIGUSR2",
  "SIGALRM",
  "SIGTERM",
  "SIGCONT",
  "SIGWINCH",
] as const;

/** As `trap` spells them. */
export function trapNames(signals: readonly NodeJS.Signals[]): string {
  return signals.map((signal) => signal.slice("SIG".length)).join(" ");
}

// Prints each signal that it gets, and an empty line for each line that it reads. A line holds the command's pid, or
// nothing once the command has ended. The input ends early only if keyward was killed, and then the command is too.
const OBSERVER = `
for name in ${trapNames(RELAYED_SIGNALS)}; do trap "interrupted=1; echo SIG$name" "$name"; done
while :; do
  if read -r line; then pid=$line; echo; elif [ -n "$interrupted" ]; then interrupted=; else break; fi
done
[ -z "$pid" ] || kill -s KILL "$pid"`;

/**
 * Passes a signal on to the command, unless the command has it already. Ctrl-C and `kill -- -PGID` reach the whole
 * process group. Node does not say where a signal came from, so a shell in the same group observes which ones it gets.
 */
export class SignalRelay {
  readonly #observer: ChildProcessByStdio<Writable, Readable, null>;
  readonly #lines: AsyncIterator<string, undefined>;
  /** Sent to the group, and not yet matched with one that keyward received. */
  #observed: string[] = [];
  #queue: Promise<unknown>;
  #pid: number | undefined;

  constructor() {
    this.#observer = spawn("/bin/sh", ["-c", OBSERVER], { env: {}, stdio: ["pipe", "pipe", "ignore"] });
    // Without the observer, every signal is passed on.
    this.#observer.on("error", () => undefined).stdin.on("error", () => undefined);
    this.#lines = createInterface(this.#observer.stdout)[Symbol.asyncIterator]();
    this.#queue = this.#synchronize();
  }

  /** Signals that arrive before the command has started wait for its pid. */
  attach(started: Promise<number | undefined>): void {
    this.#enqueue(async () => {
      this.#pid = await started;
      await this.#synchronize();
      this.#observed = [];
    });
  }

  /** For a signal that keyward received. */
  relay(signal: NodeJS.Signals): void {
    this.#enqueue(async () => {
      await this.#synchronize();
      const index = this.#observed.indexOf(signal);
      if (index !== -1) this.#observed.splice(index, 1);
      if (index === -1 || this.#commandLeftGroup()) this.#kill(signal);
    });
  }

  /** For a signal of keyward's own. */
  send(signal: NodeJS.Signals): void {
    this.#enqueue(() => this.#kill(signal));
  }

  /** Waits for the command to start. Undefined once it has ended. */
  pid(): Promise<number | undefined> {
    return this.#queue.then(() => this.#pid);
  }

  /** The command has ended, and its pid may be another process's from now on. */
  close(): void {
    this.#pid = undefined;
    this.#enqueue(() => {
      this.#pid = undefined;
      this.#observer.stdin.end("\n");
    });
  }

  #enqueue(work: () => unknown): void {
    this.#queue = this.#queue.then(work);
  }

  /** A shell runs its pending traps before its next command, so the answer follows every signal that it had by then. */
  async #synchronize(): Promise<void> {
    this.#observer.stdin.write(`${this.#pid ?? ""}\n`);
    for (let line; (line = (await this.#lines.next()).value);) this.#observed.push(line);
  }

  /** As `timeout` and `setsid` do. Only Linux shows it. */
  #commandLeftGroup(): boolean {
    const groupOf = (pid: number | undefined): string | undefined =>
      /.*\) \S+ \d+ (\d+)/s.exec(readFileSync(`/proc/${String(pid)}/stat`, "latin1"))?.[1];
    return orUndefined(() => groupOf(this.#pid) !== groupOf(process.pid)) ?? false;
  }

  #kill(signal: NodeJS.Signals): void {
    try {
      if (this.#pid !== undefined) process.kill(this.#pid, signal);
    } catch {
      // It has just ended, or runs as another user.
    }
  }
}
