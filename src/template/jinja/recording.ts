import type { Json } from "../../core/json.js";
import { Budget } from "../budget.js";
import type { RenderObserver } from "../types.js";
import { type Value, kindOf, toJson } from "../values.js";

/** What of a value can steer a template: its kind, whether it is true, or how many items it has. */
type Shape = string | number;

/** Each value that one expression had. Shapes are kept apart because a list may grow later. */
interface History {
  readonly values: Value[];
  readonly shapes: Shape[];
}

/** Notes the value of every expression in a rendering, so that another can take the same way with other values. */
export class Recording implements RenderObserver {
  readonly printed: string[] = [];
  readonly #histories = new Map<object, History>();

  value(expression: object, evaluate: () => Value): Value {
    const value = evaluate();
    let history = this.#histories.get(expression);
    if (!history) this.#histories.set(expression, (history = { values: [], shapes: [] }));
    history.values.push(value);
    history.shapes.push(shapeOf(value));
    return value;
  }

  /** Where an expression fails or has another shape, the second rendering gets `disguise` of the recorded value. */
  replay(disguise: (value: Json) => Json): RenderObserver {
    const visits = new Map<object, number>();
    return {
      printed: [],
      value: (expression, evaluate, budget) => {
        const attempt = budget.attempt(evaluate);
        const visit = visits.get(expression) ?? 0;
        visits.set(expression, visit + 1);
        const history = this.#histories.get(expression);
        if (!history || visit >= history.values.length) return attempt?.result;
        if (attempt && shapeOf(attempt.result) === history.shapes[visit]) return attempt.result;
        const recorded = history.values[visit];
        return recorded === undefined ? recorded : disguise(toJson(recorded, new Budget()));
      },
    };
  }
}

function shapeOf(value: Value): Shape {
  if (Array.isArray(value)) return value.length;
  return value ? kindOf(value) : `false ${kindOf(value)}`;
}
