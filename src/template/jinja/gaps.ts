import { TemplateFault } from "../fault.js";
import type { UndefinedPolicy } from "../types.js";
import type { Value } from "../values.js";
import type { Expression } from "./syntax.js";
import { describe, variablePath } from "./undefined.js";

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

export function nullPrinted(expression: Expression, meant: string | undefined): Gap {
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

  constructor(private readonly policy: UndefinedPolicy | undefined) {}

  report(gap: Gap): void {
    if (this.#withheld) this.#withheld[0] ??= gap;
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

  useLocal(name: string, value: Value): void {
    const local = this.#ofLocals.get(name);
    if (local && local.value === value) this.report(local.gap);
  }

  /** Reports text that an earlier template left a gap in. */
  useVariable(expression: Expression): void {
    if (!this.policy?.hasGap?.(variablePath(expression))) return;
    this.report({
      message: `${describe(expression)} was made from a null or undefined value, which printed as nothing.`,
      hint: "Where the text is made, give that value a `default`.",
      at: expression.at,
    });
  }
}
