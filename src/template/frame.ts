import type { Budget } from "./budget.js";
import { TemplateFault } from "./fault.js";
import { type Value, itemsOf } from "./values.js";

/** A name, or several that unpack a list. */
export type BindingTarget = string | readonly BindingTarget[];

/** The names that a template or script itself has bound, in one block and those around it. */
export class Frame {
  readonly names = new Map<string, Value>();

  constructor(readonly parent?: Frame) {}

  /** The innermost frame that binds the name. */
  holding(name: string): Frame | undefined {
    return this.names.has(name) ? this : this.parent?.holding(name);
  }

  bind(target: BindingTarget, value: Value, budget: Budget): this {
    if (typeof target === "string") {
      this.names.set(target, value);
      return this;
    }
    const items = itemsOf(value, budget);
    if (items.length !== target.length) throw new TemplateFault(`Expected ${target.length} items to unpack.`);
    target.forEach((inner, index) => this.bind(inner, items[index], budget));
    return this;
  }
}
