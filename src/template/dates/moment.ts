import { TemplateFault } from "../fault.js";

/** A date or time as its text gives it. Templates hold one as ISO 8601 text. */
export interface Moment {
  /** The wall clock to the whole second, in milliseconds, as if it were UTC. */
  readonly wall: number;
  /** The digits after the second's decimal point. */
  readonly fraction: string;
  /** Minutes east of UTC. A time without one counts as UTC where an instant is needed. */
  readonly offset?: number;
  readonly isDate?: boolean;
}

export const MINUTE_MS = 60_000;
export const DAY_MS = 86_400_000;

const ISO =
  /^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/i;

export function parseIso(text: string): Moment {
  const match = ISO.exec(text.trim());
  if (!match) {
    const hint = "Write it as 2026-03-31 or 2026-03-31T09:30:00Z, or name its format: `to_datetime('%d.%m.%Y')`.";
    throw new TemplateFault("The text is not an ISO 8601 date or time.", hint);
  }
  const [, year, month, day, hour, minute = "0", second = "0", fraction = "", zone] = match;
  const wall = wallOf([year, month, day, hour ?? "0", minute, second].map(Number));
  return { wall, fraction, offset: zone === undefined ? undefined : parseOffset(zone), isDate: hour === undefined };
}

export function fromEpoch(seconds: number): Moment {
  if (/^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$/.test(String(seconds))) {
    const hint = "Read it with `string | to_datetime('%Y%m%d')`.";
    throw new TemplateFault("The number looks like a date, and would count as seconds in 1970.", hint);
  }
  const micros = Math.round((seconds - Math.floor(seconds)) * 1e6);
  const wall = (Math.floor(seconds) + Math.floor(micros / 1e6)) * 1000;
  if (!isInRange(wall)) {
    throw new TemplateFault("The number is not a time in seconds since 1970.", "Divide milliseconds by 1000.");
  }
  const sixDigits = String(micros % 1e6).padStart(6, "0");
  return { wall, fraction: sixDigits.replace(/0+$/, ""), offset: 0 };
}

/** From year, month, day, hour, minute and second. A date that does not exist, such as 30 February, is refused. */
export function wallOf([year = 0, month = 1, day = 1, hour = 0, minute = 0, second = 0]: readonly number[]): number {
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  if (date.getUTCMonth() !== month - 1 || hour > 23 || minute > 59 || second > 59) {
    throw new TemplateFault("The date or time does not exist.", "Check the order of day and month.");
  }
  return date.setUTCHours(hour, minute, second);
}

export function parseOffset(text: string): number {
  const [, sign, hours = "0", minutes = "0"] = /^([+-])(\d\d):?(\d\d)?$/.exec(text) ?? [];
  if (Number(hours) > 23 || Number(minutes) > 59) throw new TemplateFault("The offset from UTC does not exist.");
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) + 0;
}

export function offsetText(offset: number, separator: string): string {
  const two = (number: number): string => String(number).padStart(2, "0");
  return `${offset < 0 ? "-" : "+"}${two(Math.floor(Math.abs(offset) / 60))}${separator}${two(Math.abs(offset) % 60)}`;
}

/** Milliseconds since 1970, without the fraction of the second. */
export function instantOf({ wall, offset = 0 }: Moment): number {
  return wall - offset * MINUTE_MS;
}

export function inRange(moment: Moment): Moment {
  if (isInRange(moment.wall)) return moment;
  throw new TemplateFault("The date is outside the years 1 to 9999.", "Check the amount.");
}

export function isoText(moment: Moment): string {
  const { wall, fraction, offset, isDate } = inRange(moment);
  const text = new Date(wall).toISOString();
  if (isDate) return text.slice(0, 10);
  const zone = offset === undefined ? "" : offset === 0 ? "Z" : offsetText(offset, ":");
  return `${text.slice(0, 19)}${fraction === "" ? "" : `.${fraction}`}${zone}`;
}

function isInRange(wall: number): boolean {
  const year = new Date(wall).getUTCFullYear();
  return year >= 1 && year <= 9999;
}
