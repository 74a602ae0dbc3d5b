import { Automaton, ROOT } from "./automaton.js";
import type { SecretForm } from "./encodings.js";

/** In bytes. It is also the width of the window that skims the input. */
export const SHORTEST_PATTERN = 4;

/** The automaton takes 24 bytes for each byte that it follows, so a longer pattern is first compared directly. */
const LONG_PATTERN = 64 * 1024;

const SLOTS_PER_PATTERN = 128;
const MAX_TABLE_BITS = 20;
const GOLDEN_RATIO = 0x9e3779b1;

export type ByteRange = [start: number, end: number];

export interface Scan {
  /** In order. Matches that overlap are one range. */
  readonly ranges: readonly ByteRange[];
  /** How many of the last bytes may be the start of a pattern. */
  readonly undecided: number;
}

export interface Pattern<Owner> {
  readonly form: SecretForm;
  readonly owner: Owner;
}

/**
 * Finds patterns in bytes. A small hash table of their first four bytes skims the input, and only
 * where it hits does the automaton run.
 */
export class PatternMatcher<Owner> {
  /** Sorted by form. */
  readonly patterns: readonly Pattern<Owner>[];
  /** Set when all the patterns have the same one. */
  readonly soleOwner: Owner | undefined;
  /** Longest first. Comparing one directly skips what lies inside it, so that must not have another owner. */
  readonly #long: readonly SecretForm[];
  readonly #table: Uint8Array;
  readonly #shift: number;
  readonly #automaton: Automaton;

  constructor(patterns: readonly Pattern<Owner>[]) {
    const bits = Math.min(MAX_TABLE_BITS, Math.ceil(Math.log2((patterns.length + 1) * SLOTS_PER_PATTERN)));
    this.patterns = patterns.toSorted((a, b) => (a.form < b.form ? -1 : Number(a.form > b.form)));
    this.#automaton = new Automaton(this.patterns.map(({ form }) => form));
    const [first] = patterns;
    this.soleOwner = patterns.every(({ owner }) => owner === first?.owner) ? first?.owner : undefined;
    const long = this.soleOwner === undefined ? [] : patterns.filter(({ form }) => form.length > LONG_PATTERN);
    this.#long = long.map(({ form }) => form).sort((a, b) => b.length - a.length);
    this.#table = new Uint8Array(2 ** bits);
    this.#shift = 32 - bits;
    for (const { form } of patterns) {
      let window = 0;
      for (let index = 0; index < SHORTEST_PATTERN; index++) window = (window << 8) | form.charCodeAt(index);
      this.#table[Math.imul(window, GOLDEN_RATIO) >>> this.#shift] = 1;
    }
  }

  /** The owner of each pattern that occurs in the bytes. */
  ownersIn(bytes: Buffer): Owner[] {
    if (this.soleOwner !== undefined) return this.scan(bytes, true).ranges.length > 0 ? [this.soleOwner] : [];
    return this.#automaton.patternsIn(bytes).flatMap((index) => this.patterns[index]?.owner ?? []);
  }

  /** Unless the input is complete, ranges among its undecided bytes may be left out. */
  scan(bytes: Buffer, isComplete: boolean): Scan {
    const automaton = this.#automaton;
    const ranges: ByteRange[] = [];
    for (let start = this.#skim(bytes, 0); start >= 0;) {
      const long = this.#long.find(
        (form) => agrees(form, bytes, start) && (!isComplete || start + form.length <= bytes.length),
      );
      if (long !== undefined) {
        if (start + long.length > bytes.length) return { ranges, undecided: bytes.length - start };
        addRange(ranges, start, start + long.length);
        start = this.#skim(bytes, start + long.length - LONG_PATTERN / 2);
        continue;
      }
      let state = ROOT;
      let end = start;
      do {
        state = automaton.step(state, bytes[end++] ?? 0);
        if (automaton.matched(state) > 0) addRange(ranges, end - automaton.matched(state), end);
        if (end === bytes.length) return { ranges, undecided: automaton.undecided(state) };
      } while (end - start < SHORTEST_PATTERN || automaton.depth(state) >= SHORTEST_PATTERN);
      start = this.#skim(bytes, end - automaton.depth(state));
    }
    if (isComplete) return { ranges, undecided: 0 };
    // The window cannot see a pattern that starts in the last three bytes.
    const last = bytes.subarray(1 - SHORTEST_PATTERN).reduce((state, byte) => automaton.step(state, byte), ROOT);
    return { ranges, undecided: automaton.undecided(last) };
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
}

/** Whether the bytes from `start` spell the form, or end while they still do. */
function agrees(form: SecretForm, bytes: Buffer, start: number): boolean {
  const length = Math.min(form.length, bytes.length - start);
  let index = 0;
  while (index < length && form.charCodeAt(index) === bytes[start + index]) index++;
  return index === length;
}

function addRange(ranges: ByteRange[], start: number, end: number): void {
  let [from, to] = [start, end];
  for (let last = ranges.at(-1); last && last[1] > from; last = ranges.at(-1)) {
    from = Math.min(from, last[0]);
    to = Math.max(to, last[1]);
    ranges.pop();
  }
  ranges.push([from, to]);
}

/** The ranges of several matchers as one list. */
export function unionOf(lists: readonly (readonly ByteRange[])[]): readonly ByteRange[] {
  const found = lists.filter((list) => list.length > 0);
  if (found.length <= 1) return found[0] ?? [];
  const ranges: ByteRange[] = [];
  for (const [start, end] of found.flat().sort((a, b) => a[1] - b[1])) addRange(ranges, start, end);
  return ranges;
}
