import { TemplateFault } from "../fault.js";
import type { Frame } from "../frame.js";
import type { UndefinedPolicy } from "../types.js";
import type { Value } from "../values.js";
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

/** Applies an `UndefinedPolicy` to the gaps of one rendering. */
export class GapCheck {
  /** Set while a value is computed that may never be printed. */
  #withheld: Gap[] | undefined;
  readonly #ofLocals = new Map<string, { readonly value: Value; readonly gap: Gap }>();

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

  report(gap: Gap): void {
    if (this.#withheld) this.#withheld.push(gap);
    else if (this.policy?.refuse === "always" || this.policy?.refuse === "text")
      throw new TemplateFault(gap.message, gap.hint).placed(gap.at);
    else this.policy?.noteGap?.();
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

  /** Reports the gap of the variable that an expression reads, if it reads one. */
  checkVariable(expression: Expression, value: Value, frame: Frame): void {
    if (!this.policy) return;
    const read = asMember(expression);
    const root = rootOf(read);
    if (root.kind !== "name") return;
    const holder = frame.holding(root.name);
    const local = this.#ofLocals.get(root.name);
    if (holder && local && local.value === holder.names.get(root.name)) this.report(local.gap);
    else if (!holder && typeof value === "string") this.#checkEarlierText(read);
  }

  #checkEarlierText(expression: Expression): void {
    if (!this.policy?.hasGap?.(keysRead(expression))) return;
    this.report({
      message: `${describe(expression)} was made from a null or undefined value, which printed as nothing.`,
      hint: "Where the text is made, give that value a `default`.",
      at: expression.at,
    });
  }
}
