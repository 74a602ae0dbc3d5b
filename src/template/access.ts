import { own, plainNumber } from "../core/json.js";
import type { Budget } from "./budget.js";
import { TemplateFault } from "./fault.js";
import { wholeNumberOf } from "./numbers.js";
import { type MissingKeyHook, missingKey } from "./types.js";
import { type Value, charactersOf, isAbsent, isMapping, isNumber, textOf, wrongKind } from "./values.js";

/** A key of a mapping, or an item of a list or text. Only own data is reachable, never a prototype. */
export function memberOf(subject: Value, key: Value, budget: Budget): Value {
  if (isMapping(subject)) {
    if (typeof key !== "string" && !isNumber(key) && typeof key !== "boolean") return undefined;
    const name = textOf(key, budget);
    const value = own(subject, name);
    return value === undefined ? (subject as MissingKeyHook)[missingKey]?.(name) : value;
  }
  const index = plainNumber(key);
  if (typeof index !== "number" || !Number.isInteger(index)) return undefined;
  if (typeof subject === "string") {
    return sliceOf(subject, [index, index === -1 ? undefined : index + 1], budget) || undefined;
  }
  return Array.isArray(subject) ? subject.at(index) : undefined;
}

/** `subject[start:stop:step]`, by Python's rules. */
export function sliceOf(subject: Value, [start, stop, step]: readonly Value[], budget: Budget): Value {
  if (isAbsent(subject)) return undefined;
  if (typeof subject !== "string" && !Array.isArray(subject)) throw wrongKind("a list or text to slice", subject);
  const items = typeof subject === "string" ? charactersOf(subject, budget) : subject;
  const stride = wholeNumberOf(step ?? 1);
  if (stride === 0) throw new TemplateFault("The step of a slice cannot be zero.");
  const [lowest, highest] = stride > 0 ? [0, items.length] : [-1, items.length - 1];
  const clamp = (bound: Value, omitted: number): number => {
    if (isAbsent(bound)) return omitted;
    const index = wholeNumberOf(bound);
    return Math.min(highest, Math.max(lowest, index < 0 ? index + items.length : index));
  };
  const from = clamp(start, stride > 0 ? lowest : highest);
  const to = clamp(stop, stride > 0 ? highest : lowest);
  if (typeof subject === "string" && stride === 1) {
    const textBetween = (start: number, end: number): string =>
      [items.slice(start, end) as string | string[]].flat().join("");
    const part = textBetween(from, to);
    budget.labels?.markPart(part, subject, textBetween(0, from).length);
    return part;
  }
  const length = Math.max(0, Math.ceil((to - from) / stride));
  budget.spend(length);
  const picked = Array.from({ length }, (_, index) => items[from + index * stride]);
  if (typeof subject !== "string") return picked;
  const text = (picked as string[]).join("");
  budget.labels?.markAll(text, budget.labels.spansOf(subject));
  return text;
}
