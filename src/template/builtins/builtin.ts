import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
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

export function invoke<Subject>(
  { parameters, apply }: Builtin<Subject>,
  subject: Subject,
  call: BuiltinCall,
  budget: Budget,
): Value {
  budget.spend(1 + call.positional.length + call.keywords.length);
  return apply(subject, budget, arrange(parameters, call), call.keywords);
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
