import { stringifyJson } from "../../../core/json.js";
import { reachedBy } from "../../machine/graph.js";
import { at, outlineOf } from "../../machine/outline.js";
import type { Playbook } from "../../playbook/model.js";
import type { History, PastRun } from "./history.js";

export interface FailureDecisions {
  /** The failed step runs that a retry goes on with. */
  readonly retried: ReadonlySet<PastRun>;
  /** The ids of the runs that followed from those failures, such as handlers. They run again if they are reached. */
  readonly undone: ReadonlySet<string>;
  /** Failures that stay, each with a step that has since worked on what it left. */
  readonly final: readonly { readonly step: string; readonly usedBy: string }[];
}

/**
 * A failed step runs again unless the playbook has gone on from it. A later step that did its work without the failed
 * items would then have to be repeated, or would stay incomplete while the execution reports success.
 */
export function decideFailures(playbook: Playbook, history: History): FailureDecisions {
  const outline = outlineOf(playbook);
  const indexes = new Map(playbook.steps.map(({ name }, index) => [name, index]));
  const indexOf = ({ step }: PastRun): number => indexes.get(step) ?? -1;
  const runs = history.changes.filter((change) => change.of === "step");

  /** Whether a step lies where the playbook goes when the failure is not being handled as one. */
  function usualPathAfter(failed: PastRun): (step: number) => boolean {
    const { arcs } = at(playbook.steps, indexOf(failed));
    const handlers = (failed.routed?.taken ?? [])
      .map(({ index }) => index)
      .filter((index) => /\berror\b/.test(stringifyJson(at(arcs, index).when)));
    const starts = at(outline.steps, indexOf(failed)).arcs.filter((_, index) => !handlers.includes(index));
    const reached = reachedBy(outline, starts);
    return (step) => step === outline.final || reached.has(step);
  }

  const retried = new Set<PastRun>();
  const undone = new Set<string>();
  const final: { step: string; usedBy: string }[] = [];
  for (const [place, run] of runs.entries()) {
    if (!run.failed || undone.has(run.run)) continue;
    const { stepRuns } = run.failed;
    const isUsual = usualPathAfter(run);
    const reached = reachedBy(outline, at(outline.steps, indexOf(run)).arcs);
    const followers: PastRun[] = [];
    let user: PastRun | undefined;
    for (let next = place + 1; next < runs.length && !user; next++) {
      const other = at(runs, next);
      if (Number(other.run.slice(1)) <= stepRuns) continue;
      const step = indexOf(other);
      if (other.step === run.step || (isUsual(step) && other.ending && didWork(playbook, history, other))) user = other;
      else if (step === outline.final || reached.has(step)) followers.push(other);
    }
    if (!user) {
      retried.add(run);
      for (const follower of followers) undone.add(follower.run);
    } else if (user.step !== run.step) {
      final.push({ step: run.step, usedBy: user.step });
    }
  }
  return { retried, undone, final };
}

/** Whether a step run finished a task that may have had an effect. */
export function didWork({ steps }: Playbook, { failedBodies }: History, run: PastRun): boolean {
  const tasks = steps.find(({ name }) => name === run.step)?.body.tasks ?? [];
  if (tasks.every(({ kind }) => kind === "noop")) return false;
  if (!run.failed) return run.ending !== undefined;
  const { loop, bodies = [] } = run.failed.unfinished ?? {};
  const stopped = [...bodies, ...(failedBodies.get(run.run) ?? [])];
  return (loop?.success ?? 0) > 0 || stopped.some(({ order }) => order.length > 0);
}
