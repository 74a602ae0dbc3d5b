import { own } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import { TemplateFault } from "../fault.js";
import { type Value, isTruthy, textOf } from "../values.js";
import { type Builtin, type Builtins, invoke } from "./builtin.js";
import { conversionFilters } from "./conversions.js";
import { dateFilters } from "./dates.js";
import { listFilters, attributeReader, onItems } from "./lists.js";
import { mappingFilters } from "./mappings.js";
import { tests } from "./tests.js";
import { textFilters } from "./text.js";

const selecting = (wanted: boolean, byAttribute: boolean): Builtin =>
  onItems(["*"], (items, budget, args) => {
    const read = attributeReader(byAttribute ? args[0] : undefined, budget);
    const [test, ...positional] = byAttribute ? args.slice(1) : args;
    const call = { name: textOf(test, budget), positional, keywords: [] };
    const builtin = test === undefined ? undefined : testNamed(call.name);
    const tested = (value: Value): Value => (builtin ? invoke(builtin, value, call, budget) : value);
    return items.filter((item) => isTruthy(tested(read(item)), budget) === wanted);
  });

/** The filters that apply another filter or a test, which they find by name, to each item. */
const selectionFilters: Builtins = {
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

export const filters: Builtins = {
  ...conversionFilters,
  ...dateFilters,
  ...textFilters,
  ...listFilters,
  ...mappingFilters,
  ...selectionFilters,
};

/** `at` is where the name is written. Without it the name was computed, and is not quoted, as it may be a secret. */
export function filterNamed(name: string, at?: number): Builtin {
  return own(filters, name) ?? unknown("filter", name, filters, at);
}

export function testNamed(name: string, at?: number): Builtin {
  return own(tests, name) ?? unknown("test", name, tests, at);
}

function unknown(what: string, name: string, known: Builtins, at: number | undefined): never {
  const hint = didYouMean(name, Object.keys(known)) ?? `docs/templates.md lists every ${what}.`;
  if (at === undefined) throw new TemplateFault(`The ${what} to apply to each item is unknown.`, hint);
  throw new TemplateFault(`Unknown ${what} \`${name}\`.`, hint).placed(at);
}
