import { setOwn } from "../../core/json.js";
import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";
import { wholeNumberOf } from "../numbers.js";
import { type Mapping, type Value, entriesOf, itemsOf, textOf } from "../values.js";
import { type Builtins, type Keywords, builtin } from "./builtin.js";

const mapping = builtin<undefined>(["*", "**"], (_, budget, sources, keywords) =>
  update({}, budget, sources, keywords),
);

export const functions: Builtins<undefined> = {
  dict: mapping,
  namespace: mapping,
  range: builtin(["start", "stop", "step"], (_, budget, args) => {
    const [start, stop] = args.length === 1 ? [0, args[0]] : args;
    return range(wholeNumberOf(start), wholeNumberOf(stop), wholeNumberOf(args[2] ?? 1), budget);
  }),
};

export function range(start: number, stop: number, step: number, budget: Budget): number[] {
  if (step === 0) throw new TemplateFault("The step of a range cannot be zero.");
  const length = Math.max(0, Math.ceil((stop - start) / step));
  budget.list(length);
  const numbers = new Array<number>(length);
  for (let index = 0; index < length; index++) numbers[index] = start + index * step;
  return numbers;
}

/** Copies in mappings, lists of pairs and keywords, in that order. */
export function update(target: Mapping, budget: Budget, sources: readonly Value[], keywords: Keywords): Mapping {
  const pairsOf = (source: Value): (readonly Value[])[] =>
    Array.isArray(source) ? source.map((pair) => itemsOf(pair, budget)) : entriesOf(source, budget);
  for (const [key, value] of [...sources.flatMap(pairsOf), ...keywords]) {
    budget.spend(4);
    setOwn(target, textOf(key, budget), value);
  }
  return target;
}
