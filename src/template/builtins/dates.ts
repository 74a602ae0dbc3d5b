import { own } from "../../core/json.js";
import type { Budget } from "../budget.js";
import { formatMoment, parseMoment } from "../dates/formats.js";
import {
  DAY_MS,
  MINUTE_MS,
  type Moment,
  fromEpoch,
  inRange,
  instantOf,
  isoText,
  parseIso,
  wallOf,
} from "../dates/moment.js";
import { localTo, toZone } from "../dates/zones.js";
import { TemplateFault } from "../fault.js";
import { numberOf, wholeNumberOf } from "../numbers.js";
import { type Value, isAbsent, isNumber, textOf, wrongKind } from "../values.js";
import { type Builtin, type Builtins, builtin } from "./builtin.js";

const STEPS_PER_DATE = 40;
const STEPS_PER_ZONE = 400;
const UNIT_MS: Readonly<Record<string, number>> = {
  second: 1000,
  minute: MINUTE_MS,
  hour: 60 * MINUTE_MS,
  day: DAY_MS,
  week: 7 * DAY_MS,
};
const MONTHS_IN: Readonly<Record<string, number>> = { month: 1, quarter: 3, year: 12 };
/** 1970 began on a Thursday, and a week starts on Monday. */
const FIRST_MONDAY_MS = 4 * DAY_MS;

export const strftime = builtin(["format", "tz"], (value, budget, [format, tz]) => {
  const text = textOf(format, budget);
  budget.spend(text.length);
  return formatMoment(inZone(momentOf(value, budget), tz, budget), text);
});

/** Its subject is the host's time. */
export const now: Builtin = builtin(["format", "tz"], (time, budget, [format, tz], keywords) => {
  if (!isAbsent(format)) return strftime.apply(time, budget, [format, tz], keywords);
  return isAbsent(tz) ? time : isoText(inZone(momentOf(time, budget), tz, budget));
});

export const dateFilters: Builtins = {
  strftime,
  to_datetime: builtin(["format", "tz"], (value, budget, [format, tz]) => {
    const pattern = isAbsent(format) ? undefined : textOf(format, budget);
    budget.spend(STEPS_PER_DATE + (pattern?.length ?? 0));
    const moment = pattern === undefined ? momentOf(value, budget) : parseMoment(textOf(value, budget), pattern);
    if (isAbsent(tz)) return isoText(moment);
    return isoText((moment.offset === undefined ? localTo : toZone)(moment, zoneOf(tz, budget)));
  }),
  timezone: builtin(["tz"], (value, budget, [tz]) => isoText(toZone(momentOf(value, budget), zoneOf(tz, budget)))),
  timestamp: builtin([], (value, budget) => secondsOf(momentOf(value, budget))),
  date_add: builtin(["days", "weeks", "months", "years", "hours", "minutes", "seconds", "tz"], dateAdd),
  date_trunc: builtin(["unit", "tz"], (value, budget, [unit, tz]) => {
    const moment = inZone(momentOf(value, budget), tz, budget);
    return isoText(onWallClock(moment, tz, budget, (from) => truncated(from, unitOf(unit, budget))));
  }),
  date_diff: builtin(["other", "unit"], (value, budget, [other, unit = "days"]) => {
    const size = own(UNIT_MS, unitOf(unit, budget));
    if (size === undefined)
      throw new TemplateFault("The unit is unknown.", "Use seconds, minutes, hours, days or weeks.");
    const [later, earlier] = [momentOf(value, budget), momentOf(other, budget)];
    return (instantOf(later) - instantOf(earlier) + (fractionOf(later) - fractionOf(earlier)) * 1000) / size;
  }),
};

/** Days and longer units move the calendar and keep the time of day. Shorter ones are time that passes. */
function dateAdd(value: Value, budget: Budget, args: readonly Value[]): string {
  const amount = (index: number): number => (index in args ? wholeNumberOf(args[index]) : 0);
  const [days, months] = [amount(0) + 7 * amount(1), amount(2) + 12 * amount(3)];
  const elapsed = ((amount(4) * 60 + amount(5)) * 60 + amount(6)) * 1000;
  const tz = args[7];
  let moment = inZone(momentOf(value, budget), tz, budget);
  if (days !== 0 || months !== 0) {
    const later = (from: Moment): Moment => ({ ...from, wall: plusMonths(from.wall, months) + days * DAY_MS });
    moment = onWallClock(moment, tz, budget, later);
  }
  if (elapsed === 0) return isoText(moment);
  return isoText(inZone(inRange({ ...moment, wall: moment.wall + elapsed, isDate: false }), tz, budget));
}

/** Changes the wall clock, and then finds the offset that `tz` has at the new time. */
function onWallClock(moment: Moment, tz: Value, budget: Budget, change: (moment: Moment) => Moment): Moment {
  const changed = inRange(change(moment));
  return isAbsent(tz) ? changed : localTo(changed, zoneOf(tz, budget));
}

/** The 31st becomes the last day of a shorter month. */
function plusMonths(wall: number, months: number): number {
  const date = new Date(wall);
  const day = date.getUTCDate();
  date.setUTCMonth(date.getUTCMonth() + months + 1, 0);
  return date.setUTCDate(Math.min(day, date.getUTCDate()));
}

function truncated(moment: Moment, unit: string): Moment {
  const [size, months] = [own(UNIT_MS, unit), own(MONTHS_IN, unit)];
  if (size !== undefined) {
    const wholeUnits = Math.floor((moment.wall - FIRST_MONDAY_MS) / size);
    return { ...moment, fraction: "", wall: FIRST_MONDAY_MS + wholeUnits * size };
  }
  if (months === undefined) {
    throw new TemplateFault("The unit is unknown.", "Use second, minute, hour, day, week, month, quarter or year.");
  }
  const date = new Date(moment.wall);
  const month = Math.floor(date.getUTCMonth() / months) * months + 1;
  return { ...moment, fraction: "", wall: wallOf([date.getUTCFullYear(), month]) };
}

function momentOf(value: Value, budget: Budget): Moment {
  budget.spend(STEPS_PER_DATE);
  if (isNumber(value)) return fromEpoch(Number(numberOf(value)));
  if (typeof value !== "string") throw wrongKind("a date", value);
  return parseIso(textOf(value, budget));
}

function inZone(moment: Moment, tz: Value, budget: Budget): Moment {
  return isAbsent(tz) ? moment : toZone(moment, zoneOf(tz, budget));
}

function zoneOf(tz: Value, budget: Budget): string {
  budget.spend(STEPS_PER_ZONE);
  if (typeof tz !== "string") throw wrongKind("the name of a time zone", tz);
  return textOf(tz, budget);
}

function unitOf(unit: Value, budget: Budget): string {
  return textOf(unit, budget).toLowerCase().replace(/s$/, "");
}

function fractionOf({ fraction }: Moment): number {
  return Number(`0.${fraction}`);
}

function secondsOf(moment: Moment): number {
  return instantOf(moment) / 1000 + fractionOf(moment);
}
