import { KeywardError } from "../../../core/errors.js";
import { type JsonObject, own, stringifyJson, textsIn } from "../../../core/json.js";
import { at } from "../../machine/outline.js";
import type { BodyPosition, LoopPosition, RetryPosition, UnfinishedStep } from "../../machine/protocol.js";
import type { Count, Loop, Playbook, Step, Task } from "../../playbook/model.js";
import type { Definition } from "../definition.js";

const RUN_AGAIN = "Undo that change, or run the corrected playbook from its start.";

export interface Correction {
  readonly position: RetryPosition;
  /** The keys of the workload whose defaults must be rendered again. */
  readonly changedKeys: readonly string[];
  readonly changesVars: boolean;
  /** Those keys, and the variables whose defaults changed. */
  readonly changedNames: readonly string[];
}

/** Fits a position to the corrected playbook. Throws `conflict` if that contradicts what has run. */
export function applyCorrection(
  { playbook: old, payloadKeys = [] }: Definition,
  corrected: Playbook,
  position: RetryPosition,
  maxInFlight: number,
): Correction {
  const { kept, waiting, unfinished } = position;
  const [before, after] = [byName(old), byName(corrected)];
  const versionsOf = (name: string): [Step, Step] => {
    const [was, is] = [before.get(name), after.get(name)];
    if (was && is) return [was, is];
    throw contradiction(`has no step \`${name}\`, which the execution has reached`);
  };
  if (corrected.path !== old.path) {
    throw contradiction(`is \`${corrected.path}\`, and the execution ran \`${old.path}\``, "Check the file's name.");
  }
  const isBegun = kept.length + unfinished.length > 0;
  if (isBegun && corrected.entryStep !== old.entryStep) throw contradiction("starts at another step");

  // In a cycle, the step that failed has earlier runs that finished.
  const toRun = new Set([...waiting, ...unfinished].map(({ step }) => step));
  const finished = kept.filter(({ step }) => !toRun.has(step)).map(({ step }) => versionsOf(step));
  const changedKeys = changedDefaults(old.workload, corrected.workload, [], payloadKeys);
  const changedVars = changedDefaults(old.vars, corrected.vars, changedKeys, []);
  const changedNames = [...changedKeys, ...changedVars];
  for (const [was, is] of finished) {
    if (!isSame(meaningOf(was), meaningOf(is)))
      throw contradiction(`changes the step \`${was.name}\`, which has finished`);
    const read = firstMentioned(meaningOf(was), changedNames);
    if (read !== undefined) throw contradiction(`changes \`${read}\`, which the finished step \`${was.name}\` uses`);
  }
  if (isBegun) for (const { step } of waiting) versionsOf(step);
  return {
    changedKeys,
    changedNames,
    changesVars: changedVars.length > 0,
    position: {
      ...position,
      waiting: isBegun ? waiting : [{ step: corrected.entryStep, token: { args: {} } }],
      unfinished: unfinished.map((step) => fitStep(step, ...versionsOf(step.step), changedNames, maxInFlight)),
    },
  };
}

/** Whether two versions of a task ask the same of their tool. */
function isSameCall(was: Task, is: Task): boolean {
  return isSame([was.kind, was.fields, was.input], [is.kind, is.fields, is.input]);
}

export function isSame(a: unknown, b: unknown): boolean {
  return stringifyJson([a]) === stringifyJson([b]);
}

function fitStep(
  step: UnfinishedStep,
  was: Step,
  is: Step,
  changedNames: readonly string[],
  most: number,
): UnfinishedStep {
  const source = sourceOf(was.loop);
  if (!isSame(source, sourceOf(is.loop)) || firstMentioned(source?.in, changedNames) !== undefined) {
    throw contradiction(`changes what the step \`${was.name}\` loops over, and that step has begun`);
  }
  const firstChanged = was.body.tasks.findIndex(
    (task, index) => !isSame(task, is.body.tasks[index]) || firstMentioned(task, changedNames) !== undefined,
  );
  const fitBody = ({ called, ...body }: BodyPosition): BodyPosition => {
    const task = is.body.tasks[body.task];
    if ((firstChanged !== -1 && (body.finished === true || firstChanged < body.task)) || !task) {
      const what = was.body.pipeline ? `the task \`${at(was.body.tasks, firstChanged).label}\`` : "the tool";
      const hint = "Undo that change, or add `--restart` to run what failed from its first task.";
      throw contradiction(`changes ${what} of the step \`${was.name}\`, which has run`, hint);
    }
    const earlier = at(was.body.tasks, body.task);
    // Unless its `set` or rules were corrected, the same result would fail in the same way.
    return called && isSameCall(earlier, task) && !isSame(earlier, task) ? { ...body, called } : body;
  };
  const loop = step.loop && was.loop && is.loop && fitLoop(step.loop, was.loop, is.loop, most);
  return { ...step, loop, bodies: step.bodies.map(fitBody) };
}

/** A correction may let fewer or more items run at once. */
function fitLoop(position: LoopPosition, was: Loop, is: Loop, most: number): LoopPosition {
  const count = (current: number, old: Count, given: Count, limit: number = most): number => {
    if (given === old) return current;
    if (typeof given === "number") return Math.min(limit, Math.floor(given));
    throw contradiction(`sets a limit of a loop that has begun to \`${given}\``, "Write it as a number.");
  };
  const widthOf = (loop: Loop): Count =>
    loop.mode === "cursor" ? loop.rowConcurrency : loop.mode === "sequential" ? 1 : (loop.maxInFlight ?? most);
  const { width, cursor } = position;
  return {
    ...position,
    width: count(width, widthOf(was), widthOf(is)),
    ...(cursor &&
      was.mode === "cursor" &&
      is.mode === "cursor" && {
        cursor: {
          ...cursor,
          maxFrames: count(cursor.maxFrames, was.maxInFlight ?? 1, is.maxInFlight ?? 1),
          maxRows: count(cursor.maxRows, was.maxRows, is.maxRows, Infinity),
        },
      }),
  };
}

function sourceOf(loop: Loop | undefined): JsonObject | undefined {
  return loop && { iterator: loop.iterator, ...(loop.mode === "cursor" ? { process: loop.process } : { in: loop.in }) };
}

/** All of a step that decides what it did and where it led. */
function meaningOf({ admit, when, input, loop, body, vars, set, inclusive, arcs }: Step): unknown[] {
  const claim = loop?.mode === "cursor" ? loop.claim : undefined;
  return [admit, when, input, sourceOf(loop), claim, body, vars, set, inclusive, arcs];
}

/** The keys whose defaults differ, or are made from a name that does. A key that was `given` has no use for its default. */
function changedDefaults(
  was: JsonObject,
  is: JsonObject,
  changedNames: readonly string[],
  given: readonly string[],
): string[] {
  const changed: string[] = [];
  for (const key of Object.keys({ ...was, ...is }).filter((each) => !given.includes(each))) {
    const isDerived = firstMentioned(own(is, key), [...changedNames, ...changed]) !== undefined;
    if (isDerived || !isSame(own(was, key), own(is, key))) changed.push(key);
  }
  return changed;
}

/** Conditions and code read names without braces, so any whole word of any text counts. */
export function firstMentioned(written: unknown, names: readonly string[]): string | undefined {
  if (names.length === 0) return undefined;
  const words = new Set(textsIn(written).flatMap((text) => text.match(/[\p{L}\p{N}_]+/gu) ?? []));
  return names.find((name) => name.match(/[\p{L}\p{N}_]+/gu)?.every((word) => words.has(word)));
}

function byName({ steps }: Playbook): Map<string, Step> {
  return new Map(steps.map((step) => [step.name, step]));
}

export function contradiction(what: string, hint: string = RUN_AGAIN): KeywardError {
  return new KeywardError("conflict", `The corrected playbook ${what}.`, hint);
}
