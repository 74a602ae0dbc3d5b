import { Cron } from "croner";
import { orUndefined } from "../../core/errors.js";

/** How far back to look, in turn, for the latest time that was missed. */
const LOOK_BACK_MS = [2_000, 120_000, 7_200_000, 172_800_000, Infinity];

/** Why the text cannot be used as a cron expression. */
export function cronProblem(text: string): string | undefined {
  // The library would take a date, or a seventh field for the year.
  if (text.includes(":") || (!text.startsWith("@") && ![5, 6].includes(text.split(/\s+/).length))) {
    return "must have five or six fields";
  }
  try {
    return new Cron(text).nextRun() ? undefined : "names no time that will come";
  } catch (error) {
    return `is not a cron expression (${(error as Error).message.replace(/^CronPattern: /, "")})`;
  }
}

export function isTimeZone(timeZone: string): boolean {
  return orUndefined(() => new Intl.DateTimeFormat("en", { timeZone })) !== undefined;
}

/** The times of a cron expression in one time zone, in milliseconds since the epoch. */
export class CronTimes {
  readonly #cron: Cron;

  constructor(
    cron: string,
    private readonly timezone: string,
  ) {
    this.#cron = new Cron(cron, { timezone });
  }

  after(time: number): number {
    return this.#cron.nextRun(new Date(time))?.getTime() ?? Infinity;
  }

  /** Those after `from`, up to and including `to`. */
  *between(from: number, to: number): Generator<number> {
    for (let time = this.after(from); time <= to; time = this.after(time)) yield time;
  }

  /** The last of `between`, found without walking through a long outage second by second. */
  latestBetween(from: number, to: number): number | undefined {
    if (this.after(from) > to) return undefined;
    for (const window of LOOK_BACK_MS) {
      const latest = [...this.between(Math.max(from, to - window), to)].at(-1);
      if (latest !== undefined) return latest;
    }
    return undefined;
  }

  /** The start, in the schedule's time zone, of the day that starts in UTC at `utcMidnight`. */
  startOfDay(utcMidnight: number): number {
    const local = new Date(utcMidnight).toISOString().slice(0, "2026-03-31T00:00:00".length);
    return new Cron(local, { timezone: this.timezone }).getOnce()?.getTime() ?? utcMidnight;
  }
}
