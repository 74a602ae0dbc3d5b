import type { Path } from "../../core/problems.js";
import type { UndefinedPolicy } from "../types.js";
import { type Value, isCollection } from "../values.js";
import { VARIABLE_ROOTS } from "./expression-kinds.js";
import type { ExpressionOf } from "./syntax.js";

/**
 * Tells which items of lists and mappings are texts with a gap, within one rendering.
 * An item of a variable is known by its path. An item of a list that the template built has no path, so there any text
 * counts that equals one with a gap.
 */
export class GapItems {
  /** The path of each list or mapping of a variable that may hold such a text. */
  readonly #paths = new Map<Value, readonly string[]>();
  /** For each mapping that the template wrote, the keys that it wrote as constants. A computed key may be a secret. */
  readonly #writtenKeys = new Map<Value, ReadonlySet<string>>();
  readonly #texts = new Set<Value>();
  readonly #opened = new Set<Value>();
  #foundAny = false;

  constructor(private readonly hasGap: UndefinedPolicy["hasGap"]) {}

  /** Whether the value of a name in the scope is such a text. */
  inName(name: string, value: Value): boolean {
    if (VARIABLE_ROOTS.includes(name) && isCollection(value)) this.#paths.set(value, [name]);
    return this.#atPath([name], value);
  }

  /** Whether the item that was read under a key is such a text. */
  underKey(holder: Value, key: string, item: Value): boolean {
    const path = this.#paths.get(holder);
    if (path) return this.#atPath([...path, key], item);
    return this.#texts.has(item) && this.#isFollowed(holder, key);
  }

  /** Whether an item that was taken by no key, as a loop takes them, is such a text. */
  has(item: Value): boolean {
    return this.#texts.has(item);
  }

  addText(text: string): void {
    this.#foundAny = true;
    this.#texts.add(text);
  }

  /** What `map` makes of such a text has its gap too. */
  addMapped(items: Value, mapped: Value): void {
    if (this.#texts.size === 0 || !Array.isArray(items) || !Array.isArray(mapped)) return;
    for (const [index, text] of mapped.entries()) {
      if (typeof text === "string" && this.has(items[index])) this.addText(text);
    }
  }

  addWritten({ entries }: ExpressionOf<"mapping">, mapping: Value): void {
    if (!this.#foundAny) return;
    const constants = entries.flatMap(([key]) => (key.kind === "literal" ? [key.value] : []));
    this.#writtenKeys.set(mapping, new Set(constants.map(String)));
  }

  /** Call before an operation takes the items out of a value, after which their paths are unknown. */
  open(value: Value): void {
    if (!this.#paths.has(value) || this.#opened.has(value)) return;
    this.#opened.add(value);
    for (const [key, item] of Object.entries(value as object) as [string, Value][]) {
      if (this.underKey(value, key, item)) this.addText(item as string);
      else this.open(item);
    }
  }

  /** The paths of all such texts within a value that has no cycle. */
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
