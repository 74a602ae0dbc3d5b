import * as z from "zod";
import { type JsonObject, withPlainNumbers } from "../../core/json.js";
import type { Outcome } from "../machine/outcome.js";
import { ToolError, toolError } from "./errors.js";
import { plainJson } from "./payload.js";
import type { Tool, ToolCall } from "./tool.js";

const outcomeSchema = z.union([
  z.object({ status: z.literal("success") }),
  z.object({ status: z.literal("error"), error: z.object({ code: z.string(), message: z.string() }) }),
]);

/**
 * A library user's kind, whose code the compiler may never have seen. All that it hands over becomes plain JSON first:
 * the masker cannot see into a `URL` or another object that spells itself out only when it is stored.
 */
export function registered(tool: Tool): Tool {
  const { kind, freeCode, sandboxed, programs, fields, verbatim, published, authPaths, takesTokens } = tool;
  const declared = { kind, freeCode, sandboxed, programs, fields, verbatim, published, authPaths, takesTokens };
  return {
    ...declared,
    check: tool.check?.bind(tool),
    impliedAuth: tool.impliedAuth?.bind(tool),
    async run(call) {
      let returned: unknown;
      try {
        returned = await tool.run(takingPlainJson(call));
      } catch (error) {
        if (!(error instanceof ToolError)) throw error;
        returned = error.outcome;
      }
      const outcome = plainJson(returned);
      if (outcomeSchema.safeParse(outcome).success) return { data: null, ...(outcome as JsonObject) } as Outcome;
      const hint = 'Return `{status: "success", data}` from its `run`, or throw a `ToolError`.';
      throw toolError("unknown", "BAD_OUTCOME", `The tool kind \`${kind}\` gave no outcome.`, hint);
    },
  } satisfies Tool & Record<keyof Tool, unknown>;
}

function takingPlainJson(call: ToolCall): ToolCall {
  return {
    ...call,
    fields: withPlainNumbers(call.fields),
    input: withPlainNumbers(call.input),
    emit: (type, context) => call.emit(type, plainJson(context) as JsonObject),
    results: { ...call.results, put: (value, name) => call.results.put(plainJson(value), name) },
  };
}
