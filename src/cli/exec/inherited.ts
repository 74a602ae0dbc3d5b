import { type Stats, constants, fstatSync, readdirSync } from "node:fs";
import { basename } from "node:path";
import { orUndefined } from "../../core/errors.js";
import type { Environment } from "../../core/settings.js";

/** What the caller gave to keyward's process and meant for the command. */
export interface Inherited {
  /** Those above standard error. */
  readonly descriptors: readonly number[];
  readonly ignoredSignals: readonly NodeJS.Signals[];
}

/** Call it before opening any file, which would look inherited too. */
export function inherited(env: Environment): Inherited {
  return { descriptors: inheritedDescriptors(), ignoredSignals: ignoredSignals(env) };
}

/**
 * Node resets ignored signals when it starts, so the shell line at the top of the `keyward` executable lists them first.
 * Under `nohup node keyward.cjs` that line does not run, and only the shell's `$_` shows it.
 */
function ignoredSignals(env: Environment): NodeJS.Signals[] {
  const listed = env.KEYWARD_IGNORED_SIGNALS ?? (basename(env._ ?? "") === "nohup" ? "HUP" : "");
  return (listed.match(/\b(HUP|INT|QUIT|TERM|USR1|USR2)\b/g) ?? []).map((name) => `SIG${name}` as NodeJS.Signals);
}

/** Node's own descriptors are its event loops, which have no file type, and after the first of them both ends of pipes. */
function inheritedDescriptors(): number[] {
  const open = new Map(
    readdirSync("/dev/fd")
      .map(Number)
      // The descriptor that listed the directory is closed again.
      .flatMap((fd) => orUndefined(() => [[fd, fstatSync(fd)] as const]) ?? []),
  );
  const untyped = [...open].filter(([, { mode }]) => (mode & constants.S_IFMT) === 0).map(([fd]) => fd);
  const pipeEnds = (stats: Stats): number[] =>
    [...open].filter(([, other]) => other.isFIFO() && other.ino === stats.ino).map(([fd]) => fd);
  const isNodes = (fd: number, stats: Stats): boolean => {
    const ends = pipeEnds(stats);
    return untyped.includes(fd) || (ends.length === 2 && Math.min(...ends) > Math.min(...untyped));
  };
  return [...open].filter(([fd, stats]) => fd > 2 && !isNodes(fd, stats)).map(([fd]) => fd);
}
