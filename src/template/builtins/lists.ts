import { memberOf } from "../access.js";
import type { Budget } from "../budget.js";
import { canonicalNumber } from "../decimals.js";
import { TemplateFault } from "../fault.js";
import { plus } from "../jinja/operators.js";
import { wholeNumberOf } from "../numbers.js";
import { joinItems, splitText } from "../strings.js";
import {
  type Value,
  compare,
  equals,
  isAbsent,
  isMapping,
  isTruthy,
  itemsOf,
  isNumber,
  jsonTextOf,
  textOf,
} from "../values.js";
import { type Builtin, type Builtins, builtin } from "./builtin.js";
import { reverseText } from "./text.js";

type Key = (item: Value) => Value;

/** Works on the items of any subject that a loop could visit. */
export function onItems(parameters: readonly string[], apply: Builtin<readonly Value[]>["apply"]): Builtin {
  return builtin(parameters, (value, budget, args, keywords) => apply(itemsOf(value, budget), budget, args, keywords));
}

/** Reads a path such as `address.lines.0` from an item. With no path it gives the item. */
export function attributeReader(attribute: Value, budget: Budget): Key {
  const parts = isAbsent(attribute) ? [] : splitText(textOf(attribute, budget), ".", -1, budget);
  const step = (value: Value, part: string): Value => {
    budget.spend(1);
    return memberOf(value, !isMapping(value) && /^\d{1,15}$/.test(part) ? Number(part) : part, budget);
  };
  return (item) => parts.reduce(step, item);
}

/** Like `attributeReader`, and without regard to case unless asked. */
export function sortKey(attribute: Value, caseSensitive: Value, budget: Budget): Key {
  const read = attributeReader(attribute, budget);
  if (isTruthy(caseSensitive, budget)) return read;
  return (item) => {
    const key = read(item);
    return typeof key === "string" ? textOf(key, budget).toLowerCase() : key;
  };
}

/** Stable, with absent keys first. */
export function sortBy(items: readonly Value[], key: Key, descending: boolean, budget: Budget): Value[] {
  const keyed = items.map((item) => ({ item, key: key(item) }));
  keyed.sort((a, b) => (descending ? order(b.key, a.key, budget) : order(a.key, b.key, budget)));
  return keyed.map(({ item }) => item);
}

function order(left: Value, right: Value, budget: Budget): number {
  return compare(left, right, budget) || Number(isAbsent(right)) - Number(isAbsent(left));
}

const end = (index: 0 | -1): Builtin =>
  builtin([], (value, budget) => (Array.isArray(value) ? value : itemsOf(value, budget)).at(index));

const extreme = (sign: 1 | -1): Builtin =>
  onItems(["case_sensitive", "attribute"], (items, budget, [caseSensitive, attribute]) => {
    const key = sortKey(attribute, caseSensitive, budget);
    // As in SQL, null is no candidate.
    const beats = (a: Value, b: Value): boolean => !isAbsent(a) && (isAbsent(b) || sign * compare(a, b, budget) > 0);
    return items.reduce((best, item) => (beats(key(item), key(best)) ? item : best), items[0]);
  });

export const listFilters: Builtins = {
  first: end(0),
  last: end(-1),
  min: extreme(-1),
  max: extreme(1),
  list: onItems([], (items) => [...items]),
  reverse: builtin([], (value, budget) =>
    typeof value === "string" ? reverseText(value, budget) : itemsOf(value, budget).toReversed(),
  ),
  join: onItems(["d", "attribute"], (items, budget, [separator, attribute]) =>
    joinItems(items.map(attributeReader(attribute, budget)), textOf(separator, budget), budget),
  ),
  sum: onItems(["attribute", "start"], (items, budget, [attribute, start]) =>
    items.map(attributeReader(attribute, budget)).reduce((total, item) => plus(total, item, budget), start ?? 0),
  ),
  sort: onItems(["reverse", "case_sensitive", "attribute"], (items, budget, [reverse, caseSensitive, attribute]) => {
    const attributes = typeof attribute === "string" ? splitText(attribute, ",", -1, budget) : [attribute];
    const keys = attributes.map((name) => sortKey(name, caseSensitive, budget));
    const descending = isTruthy(reverse, budget);
    budget.spend(keys.length * items.length);
    return keys.reduceRight((sorted, key) => sortBy(sorted, key, descending, budget), [...items]);
  }),
  unique: onItems(["case_sensitive", "attribute"], (items, budget, [caseSensitive, attribute]) => {
    const key = sortKey(attribute, caseSensitive, budget);
    const seen = new Set<string>();
    budget.spend(4 * items.length);
    const identity = (value: Value): string =>
      isNumber(value) ? canonicalNumber(value, budget) : jsonTextOf(value, budget);
    return items.filter((item) => seen.size < seen.add(identity(key(item))).size);
  }),
  groupby: onItems(["attribute", "default", "case_sensitive"], groupBy),
  batch: onItems(["linecount", "fill_with"], (items, budget, [count, fill]) => {
    const size = positive(count);
    const batches = Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
      items.slice(index * size, (index + 1) * size),
    );
    return batches.map((batch) => filled(batch, size, fill, budget));
  }),
  slice: onItems(["slices", "fill_with"], (items, budget, [count, fill]) => {
    const length = positive(count);
    budget.spend(4 * length);
    const [size, longer] = [Math.floor(items.length / length), items.length % length];
    const start = (index: number): number => index * size + Math.min(index, longer);
    return Array.from({ length }, (_, index) =>
      filled(items.slice(start(index), start(index + 1)), size + 1, fill, budget),
    );
  }),
  zip: onItems(["*"], (items, budget, others) => {
    const lists = [items, ...others.map((other) => itemsOf(other, budget))];
    const length = lists.reduce((shortest, list) => Math.min(shortest, list.length), Infinity);
    return Array.from({ length }, (_, index) => lists.map((list) => list[index]));
  }),
};

export const listMethods: Builtins = {
  count: onItems(["item"], (items, budget, [wanted]) => items.filter((item) => equals(item, wanted, budget)).length),
  index: onItems(["item"], (items, budget, [wanted]) => {
    const index = items.findIndex((item) => equals(item, wanted, budget));
    if (index < 0) throw new TemplateFault("The item is not in the list.", "Check with `in` first.");
    return index;
  }),
};

/** A group unpacks as a pair. Templates also read it as `.grouper` and `.list`, which `groupMember` serves. */
const groups = new WeakSet<Value[]>();

export function groupMember(subject: Value, key: Value): Value {
  if (!Array.isArray(subject) || !groups.has(subject)) return undefined;
  return key === "grouper" ? subject[0] : key === "list" ? subject[1] : undefined;
}

function groupBy(
  items: readonly Value[],
  budget: Budget,
  [attribute, fallback, caseSensitive]: readonly Value[],
): Value {
  const read = attributeReader(attribute, budget);
  const fold = sortKey(undefined, caseSensitive, budget);
  const grouper = (item: Value): Value => read(item) ?? fallback;
  const result: [Value, Value[]][] = [];
  for (const item of sortBy(items, (candidate) => fold(grouper(candidate)), false, budget)) {
    const last = result.at(-1);
    if (last && equals(fold(last[0]), fold(grouper(item)), budget)) last[1].push(item);
    else result.push([grouper(item), [item]]);
  }
  budget.spend(8 * result.length);
  for (const group of result) groups.add(group);
  return result;
}

function positive(value: Value): number {
  const count = wholeNumberOf(value);
  if (count < 1) throw new TemplateFault("The count must be at least 1.");
  return count;
}

function filled(items: Value[], length: number, fill: Value, budget: Budget): Value[] {
  if (isAbsent(fill)) return items;
  budget.list(length);
  return items.concat(new Array<Value>(length - items.length).fill(fill));
}
