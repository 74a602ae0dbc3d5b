import { spawn } from "node:child_process";
import { Socket } from "node:net";
import type { Readable } from "node:stream";
import type { SandboxProcess } from "./types.js";

export const KILLED = 137;
const DRAIN_MS = 1_000;
const MAX_DRAINS = 5;

/**
 * Descriptor 3 leads to keyward. It carries the exit status, and when it closes, however keyward ended,
 * the watcher kills the process group. Output passes through real pipes because Node's are sockets,
 * on which `> /dev/stderr` fails. TERM is ignored before anything is forked: a quick command can end,
 * and the group be sent it, before a `cat` has started.
 */
const SUPERVISOR = `
trap '' TERM
forward() { PATH=/usr/bin:/bin; exec cat 3>&- 4>&-; }
(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
{ { (trap - TERM; "$@") 3>&- 4>&-; echo $? >&3; } 2>&1 >&4 | forward >&2; } 4>&1 | forward
`;

/** Starts a command in a process group of its own, which ends with the command. */
export function startChild(
  command: readonly string[],
  cwd: string,
  env: Readonly<Record<string, string>>,
): SandboxProcess {
  const supervisor = spawn("/bin/sh", ["-c", SUPERVISOR, "keyward", ...command], {
    cwd,
    env,
    detached: true,
    stdio: ["pipe", "pipe", "pipe", "pipe"],
  });
  const { stdin, stdout, stderr } = supervisor;
  const control = supervisor.stdio[3] as Readable;
  // A child may end without reading what it was sent. Its exit status reports any failure.
  for (const stream of [supervisor, stdin, stdout, stderr, control]) stream.on("error", () => undefined);

  let status = KILLED;
  let gone = false;
  let drainsLeft = MAX_DRAINS;
  let drain: NodeJS.Timeout | undefined;

  function signalGroup(signal: NodeJS.Signals): void {
    try {
      if (!gone && supervisor.pid !== undefined) process.kill(-supervisor.pid, signal);
    } catch {
      // The group has ended already.
    }
  }

  function kill(): void {
    signalGroup("SIGKILL");
    gone = true;
  }

  /** Waits for one more round of I/O after the timer, so that a busy keyward loses no output. */
  function killWhenQuiet(): void {
    const received = (): number => bytesRead(stdout) + bytesRead(stderr);
    const before = received();
    const check = (): void => (received() === before || gone ? kill() : killWhenQuiet());
    if (--drainsLeft < 0) kill();
    else drain = setTimeout(() => setImmediate(check), DRAIN_MS);
  }

  control.once("data", (line: Buffer) => {
    status = Number.parseInt(line.toString(), 10);
    // Background jobs go first, since they hold the pipes open. Each `cat` stays to pass on what is left.
    signalGroup("SIGTERM");
    killWhenQuiet();
  });

  const closed = [stdout, stderr].map((stream) => new Promise((resolve) => stream.once("close", resolve)));
  const exited = new Promise((resolve) => control.once("data", resolve).once("close", resolve));
  const ended = Promise.all([...closed, exited]).then(() => {
    clearTimeout(drain);
    kill();
    stdin.destroy();
    control.destroy();
    return status;
  });
  return { pid: supervisor.pid, stdin, stdout, stderr, exited, ended, kill };
}

function bytesRead(stream: Readable): number {
  return stream instanceof Socket ? stream.bytesRead : 0;
}
