import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fstatSync } from "node:fs";
import { constants } from "node:os";
import { KeywardError, systemCause } from "../../core/errors.js";
import type { Secret } from "../../core/secret.js";
import type { Inherited } from "./inherited.js";
import { MaskedOutput } from "./masked-output.js";
import { RELAYED_SIGNALS, SignalRelay, trapNames } from "./signal-relay.js";

/** A shell reports a signal as this plus its number. */
export const SIGNALLED = 128;

/** Linux's limit on `NAME=value` with its final NUL. */
const MAX_VARIABLE_BYTES = 128 * 1024;
const SHELL_NAME = /^[A-Za-z_]\w*$/;

export type CommandVariables = Readonly<Record<string, string>>;

export interface ChildOptions extends Inherited {
  readonly words: readonly string[];
  readonly env: CommandVariables;
  readonly secrets: readonly Secret[];
}

export interface Child {
  readonly signals: Pick<SignalRelay, "relay" | "send" | "pid">;
  /** The exit status as a shell reports it, once the command's output has gone out. */
  readonly ended: Promise<number>;
}

/**
 * A shell starts the command and waits for it. Node cannot do that itself: it resets ignored signals in a child,
 * and reports death by a real-time signal as success.
 */
export function startChild(options: ChildOptions): Child {
  const stdout = new MaskedOutput(process.stdout, options.secrets);
  // Under `2>&1` one pipe keeps the order of the two streams.
  const stderr = outputsAreOneFile() ? stdout : new MaskedOutput(process.stderr, options.secrets);
  const outputs = [...new Set([stdout, stderr])];
  const signals = new SignalRelay();

  async function run(): Promise<number> {
    try {
      const shell = spawnShell(options, stdout.writeEnd, stderr.writeEnd);
      signals.attach(reportedPid(shell));
      return await statusOf(shell);
    } catch (error) {
      throw cannotStart(error, options.env);
    } finally {
      signals.close();
      for (const { writeEnd } of outputs) closeSync(writeEnd);
      await Promise.all(outputs.map((output) => output.finish()));
    }
  }
  return { signals, ended: run() };
}

/** The shell's own standard error carries the command's pid, and then remarks such as "Terminated" that nobody needs. */
function spawnShell({ words, env, descriptors, ignoredSignals }: ChildOptions, out: number, err: number): ChildProcess {
  // A shell can name only the descriptors up to 9.
  const spare = [3, 4, 5, 6, 7, 8].find((fd) => !descriptors.includes(fd)) ?? 9;
  const script = [
    `trap : ${trapNames(RELAYED_SIGNALS)}`,
    ...ignoredSignals.map((signal) => `trap '' ${trapNames([signal])}`),
    `/bin/sh -c 'echo $$ >&2; exec "$@" 2>&${spare} ${spare}>&-' keyward "$@"`,
    "exit $?",
  ].join("\n");
  const others = Array.from({ length: Math.max(spare, ...descriptors) - 2 }, (_, index) => {
    const fd = index + 3;
    return fd === spare ? err : descriptors.includes(fd) ? fd : "ignore";
  });
  const carried = pastTheShell(env);
  return spawn("/bin/sh", ["-c", script, "keyward", ...carried.prefix, ...words], {
    env: carried.env,
    stdio: ["inherit", out, "pipe", ...others],
  });
}

/** A shell drops a variable such as `db.password`. It travels under another name, and `env` renames it. */
function pastTheShell(env: CommandVariables): { env: CommandVariables; prefix: string[] } {
  const odd = Object.keys(env).filter((name) => !SHELL_NAME.test(name));
  if (odd.length === 0) return { env, prefix: [] };
  const alias = (name: string): string => (odd.includes(name) ? `KEYWARD_VARIABLE_${odd.indexOf(name)}` : name);
  const removals = odd.map((name) => `-u ${alias(name)}`);
  const settings = odd.map((name) => `'${name.replace(/['\\]/g, "\\$&")}'=\${${alias(name)}}`);
  return {
    env: Object.fromEntries(Object.entries(env).map(([name, value]) => [alias(name), value])),
    prefix: ["/usr/bin/env", "-S", [...removals, "--", ...settings].join(" ")],
  };
}

function reportedPid({ stderr }: ChildProcess): Promise<number | undefined> {
  return new Promise((resolve) => {
    stderr?.once("data", (line: Buffer) => resolve(parseInt(line.toString()) || undefined));
    stderr?.once("close", () => resolve(undefined));
  });
}

async function statusOf(shell: ChildProcess): Promise<number> {
  const [status, signal] = (await once(shell, "exit")) as [number, NodeJS.Signals | null];
  return signal === null ? status : SIGNALLED + constants.signals[signal];
}

function cannotStart(error: unknown, env: CommandVariables): KeywardError {
  const code = systemCause(error);
  if (code !== "E2BIG") {
    return new KeywardError("missing_dependency", `Cannot start /bin/sh (${code}).`, "`exec` needs a POSIX shell.");
  }
  const sizes = Object.entries(env).map(([name, value]) => ({ name, bytes: Buffer.byteLength(`${name}=${value}\0`) }));
  const large = sizes.find(({ bytes }) => bytes > MAX_VARIABLE_BYTES);
  const message = large
    ? `${large.name} takes ${large.bytes} bytes, and the system allows ${MAX_VARIABLE_BYTES} (128 KiB) for one variable.`
    : "The variables and arguments together are over the system's limit, which `getconf ARG_MAX` prints.";
  return new KeywardError("too_large", message, "Write a large secret to a file, with `keyward agent`.");
}

function outputsAreOneFile(): boolean {
  const [out, err] = [fstatSync(1, { bigint: true }), fstatSync(2, { bigint: true })];
  return out.dev === err.dev && out.ino === err.ino;
}
