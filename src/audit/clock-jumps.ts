import * as z from "zod";
import type { Database, Statement } from "../store/database.js";

/** A clock that is set back by less than this only makes `time` stand still. */
export const CLOCK_SLACK_MS = 60_000;

/** Record `seq` is dated `time`, and the clock afterwards read the earlier `clock`. Either may be the wrong one. */
export const clockJumpSchema = z.object({
  writer: z.string(),
  seq: z.int(),
  time: z.iso.datetime(),
  clock: z.iso.datetime(),
});

export type ClockJump = z.infer<typeof clockJumpSchema>;

export function saveClockJump({ writer, seq, time, clock }: ClockJump): Statement {
  return {
    sql: "INSERT INTO audit_clock_jumps (writer, seq, time, clock) VALUES (?, ?, ?, ?)",
    params: [writer, seq, time, clock],
  };
}

export function storedClockJumps(database: Database): Promise<ClockJump[]> {
  return database.query("SELECT writer, seq, time, clock FROM audit_clock_jumps ORDER BY clock");
}

export function describeJump({ writer, seq, time, clock }: ClockJump): string {
  return `A clock jumped: record ${seq} of ${writer} is dated ${time}, and the clock then read ${clock}. Records written by the wrong clock are in the wrong period.`;
}
