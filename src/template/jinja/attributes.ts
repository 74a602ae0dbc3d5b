import { memberOf } from "../access.js";
import type { Budget } from "../budget.js";
import type { BuiltinCall } from "../builtins/builtin.js";
import { type Mapping, type Value, isMapping } from "../values.js";

/** The filters that read an attribute of each item, and the position of that argument. `map` takes it by name only. */
const POSITIONS = new Map<string, number>([
  ...["selectattr", "rejectattr", "groupby", "sum"].map((name) => [name, 0] as const),
  ...["join", "unique", "min", "max"].map((name) => [name, 1] as const),
  ["sort", 2],
  ["map", Infinity],
]);

/** A key that none of the items has, with one item that lacks it. */
export interface AbsentAttribute {
  readonly key: string;
  readonly item: Mapping;
}

/** The attribute that a filter reads of each item, if it reads one. */
export function attributeOf({ name, keywords, positional }: BuiltinCall): Value {
  const position = POSITIONS.get(name);
  return position === undefined ? undefined : (new Map(keywords).get("attribute") ?? positional[position]);
}

/** Undefined if some item has the attribute that the filter reads, or if the call allows for its absence. */
export function absentAttribute(items: Value, call: BuiltinCall, budget: Budget): AbsentAttribute | undefined {
  const path = attributeOf(call);
  if (typeof path !== "string" || !Array.isArray(items)) return undefined;
  const [, second] = call.positional;
  const mayBeAbsent =
    new Map(call.keywords).has("default") ||
    second === "defined" ||
    second === "undefined" ||
    (call.name === "groupby" && second !== undefined);
  if (!/^[\w.-]{1,100}$/.test(path) || mayBeAbsent) return undefined;
  // The key is named in a message.
  if (budget.labels?.spansOf(path).length) return undefined;

  let level: readonly Value[] = items;
  for (const key of path.split(".")) {
    const item = level.find((each) => isMapping(each));
    if (!isMapping(item)) return undefined;
    budget.spend(level.length / 8);
    level = level.map((each) => memberOf(each, key, budget));
    if (level.every((value) => value === undefined)) return { key, item };
  }
  return undefined;
}
