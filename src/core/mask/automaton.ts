import type { SecretForm } from "./encodings.js";

export const ROOT = 0;

// A state's fields. It stands for the first DEPTH bytes of the patterns from FIRST up to END.
const FIRST = 0;
const END = 1;
const DEPTH = 2;
/** The state for the longest proper suffix that also starts a pattern. */
const FALLBACK = 3;
/** The state for the longest whole pattern that ends here. */
const MATCH = 4;
const FIRST_CHILD = 5;
const FIELDS = 6;

const GROWTH = 8;

/**
 * Aho-Corasick: follows all patterns at once, in time linear in the input however repetitive they are.
 * A state is made when input first reaches it, so a pattern that never occurs takes no memory here.
 */
export class Automaton {
  #states = new Int32Array(FIELDS * 64);
  #size = 1;
  /** By `256 * state + byte`. Most states have one child, and are not in here. */
  readonly #otherChildren = new Map<number, number>();

  /** The patterns must be sorted. */
  constructor(private readonly patterns: readonly SecretForm[]) {
    this.#states[END] = patterns.length;
  }

  step(from: number, byte: number): number {
    let result: number;
    /** The states that this step makes. Each falls back to the next, and the last to `result`. */
    let made: number[] | undefined;
    for (let state = from; ; state = this.#get(state, FALLBACK)) {
      result = this.#knownChild(state, byte);
      if (result !== ROOT) break;
      const child = this.#makeChild(state, byte);
      if (child !== ROOT) (made ??= []).push(child);
      if (state === ROOT) break;
    }
    if (!made) return result;
    for (const child of made.reverse()) {
      const isWhole = this.#pattern(this.#get(child, FIRST)).length === this.depth(child);
      this.#states[child * FIELDS + FALLBACK] = result;
      this.#states[child * FIELDS + MATCH] = isWhole ? child : this.#get(result, MATCH);
      result = child;
    }
    return result;
  }

  /** How many of the last bytes spell the start of a pattern. */
  depth(state: number): number {
    return this.#get(state, DEPTH);
  }

  /** The length of the longest pattern that ends here, or zero. */
  matched(state: number): number {
    return this.depth(this.#get(state, MATCH));
  }

  /** How many of the last bytes could still grow into a pattern. */
  undecided(from: number): number {
    let state = from;
    while (state !== ROOT && this.#pattern(this.#get(state, END) - 1).length === this.depth(state)) {
      state = this.#get(state, FALLBACK);
    }
    return this.depth(state);
  }

  /** The index of each pattern that occurs in the bytes. */
  patternsIn(bytes: Buffer): number[] {
    const matches = new Set<number>();
    let state = ROOT;
    for (const byte of bytes) {
      state = this.step(state, byte);
      let match = this.#get(state, MATCH);
      for (; match !== ROOT && !matches.has(match); match = this.#get(this.#get(match, FALLBACK), MATCH)) {
        matches.add(match);
      }
    }
    // Equal patterns stand together, before the longer ones that they start.
    return [...matches]
      .sort((a, b) => this.#get(a, FIRST) - this.#get(b, FIRST))
      .flatMap((match) => {
        const first = this.#get(match, FIRST);
        return Array.from({ length: this.#firstWith(match, 0) - first }, (_, index) => first + index);
      });
  }

  #get(state: number, field: number): number {
    return this.#states[state * FIELDS + field] ?? 0;
  }

  #pattern(index: number): SecretForm {
    return this.patterns[index] ?? "";
  }

  #knownChild(state: number, byte: number): number {
    const child = this.#get(state, FIRST_CHILD);
    if (child === ROOT || this.#pattern(this.#get(child, FIRST)).charCodeAt(this.depth(state)) === byte) return child;
    return this.#otherChildren.get(256 * state + byte) ?? ROOT;
  }

  /** Gives the root if no pattern goes on with that byte. */
  #makeChild(state: number, byte: number): number {
    const first = this.#firstWith(state, byte);
    if (first === this.#get(state, END) || this.#pattern(first).charCodeAt(this.depth(state)) !== byte) return ROOT;
    const child = this.#size++;
    if (this.#size * FIELDS > this.#states.length) {
      // The system gives memory only to the pages that are written, so a large step costs less than many copies.
      const larger = new Int32Array(this.#states.length * GROWTH);
      larger.set(this.#states);
      this.#states = larger;
    }
    this.#states[child * FIELDS + FIRST] = first;
    this.#states[child * FIELDS + END] = this.#firstWith(state, byte + 1);
    this.#states[child * FIELDS + DEPTH] = this.depth(state) + 1;
    if (this.#get(state, FIRST_CHILD) === ROOT) this.#states[state * FIELDS + FIRST_CHILD] = child;
    else this.#otherChildren.set(256 * state + byte, child);
    return child;
  }

  /** The first of the state's patterns that goes on with this byte or a greater one. */
  #firstWith(state: number, byte: number): number {
    const depth = this.depth(state);
    let low = this.#get(state, FIRST);
    for (let high = this.#get(state, END); low < high;) {
      const middle = (low + high) >>> 1;
      if (this.#pattern(middle).charCodeAt(depth) >= byte) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
