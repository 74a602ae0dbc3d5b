import { setOwn } from "../../core/json.js";
import { memberOf } from "../access.js";
import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import {
  type Mapping,
  type Value,
  entriesOf,
  holderOf,
  isAbsent,
  isMapping,
  isTruthy,
  textOf,
  wrongKind,
} from "../values.js";
import { type Builtins, builtin } from "./builtin.js";
import { sortBy, sortKey } from "./lists.js";

export const mappingMethods: Builtins = {
  keys: builtin([], (value, budget) => entriesOf(value, budget).map(([key]) => key)),
  values: builtin([], (value, budget) => entriesOf(value, budget).map(([, item]) => item)),
  items: builtin([], (value, budget) => entriesOf(value, budget)),
  get: builtin(["key", "default"], (value, budget, [key, otherwise = null]) => {
    const item = lookUp(value, key, budget);
    return item === undefined ? otherwise : item;
  }),
};

export const mappingFilters: Builtins = {
  ...mappingMethods,
  attr: builtin(["name"], (value, budget, [name]) => memberOf(value, name, budget)),
  dictsort: builtin(["case_sensitive", "by", "reverse"], (value, budget, [caseSensitive, by = "key", reverse]) => {
    if (by !== "key" && by !== "value") throw new TemplateFault("`dictsort` sorts by `key` or by `value`.");
    const key = sortKey(by === "key" ? 0 : 1, caseSensitive, budget);
    return sortBy(entriesOf(value, budget), key, isTruthy(reverse, budget), budget);
  }),
};

/** Builds the mapping that a template spells, from its keys and values as written. */
export function mappingOf<Written>(
  entries: readonly (readonly [Written, Written])[],
  valueOf: (written: Written) => Value,
  budget: Budget,
): Mapping {
  const mapping: Mapping = {};
  const textKeys = new Set<string>();
  for (const [written, value] of entries) {
    const key = valueOf(written);
    const text = textOf(key, budget);
    if (Object.hasOwn(mapping, text) && textKeys.has(text) !== (typeof key === "string")) {
      throw new TemplateFault("Two keys of the mapping are the same as text.", "Give each a name of its own.");
    }
    if (typeof key === "string") textKeys.add(text);
    setOwn(mapping, text, valueOf(value));
  }
  return mapping;
}

function lookUp(value: Value, key: Value, budget: Budget): Value {
  if (isAbsent(value)) return undefined;
  if (!isMapping(value)) throw wrongKind("a mapping", value);
  const name = textOf(key, budget);
  return holderOf(value, name)?.[name];
}
