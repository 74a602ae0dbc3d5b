import { type Json, isObject } from "../../../core/json.js";
import type { ToolCall } from "../tool.js";

const STATUS_KEYS = ["status", "result", "test_result"];
const SUCCESS_KEYS = ["success", "ok", "passed", "verified"];

/** Code often reports a failure by returning it, and the run then completes as if all were well. */
export function warnOfReportedFailure(call: Pick<ToolCall, "step" | "emit">, result: Json | undefined): void {
  if (!isObject(result)) return;
  const saysFailed = (value: Json | undefined): boolean =>
    typeof value === "string" && /^(error|fail(ed|ure)?)$/i.test(value);
  const key =
    STATUS_KEYS.find((name) => saysFailed(result[name])) ?? SUCCESS_KEYS.find((name) => result[name] === false);
  if (key === undefined) return;
  const message = `Step \`${call.step}\`: Its result's \`${key}\` reports a failure, but the step succeeded. To fail it, raise an exception.`;
  call.emit("warning", { message });
}
