import { KeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, stringifyJson } from "../../core/json.js";
import { evaluate, holds, needsOf, needsOfCondition, needsOfExpression, renderValue } from "../../template/index.js";
import type { Condition } from "../../template/types.js";
import type { Failure } from "../machine/outcome.js";
import type { RunFault, Ref, Refs } from "../machine/protocol.js";
import type { Count } from "../playbook/model.js";
import { failureOf } from "./call/failures.js";
import { DataLabels, type StoredLabel, valuesRead } from "./data-labels.js";
import { flowOptions } from "./definition.js";
import type { Execution } from "./execution.js";
import { type ScopeContext, loadScope, notingLabels } from "./scope.js";

const LONGEST_MESSAGE = 8_000;

/** Evaluates the templates of one command that steer the flow, and stores the values that they make. */
export class FlowEvaluator {
  #values = 0;

  constructor(
    readonly execution: Execution,
    private readonly commandId: string,
  ) {}

  /** The same references come in the same order when the command is repeated. */
  newRef(): Ref {
    return `${this.commandId}.v${++this.#values}`;
  }

  keep(value: Json, labels?: DataLabels): Ref {
    return this.execution.keep(this.newRef(), value, labels);
  }

  holds(condition: Condition, from: ScopeContext, place: string): Promise<boolean> {
    if (typeof condition === "boolean") return Promise.resolve(condition);
    return within(place, async () => holds(condition, await loadScope(from, needsOfCondition(condition)), flowOptions));
  }

  /** Text is a template or a bare expression. In any other value, each string is a template. */
  value(written: Json, from: ScopeContext, place: string): Promise<{ value: Json | undefined; labels: DataLabels }> {
    return within(place, async () => {
      const needs = typeof written === "string" ? needsOfExpression(written) : needsOf(written);
      const stored: StoredLabel[] = [];
      const scope = await loadScope(notingLabels(from, stored), needs);
      const labels = new DataLabels(this.execution.secrets);
      labels.labelData(() => valuesRead(needs, scope), stored);
      const options = { ...flowOptions, labels };
      const value =
        typeof written === "string" ? evaluate(written, scope, options) : renderValue(written, scope, options);
      return { value, labels };
    });
  }

  /** Renders a block such as `set` against one snapshot, and stores each of its values with labels of its own. */
  async block(written: JsonObject, from: ScopeContext, place: string): Promise<Refs> {
    const refs: [string, Ref][] = [];
    for (const entry of Object.entries(written)) {
      const { value, labels } = await this.value(Object.fromEntries([entry]), from, place);
      for (const [key, item] of Object.entries(value as JsonObject)) refs.push([key, this.keep(item, labels)]);
    }
    return Object.fromEntries(refs);
  }

  async number(written: Count, from: ScopeContext, place: string, least: number): Promise<number> {
    const value = typeof written === "number" ? written : (await this.value(written, from, place)).value;
    const number = typeof value === "string" && value.trim() !== "" ? Number(value) : value;
    if (typeof number === "number" && Number.isFinite(number) && number >= least) return number;
    const hint = "Correct the template, or give it a `default`.";
    throw new KeywardError("invalid_value", `${place} must give a number of at least ${least}.`, hint);
  }
}

/** A failing store or a shutdown is no fault of the playbook: the command is carried out again later. */
export function throwIfInterrupted(error: unknown): void {
  if (error instanceof KeywardError && ["store_unavailable", "overloaded"].includes(error.code)) throw error;
}

/** An error of keyward's own as a hard failure. Its message may quote data, so it is masked. */
export function faultOf(execution: Execution, thrown: unknown): RunFault {
  const { message, hint = "", ...rest } = failureOf(thrown);
  return { error: abridged({ ...rest, ...execution.secrets.mask({ message, hint }) }), hard: true };
}

/** A failure that is small enough for the machine's state and for events. */
export function abridged({ message, details, ...rest }: Failure): Failure {
  return {
    message: message.length > LONGEST_MESSAGE ? `${message.slice(0, LONGEST_MESSAGE)}…` : message,
    ...rest,
    ...(details && stringifyJson(details).length <= LONGEST_MESSAGE && { details }),
  };
}

/** Sorts the keys of a `set` by their scope. */
export function byScope(written: Refs): { ctx: Refs; iter: Refs } {
  const entries = Object.entries(written);
  const scoped = (wanted: boolean): Refs =>
    Object.fromEntries(
      entries
        .filter(([key]) => key.startsWith("ctx.") === wanted)
        .map(([key, ref]) => [key.replace(/^(ctx|iter|step)\./, ""), ref]),
    );
  return { ctx: scoped(true), iter: scoped(false) };
}

async function within<T>(place: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof KeywardError ? error.at(place) : error;
  }
}
