import { setTimeout as sleep } from "node:timers/promises";
import type { Command, Names, CommandReply } from "../../machine/protocol.js";
import type { Execution } from "../../task/execution.js";
import { type Performed, perform } from "../../task/perform.js";
import { UNWANTED } from "../../tools/deadline.js";
import { abandonChild, expireChild, startChild } from "../children.js";
import type { Driver } from "../driver.js";

/** A longer delay overflows Node's timers, which then fire at once. */
const LONGEST_SLEEP_MS = 2 ** 31 - 1;

export interface EffectContext {
  readonly driver: Driver;
  readonly execution: Execution;
  readonly names: Names;
  readonly signal: AbortSignal;
}

export async function runEffect(command: Command, context: EffectContext): Promise<Performed> {
  const { execution, names, signal } = context;
  switch (command.type) {
    case "timer":
      await sleepUntil(command.until, signal);
      return { reply: { type: "waited" }, afterJournal: [] };
    case "child":
      return { reply: await runChild(command, context), afterJournal: [] };
    default:
      return perform(execution, command, names, signal);
  }
}

async function runChild({ child, until }: Command & { type: "child" }, context: EffectContext): Promise<CommandReply> {
  const { driver, execution, signal } = context;
  try {
    const error = await startChild(driver, execution, child, signal);
    if (error || child.detached) return { type: "waited", error };
    await awaitEnd(child.executionId, until ?? Infinity, context);
    return { type: "waited", error: await expireChild(driver, execution, child) };
  } finally {
    if (signal.reason === UNWANTED) await abandonChild(driver, child);
  }
}

async function awaitEnd(id: string, deadline: number, { driver, signal }: EffectContext): Promise<void> {
  const waiting = new AbortController();
  const stop = (): void => waiting.abort();
  signal.throwIfAborted();
  signal.addEventListener("abort", stop);
  try {
    await Promise.race([driver.ended(id, waiting.signal), sleepUntil(deadline, waiting.signal)]);
  } finally {
    signal.removeEventListener("abort", stop);
    stop();
  }
  signal.throwIfAborted();
}

async function sleepUntil(time: number, signal: AbortSignal): Promise<void> {
  do await sleep(Math.min(Math.max(0, time - Date.now()), LONGEST_SLEEP_MS), undefined, { signal });
  while (Date.now() < time);
}
