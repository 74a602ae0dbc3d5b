import { parseDuration } from "../core/duration.js";

export const TIME_FORMS = "2026-03-31, 2026-03, 2026-Q1, 2026-03-31T09:30:00Z, or 30d for 30 days ago";

const CALENDAR = /^(?<year>\d{4})[-/.](?:q(?<quarter>[1-4])|(?<month>\d\d?)(?:[-/.](?<day>\d\d?))?)$/i;
// In a query string, the plus sign of an offset arrives as a space.
const INSTANT =
  /^(?<date>\d{4}-\d\d-\d\d)[t ](?<clock>\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(?: ?(?<utc>z|utc)|(?<sign> ?[+-]| )(?<hours>\d\d):?(?<minutes>\d\d)?)?$/i;
const LATEST = Date.UTC(10_000, 0) - 1;

/** An instant starts and ends at once. A day, month or quarter is in UTC, and ends where the next starts. */
export type ParsedTime = { readonly start: number; readonly end: number } | { readonly problem: string };

export function parseTime(typed: string, now: number = Date.now()): ParsedTime {
  const text = typed.trim();
  if (text.toLowerCase() === "now") return at(now);
  const calendar = CALENDAR.exec(text)?.groups;
  if (calendar) return parseCalendar(calendar);
  const instant = INSTANT.exec(text)?.groups;
  if (instant) return parseInstant(instant);
  if (/^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b/.test(text))
    return { problem: "is ambiguous, as day and month could be either way round" };
  if (/^[\d.]+$/.test(text)) return { problem: "is ambiguous, as a bare number has no unit" };
  if (/^\d+ ?M$/.test(text)) return { problem: "is ambiguous, as M could be minutes or months" };
  const ago = parseDuration(text);
  return ago === undefined ? { problem: "is not a time" } : at(Math.max(0, now - Math.round(ago)));
}

/** Whether the text is a day, month or quarter, and not an instant. */
export function isCalendarTime(text: string): boolean {
  return CALENDAR.test(text.trim());
}

export function isoTime(time: number): string {
  return new Date(time).toISOString();
}

type Parts = Readonly<Record<string, string | undefined>>;

function parseCalendar({ year, quarter, month, day }: Parts): ParsedTime {
  const firstMonth = quarter ? (Number(quarter) - 1) * 3 : Number(month) - 1;
  const start = Date.UTC(Number(year), firstMonth, Number(day ?? 1));
  if (new Date(start).getUTCMonth() !== firstMonth) return { problem: "is not a day of the calendar" };
  const end = day
    ? Date.UTC(Number(year), firstMonth, Number(day) + 1)
    : Date.UTC(Number(year), firstMonth + (quarter ? 3 : 1));
  return { start, end: Math.min(end, LATEST) };
}

function parseInstant({ date = "", clock = "", utc, sign, hours = "", minutes = "00" }: Parts): ParsedTime {
  if (!utc && !sign) return { problem: "is ambiguous without a time zone, such as Z or +02:00" };
  const day = parseTime(date);
  if ("problem" in day) return day;
  const time = Date.parse(`${date}T${clock}${utc ? "Z" : `${sign?.endsWith("-") ? "-" : "+"}${hours}:${minutes}`}`);
  return Number.isNaN(time) ? { problem: "is not a time of day" } : at(Math.min(time, LATEST));
}

function at(time: number): ParsedTime {
  return { start: time, end: time };
}
