import { setTimeout as sleep } from "node:timers/promises";
import { InvalidArgumentError, Option } from "commander";
import { ServerUnreachable } from "../client/transport.js";
import { DURATION_FORMS, parseDuration } from "../core/duration.js";
import { type KeywardError, asKeywardError } from "../core/errors.js";
import type { JsonObject } from "../core/json.js";
import { formatError } from "./failure.js";
import type { SecretsTarget } from "./target/types.js";
import { remark } from "./terminal.js";

const DEFAULT_INTERVAL_MS = 60_000;
const MAX_INTERVAL_MS = 3_600_000;
const MIN_PAUSE_MS = 1_000;

export function intervalOption(): Option {
  return new Option("--interval <duration>", "also resolve again this often")
    .default(DEFAULT_INTERVAL_MS, "1m")
    .argParser((text) => {
      const ms = parseDuration(text) ?? NaN;
      if (ms >= MIN_PAUSE_MS && ms <= MAX_INTERVAL_MS) return ms;
      throw new InvalidArgumentError(`Give a duration from 1s to 1h. The forms are ${DURATION_FORMS}.`);
    });
}

export interface RefreshResult {
  /** The earliest expiry among the values. */
  readonly expiresAt: number;
  /** What could not be brought up to date. It is tried again. */
  readonly failures: readonly KeywardError[];
}

/**
 * Refreshes at each change, at the interval and before a value expires, until the signal fires.
 * Each round opens its watch before it reads, so no change can fall between two rounds or into an outage.
 * `refresh` resolves the entries and applies their values. What it throws ends the loop.
 */
export async function keepCurrent(
  target: SecretsTarget,
  names: readonly string[],
  refresh: () => Promise<RefreshResult>,
  { set: workload, interval: intervalMs, signal }: { set?: JsonObject; interval: number; signal: AbortSignal },
): Promise<void> {
  const report = failureReporter();
  let failedRounds = 0;
  let selfTriggeredRounds = 0;
  while (!signal.aborted) {
    const round = new AbortController();
    const endRound = (): void => round.abort();
    const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal: round.signal }).catch(() => undefined);
    signal.addEventListener("abort", endRound);
    try {
      const watch = await target.watch(names, { workload, signal: round.signal }).catch(asKeywardError);
      const seen = { change: false };
      const changed = "changed" in watch ? watch.changed.then(() => void (seen.change = true)) : undefined;
      const { expiresAt, failures } = await refresh();
      if (round.signal.aborted) return;
      const all = failures.length > 0 || "changed" in watch ? failures : [watch];
      report(all);

      failedRounds = all.length > 0 ? failedRounds + 1 : 0;
      const isAway = all.some((error) => error instanceof ServerUnreachable);
      const due = Math.min(
        intervalMs,
        Math.max(MIN_PAUSE_MS, (expiresAt - Date.now()) / 2),
        // Asking a server that is away costs it nothing. Each other failure is an audit record.
        failedRounds === 0 ? Infinity : isAway ? MIN_PAUSE_MS / 2 : backoff(failedRounds),
      );
      // A dynamic secret that is not cached changes with each read of it, and would keep this loop spinning.
      selfTriggeredRounds = seen.change ? selfTriggeredRounds + 1 : 0;
      if (selfTriggeredRounds > 2) await pause(Math.min(due, backoff(selfTriggeredRounds - 2)));
      else await Promise.race([pause(due), ...(changed ? [changed] : [])]);
    } finally {
      signal.removeEventListener("abort", endRound);
      endRound();
    }
  }
}

function backoff(rounds: number): number {
  return MIN_PAUSE_MS * 2 ** (rounds - 1);
}

/** Shows a failure when it begins, and says when all have ended. */
function failureReporter(): (failures: readonly KeywardError[]) => void {
  let shown: string[] = [];
  return (failures) => {
    const lines = [...new Set(failures.map(formatError))];
    for (const line of lines) if (!shown.includes(line)) remark(line);
    if (lines.length === 0 && shown.length > 0) remark("Up to date again.");
    shown = lines;
  };
}
