import * as z from "zod";
import { mapValues } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { findExecution, withPins } from "../execution-scope.js";
import { type Route, route } from "../route.js";
import { jsonObject } from "../shapes.js";

const failure = z.looseObject({ code: z.string(), message: z.string() });

export const executionRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/executions",
    summary: "Start a playbook that is sent with the request, without registering it or waiting for it",
    roles: ["execute"],
    verbatim: true,
    body: z.strictObject({
      playbook: z.string().min(1).describe("Its YAML. Child playbooks come from the catalog."),
      payload: jsonObject.optional().describe("Laid over the playbook's workload."),
      secrets: z.record(z.string(), z.base64()).optional().describe("Workload values to mask, each in base64."),
      lenient: z.boolean().optional(),
    }),
    reply: z.object({ execution_id: z.string() }),
    async handle({ caller, body }, { services: { engine } }) {
      const secrets = mapValues(body.secrets ?? {}, (text) => new Secret(Buffer.from(text, "base64")));
      // Secrets are laid over the payload, so they too must leave the pinned values alone.
      withPins(
        mapValues(secrets, (secret) => secret.revealJson()),
        caller,
      );
      const started = await engine.start({
        playbook: { content: body.playbook },
        starter: caller.identity,
        payload: withPins(body.payload ?? {}, caller),
        secrets,
        lenient: body.lenient,
      });
      return { execution_id: started };
    },
  }),
  route({
    method: "GET",
    path: "/v1/executions/:id",
    summary: "Get an execution's status and its steps' results, masked",
    roles: ["execute", "audit"],
    reply: z.looseObject({
      execution_id: z.string(),
      status: z.enum(["RUNNING", "COMPLETED", "FAILED", "CANCELLED"]),
      error: failure.optional(),
      steps: z.record(z.string(), z.looseObject({ status: z.string(), error: failure.optional() })),
    }),
    async handle({ caller, params }, { services: { engine } }) {
      await findExecution(engine, caller, params.id, "audit");
      return engine.executions.progress(params.id);
    },
  }),
];
