import { own } from "../../core/json.js";
import { TemplateFault } from "../fault.js";
import { DAY_MS, type Moment, fromEpoch, instantOf, offsetText, parseOffset, wallOf } from "./moment.js";

const MONTHS = "January February March April May June July August September October November December".split(" ");
const DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const SHORTHANDS: Readonly<Record<string, string>> = { F: "%Y-%m-%d", T: "%H:%M:%S", R: "%H:%M", D: "%m/%d/%y" };
const DIRECTIVE = /%([-:]?)(.?)/gs;

const padded = (number: number, width: number = 2): string => String(number).padStart(width, "0");
const dayOfYear = (date: Date): number => Math.floor((date.getTime() - wallOf([date.getUTCFullYear()])) / DAY_MS) + 1;
/** An ISO week belongs to the year of its Thursday. */
const thursdayOf = (date: Date): Date => new Date(date.getTime() + (4 - (date.getUTCDay() || 7)) * DAY_MS);

const WRITERS: Readonly<Record<string, (date: Date, moment: Moment) => string>> = {
  Y: (date) => padded(date.getUTCFullYear(), 4),
  y: (date) => padded(date.getUTCFullYear() % 100),
  m: (date) => padded(date.getUTCMonth() + 1),
  B: (date) => MONTHS[date.getUTCMonth()] ?? "",
  b: (date) => MONTHS[date.getUTCMonth()]?.slice(0, 3) ?? "",
  d: (date) => padded(date.getUTCDate()),
  e: (date) => String(date.getUTCDate()).padStart(2),
  j: (date) => padded(dayOfYear(date), 3),
  A: (date) => DAYS[date.getUTCDay()] ?? "",
  a: (date) => DAYS[date.getUTCDay()]?.slice(0, 3) ?? "",
  u: (date) => String(date.getUTCDay() || 7),
  w: (date) => String(date.getUTCDay()),
  G: (date) => padded(thursdayOf(date).getUTCFullYear(), 4),
  V: (date) => padded(Math.ceil(dayOfYear(thursdayOf(date)) / 7)),
  H: (date) => padded(date.getUTCHours()),
  I: (date) => padded(date.getUTCHours() % 12 || 12),
  p: (date) => (date.getUTCHours() < 12 ? "AM" : "PM"),
  M: (date) => padded(date.getUTCMinutes()),
  S: (date) => padded(date.getUTCSeconds()),
  f: (_, { fraction }) => fraction.padEnd(6, "0").slice(0, 6),
  z: (_, { offset }) => (offset === undefined ? "" : offsetText(offset, "")),
  Z: (_, { offset }) => (offset === undefined ? "" : offset === 0 ? "UTC" : `UTC${offsetText(offset, ":")}`),
  s: (_, moment) => String(instantOf(moment) / 1000),
  "%": () => "%",
};

const nameAmong = (names: readonly string[]): RegExp =>
  new RegExp([...names, ...names.map((name) => name.slice(0, 3))].join("|"), "iy");

const READERS: Readonly<Record<string, RegExp>> = {
  Y: /\d{4}/y,
  y: /\d\d/y,
  ...Object.fromEntries(["m", "d", "H", "I", "M", "S"].map((letter) => [letter, /\d\d?/y])),
  e: / ?\d\d?/y,
  B: nameAmong(MONTHS),
  b: nameAmong(MONTHS),
  A: nameAmong(DAYS),
  a: nameAmong(DAYS),
  p: /[AP]M/iy,
  f: /\d{1,9}/y,
  z: /Z|[+-]\d\d(?::?\d\d)?/iy,
  Z: /UTC|GMT/iy,
  s: /-?\d{1,12}/y,
  "%": /%/y,
};

/** Writes a moment by the directives of C's `strftime`, with English names. */
export function formatMoment(moment: Moment, format: string): string {
  if (!format.includes("%")) throw badFormat("The date format has no `%` directive.");
  const date = new Date(moment.wall);
  return expanded(format).replace(DIRECTIVE, (_, flag: string, letter: string) => {
    const text = (own(WRITERS, letter) ?? unknownDirective())(date, moment);
    if (flag === ":") return letter === "z" ? text.replace(/\d\d$/, ":$&") : unknownDirective();
    return flag === "-" ? text.replace(/^[0 ]+(?=.)/, "") : text;
  });
}

/** Reads text by the same directives. All of the text must match. */
export function parseMoment(written: string, format: string): Moment {
  const text = written.trim();
  const found: Record<string, string> = {};
  let at = 0;
  for (const [piece, letter] of expanded(format).matchAll(/%[-:]?(.?)|[^%]/gs)) {
    const reader = letter === undefined ? undefined : (own(READERS, letter) ?? unknownDirective());
    if (reader) reader.lastIndex = at;
    const match = reader ? reader.exec(text)?.[0] : text.startsWith(piece, at) ? piece : undefined;
    if (match === undefined) throw mismatch(at);
    if (letter !== undefined) found[letter] = match;
    at += match.length;
  }
  if (at < text.length) throw mismatch(at);
  return found.s === undefined ? momentOf(found) : fromEpoch(Number(found.s));
}

function momentOf(found: Readonly<Record<string, string | undefined>>): Moment {
  const { Y, y, m = "1", B = found.b, d = found.e ?? "1" } = found;
  const { H, I, p = "AM", M = "0", S = "0", f = "", z = found.Z } = found;
  if (Y === undefined && y === undefined) throw badFormat("The date format has no year.");
  // As in POSIX, a year of two digits lies between 1969 and 2068.
  const year = Y === undefined ? Number(y) + (Number(y) < 69 ? 2000 : 1900) : Number(Y);
  const named = MONTHS.findIndex((name) => name.toLowerCase().startsWith(B?.toLowerCase() ?? "?")) + 1;
  const hour = I === undefined ? Number(H ?? 0) : (Number(I) === 12 ? 0 : Number(I)) + (/^p/i.test(p) ? 12 : 0);
  return {
    wall: wallOf([year, named || Number(m), Number(d), hour, Number(M), Number(S)]),
    fraction: f,
    offset: z === undefined ? undefined : parseOffset(z),
    isDate: H === undefined && I === undefined,
  };
}

function expanded(format: string): string {
  return format.replace(DIRECTIVE, (directive, _, letter: string) => own(SHORTHANDS, letter) ?? directive);
}

function mismatch(at: number): TemplateFault {
  return new TemplateFault(`The text does not fit the date format at character ${at + 1}.`, "Check the format.");
}

function unknownDirective(): never {
  throw badFormat("The date format has a directive that cannot be used here.");
}

function badFormat(message: string): TemplateFault {
  return new TemplateFault(message, "Write it as for strftime, such as '%Y-%m-%d %H:%M'. See docs/dates.md.");
}
