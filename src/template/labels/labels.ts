import { VerbatimNumber, isObject, plainNumber } from "../../core/json.js";
import { SHORTEST_PATTERN } from "../../core/mask/matcher.js";
import { isShownFact } from "../../core/mask/parts.js";
import { type Span, type Spans, covering, merged, shifted, sliced } from "./spans.js";

export type Leaf = string | number | bigint | VerbatimNumber;

/**
 * Which texts and numbers came from which secrets, in the renderings that share it.
 *
 * A JavaScript string has no identity, so a label belongs to its content. Lists and mappings then need no labels of
 * their own: however a filter rearranges them, each text in them keeps its label, and the others gain none.
 */
export class Labels<Source = unknown> {
  /** The secrets that were compared or measured, and so may have chosen a branch or an item. */
  readonly tested = new Set<Source>();
  readonly #spans = new Map<string | number | bigint, Spans<Source>>();

  get isEmpty(): boolean {
    return this.#spans.size === 0;
  }

  /** The labelled parts of a text, or of a number as it is printed. Any other value has none. */
  spansOf(value: unknown): Spans<Source> {
    if (this.isEmpty || !isLeaf(value)) return [];
    const spans = this.#spans.get(plainNumber(value)) ?? [];
    return typeof value === "string" || spans.length === 0 ? spans : [covering(spans, String(value).length)];
  }

  /** Each labelled text, key and number in a value. */
  leavesIn(value: unknown, onLeaf?: () => void): Map<Leaf, Spans<Source>> {
    const found = new Map<Leaf, Spans<Source>>();
    if (this.isEmpty) return found;
    forEachLeaf(value, (leaf) => {
      onLeaf?.();
      const spans = this.spansOf(leaf);
      if (spans.length > 0) found.set(leaf, spans);
    });
    return found;
  }

  spansIn(value: unknown, onLeaf?: () => void): Span<Source>[] {
    return [...this.leavesIn(value, onLeaf).values()].flat();
  }

  /** Adds to the leaf's label. */
  mark(leaf: Leaf, spans: Spans<Source>): void {
    if (spans.length === 0 || leaf === "") return;
    // A label on a small number would also be on every counter and index that equals it.
    if (typeof leaf !== "string" && String(leaf).length < SHORTEST_PATTERN) {
      this.noteTested(spans);
      return;
    }
    const earlier = this.#spans.get(plainNumber(leaf));
    this.#spans.set(plainNumber(leaf), earlier ? merged([...earlier, ...spans]) : spans);
  }

  /** Labels all of a value as made from these spans. Its keys and connection facts may be shown. */
  markAll(value: unknown, from: Spans<Source>): void {
    if (from.length === 0) return;
    const span = covering(from, 0);
    forEachLeaf(value, (leaf, isFact) => {
      this.mark(leaf, [{ ...span, end: String(leaf).length, shown: isFact || span.shown }]);
    });
  }

  /** `part` is what `text` has at `start`. */
  markPart(part: string, text: string, start: number): void {
    this.mark(part, sliced(this.spansOf(text), start, start + part.length));
  }

  /** `joined` is the parts with the separator between them. Gives the number of its spans. */
  markJoined(joined: string, parts: readonly string[], separator: string = ""): number {
    if (this.isEmpty) return 0;
    const spans: Span<Source>[] = [];
    let offset = 0;
    const append = (added: Spans<Source>, { length }: string): void => {
      for (const span of shifted(added, offset)) spans.push(span);
      offset += length;
    };
    parts.forEach((part, index) => {
      if (index > 0 && separator !== "") append(this.#between(parts[index - 1] ?? "", separator, part), separator);
      append(this.spansOf(part), part);
    });
    this.mark(joined, spans);
    return spans.length;
  }

  noteTested(spans: Spans<Source>): void {
    for (const { sources } of spans) for (const source of sources) this.tested.add(source);
  }

  /** A secret decides where it is split, so a separator between two of its parts is labelled as they are. */
  #between(before: string, separator: string, after: string): Spans<Source> {
    const [left] = sliced(this.spansOf(before), before.length - 1, before.length);
    const [right] = sliced(this.spansOf(after), 0, 1);
    const isInside =
      left && right ? left.sources.some((source) => right.sources.includes(source)) : before === "" || after === "";
    const sides = [left, right].filter((side) => side !== undefined);
    const own = this.spansOf(separator);
    return isInside && sides.length > 0 ? [covering([...sides, ...own], separator.length)] : own;
  }
}

function isLeaf(value: unknown): value is Leaf {
  return ["string", "number", "bigint"].includes(typeof value) || value instanceof VerbatimNumber;
}

/** Visits keys too. A template can build a value that contains itself, or one part many times, so each is entered once. */
export function forEachLeaf(root: unknown, visit: (leaf: Leaf, isFact: boolean) => void): void {
  if (isLeaf(root)) visit(root, false);
  const collections = new Set([root]);
  const enter = (value: unknown, key?: string): void => {
    if (isLeaf(value)) visit(value, key !== undefined && isShownFact(key, value));
    else collections.add(value);
  };
  for (const value of collections) {
    if (Array.isArray(value)) for (const item of value as unknown[]) enter(item);
    if (!isObject(value)) continue;
    for (const [key, item] of Object.entries(value)) {
      visit(key, true);
      enter(item, key);
    }
  }
}
