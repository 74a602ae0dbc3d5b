import { needsOfCondition } from "../../template/index.js";
import type { Arc, Body, Playbook, Step } from "../playbook/model.js";

/** The shape of a playbook's control flow, with none of its templates or values. Steps go by index. */
export interface Outline {
  readonly steps: readonly StepOutline[];
  readonly entry: number;
  readonly final?: number;
  readonly noNextIsError: boolean;
}

export interface StepOutline {
  readonly name: string;
  /** It has admission rules or a `when`. */
  readonly guarded: boolean;
  readonly loop?: { readonly iterator: string; readonly wholeFrames: boolean };
  readonly body: BodyOutline;
  /** It has `set` or `vars`. */
  readonly writes: boolean;
  readonly inclusive: boolean;
  readonly arcs: readonly ArcOutline[];
  readonly timeoutMs?: number;
  readonly onError: Step["onError"];
  /** What follows when one of the step's items or tasks fails. */
  readonly onItemError: Step["onError"];
}

export interface ArcOutline {
  readonly to: number;
  /** It has no guard and carries nothing, so taking it needs no evaluation. */
  readonly plain: boolean;
  /** Its guard reads how the step ended, so it may be taken after a failure. */
  readonly readsOutcome: boolean;
}

export interface BodyOutline {
  readonly pipeline: boolean;
  readonly tasks: readonly TaskOutline[];
}

export interface TaskOutline {
  readonly label: string;
  readonly nested?: BodyOutline;
  /** The name that an `iterator` binds each item to. */
  readonly element?: string;
}

const OUTCOME_NAMES = ["event", "error", "output", "outcome", "result", "response"];

export function outlineOf(playbook: Playbook): Outline {
  const indexes = new Map(playbook.steps.map((step, index) => [step.name, index]));
  const indexOf = (name: string): number => indexes.get(name) ?? -1;
  return {
    steps: playbook.steps.map((step) => stepOutline(step, indexOf)),
    entry: indexOf(playbook.entryStep),
    final: playbook.finalStep === undefined ? undefined : indexOf(playbook.finalStep),
    noNextIsError: playbook.noNextIsError,
  };
}

function stepOutline(step: Step, indexOf: (name: string) => number): StepOutline {
  const { loop } = step;
  return {
    name: step.name,
    guarded: step.admit.length > 0 || step.when !== true,
    loop: loop && { iterator: loop.iterator, wholeFrames: loop.mode === "cursor" && loop.process === "frame" },
    body: bodyOutline(step.body),
    writes: !isEmpty(step.set) || !isEmpty(step.vars),
    inclusive: step.inclusive,
    arcs: step.arcs.map((arc) => ({
      to: indexOf(arc.step),
      plain: arc.when === true && isEmpty(arc.set) && isEmpty(arc.args),
      readsOutcome: readsOutcome(arc, step.name),
    })),
    timeoutMs: step.timeoutMs,
    onError: step.onError,
    onItemError: step.onError,
  };
}

function bodyOutline({ pipeline, tasks }: Body): BodyOutline {
  return {
    pipeline,
    tasks: tasks.map(({ label, nested }) => ({
      label,
      nested: nested && bodyOutline(nested.body),
      element: nested?.each?.element,
    })),
  };
}

function readsOutcome({ when }: Arc, step: string): boolean {
  if (typeof when === "boolean") return false;
  return needsOfCondition(when).paths.some(
    ([root, key]) =>
      root === step || OUTCOME_NAMES.includes(root) || (key === step && (root === "steps" || root === "ctx")),
  );
}

export function isEmpty(object: object): boolean {
  return Object.keys(object).length === 0;
}

/** The item at an index that is known to be valid. */
export function at<T>(items: readonly T[], index: number | undefined): T {
  const item = items[index ?? -1];
  if (item === undefined) throw new RangeError(`Nothing is at index ${String(index)}.`);
  return item;
}
