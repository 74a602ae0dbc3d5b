import * as z from "zod";
import { KeywardError, hasCode } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";
import { counted } from "../../core/text.js";
import { findExecution, withPins } from "../execution-scope.js";
import { type Route, route } from "../route.js";
import { Reply } from "../server/reply.js";
import { id, jsonObject } from "../shapes.js";
import { catalogChoice, catalogQuery } from "./catalog.js";

export const executeRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/api/execute",
    summary: "Start a playbook of the catalog, without waiting for it",
    roles: ["execute"],
    verbatim: true,
    body: catalogChoice.extend({
      payload: jsonObject.nullish().describe("Laid over the playbook's workload."),
      workload: jsonObject.nullish().describe("Another name for `payload`."),
      parent_execution_id: id.nullish().describe("An execution of the caller's."),
    }),
    reply: z.object({ execution_id: z.string(), status: z.literal("started"), commands_generated: z.int() }),
    async handle({ caller, body }, { services: { engine } }) {
      const parentExecutionId = body.parent_execution_id ?? undefined;
      if (parentExecutionId !== undefined) await findExecution(engine, caller, parentExecutionId, "admin");
      const payload = withPins({ ...body.workload, ...body.payload }, caller);
      const started = await engine.start({
        playbook: catalogQuery(body),
        starter: caller.identity,
        payload,
        parentExecutionId,
      });
      // NoETL counts the commands that a start issues. Here that is always the one for the entry step.
      return { execution_id: started, status: "started", commands_generated: 1 };
    },
  }),
  route({
    method: "POST",
    path: "/api/executions/:id/cancel",
    summary: "Cancel an execution and its children",
    roles: ["execute"],
    body: z.object({ reason: z.string().max(1_000).nullish() }),
    reply: z.object({
      execution_id: z.string(),
      status: z.literal("cancelled"),
      message: z.string(),
      cancelled_executions: z.array(z.string()),
    }),
    async handle({ caller, body, params }, { services: { engine } }) {
      const { execution_id } = await findExecution(engine, caller, params.id, "admin");
      try {
        const cancelled = await engine.cancel(execution_id, body.reason ?? undefined);
        const message = `Cancelled ${counted(cancelled.length, "execution")}.`;
        return { execution_id, status: "cancelled", message, cancelled_executions: cancelled };
      } catch (error) {
        if (hasCode(error, "conflict")) return alreadyEnded(error);
        throw error;
      }
    },
  }),
];

/** NoETL's command line knows this case by status 400 and a `message`. */
function alreadyEnded({ message, hint }: KeywardError): Reply {
  const error = new KeywardError("invalid_request", message, hint);
  return new Reply(stringifyJson({ ...error.toJSON(), message }), { status: error.status });
}
