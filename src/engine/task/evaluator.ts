import { KeywardError, hasCode } from "../../core/errors.js";
import { type Json, type JsonObject, plainNumber, stringifyJson, setOwn } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { clip } from "../../core/text.js";
import { evaluate, holds, needsOf, needsOfCondition, needsOfExpression, renderValue } from "../../template/index.js";
import type { Condition, RenderOptions, UndefinedPolicy } from "../../template/types.js";
import type { Failure } from "../machine/outcome.js";
import type { CallTrace, RunFault, Ref, Refs } from "../machine/protocol.js";
import { type Count, variableOf } from "../playbook/model.js";
import { failureOf } from "./call/failures.js";
import { DataLabels, type StoredLabel, valuesRead } from "./data-labels.js";
import { flowOptions } from "./definition.js";
import type { Execution } from "./execution.js";
import { GapPaths, gapMarks } from "./gap-paths.js";
import { type ScopeContext, loadScope, notingLabels } from "./scope.js";
import { INCOMPLETE, undefinedPolicy, warningOf } from "./undefined-names.js";

const LONGEST_MESSAGE = 8_000;

export interface Evaluated {
  readonly value: Json | undefined;
  readonly labels: DataLabels;
  /** It was made from an undefined value. */
  readonly isIncomplete: boolean;
  /** The paths of its texts in which a value printed as nothing. */
  readonly gaps: readonly Path[];
}

/** Evaluates the templates of one command that steer the flow, and stores the values that they make. */
export class FlowEvaluator {
  #values = 0;

  constructor(
    readonly execution: Execution,
    private readonly commandId: string,
    private readonly notes: CallTrace["notes"][number][],
  ) {}

  /** The same references come in the same order when the command is repeated. */
  newRef(): Ref {
    return `${this.commandId}.v${++this.#values}`;
  }

  keep(value: Json): Ref {
    return this.execution.keep(this.newRef(), value);
  }

  /** Records a warning, unless this process has given the same one for the execution. */
  warn({ step }: ScopeContext, text: string): void {
    const { warnings } = this.execution;
    const message = `Step \`${step}\`: ${text}`;
    if (warnings.has(message)) return;
    warnings.add(message);
    // Not from `newRef`, whose order must not depend on what has been warned of.
    const ref = `${this.commandId}.warning${warnings.size}`;
    this.notes.push({ type: "warning", context: this.execution.keep(ref, { message }) });
  }

  /** Turns each doubtful use of an undefined value into a warning. */
  undefinedPolicy(from: ScopeContext, place?: string): UndefinedPolicy {
    return undefinedPolicy(this.execution, from, (use) => {
      const warning = warningOf(use);
      if (warning !== undefined) this.warn(from, place === undefined ? warning : `${place}: ${warning}`);
    });
  }

  holds(condition: Condition, from: ScopeContext, place: string): Promise<boolean> {
    if (typeof condition === "boolean") return Promise.resolve(condition);
    const options = { ...flowOptions, onUndefined: this.undefinedPolicy(from, place) };
    return within(place, async () => holds(condition, await loadScope(from, needsOfCondition(condition)), options));
  }

  /** Text is a template or a bare expression. In any other value, each string is a template. */
  value(written: Json, from: ScopeContext, place: string): Promise<Evaluated> {
    return this.#evaluate(written, from, place, (evaluated) => evaluated);
  }

  /** `use` follows the rendering at once, so that what it stores is counted before another command renders. */
  #evaluate<T>(written: Json, from: ScopeContext, place: string, use: (evaluated: Evaluated) => T): Promise<T> {
    return within(place, async () => {
      const needs = typeof written === "string" ? needsOfExpression(written) : needsOf(written);
      const stored: StoredLabel[] = [];
      const scope = await loadScope(notingLabels(from, stored), needs);
      const labels = new DataLabels(this.execution.secrets);
      labels.labelData(() => valuesRead(needs, scope), stored);
      const policy = this.undefinedPolicy(from, place);
      let isIncomplete = false;
      const note: UndefinedPolicy["note"] = (use) => {
        isIncomplete ||= !use.tested;
        policy.note(use);
      };
      const refuse = this.execution.definition.policy.lenient ? undefined : ("misspelt" as const);
      const options = { ...flowOptions, labels, onUndefined: { ...policy, note, refuse } };
      const gaps = new GapPaths();
      const optionsAt = (path: Path): RenderOptions => gaps.noting(options, path);
      return this.execution.runtime.toolbox.budget.whenStoreHasRoom(() => {
        const value =
          typeof written === "string"
            ? evaluate(written, scope, optionsAt([]))
            : renderValue(written, scope, options, optionsAt);
        return use({ value, labels, isIncomplete, gaps: gaps.list });
      });
    });
  }

  /** Renders a block such as `set` against one snapshot, and stores each of its values with labels of its own. */
  async block(written: JsonObject, from: ScopeContext, place: string): Promise<Refs> {
    const refs: [string, Ref][] = [];
    for (const entry of Object.entries(written)) {
      await this.#evaluate(Object.fromEntries([entry]), from, place, ({ value, labels, isIncomplete, gaps }) => {
        const marks = gapMarks(gaps.map((path) => path.slice(1))) + (isIncomplete ? INCOMPLETE : "");
        for (const [key, item] of Object.entries(value as JsonObject)) {
          refs.push([key, this.execution.keep(this.newRef() + marks, item, labels)]);
        }
      });
    }
    return Object.fromEntries(refs);
  }

  async number(written: Count, from: ScopeContext, place: string, least: number): Promise<number> {
    const value = typeof written === "number" ? written : (await this.value(written, from, place)).value;
    const number = typeof value === "string" && value.trim() !== "" ? Number(value) : plainNumber(value);
    if (typeof number === "number" && Number.isFinite(number) && number >= least) return number;
    const hint = "Correct the template, or give it a `default`.";
    throw new KeywardError("invalid_value", `${place} must give a number of at least ${least}.`, hint);
  }
}

/** A failing store or a shutdown is no fault of the playbook: the command is carried out again later. */
export function throwIfInterrupted(error: unknown): void {
  if (hasCode(error, "store_unavailable", "overloaded")) throw error;
}

/** An error of keyward's own as a hard failure. Its message may quote data, so it is masked. */
export function faultOf(execution: Execution, thrown: unknown): RunFault {
  const { message, hint = "", ...rest } = failureOf(thrown);
  return { error: abridged({ ...rest, ...execution.secrets.mask({ message, hint }) }), hard: true };
}

/** A failure that is small enough for the machine's state and for events. */
export function abridged({ message, details, ...rest }: Failure): Failure {
  return {
    message: clip(message, LONGEST_MESSAGE),
    ...rest,
    ...(details && stringifyJson(details).length <= LONGEST_MESSAGE && { details }),
  };
}

/** Sorts the keys of a `set` by their scope. */
export function byScope(written: Refs): { ctx: Refs; iter: Refs } {
  const [ctx, iter]: [Record<string, Ref>, Record<string, Ref>] = [{}, {}];
  for (const [key, ref] of Object.entries(written)) setOwn(key.startsWith("ctx.") ? ctx : iter, variableOf(key), ref);
  return { ctx, iter };
}

async function within<T>(place: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof KeywardError ? error.at(place) : error;
  }
}
