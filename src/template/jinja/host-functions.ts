import { own } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import type { Budget } from "../budget.js";
import { type BuiltinCall, invoke } from "../builtins/builtin.js";
import { now } from "../builtins/dates.js";
import { functions } from "../builtins/functions.js";
import { TemplateFault } from "../fault.js";
import type { RenderOptions } from "../types.js";
import { type Value, toJson } from "../values.js";

/** Calls a function that the host supplies. `macros` are the template's own, which an unknown name may have meant. */
export function callHost(
  host: NonNullable<RenderOptions["functions"]>,
  call: BuiltinCall,
  macros: Iterable<string>,
  budget: Budget,
): Value {
  const hostFunction = own(host, call.name);
  if (!hostFunction) {
    const known = [...Object.keys(functions), ...Object.keys(host), ...macros];
    throw new TemplateFault(
      `Unknown function \`${call.name}\`.`,
      didYouMean(call.name, known) ?? `The functions here are: ${known.join(", ")}.`,
    );
  }
  if (call.name === "now") return invoke(now, hostFunction(), call, budget);
  if (call.keywords.length > 0) throw new TemplateFault(`\`${call.name}\` takes no named arguments.`);
  return hostFunction(...call.positional.map((value) => (value === undefined ? value : toJson(value, budget))));
}
