import { type JsonObject, isObject, own } from "../../../core/json.js";
import { type Outcome, failure } from "../../machine/outcome.js";
import type { Task } from "../../playbook/model.js";
import { configError } from "../../tools/errors.js";

export function assertInput({ assert }: Task, input: JsonObject): void {
  const missing = assert?.expects.find((key) => (own(input, key) ?? null) === null);
  if (missing === undefined) return;
  throw configError(`\`assert\` expects the input \`${missing}\`, which has no value.`, "Give it under `input`.");
}

/** The outcome, or a soft failure if its result lacks a key that the task's `assert` lists. */
export function assertResult({ assert }: Task, outcome: Outcome): Outcome {
  if (outcome.status === "error") return outcome;
  const missing = assert?.returns.find((key) => !isObject(outcome.data) || !Object.hasOwn(outcome.data, key));
  if (missing === undefined) return outcome;
  const message = `The result has no \`${missing}\`, which \`assert\` lists under \`returns\`.`;
  const error = failure("schema", "ASSERTION_FAILED", message, "Return that key, or take it off the list.");
  return { ...outcome, status: "error", hard: false, error };
}
