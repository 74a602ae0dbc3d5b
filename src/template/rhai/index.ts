import { type Json, own } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import { Budget } from "../budget.js";
import { cached } from "../cache.js";
import { TemplateFault, placeIn, withPlace } from "../fault.js";
import type { Scope } from "../types.js";
import type { Running } from "./evaluator.js";
import { Interpreter, Thrown } from "./interpreter.js";
import { library } from "./library.js";
import { parseScript } from "./parse.js";
import { SUBSET_HINT, outsideSubset } from "./subset.js";
import { type Script, signature } from "./syntax.js";
import { display } from "./values.js";

/** The host's functions, each with its number of arguments. */
export type HostArities = Readonly<Record<string, number>>;

export interface ScriptNeeds {
  /** The variables that the host must supply. */
  readonly variables: readonly string[];
  readonly functions: readonly string[];
}

const scriptOf = cached(parseScript);

/** Throws `invalid_template` at a syntax error, and at anything outside the subset. */
export function needsOfScript(source: string, host: HostArities = {}): ScriptNeeds {
  const { reads, calls } = checkedScript(source, host);
  return { variables: reads, functions: calls.map(({ name }) => name) };
}

/** Runs a script that has no host functions, such as a guard. */
export function evaluateScript(source: string, scope: Scope): Json {
  const running = new Interpreter(checkedScript(source, {}), scope).run();
  return withPlace(source, () => {
    for (;;) {
      const step = running.next();
      if (step.done) return step.value;
    }
  });
}

/** The caller answers each call that is yielded. An uncaught `throw` is quoted in the error, so mask that. */
export function* startScript(source: string, scope: Scope, host: HostArities): Running<Json> {
  try {
    return yield* new Interpreter(checkedScript(source, host), scope).run();
  } catch (error) {
    if (error instanceof Thrown) error.message = `The script threw: ${display(error.value, new Budget())}`;
    throw placeIn(source, error);
  }
}

function checkedScript(source: string, host: HostArities): Script {
  return withPlace(source, () => {
    const script = scriptOf(source);
    for (const { name, args, at } of script.calls) {
      if (script.functions.has(signature(name, args.length))) continue;
      const arities = [own(library, name)?.[0] ?? own(host, name) ?? []].flat();
      if (arities.includes(args.length)) continue;
      if (arities.length > 0) throw outsideSubset(`\`${name}\` with this number of arguments (${args.length})`, at);
      const hint = didYouMean(name, [...Object.keys(library), ...Object.keys(host)]) ?? SUBSET_HINT;
      throw new TemplateFault(`There is no function \`${name}\` that takes these arguments here.`, hint).placed(at);
    }
    return script;
  });
}
