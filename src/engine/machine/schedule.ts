import { type Failure, failure } from "./outcome.js";
import { type End, WORKLOAD } from "./protocol.js";
import { beginRetry } from "./retry.js";
import { abandonWork, exit, notifySkipped, startStep } from "./step.js";
import { type Turn, abort, issue, notify } from "./turn.js";

const LAST_EVENTS = { COMPLETED: "playbook.completed", FAILED: "playbook.failed", CANCELLED: "playbook_cancelled" };

export function begin(turn: Turn): void {
  const { state } = turn;
  const { about: context, retry } = state;
  const checkpoint = { of: "start" } as const;
  notify(turn, { type: "playbook_started", status: "STARTED", context, refs: { workload: WORKLOAD }, checkpoint });
  state.retry = undefined;
  if (retry) beginRetry(turn, retry);
  else turn.active.giveToken(state.outline.entry, { args: {} });
}

/** Issues again all that awaits a reply. The interruption does not count against the time that a step or child has. */
export function resume(turn: Turn): void {
  const lost = Math.max(0, turn.now - turn.state.lastEventAt);
  notify(turn, { type: "playbook.resumed", status: "RUNNING" });
  for (const { command, ...waiter } of Object.values(turn.state.pending)) {
    const isDeadline = command.type === "child" || (command.type === "timer" && waiter.wants === "timeout");
    const postponed = isDeadline && command.until !== undefined ? { ...command, until: command.until + lost } : command;
    issue(turn, waiter, postponed);
  }
}

/** Starts each step that holds a token and has nothing to wait for, and ends the run when none is active. */
export function schedule(turn: Turn): void {
  const { state } = turn;
  if (!state.failure) {
    skipUnreachable(turn);
    grantFinalStep(turn);
    startReady(turn);
  }
  const { runs, tokens } = turn.active;
  if (runs === 0 && (state.failure || tokens === 0)) {
    finish(turn, { status: state.failure ? "FAILED" : "COMPLETED", error: state.failure });
  }
}

export function cancel(turn: Turn, reason: string): void {
  stop(turn, "CANCELLED", failure("unknown", "CANCELLED", reason));
}

/** Ends the run where it is. */
export function stop(turn: Turn, status: "CANCELLED" | "FAILED", error: Failure): void {
  const runs = Object.values(turn.state.steps);
  for (const id of Object.keys(turn.state.pending)) abort(turn, id);
  for (const run of runs) abandonWork(turn, run);
  for (const run of runs) if (run.entered) exit(turn, run, { fault: { error, hard: true } });
  finish(turn, { status, error });
}

function startReady(turn: Turn): void {
  const { state } = turn;
  for (const [step, token] of turn.active.takeReady()) if (!state.failure) startStep(turn, step, token);
}

function skipUnreachable(turn: Turn): void {
  const { state, active } = turn;
  if (state.passedOver.length === 0) return;
  const waiting = state.passedOver.filter(
    (step) => !state.visited[step] && !state.tokens[step] && step !== state.outline.final,
  );
  state.passedOver = [];
  for (const step of waiting) {
    if (active.canReach(step)) {
      state.passedOver.push(step);
    } else {
      state.visited[step] = true;
      notifySkipped(turn, step);
    }
  }
}

function grantFinalStep({ state, active }: Turn): void {
  const { final } = state.outline;
  if (final !== undefined && !state.visited[final] && active.runs + active.tokens === 0) {
    active.giveToken(final, { args: {} });
  }
}

function finish(turn: Turn, end: End): void {
  turn.state.ended = true;
  turn.end = end;
  const { stepRuns, commands } = turn.state.counts;
  const checkpoint = { of: "end", stepRuns, commands } as const;
  notify(turn, { type: LAST_EVENTS[end.status], status: end.status, error: end.error, checkpoint });
}
