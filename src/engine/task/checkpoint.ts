import { type JsonObject, parseJson } from "../../core/json.js";
import { saveOnce } from "../../store/engine/replies.js";
import { readValues } from "../../store/engine/values.js";
import type { Ref } from "../machine/protocol.js";
import type { ToolCall } from "../tools/tool.js";
import type { Execution } from "./execution.js";

/** A call's checkpoints are numbered, so that of two runs of it at once only one can save the next. */
export function checkpointFor({ runtime, rows }: Execution, commandId: Ref): ToolCall["checkpoint"] {
  let count = 0;
  let latest: JsonObject | undefined;
  const nextRef = (): string => `checkpoint ${commandId} ${count}`;
  return {
    async read() {
      for (; ; count++) {
        const [text] = (await readValues(rows, [nextRef()])).values();
        if (text === undefined) return latest;
        latest = parseJson(text) as JsonObject;
      }
    },
    async save(value) {
      await runtime.database.commit([saveOnce(rows, nextRef(), value)]);
      latest = value;
      count++;
    },
  };
}
