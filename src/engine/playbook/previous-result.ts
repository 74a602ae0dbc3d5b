import { ifValid } from "../../core/errors.js";
import { needsOf } from "../../template/index.js";
import type { Arc, Step } from "./model.js";

/** A workload key, variable or step named `result` keeps its meaning. */
const HANDED_ON = { result: "{{ ctx.result | default(result) }}" };

/**
 * Authors write `{{ result }}` in a step's tool for the result of the step before. An arc can read that name and
 * a tool cannot, so each arc into such a step hands it on as an argument.
 */
export function handOnResults(steps: readonly Step[]): Step[] {
  const readers = new Set(steps.filter(readsResult).map(({ name }) => name));
  const handOn = (arc: Arc): Arc => (readers.has(arc.step) ? { ...arc, args: { ...HANDED_ON, ...arc.args } } : arc);
  return steps.map((step) => ({ ...step, arcs: step.arcs.map(handOn) }));
}

function readsResult({ input, body }: Step): boolean {
  const [first] = body.tasks;
  // A template that does not parse has its own warning.
  const needs = ifValid(() => needsOf([input, first?.input ?? null, first?.fields ?? null]));
  return needs?.paths.some(([root]) => root === "result") ?? false;
}
