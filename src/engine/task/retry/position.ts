import { KeywardError } from "../../../core/errors.js";
import { localsOf } from "../../machine/body.js";
import { at } from "../../machine/outline.js";
import type { BodyPosition, KeptStep, RetryPosition, StepToken, UnfinishedStep } from "../../machine/protocol.js";
import type { Step } from "../../playbook/model.js";
import type { Definition } from "../definition.js";
import type { FailureDecisions } from "./failures.js";
import type { History, PastRun } from "./history.js";

/**
 * Where an execution stands once its retried failures, and what followed from them, are taken back.
 * With `restart`, unfinished bodies go back to their first task.
 */
export function positionAfter(
  { playbook, retry }: Definition,
  history: History,
  { retried, undone }: FailureDecisions,
  restart: boolean,
): RetryPosition {
  const start = retry?.position;
  const steps = new Map(playbook.steps.map((step) => [step.name, step]));
  const stepOf = (name: string): Step => steps.get(name) as Step;
  const kept = new Map(start?.kept.map((step) => [step.step, step]));
  const tokens = new Map<string, StepToken>(
    start ? start.waiting.map(({ step, token }) => [step, token]) : [[playbook.entryStep, { args: {} }]],
  );
  const variables = new Map(Object.entries(start?.variables ?? {}));
  const vars = new Map(Object.entries(start?.vars ?? {}));
  const write = (to: Map<string, string>, values: object = {}): void => {
    for (const [name, ref] of Object.entries(values)) to.set(name, ref as string);
  };

  const unfinished = [...retried].flatMap((run) => unfinishedWork(stepOf(run.step), run, history, restart) ?? []);
  const retriedIds = new Set([...retried].map(({ run }) => run));
  const goesOn = new Set(unfinished.map(({ run }) => run));
  for (const change of history.changes) {
    if (undone.has(change.run)) continue;
    if (change.of === "variables") {
      const { run, values, before } = change;
      if (!retriedIds.has(run)) write(variables, values);
      else if (goesOn.has(run) && !(before && restart)) write(variables, before ?? values);
    } else if (!retried.has(change)) {
      const { step, stepStatus, routed, ending } = change;
      write(variables, routed?.variables);
      write(vars, routed?.vars);
      tokens.delete(step);
      const next = new Set(kept.get(step)?.next);
      for (const { index, args } of routed?.taken ?? []) {
        const to = at(stepOf(step).arcs, index).step;
        const held = tokens.get(to);
        tokens.set(to, {
          args: { ...held?.args, ...args },
          result: ending?.result,
          error: ending?.fault?.error ?? held?.error,
        });
        next.add(to);
      }
      const latest: KeptStep = { step, stepStatus, ending: ending ?? kept.get(step)?.ending, next: [...next] };
      kept.delete(step);
      kept.set(step, latest);
    }
  }
  for (const { step, run, failed } of retried) {
    if (goesOn.has(run)) tokens.delete(step);
    else if (failed) tokens.set(step, failed.token);
  }
  return {
    stepRuns: history.stepRuns,
    commands: history.commands,
    variables: Object.fromEntries(variables),
    vars: Object.fromEntries(vars),
    kept: [...kept.values()],
    waiting: [...tokens].map(([step, token]) => ({ step, token })),
    unfinished,
  };
}

/** Undefined for a run that finished nothing, which can start afresh. */
function unfinishedWork(step: Step, past: PastRun, history: History, restart: boolean): UnfinishedStep | undefined {
  if (!past.failed) return undefined;
  const { token, unfinished } = past.failed;
  const { loop, bodies: stopped = [] } = unfinished ?? {};
  // The variables of a body that ended are the execution's by now, and later items may have changed them.
  const written = (body: BodyPosition): BodyPosition => ({ ...body, locals: { ...body.locals, ctx: {} } });
  const fromStart = ({ id, taskRuns, locals: { items } }: BodyPosition): BodyPosition => {
    return { id, taskRuns, task: 0, order: [], locals: { ...localsOf(token), items } };
  };
  const bodies = [
    ...(history.failedBodies.get(past.run) ?? []).map(written),
    ...stopped.map((body) => (body.finished ? written(body) : body)),
  ]
    .map((body) => (restart ? fromStart(body) : body))
    .sort((a, b) => itemNumber(a) - itemNumber(b));
  const nested = bodies.map((body) => !body.finished && step.body.tasks[body.task]).find((task) => task && task.nested);
  if (nested && !restart) {
    throw new KeywardError(
      "conflict",
      `The step \`${step.name}\` stopped inside a task of the kind \`${nested.kind}\`, which can only run again whole.`,
      "Add `--restart` if its finished tasks may be repeated. A step's own `loop` keeps its finished items.",
    );
  }
  const hasProgress = ({ order, task, called }: BodyPosition): boolean =>
    order.length > 0 || called !== undefined || at(step.body.tasks, task).kind === "playbook";
  // A cursor's claim may not give the same rows again.
  const isBegun = (loop?.success ?? 0) > 0 || loop?.cursor !== undefined || (!restart && bodies.some(hasProgress));
  return isBegun ? { step: step.name, run: past.run, token, loop, bodies } : undefined;
}

function itemNumber({ id }: BodyPosition): number {
  return Number(id.split(".")[1] ?? 0);
}
