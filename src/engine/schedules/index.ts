import { isoTime } from "../../audit/times.js";
import { type Caller, type Identity, oversees } from "../../core/caller.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { newId } from "../../core/ids.js";
import type { Log } from "../../core/log.js";
import type { PeriodicJob } from "../../core/periodic.js";
import { didYouMean } from "../../core/suggest.js";
import { pinWorkload } from "../../keychain/access/grants.js";
import type { Database } from "../../store/database.js";
import { ExecutionsTable } from "../../store/engine/executions.js";
import { type ScheduleRow, SchedulesTable } from "../../store/engine/schedules.js";
import type { Engine, ExecutionStatus, StartRequest } from "../drivers/engine-types.js";
import { Overlap, type TurnOptions } from "./overlap.js";
import type { ScheduleSettings } from "./settings.js";
import { CronTimes } from "./times.js";

const CHECK_EVERY_MS = 250;
const RETRY_AFTER_MS = 5_000;
/** A time that no server has taken up for this long was missed. */
const OVERDUE_MS = 60_000;
/** A schedule that is further ahead of the clock ran while the clock was wrong. */
const LONGEST_STEP_BACK_MS = 86_400_000;

export interface ScheduleStatus extends Omit<ScheduleSettings, "payload"> {
  readonly next_at: string | null;
  /** If it has been retried, the latest retry. */
  readonly last_run: {
    readonly scheduled_at: string;
    readonly execution_id: string;
    readonly status: ExecutionStatus | null;
  } | null;
  /** The latest time, if it was skipped because the last run was going on. */
  readonly skipped_at: string | null;
  /** Why it has not started, or will not. */
  readonly problem: string | null;
}

export interface SchedulesOptions {
  readonly database: Database;
  readonly catalog: Engine["catalog"];
  readonly log: Log;
  /** Those of the configuration in force. */
  settings(): readonly ScheduleSettings[];
  callerOf(identity: Identity): Caller | undefined;
}

/**
 * Starts each time of each schedule once among all the servers of a store. A time is first written down with the id
 * of its execution, so a server that dies before or after the start leaves a task that any other can finish.
 */
export class Schedules {
  readonly #table: SchedulesTable;
  readonly #executions: ExecutionsTable;
  readonly #overlap: Overlap;
  /** By timing, since parsing an expression costs more than a check. */
  readonly #times = new Map<string, CronTimes>();
  /** By name: until when this process has nothing to do for a schedule, and since when. */
  readonly #quiet = new Map<string, { timing: string; from: number; until: number }>();
  /** The timings that this process last wrote, by name. */
  #adopted: ReadonlyMap<string, string> = new Map();

  constructor(private readonly options: SchedulesOptions) {
    this.#table = new SchedulesTable(options.database);
    this.#executions = new ExecutionsTable(options.database);
    this.#overlap = new Overlap(this.#table, this.#executions);
  }

  /** A server calls this at its start and after each reload. */
  async adopt(): Promise<void> {
    const current = new Map(this.options.settings().map((schedule) => [schedule.name, timingOf(schedule)]));
    const removed = [...this.#adopted.keys()].map((name) => [name, ""] as const);
    await this.#table.adopt(new Map([...removed, ...current]));
    this.#adopted = current;
    this.#quiet.clear();
  }

  job(engine: Pick<Engine, "start">): PeriodicJob {
    return {
      name: "start scheduled runs",
      everyMs: CHECK_EVERY_MS,
      leased: true,
      isDue: () => Promise.resolve(this.#due().length > 0),
      run: async () => {
        const rows = await this.#table.all();
        for (const schedule of this.#due()) {
          const row = rows.get(schedule.name);
          // Until its timing is adopted, the row's position is that of another expression.
          if (row && this.#adopted.get(schedule.name) === timingOf(schedule))
            await this.#advance(schedule, row, engine);
        }
      },
    };
  }

  /** Those that the reader's team, or the reader itself, runs. Without a reader, all. */
  async list(reader?: Caller): Promise<ScheduleStatus[]> {
    const visible = this.options
      .settings()
      .filter((schedule) => !reader || isVisible(this.#callerFor(schedule), reader));
    const rows = visible.length > 0 ? await this.#table.all() : undefined;
    return Promise.all(visible.map((schedule) => this.#statusOf(schedule, rows?.get(schedule.name))));
  }

  find(name: string): ScheduleSettings {
    const all = this.options.settings();
    const found = all.find((schedule) => schedule.name === name);
    if (found) return found;
    const names = all.map((schedule) => schedule.name);
    const hint = didYouMean(name, names) ?? "`keyward schedule list` shows them.";
    throw new KeywardError("not_found", `There is no schedule \`${name}\`.`, hint);
  }

  timesOf(schedule: ScheduleSettings): CronTimes {
    const times = this.#times.get(timingOf(schedule)) ?? new CronTimes(schedule.cron, schedule.timezone);
    this.#times.set(timingOf(schedule), times);
    return times;
  }

  /** Starts a past time for a backfill. Under `overlap: skip` it first waits for the schedule's other runs. */
  startPast(
    schedule: ScheduleSettings,
    time: number,
    engine: Pick<Engine, "start">,
    options: TurnOptions,
  ): Promise<string> {
    const start = (id: string): Promise<string> => engine.start({ ...this.#requestFor(schedule, time), id });
    return schedule.overlap === "skip" ? this.#overlap.inTurn(schedule.name, options, start) : start(newId());
  }

  #requestFor(schedule: ScheduleSettings, time: number): StartRequest {
    const caller = this.#callerFor(schedule);
    const payload = pinWorkload(caller, { ...schedule.payload, scheduled_at: isoTime(time) });
    return { playbook: { path: schedule.playbook }, starter: caller.identity, payload };
  }

  #due(): ScheduleSettings[] {
    const now = Date.now();
    return this.options.settings().filter((schedule) => {
      const quiet = this.#quiet.get(schedule.name);
      return quiet?.timing !== timingOf(schedule) || now < quiet.from || now >= quiet.until;
    });
  }

  async #advance(schedule: ScheduleSettings, found: ScheduleRow, engine: Pick<Engine, "start">): Promise<void> {
    const now = Date.now();
    const times = this.timesOf(schedule);
    let row = await this.#settlePending(found);
    if (row && row.handled_until > now + LONGEST_STEP_BACK_MS)
      row = await this.#table.update(row, { handled_until: now });
    const time = row && times.latestBetween(row.handled_until, now);
    if (row && time !== undefined) row = await this.#takeUp(schedule, row, time);
    if (row?.pending_execution) row = await this.#start(schedule, row, engine);
    if (!row) return;
    const next = times.after(row.handled_until);
    this.#quiet.set(schedule.name, {
      timing: timingOf(schedule),
      from: now,
      until: row.pending_execution ? Math.min(next, now + RETRY_AFTER_MS) : next,
    });
  }

  /** Notes that the pending time has started, if it has. */
  async #settlePending(row: ScheduleRow): Promise<ScheduleRow | undefined> {
    const { pending_time: time, pending_execution: id } = row;
    if (id === null || !(await this.#executions.has(id))) return row;
    return this.#table.update(row, {
      last_time: time,
      last_execution: id,
      pending_time: null,
      pending_execution: null,
      error: null,
    });
  }

  async #takeUp(schedule: ScheduleSettings, row: ScheduleRow, time: number): Promise<ScheduleRow | undefined> {
    // The outage that made it miss the time also held up the last run, so a missed time waits for that run.
    const maySkip = schedule.overlap === "skip" && time >= Date.now() - OVERDUE_MS;
    const last = maySkip ? await this.#overlap.scheduledRun(row) : undefined;
    if (!last) return this.#table.update(row, { handled_until: time, pending_time: time, pending_execution: newId() });
    this.options.log.warn(
      { schedule: schedule.name, execution_id: last },
      `Skipped ${isoTime(time)}, since the last run is going on.`,
    );
    return this.#table.update(row, { handled_until: time, skipped_time: time });
  }

  async #start(
    schedule: ScheduleSettings,
    row: ScheduleRow,
    engine: Pick<Engine, "start">,
  ): Promise<ScheduleRow | undefined> {
    const { pending_time: time, pending_execution: id } = row;
    if (time === null || id === null) return row;
    try {
      const last = schedule.overlap === "skip" ? await this.#overlap.anyRun(row) : undefined;
      if (last) throw new KeywardError("conflict", `The last run, ${last}, is going on.`, "It starts after that.");
      await engine.start({ ...this.#requestFor(schedule, time), id });
    } catch (thrown) {
      const { code, message, hint } = asKeywardError(thrown);
      const error = `${isoTime(time)} has not started. ${message} ${hint}`;
      if (error !== row.error) this.options.log.error({ schedule: schedule.name, code }, error);
      // A start can fail after its commit.
      const failed = await this.#table.update(row, { error });
      return failed && this.#settlePending(failed);
    }
    return this.#settlePending(row);
  }

  async #statusOf(schedule: ScheduleSettings, row: ScheduleRow | undefined): Promise<ScheduleStatus> {
    const { payload: _, ...settings } = schedule;
    const { last_time: time = null, last_execution: id = null, skipped_time: skipped = null } = row ?? {};
    const last = await this.#overlap.latest(id);
    const next = this.timesOf(schedule).after(Date.now());
    return {
      ...settings,
      next_at: next === Infinity ? null : isoTime(next),
      last_run:
        id === null || time === null
          ? null
          : { scheduled_at: isoTime(time), execution_id: last?.id ?? id, status: last?.status ?? null },
      skipped_at: skipped !== null && skipped > (time ?? 0) ? isoTime(skipped) : null,
      problem: await this.#problemOf(schedule, row),
    };
  }

  async #problemOf(schedule: ScheduleSettings, row: ScheduleRow | undefined): Promise<string | null> {
    if (row?.error) return row.error;
    try {
      const { playbook } = this.#requestFor(schedule, Date.now());
      if ("path" in playbook) await this.options.catalog.get(playbook, this.#callerFor(schedule));
    } catch (thrown) {
      return asKeywardError(thrown).message;
    }
    if (row?.timing !== timingOf(schedule)) return "No server has taken it up. Start `keyward serve`, or reload it.";
    const due = this.timesOf(schedule).after(row.handled_until);
    return due < Date.now() - OVERDUE_MS
      ? `No server has started ${isoTime(due)}. Is \`keyward serve\` running?`
      : null;
  }

  #callerFor({ client }: ScheduleSettings): Caller {
    const caller = this.options.callerOf({ kind: "client", client });
    if (!caller) throw new KeywardError("forbidden", `The client \`${client}\` is no longer configured.`);
    return caller;
  }
}

function isVisible(runsAs: Caller, reader: Caller): boolean {
  return (
    oversees(reader, "audit") || (reader.team === undefined ? reader.name === runsAs.name : reader.team === runsAs.team)
  );
}

function timingOf({ cron, timezone }: ScheduleSettings): string {
  return `${cron} ${timezone}`;
}
