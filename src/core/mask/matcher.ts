import { Automaton, ROOT } from "./automaton.js";
import type { SecretForm } from "./encodings.js";

/** In bytes. It is also the width of the window that skims the input. */
export const SHORTEST_PATTERN = 4;

const SLOTS_PER_PATTERN = 128;
const MAX_TABLE_BITS = 20;
const GOLDEN_RATIO = 0x9e3779b1;

export type Span = [start: number, end: number];

export interface Scan {
  /** In order. Matches that overlap are one span. */
  readonly spans: readonly Span[];
  /** How many of the last bytes may be the start of a pattern. */
  readonly undecided: number;
}

/**
 * Finds patterns in bytes. A small hash table of their first four bytes skims the input, and only
 * where it hits does the automaton run. Most output never needs the automaton to be built.
 */
export class PatternMatcher {
  readonly #patterns: readonly SecretForm[];
  readonly #table: Uint8Array;
  readonly #shift: number;
  /** The first one, two and three bytes of each pattern. */
  readonly #shortStarts = new Set<SecretForm>();
  #automaton: Automaton | undefined;

  constructor(patterns: readonly SecretForm[]) {
    const bits = Math.min(MAX_TABLE_BITS, Math.ceil(Math.log2((patterns.length + 1) * SLOTS_PER_PATTERN)));
    this.#patterns = patterns;
    this.#table = new Uint8Array(2 ** bits);
    this.#shift = 32 - bits;
    for (const pattern of patterns) {
      let window = 0;
      for (let index = 0; index < SHORTEST_PATTERN; index++) {
        if (index > 0) this.#shortStarts.add(pattern.slice(0, index));
        window = (window << 8) | pattern.charCodeAt(index);
      }
      this.#table[Math.imul(window, GOLDEN_RATIO) >>> this.#shift] = 1;
    }
  }

  /** For input that is complete. */
  spansIn(bytes: Buffer): readonly Span[] {
    return this.#skim(bytes, 0) < 0 ? [] : this.scan(bytes).spans;
  }

  scan(bytes: Buffer): Scan {
    const spans: Span[] = [];
    for (let start = this.#skim(bytes, 0); start >= 0;) {
      const automaton = (this.#automaton ??= new Automaton(this.#patterns));
      let state = ROOT;
      let end = start;
      do {
        state = automaton.step(state, bytes[end++] ?? 0);
        if (automaton.matched(state) > 0) addSpan(spans, end - automaton.matched(state), end);
        if (end === bytes.length) return { spans, undecided: automaton.undecided(state) };
      } while (end - start < SHORTEST_PATTERN || automaton.depth(state) >= SHORTEST_PATTERN);
      start = this.#skim(bytes, end - automaton.depth(state));
    }
    return { spans, undecided: this.#shortStartAtEnd(bytes) };
  }

  /** The first offset at which a pattern may start, or -1. */
  #skim(bytes: Buffer, from: number): number {
    const table = this.#table;
    const shift = this.#shift;
    const { length } = bytes;
    let window = ((bytes[from] ?? 0) << 16) | ((bytes[from + 1] ?? 0) << 8) | (bytes[from + 2] ?? 0);
    for (let index = from + 3; index < length; index++) {
      window = (window << 8) | (bytes[index] ?? 0);
      if (table[Math.imul(window, GOLDEN_RATIO) >>> shift] === 1) return index - 3;
    }
    return -1;
  }

  #shortStartAtEnd(bytes: Buffer): number {
    let length = Math.min(SHORTEST_PATTERN - 1, bytes.length);
    while (length > 0 && !this.#shortStarts.has(bytes.toString("latin1", bytes.length - length))) length--;
    return length;
  }
}

function addSpan(spans: Span[], start: number, end: number): void {
  let from = start;
  for (let last = spans.at(-1); last && last[1] > from; last = spans.at(-1)) {
    from = Math.min(from, last[0]);
    spans.pop();
  }
  spans.push([from, end]);
}
