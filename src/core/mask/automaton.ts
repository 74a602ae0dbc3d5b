import type { SecretForm } from "./encodings.js";

export const ROOT = 0;

/** Aho-Corasick: follows all patterns at once, in time linear in the input however repetitive they are. */
export class Automaton {
  readonly #byte: Uint8Array;
  readonly #firstChild: Int32Array;
  readonly #nextSibling: Int32Array;
  /** The root has too many children to search in turn. */
  readonly #rootChild = new Int32Array(256);
  /** The state for the longest proper suffix that also starts a pattern. */
  readonly #fallback: Int32Array;
  readonly #depth: Int32Array;
  readonly #matched: Int32Array;
  #size = 1;

  constructor(patterns: readonly SecretForm[]) {
    const capacity = patterns.reduce((total, pattern) => total + pattern.length, 1);
    this.#byte = new Uint8Array(capacity);
    this.#firstChild = new Int32Array(capacity);
    this.#nextSibling = new Int32Array(capacity);
    this.#fallback = new Int32Array(capacity);
    this.#depth = new Int32Array(capacity);
    this.#matched = new Int32Array(capacity);
    for (const pattern of patterns) this.#insert(pattern);
    this.#link();
  }

  step(from: number, byte: number): number {
    for (let state = from; ; state = this.#fallback[state] ?? ROOT) {
      const child = this.#child(state, byte);
      if (child !== ROOT || state === ROOT) return child;
    }
  }

  /** How many of the last bytes spell the start of a pattern. */
  depth(state: number): number {
    return this.#depth[state] ?? 0;
  }

  /** The length of the longest pattern that ends here, or zero. */
  matched(state: number): number {
    return this.#matched[state] ?? 0;
  }

  /** How many of the last bytes could still grow into a pattern. */
  undecided(from: number): number {
    let state = from;
    while (state !== ROOT && this.#firstChild[state] === ROOT) state = this.#fallback[state] ?? ROOT;
    return this.depth(state);
  }

  #child(state: number, byte: number): number {
    if (state === ROOT) return this.#rootChild[byte] ?? ROOT;
    let child = this.#firstChild[state] ?? ROOT;
    while (child !== ROOT && this.#byte[child] !== byte) child = this.#nextSibling[child] ?? ROOT;
    return child;
  }

  #insert(pattern: SecretForm): void {
    let state = ROOT;
    for (let index = 0; index < pattern.length; index++) {
      const byte = pattern.charCodeAt(index);
      let child = this.#child(state, byte);
      if (child === ROOT) {
        child = this.#size++;
        this.#byte[child] = byte;
        this.#depth[child] = index + 1;
        this.#nextSibling[child] = this.#firstChild[state] ?? ROOT;
        this.#firstChild[state] = child;
        if (state === ROOT) this.#rootChild[byte] = child;
      }
      state = child;
    }
    this.#matched[state] = pattern.length;
  }

  /** Breadth first, since a state falls back to a shallower one. */
  #link(): void {
    const queue = [ROOT];
    for (const state of queue) {
      for (let child = this.#firstChild[state]; child; child = this.#nextSibling[child]) {
        const fallback = state === ROOT ? ROOT : this.step(this.#fallback[state] ?? ROOT, this.#byte[child] ?? 0);
        this.#fallback[child] = fallback;
        this.#matched[child] ||= this.matched(fallback);
        queue.push(child);
      }
    }
  }
}
