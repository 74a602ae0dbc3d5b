import type { Failure } from "./outcome.js";
import type { TransitionReport } from "./protocol.js";

/** The last report of an execution whose outputs could not all be kept. One that did not complete keeps its own cause. */
export function failedAtEnd(last: TransitionReport, error: Failure | undefined): TransitionReport {
  if (!error || last.end?.status !== "COMPLETED") return last;
  const end = { status: "FAILED", error } as const;
  const events = last.events.map((event) =>
    event.type === "playbook.completed" ? { ...event, ...end, type: "playbook.failed" } : event,
  );
  return { ...last, events, end };
}
