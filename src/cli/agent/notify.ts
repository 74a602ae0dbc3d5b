import { existsSync } from "node:fs";
import { constants } from "node:os";
import { InvalidArgumentError } from "commander";
import { processEnvironment } from "../../config/process.js";
import { KeywardError, systemCause } from "../../core/errors.js";
import type { Secret } from "../../core/secret.js";
import { startChild } from "../exec/child.js";
import { killChild, stopChild } from "../exec/stop.js";
import { readText } from "../files.js";
import { remark } from "../terminal.js";

const COMMAND_TIMEOUT_MS = 60_000;

export interface NotifyOptions {
  readonly onChange?: string;
  readonly pidFile?: string;
  readonly signal?: NodeJS.Signals;
}

export function signalNamed(text: string): NodeJS.Signals {
  const name = `SIG${text.toUpperCase().replace(/^SIG/, "")}`;
  if (!Object.hasOwn(constants.signals, name)) throw new InvalidArgumentError("Give a signal's name, such as HUP.");
  return name as NodeJS.Signals;
}

/** Tells the application that its files have changed. `secrets` are masked in the command's output. */
export async function notify(options: NotifyOptions, secrets: readonly Secret[], stop: AbortSignal): Promise<void> {
  if (options.onChange !== undefined) await runCommand(options.onChange, secrets, stop);
  if (options.pidFile !== undefined) await sendSignal(options.pidFile, options.signal ?? "SIGHUP");
}

async function runCommand(command: string, secrets: readonly Secret[], stop: AbortSignal): Promise<void> {
  const { KEYWARD_TOKEN, ...env } = processEnvironment() as Record<string, string>;
  const words = ["/bin/sh", "-c", `exec < /dev/null\n${command}`];
  const child = startChild({ words, env, secrets, descriptors: [], ignoredSignals: [] });
  const terminate = (): void => void stopChild(child, COMMAND_TIMEOUT_MS);
  let killed: string | undefined;
  const timer = setTimeout(() => {
    killed = `was killed after ${COMMAND_TIMEOUT_MS / 1000} s`;
    void killChild(child);
  }, COMMAND_TIMEOUT_MS);
  stop.addEventListener("abort", terminate);
  const status = await child.ended.finally(() => {
    clearTimeout(timer);
    stop.removeEventListener("abort", terminate);
  });
  if (status === 0) return;
  const hint = `The files are written. The command must succeed within ${COMMAND_TIMEOUT_MS / 1000} s.`;
  throw new KeywardError("conflict", `The --on-change command ${killed ?? `ended with status ${status}`}.`, hint);
}

async function sendSignal(pidFile: string, signal: NodeJS.Signals): Promise<void> {
  if (!existsSync(pidFile)) {
    // It reads the new files when it starts.
    remark(`There is no ${pidFile}, so no signal was sent.`);
    return;
  }
  const pid = /^\s*([1-9]\d*)\s/.exec(`${await readText(pidFile)}\n`)?.[1];
  const hint = "Name the application's pid file, and run the agent as its user and in its process namespace.";
  if (pid === undefined) throw new KeywardError("conflict", `${pidFile} holds no process id.`, hint);
  try {
    process.kill(Number(pid), signal);
  } catch (error) {
    throw new KeywardError("conflict", `Cannot send ${signal} to ${pid} (${systemCause(error)}).`, hint);
  }
}
