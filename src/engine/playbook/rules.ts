import type * as z from "zod";
import { listed } from "../../core/suggest.js";
import type { Action, TaskRule } from "./model.js";
import type { Placed, ParseContext } from "./parse-context.js";
import { actionSchema, elseSchema, ruleSchema } from "./schema.js";

type WrittenAction = z.infer<typeof actionSchema>;
export type WrittenRule = z.infer<typeof ruleSchema>;

/** Where a task stands in its pipeline. A workbook entry that is read on its own has no pipeline yet. */
export type PipelinePosition = { readonly labels: readonly string[]; readonly index: number } | undefined;

const DEFAULT_ATTEMPTS = 3;
const DEFAULT_DELAY_SECONDS = 1;
const PREVIOUS = ["previous", "prev", "_previous", "@previous"];

/** An action's fields may stand in the rule itself, or under `then`, `else` or `else.then`. The innermost wins. */
class ActionFields {
  readonly #layers: readonly Placed<WrittenAction | null | undefined>[];

  constructor({ value, path }: Placed<WrittenRule>) {
    this.#layers = [
      { value: value.else?.then, path: [...path, "else", "then"] },
      { value: value.else, path: [...path, "else"] },
      { value: value.then, path: [...path, "then"] },
      { value, path },
    ];
  }

  get<K extends keyof typeof actionSchema.shape>(key: K): Placed<NonNullable<WrittenAction[K]>> | undefined {
    for (const layer of this.#layers) {
      const value = layer.value?.[key] ?? undefined;
      if (value !== undefined) return { value, path: [...layer.path, key] };
    }
    return undefined;
  }
}

export function readRule(context: ParseContext, rule: Placed<WrittenRule>, position: PipelinePosition): TaskRule {
  const { value, path } = rule;
  context.spelling(ruleSchema, value, path);
  context.spelling(actionSchema, value.then, [...path, "then"]);
  context.spelling(elseSchema, value.else, [...path, "else"]);
  context.spelling(actionSchema, value.else?.then, [...path, "else", "then"]);

  for (const key of ["if", "cond", "condition"]) {
    if (key in value) context.refusedKey([...path, key], "Write the guard under `when`.");
  }

  const fields = new ActionFields(rule);
  const guard = value.when === undefined ? "expr" : "when";
  const set = fields.get("set") ?? fields.get("set_vars");
  return {
    when: context.condition(value[guard], [...path, guard]),
    set: set ? context.block(set.value, set.path) : {},
    action: readAction(context, fields, position),
  };
}

function readAction(context: ParseContext, fields: ActionFields, position: PipelinePosition): Action {
  const action = fields.get("do");
  if (!action) return { do: "continue" };
  if (action.value === "retry") return readRetry(context, fields);
  if (action.value !== "jump") return { do: action.value };

  const target = fields.get("to") ?? fields.get("target");
  if (!target) context.error(action.path, "The jump names no task.", "Add `to`, with the label of a task.");
  return { do: "jump", to: target ? jumpIndex(context, target, position) : 0 };
}

function readRetry(context: ParseContext, fields: ActionFields): Action {
  const attempts = fields.get("attempts");
  const backoff = fields.get("backoff");
  const delay = fields.get("delay");
  const unstated = delay ? "fixed" : "none";
  return {
    do: "retry",
    attempts: (attempts && context.count(attempts.value, attempts.path)) ?? DEFAULT_ATTEMPTS,
    backoff: backoff ? context.word(backoff.value, ["fixed", "none", "linear", "exponential"], backoff.path) : unstated,
    delay: (delay && context.count(delay.value, delay.path)) ?? DEFAULT_DELAY_SECONDS,
  };
}

function jumpIndex(context: ParseContext, { value: label, path }: Placed<string>, position: PipelinePosition): number {
  if (!position) return 0;
  const { labels, index } = position;
  if (labels.includes(label)) return labels.indexOf(label);
  if (!PREVIOUS.includes(label)) {
    const hint = context.suggest(label, labels) ?? `Its tasks are: ${listed(labels)}. Use \`next\` to reach a step.`;
    context.error(path, `The pipeline has no task \`${label}\` to jump to.`, hint);
  } else if (index === 0) {
    context.error(path, "The first task has no previous one to jump to.", "Use `do: retry` to run it again.");
  }
  return index - 1;
}
