import type { Json } from "../../core/json.js";
import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import { type Value, toJson } from "../values.js";

const STEPS_PER_CONTAINER = 8;

/** Remembers which lists and mappings one rendering read from its scope, and which it made. */
export class Origins {
  /** Those that the template wrote itself, and so may change. */
  readonly #changeable = new WeakSet<object>();
  /** Those that it has read from the scope, which are JSON already. */
  readonly #given = new WeakSet<object>();
  #hasBuilt = false;

  constructor(private readonly budget: Budget) {}

  fromScope(value: Value): Value {
    if (typeof value === "object" && value !== null) this.#given.add(value);
    return value;
  }

  isGiven(value: Value): boolean {
    return typeof value === "object" && value !== null && this.#given.has(value);
  }

  built(value: Value): Value {
    if (typeof value === "object") this.#hasBuilt = true;
    return value;
  }

  made(value: Value): Value {
    this.budget.spend(STEPS_PER_CONTAINER);
    if (typeof value === "object" && value !== null) this.#changeable.add(value);
    return this.built(value);
  }

  checkChangeable(value: Value): void {
    if (typeof value === "object" && value !== null && this.#changeable.has(value)) return;
    throw new TemplateFault(
      "Only a list or mapping that the template made can be changed.",
      "Start from `[]`, `{}` or `namespace()`.",
    );
  }

  asJson(value: Value): Json | undefined {
    const isJson = !this.#hasBuilt || value === undefined || this.isGiven(value);
    return isJson ? (value as Json | undefined) : toJson(value, this.budget);
  }
}
