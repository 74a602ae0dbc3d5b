import { type Value, isTruthy, textOf } from "../values.js";
import { type Builtin, type Builtins, invoke } from "./builtin.js";
import { attributeReader, onItems } from "./lists.js";

type Lookup = (name: string) => Builtin;

/** The filters that apply another filter or a test, which they find by name, to each item. */
export function selectionFilters(filterNamed: Lookup, testNamed: Lookup): Builtins {
  const selecting = (wanted: boolean, byAttribute: boolean): Builtin =>
    onItems(["*"], (items, budget, args) => {
      const read = attributeReader(byAttribute ? args[0] : undefined, budget);
      const [test, ...positional] = byAttribute ? args.slice(1) : args;
      const call = { name: textOf(test, budget), positional, keywords: [] };
      const builtin = test === undefined ? undefined : testNamed(call.name);
      const tested = (value: Value): Value => (builtin ? invoke(builtin, value, call, budget) : value);
      return items.filter((item) => isTruthy(tested(read(item)), budget) === wanted);
    });

  return {
    select: selecting(true, false),
    reject: selecting(false, false),
    selectattr: selecting(true, true),
    rejectattr: selecting(false, true),
    map: onItems(["*", "**"], (items, budget, [filter, ...positional], keywords) => {
      if (filter === undefined) {
        const { attribute, default: fallback } = Object.fromEntries(keywords);
        const read = attributeReader(attribute, budget);
        return items.map((item) => (fallback === undefined ? read(item) : (read(item) ?? fallback)));
      }
      const call = { name: textOf(filter, budget), positional, keywords };
      const builtin = filterNamed(call.name);
      return budget.nested(() => items.map((item) => invoke(builtin, item, call, budget)));
    }),
  };
}
