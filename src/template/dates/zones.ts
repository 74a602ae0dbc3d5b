import { cached } from "../cache.js";
import { TemplateFault } from "../fault.js";
import { DAY_MS, MINUTE_MS, type Moment, instantOf, parseOffset } from "./moment.js";

const formatterOf = cached((timeZone) => {
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    throw new TemplateFault("The time zone is unknown.", "Give its IANA name, such as Europe/Berlin or UTC.");
  }
});

/** The same instant, on the clocks of `zone`. A date has no instant, and stands for its midnight there. */
export function toZone(moment: Moment, zone: string): Moment {
  if (moment.isDate) return localTo(moment, zone);
  const instant = instantOf(moment);
  const offset = offsetAt(instant, zone);
  return { wall: instant + offset * MINUTE_MS, fraction: moment.fraction, offset };
}

/** Takes the wall clock as that of `zone`. A time that occurs twice is the first, and a skipped one moves forward. */
export function localTo({ wall, fraction }: Moment, zone: string): Moment {
  const [before, after] = [offsetAt(wall - DAY_MS, zone), offsetAt(wall + DAY_MS, zone)];
  const offset = [before, after].find((guess) => offsetAt(wall - guess * MINUTE_MS, zone) === guess) ?? before;
  return toZone({ wall, fraction, offset }, zone);
}

function offsetAt(instant: number, zone: string): number {
  const offset = /GMT([+-]\d\d:\d\d)/.exec(formatterOf(zone.toLowerCase()).format(instant))?.[1];
  return offset === undefined ? 0 : parseOffset(offset);
}
