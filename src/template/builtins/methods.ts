import { own } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import { wholeNumberOf } from "../numbers.js";
import { type Mapping, type Value, isMapping, itemsOf, kindOf } from "../values.js";
import { type Builtins, type BuiltinCall, builtin, invoke } from "./builtin.js";
import { strftime } from "./dates.js";
import { update } from "./functions.js";
import { listMethods } from "./lists.js";
import { mappingMethods } from "./mappings.js";
import { textMethods } from "./text.js";

const listChanges: Builtins<Value[]> = {
  append: builtin(["item"], (list, budget, [item]) => extend(list, [item], budget)),
  extend: builtin(["items"], (list, budget, [items]) => extend(list, [...itemsOf(items, budget)], budget)),
  pop: builtin(["index"], (list, budget, [index]) => {
    if (index === undefined) return list.pop();
    budget.list(list.length);
    return list.splice(wholeNumberOf(index), 1)[0];
  }),
};

const mappingChanges: Builtins<Mapping> = {
  update: builtin(["*", "**"], (mapping, budget, sources, keywords) => {
    update(mapping, budget, sources, keywords);
    return null;
  }),
};

export function changesSubject(method: string): boolean {
  return Object.hasOwn(listChanges, method) || Object.hasOwn(mappingChanges, method);
}

const methodsOfText: Builtins<string> = { ...textMethods, strftime };
const methodsOfLists: Builtins<Value[]> = { ...listMethods, ...listChanges };
const methodsOfMappings: Builtins<Mapping> = { ...mappingMethods, ...mappingChanges };

export function callMethod(subject: Value, call: BuiltinCall, budget: Budget): Value {
  if (typeof subject === "string") return callOneOf(methodsOfText, subject, call, budget);
  if (Array.isArray(subject)) return callOneOf(methodsOfLists, subject, call, budget);
  if (isMapping(subject)) return callOneOf(methodsOfMappings, subject, call, budget);
  // Like any attribute of nothing, a method of nothing is undefined; `get` still gives its default.
  if (subject === undefined || subject === null) {
    return Object.hasOwn(mappingMethods, call.name) ? callOneOf(mappingMethods, subject, call, budget) : undefined;
  }
  return callOneOf({}, subject, call, budget);
}

function callOneOf<Subject extends Value>(
  methods: Builtins<Subject>,
  subject: Subject,
  call: BuiltinCall,
  budget: Budget,
): Value {
  const method = own(methods, call.name);
  if (method) return invoke(method, subject, call, budget);
  throw new TemplateFault(
    `There is no method \`${call.name}\` on ${kindOf(subject)}.`,
    didYouMean(call.name, Object.keys(methods)),
  );
}

function extend(list: Value[], items: readonly Value[], budget: Budget): null {
  budget.spend(items.length);
  for (const item of items) list.push(item);
  return null;
}
