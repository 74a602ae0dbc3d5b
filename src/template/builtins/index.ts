import { own } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import { TemplateFault } from "../fault.js";
import type { Builtin, Builtins } from "./builtin.js";
import { conversionFilters } from "./conversions.js";
import { dateFilters } from "./dates.js";
import { listFilters } from "./lists.js";
import { mappingFilters } from "./mappings.js";
import { selectionFilters } from "./selections.js";
import { tests } from "./tests.js";
import { textFilters } from "./text.js";

export const filters: Builtins = {
  ...conversionFilters,
  ...dateFilters,
  ...textFilters,
  ...listFilters,
  ...mappingFilters,
  ...selectionFilters(filterNamed, testNamed),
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
