import { readEvents } from "../../store/engine/events.js";
import type { ExecutionRows } from "../../store/engine/rows.js";
import type { CallTrace, Event } from "../machine/protocol.js";

/** Of each kind of event, a timeline reads the latest so many, so that its cost does not grow with a long run. */
const MOST_STEP_EVENTS = 2_000;
const MOST_CALL_EVENTS = 200;

/** The runs of one step. */
export interface StepTimes {
  runs: number;
  failedRuns: number;
  /** Of the runs that have ended. */
  milliseconds: number;
  /** When its latest run began. */
  startedAt?: string;
  /** An earlier execution ran it. */
  kept?: true;
  /** The steps that it led to. Release 0.1 did not record them. */
  next?: string[];
  /** Its latest retry of a task. */
  retry?: { readonly attempt: number; readonly at: string; readonly message?: string };
}

export interface Timeline {
  readonly steps: ReadonlyMap<string, StepTimes>;
  /** Earlier step runs are not counted. */
  readonly isPartial: boolean;
  /** The entries that its latest calls asked for. */
  readonly entries: readonly string[];
}

export async function timelineOf(rows: ExecutionRows): Promise<Timeline> {
  const steps = new Map<string, StepTimes>();
  let isPartial = false;
  async function latest(types: readonly string[], limit: number): Promise<[Event, StepTimes][]> {
    const found: Event[] = [];
    for (const type of types) {
      const { events, total } = await readEvents(rows, { after: 0, type, limit, offset: 0 });
      isPartial ||= type === "step.exit" && total > limit;
      found.push(...(events as Event[]));
    }
    return found
      .sort((a, b) => a.id - b.id)
      .map((event) => {
        const times = steps.get(event.step ?? "") ?? { runs: 0, failedRuns: 0, milliseconds: 0 };
        steps.set(event.step ?? "", times);
        return [event, times];
      });
  }

  const types = ["step.kept", "step.enter", "step.exit", "step.skipped"];
  for (const [{ type, at, context = {}, error }, times] of await latest(types, MOST_STEP_EVENTS)) {
    if (Array.isArray(context.next)) times.next = [...new Set([...(times.next ?? []), ...(context.next as string[])])];
    if (type === "step.kept") times.kept = true;
    if (type === "step.enter") Object.assign(times, { startedAt: new Date(at).toISOString(), kept: undefined });
    if (type !== "step.exit") continue;
    times.runs++;
    if (error && error.code !== "CANCELLED") times.failedRuns++;
    times.milliseconds += Number(context.duration_ms ?? 0);
  }
  for (const [{ at, context = {}, error }, times] of await latest(["task.retry"], MOST_CALL_EVENTS)) {
    const due = new Date(Math.min(at + Number(context.delay_ms), Date.UTC(9999, 0))).toISOString();
    times.retry = { attempt: Number(context.attempt), at: due, message: error?.message };
  }
  const calls = await latest(["call.done", "call.error"], MOST_CALL_EVENTS);
  const used = calls.flatMap(([{ context }]) => (context?.entries ?? []) as unknown as CallTrace["entries"]);
  return { steps, isPartial, entries: [...new Set(used.map(({ name }) => name))] };
}
