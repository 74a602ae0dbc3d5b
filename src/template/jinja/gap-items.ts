import { own } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import { type UndefinedPolicy, VARIABLE_ROOTS } from "../types.js";
import { type Mapping, type Value, isCollection } from "../values.js";
import type { ExpressionOf } from "./syntax.js";

/**
 * Tells which items of lists and mappings are texts with a gap, within one rendering.
 * An item of a variable is known by its path. Once a loop or filter has taken it out, only its value is left to know it by,
 * so an equal clean text in that rendering counts too.
 */
export class GapItems {
  /** The path of each list or mapping of a variable that may hold a text with a gap. */
  readonly #paths = new Map<Value, readonly string[]>();
  /** For each mapping that the template wrote, the constant keys of its computed values. Any other key may be a secret. */
  readonly #writtenKeys = new Map<Value, ReadonlySet<string>>();
  readonly #texts = new Set<Value>();
  readonly #opened = new Set<Value>();
  #foundAny = false;

  constructor(private readonly hasGap: UndefinedPolicy["hasGap"]) {}

  /** Whether the value of a name in the scope is a text with a gap. */
  inName(name: string, value: Value): boolean {
    if (VARIABLE_ROOTS.includes(name) && isCollection(value)) this.#paths.set(value, [name]);
    return this.#atPath([name], value);
  }

  /** Whether the item that was read under a key is a text with a gap. */
  underKey(holder: Value, key: string, item: Value): boolean {
    const path = this.#paths.get(holder);
    if (path) return this.#atPath([...path, key], item);
    return this.#texts.has(item) && this.#isFollowed(holder, key);
  }

  /** Whether an item that was taken by no key, as a loop takes them, is a text with a gap. */
  has(item: Value): boolean {
    return this.#texts.has(item);
  }

  addText(text: string): void {
    this.#foundAny = true;
    this.#texts.add(text);
  }

  /** What `map` makes of a text with a gap has that gap too. */
  addMapped(items: Value, mapped: Value): void {
    if (this.#texts.size === 0 || !Array.isArray(items) || !Array.isArray(mapped)) return;
    for (const [index, text] of mapped.entries()) {
      if (typeof text === "string" && this.has(items[index])) this.addText(text);
    }
  }

  addWritten({ entries }: ExpressionOf<"mapping">, mapping: Value): void {
    if (!this.#foundAny) return;
    const constants = entries.flatMap(([key, value]) =>
      key.kind === "literal" && value.kind !== "literal" ? [key.value] : [],
    );
    this.#writtenKeys.set(mapping, new Set(constants.map(String)));
  }

  /** Call before an operation takes the items out of a value, after which their paths are unknown. */
  open(value: Value): Value {
    if (!this.#paths.has(value) || this.#opened.has(value)) return value;
    this.#opened.add(value);
    for (const [key, item] of Object.entries(value as object) as [string, Value][]) {
      if (this.underKey(value, key, item)) this.addText(item as string);
    }
    return value;
  }

  /** As `open`, for a filter that reads one attribute of each item. */
  openAttribute(items: Value, keys: readonly string[]): void {
    if (!this.#foundAny || !Array.isArray(items)) return;
    for (let holder of items) {
      for (const key of keys) {
        const item = isCollection(holder) ? own<Value>(holder as Mapping, key) : undefined;
        if (this.underKey(holder, key, item)) this.addText(item as string);
        holder = item;
      }
    }
  }

  /** The paths of all texts with a gap within a value that has no cycle. */
  *within(value: Value, path: Path = []): Generator<Path> {
    if (!isCollection(value) || !(this.#foundAny || this.#paths.has(value))) return;
    for (const [key, item] of Object.entries<Value>(value)) {
      if (this.underKey(value, key, item)) yield [...path, key];
      else if (this.#isFollowed(value, key)) yield* this.within(item, [...path, key]);
    }
  }

  #isFollowed(holder: Value, key: string): boolean {
    return Array.isArray(holder) || this.#paths.has(holder) || this.#writtenKeys.get(holder)?.has(key) === true;
  }

  #atPath(path: readonly string[], value: Value): boolean {
    const isText = typeof value === "string";
    if (!(isText || isCollection(value)) || !this.hasGap?.(path)) return false;
    this.#foundAny = true;
    if (!isText) this.#paths.set(value, path);
    return isText;
  }
}
