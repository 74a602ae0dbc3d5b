import type { Path } from "../../core/problems.js";
import { TemplateFault } from "../fault.js";
import type { Frame } from "../frame.js";
import type { UndefinedPolicy } from "../types.js";
import { type Value, isMapping } from "../values.js";
import { allowsNull, asMember, keysRead, passesOn, rootOf } from "./expression-kinds.js";
import type { Expression } from "./syntax.js";
import { describe } from "./undefined.js";

/** A place in a text where null printed as nothing, which turns `LIKE '{{ prefix }}%'` into every row. */
export interface Gap {
  readonly message: string;
  readonly hint: string;
  readonly at: number;
}

/** A value, with its first gap for the caller to report or not. */
export interface Withheld {
  readonly value: Value;
  readonly gap: Gap | undefined;
}

function nullPrinted(expression: Expression, meant: string | undefined): Gap {
  const remedy = "Give it a value or a `default`, or pass it whole in `params`.";
  return {
    message: `${describe(expression)} is null, and would print as nothing.`,
    hint: meant === undefined ? remedy : `Did you mean \`${meant}\`? ${remedy}`,
    at: expression.at,
  };
}

export function nullGivenTo(operation: string, { at }: Expression): Gap {
  return {
    message: `A null given to \`${operation}\` would print as nothing.`,
    hint: "Give it a `default`. In a list, apply `map('default', '')`, or `reject('none')` to leave it out.",
    at,
  };
}

function madeEarlier(expression: Expression, subject: string = describe(expression)): Gap {
  return {
    message: `${subject} was made from a null or undefined value, which printed as nothing.`,
    hint: "Where the text is made, give that value a `default`.",
    at: expression.at,
  };
}

function childrenOf(value: Value): [string, Value][] {
  return Array.isArray(value) || isMapping(value) ? Object.entries<Value>(value) : [];
}

/** Applies an `UndefinedPolicy` to the gaps of one rendering. */
export class GapCheck {
  /** Set while a value is computed that may never be printed. */
  #withheld: Gap[] | undefined;
  readonly #ofLocals = new Map<string, { readonly value: Value; readonly gap: Gap }>();
  /** Texts with a gap, which are known by their value once they have left the list or mapping that held them. */
  readonly #texts = new Set<Value>();
  readonly #searched = new Set<Value>();
  #noted = 0;

  /** What gave the latest null. Undefined if the author wrote that null, or allowed for it. */
  #nullSource: Expression | undefined;
  /** The latest `get` that did not find its key, and the key that it most likely meant. */
  #absentKey: { readonly get: Expression; readonly meant: string | undefined } | undefined;

  constructor(private readonly policy: UndefinedPolicy | undefined) {}

  /** Hears of each expression that gives null, innermost first. */
  noteNull(expression: Expression): void {
    if (!passesOn(expression)) this.#nullSource = allowsNull(expression) ? undefined : expression;
  }

  /** The latest null only decided a test, as in `{{ id and 'WHERE ...' }}`. */
  allowNull(): void {
    this.#nullSource = undefined;
  }

  noteAbsentKey(get: Expression, meant: string | undefined): void {
    this.#absentKey = { get, meant };
  }

  /** Reports that the latest null is printed. */
  printNull(): void {
    const source = this.#nullSource;
    const meant = source === this.#absentKey?.get ? this.#absentKey?.meant : undefined;
    if (source) this.report(nullPrinted(asMember(source), meant));
  }

  report(gap: Gap, below?: Path): void {
    if (this.#withheld) return void this.#withheld.push(gap);
    if (this.policy?.refuse === "always" || this.policy?.refuse === "text")
      throw new TemplateFault(gap.message, gap.hint).placed(gap.at);
    this.#noted++;
    this.policy?.noteGap?.(below);
  }

  /** How many gaps the policy has been told of. */
  get noted(): number {
    return this.#noted;
  }

  /** Remembers a text that has a gap, since it may become a part of a list or mapping. */
  noteText(text: string): void {
    this.#texts.add(text);
  }

  /** Reports an item that an operation prints or passes on, if it is text with a gap. */
  checkItem(expression: Expression, item: Value, below?: Path): void {
    if (this.#texts.has(item)) this.report(madeEarlier(expression, "One of the texts"), below);
  }

  /** Checks all that a list or mapping holds. */
  checkItems(expression: Expression, value: Value, path: Path = []): void {
    if (this.#texts.size === 0) return;
    for (const [key, item] of childrenOf(value)) {
      this.checkItem(expression, item, [...path, key]);
      this.checkItems(expression, item, [...path, key]);
    }
  }

  withhold(work: () => Value): Withheld {
    const [outer, found] = [this.#withheld, [] as Gap[]];
    this.#withheld = found;
    const value = work();
    this.#withheld = outer;
    return { value, gap: found[0] };
  }

  /** Computes a template's own variable. It may only be tested, so its gap counts once it is used. */
  defineLocal(name: string, work: () => Value): Value {
    const { value, gap } = this.withhold(work);
    if (gap) this.#ofLocals.set(name, { value, gap });
    else this.#ofLocals.delete(name);
    return value;
  }

  /** Reports the gap of the variable that an expression reads, if it reads one, or of an item that it took from one. */
  checkVariable(expression: Expression, value: Value, frame: Frame): void {
    if (!this.policy) return;
    const read = asMember(expression);
    const root = rootOf(read);
    const holder = root.kind === "name" ? frame.holding(root.name) : undefined;
    const local = root.kind === "name" ? this.#ofLocals.get(root.name) : undefined;
    if (root.kind === "name" && local && local.value === holder?.names.get(root.name)) return this.report(local.gap);
    if (typeof value !== "string") return this.noteHolder(read, value, frame);
    const isMarked = root.kind === "name" && !holder && this.policy.hasGap?.(keysRead(read)) === true;
    if (isMarked || (read.kind !== "literal" && !passesOn(read) && this.#texts.has(value)))
      this.report(madeEarlier(read));
  }

  /** Remembers the texts with a gap in a variable's list or mapping, whose items may be read by no fixed path. */
  noteHolder(expression: Expression, value: Value, frame: Frame): void {
    const root = rootOf(expression);
    if (typeof value === "object" && root.kind === "name" && !frame.holding(root.name))
      this.#search(value, keysRead(expression));
  }

  #search(value: Value, path: readonly string[]): void {
    if (this.#searched.has(value) || !this.policy?.hasGap?.(path)) return;
    if (typeof value === "string") return this.noteText(value);
    this.#searched.add(value);
    for (const [key, item] of childrenOf(value)) this.#search(item, [...path, key]);
  }
}
