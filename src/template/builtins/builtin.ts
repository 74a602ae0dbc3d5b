import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import { applyLabelled } from "../labels/operations.js";
import type { Value } from "../values.js";

export type Keywords = readonly (readonly [string, Value])[];

/** A filter, test, method or function. */
export interface Builtin<Subject = Value> {
  /** The names of its arguments. `*` takes any further ones, and `**` any keywords. */
  readonly parameters: readonly string[];
  readonly apply: (subject: Subject, budget: Budget, args: readonly Value[], keywords: Keywords) => Value;
  /** Its purpose is to deal with a subject that is undefined. */
  readonly handlesUndefined?: true;
}

export type Builtins<Subject = Value> = Readonly<Record<string, Builtin<Subject>>>;

export function builtin<Subject = Value>(
  parameters: readonly string[],
  apply: Builtin<Subject>["apply"],
): Builtin<Subject> {
  return { parameters, apply };
}

export interface BuiltinCall {
  readonly name: string;
  readonly positional: readonly Value[];
  readonly keywords: Keywords;
}

export function invoke<Subject extends Value>(
  { parameters, apply }: Builtin<Subject>,
  subject: Subject,
  call: BuiltinCall,
  budget: Budget,
): Value {
  budget.spend(1 + call.positional.length + call.keywords.length);
  const args = arrange(parameters, call);
  if (!budget.labels) return apply(subject, budget, args, call.keywords);
  return applyLabelled(
    {
      name: call.name,
      subject,
      args: parameters.includes("**") ? [...args, ...call.keywords.map(([, value]) => value)] : args,
      apply: (value) => apply(value as Subject, budget, args, call.keywords),
    },
    budget,
  );
}

/** The arguments in the order of the parameters. */
export function arrange(parameters: readonly string[], { name, positional, keywords }: BuiltinCall): readonly Value[] {
  const usage = (): string => `Write \`${name}(${parameters.join(", ")})\`.`;
  if (positional.length > parameters.length && !parameters.includes("*")) {
    throw new TemplateFault(`\`${name}\` was given too many arguments.`, usage());
  }
  if (keywords.length === 0 || parameters.includes("**")) return positional;
  const args = [...positional];
  for (const [keyword, value] of keywords) {
    const index = parameters.indexOf(keyword);
    if (index < positional.length) throw new TemplateFault(`\`${name}\` does not take \`${keyword}\` here.`, usage());
    args[index] = value;
  }
  return args;
}
