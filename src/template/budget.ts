import { tooLarge } from "./fault.js";
import type { Labels } from "./labels/labels.js";

export const MAX_SOURCE_LENGTH = 1024 * 1024;
const MAX_STEPS = 10_000_000;
const MAX_TEXT_LENGTH = 64 * 1024 * 1024;
const MAX_LIST_LENGTH = 1_000_000;
const MAX_NESTING = 200;

const CHARACTERS_PER_STEP = 16;
const COPIES_PER_STEP = 4;

/** Bounds time and memory by counting work, so that the same input stops at the same point on every machine. */
export class Budget {
  readonly maxSteps: number;
  readonly maxNesting: number;
  /** Every operation is handed the budget, so it also brings the labels that the operation must pass on. */
  labels: Labels | undefined;
  /** Hears of a comparison that fails only because one side is text. */
  onTypeMismatch: (() => void) | undefined;
  /** Hears of each text, null or undefined value that an operation writes into its own text. */
  onPrinted: ((value: string | null | undefined) => void) | undefined;
  #steps = 0;
  #nesting = 0;

  constructor({ maxSteps = MAX_STEPS, maxNesting = MAX_NESTING }: { maxSteps?: number; maxNesting?: number } = {}) {
    this.maxSteps = maxSteps;
    this.maxNesting = maxNesting;
  }

  spend(steps: number): void {
    this.#steps += steps;
    if (this.#steps > this.maxSteps) throw tooLarge(`The work exceeds ${this.maxSteps} steps.`);
  }

  /** Charges for reading or making text. Call it before the text is made. */
  text(length: number): void {
    checkTextLength(length);
    this.spend(length / CHARACTERS_PER_STEP);
  }

  /** Charges for making a list by copying. Call it before the list is made. */
  list(length: number): void {
    if (length > MAX_LIST_LENGTH) throw tooLarge(`A list would have more than ${MAX_LIST_LENGTH} items.`);
    this.spend(length / COPIES_PER_STEP);
  }

  enter(): void {
    if (++this.#nesting > this.maxNesting) {
      throw tooLarge(`Expressions, blocks or calls are nested more than ${this.maxNesting} levels deep.`);
    }
    this.spend(1);
  }

  leave(): void {
    this.#nesting--;
  }

  nested<T>(work: () => T): T {
    this.enter();
    const result = work();
    this.leave();
    return result;
  }
}

export function checkTextLength(length: number): void {
  if (length > MAX_TEXT_LENGTH) throw tooLarge(`A text would be longer than ${MAX_TEXT_LENGTH} characters.`);
}
