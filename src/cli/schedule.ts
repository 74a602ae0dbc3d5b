import type { Command } from "commander";
import type { Keyward } from "../app/keyward.js";
import { TIME_FORMS, isCalendarTime, isoTime, parseTime } from "../audit/times.js";
import { KeywardError } from "../core/errors.js";
import { counted } from "../core/text.js";
import type { ExecutionResult } from "../engine/drivers/engine-types.js";
import type { ScheduleSettings } from "../engine/schedules/settings.js";
import type { CronTimes } from "../engine/schedules/times.js";
import { command, jsonOption } from "./command.js";
import { exitStatus } from "./failure.js";
import { withKeyward } from "./open.js";
import { onSignals } from "./signals.js";
import { printTable } from "./table.js";
import { printJson, remark, warn } from "./terminal.js";

const MAX_BACKFILL = 1_000;

interface Period {
  readonly since: string;
  readonly until: string;
}

type BackfilledRun = Pick<ExecutionResult, "execution_id" | "status" | "error"> & { readonly scheduled_at: string };

export function scheduleCommand(): Command {
  return command("schedule", "List the configuration's schedules, and run their past times", "keyward schedule list")
    .addCommand(listCommand(), { isDefault: true })
    .addCommand(backfillCommand());
}

function listCommand(): Command {
  return command("list", "Show each schedule's last and next run, and why one cannot start", "keyward schedule list")
    .addOption(jsonOption())
    .action(async ({ json }: { json?: boolean }, self: Command) => {
      const schedules = await withKeyward(self, (keyward) => keyward.schedules.list());
      if (json) return printJson(schedules);
      const rows = schedules.map(({ name, playbook, cron, timezone, last_run: last, next_at, problem }) => {
        const next = problem ? "cannot start" : next_at;
        return [name, playbook, `${cron} ${timezone}`, last?.scheduled_at, last?.execution_id, last?.status, next];
      });
      await printTable(["name", "playbook", "when", "last", "execution", "status", "next"], rows);
      for (const { name, problem, skipped_at } of schedules) {
        if (problem) warn(`\`${name}\`: ${problem}`);
        if (skipped_at) warn(`\`${name}\` skipped ${skipped_at}, since its last run was going on.`);
      }
    });
}

function backfillCommand(): Command {
  return command(
    "backfill",
    "Run a schedule's times in a past period, one after another",
    "keyward schedule backfill nightly --since 2026-03-01 --until 2026-03-07",
  )
    .argument("<name>", "the schedule's name")
    .requiredOption("--since <time>", `from this time on: ${TIME_FORMS}; a day is the schedule's own`)
    .requiredOption("--until <time>", "before this instant, or to the end of this day, month or quarter")
    .addOption(jsonOption())
    .action(async (name: string, { json, ...period }: Period & { json?: boolean }, self: Command) => {
      const runs = await withKeyward(self, (keyward) => {
        const schedule = keyward.schedules.find(name);
        return backfill(keyward, schedule, timesIn(keyward.schedules.timesOf(schedule), period));
      });
      if (json) await printJson(runs);
      else
        await printTable(
          ["time", "execution", "status", "error"],
          runs.map((run) => [run.scheduled_at, run.execution_id, run.status, run.error?.message]),
        );
      if (runs.some(({ status }) => status !== "COMPLETED")) process.exitCode = exitStatus.failed;
    });
}

function timesIn(times: CronTimes, { since, until }: Period): number[] {
  const edge = (option: string, text: string, side: "start" | "end"): number => {
    const parsed = parseTime(text);
    if ("problem" in parsed)
      throw new KeywardError("invalid_request", `\`${option}\` ${parsed.problem}.`, `Write it like ${TIME_FORMS}.`);
    return isCalendarTime(text) ? times.startOfDay(parsed[side]) : parsed[side];
  };
  const after = edge("--since", since, "start") - 1;
  const last = Math.min(edge("--until", until, "end") - 1, Date.now());
  const found: number[] = [];
  for (const time of times.between(after, last)) {
    if (found.push(time) > MAX_BACKFILL) {
      throw new KeywardError(
        "too_large",
        `The period holds more than ${MAX_BACKFILL} of the schedule's times.`,
        "Split it.",
      );
    }
  }
  if (found.length > 0) return found;
  throw new KeywardError(
    "invalid_request",
    "The period holds none of the schedule's past times.",
    "Check `--since` and `--until`.",
  );
}

/** A signal cancels the run in progress, so that no server takes it up behind the next backfill. */
async function backfill(
  { engine, schedules }: Keyward,
  schedule: ScheduleSettings,
  times: readonly number[],
): Promise<BackfilledRun[]> {
  const runs: BackfilledRun[] = [];
  const stop = new AbortController();
  const stopListening = onSignals(["SIGINT", "SIGTERM", "SIGHUP"], () => stop.abort());
  const turn = { signal: stop.signal, waiting: (id: string) => remark(`Waiting for the run ${id} to end.`) };
  try {
    for (const time of times) {
      const id = await schedules.startPast(schedule, time, engine, turn).catch((error: unknown) => {
        if (!stop.signal.aborted) throw error;
      });
      if (id === undefined) break;
      // One that has just ended cannot be cancelled, and needs nothing more.
      const cancel = (): void => void engine.cancel(id, "The backfill was stopped.").catch(() => undefined);
      if (stop.signal.aborted) cancel();
      stop.signal.onabort = cancel;
      const { status, error } = await engine.result(id);
      runs.push({ scheduled_at: isoTime(time), execution_id: id, status, error });
      remark(`${runs.length} of ${times.length}: ${isoTime(time)} ${status}`);
      if (stop.signal.aborted) break;
    }
  } finally {
    stopListening();
  }
  if (runs.length < times.length) {
    warn(`Stopped with ${counted(times.length - runs.length, "time")} not run.`);
    process.exitCode = exitStatus.failed;
  }
  return runs;
}
