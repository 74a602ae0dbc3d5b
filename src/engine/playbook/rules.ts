import type * as z from "zod";
import { own } from "../../core/json.js";
import { listed } from "../../core/suggest.js";
import type { Action, TaskRule } from "./model.js";
import type { Placed, ParseContext } from "./parse-context.js";
import { actionSchema, elseSchema, type retrySchema, ruleSchema } from "./schema.js";

type WrittenAction = z.infer<typeof actionSchema>;
export type WrittenRetry = boolean | number | z.infer<typeof retrySchema>;
export type WrittenRule = z.infer<typeof ruleSchema>;

/** Where a task stands in its pipeline. A workbook entry that is read on its own has no pipeline yet. */
export type PipelinePosition = { readonly labels: readonly string[]; readonly index: number } | undefined;

const DEFAULT_ATTEMPTS = 3;
const DEFAULT_DELAY_SECONDS = 1;
/** Under `retry_on`, these words cover a database's errors too. */
const WIDER_KINDS = { timeout: ["timeout", "db_timeout"], connection_error: ["connection", "db_connection"] };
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
  for (const subject of ["output.status", "outcome.status"]) {
    context.comparedWords(value[guard], subject, ["success", "error"], [...path, guard]);
  }
  const set = fields.get("set") ?? fields.get("set_vars");
  return {
    when: context.condition(value[guard], [...path, guard]),
    set: set ? context.block(set.value, set.path) : {},
    action: readAction(context, fields, position),
  };
}

export function warnOfRulesAfterElse(context: ParseContext, rules: readonly Placed<WrittenRule>[]): void {
  const at = rules.findIndex(({ value }) => (value.when ?? value.expr ?? null) === null);
  const next = at < 0 ? undefined : rules[at + 1];
  // A caller's `else` may mean to replace the rules of its workbook entry.
  if (next && next.path[0] === rules[at]?.path[0])
    context.warn(next.path, "This rule never applies, since an earlier one always does.", "Put the `else` last.");
}

/** A tool's `retry` as a rule that comes first. It no longer matches the last run, which the tool's own rules judge. */
export function readRetryKey(context: ParseContext, written: Placed<WrittenRetry> | undefined): TaskRule[] {
  if (written === undefined || written.value === false) return [];
  const { value, path } = written;
  const retry = typeof value === "object" ? value : { attempts: value === true ? DEFAULT_ATTEMPTS : value };
  const attempts = retry.max_attempts ?? retry.attempts ?? DEFAULT_ATTEMPTS;
  const limit = typeof attempts === "number" ? attempts : /^\s*\{\{((?:(?!\}\}).)*)\}\}\s*$/s.exec(attempts)?.[1];
  if (limit === undefined)
    context.error(path, "The attempts are not one expression.", "Write a number, or one `{{ }}`.");
  const kinds = retry.retry_on?.flatMap((kind) => own(WIDER_KINDS, kind) ?? kind);
  const causes = [
    ...(kinds ? [`output.error.kind in ${JSON.stringify(kinds)}`] : []),
    ...(retry.retry_on_status ? [`output.error.status | default(0) in ${JSON.stringify(retry.retry_on_status)}`] : []),
  ];
  const when = `output.status == 'error' and _attempt < (${limit ?? 0}) | int and (${causes.join(" or ") || "true"})`;
  const delay = retry.delay ?? retry.backoff_seconds ?? (typeof retry.backoff === "number" ? retry.backoff : undefined);
  const action: Action = {
    do: "retry",
    attempts,
    backoff: typeof retry.backoff === "string" ? retry.backoff : delay === undefined ? "none" : "fixed",
    delay: context.count(delay, path) ?? DEFAULT_DELAY_SECONDS,
  };
  return [{ when: context.condition(when, path), set: {}, action, isRetryKey: true }];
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
