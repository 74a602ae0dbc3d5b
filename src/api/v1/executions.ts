import * as z from "zod";
import { mapValues } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { findExecution, withPins } from "../execution-scope.js";
import { type Route, route } from "../route.js";
import { OCTET_STREAM, downloadReply } from "../server/download.js";
import { count, itemCounts, jsonObject, time } from "../shapes.js";

const failure = z.looseObject({ code: z.string(), message: z.string() });

const logEntry = z.object({
  time,
  step: z.string(),
  task: z.string().optional().describe("Its label, in a pipeline."),
  item: z.string().optional(),
  command_id: z.string(),
  stream: z.enum(["stdout", "stderr", "notice", "error"]),
  text: z.string(),
  failure: z
    .object({
      code: z.string(),
      hint: z.string().optional(),
      recovered: z.boolean().describe("A rule tried the task again, or went on."),
      request: z.string().optional(),
      response: z.string().optional(),
      output: z.string().optional().describe("The end of the task's output."),
    })
    .optional(),
});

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
      steps: z.record(
        z.string(),
        z.looseObject({ status: z.string(), error: failure.optional(), items: itemCounts.optional() }),
      ),
      outputs: z
        .array(z.object({ name: z.string(), size: z.int(), sha256: z.string(), masked: z.boolean() }))
        .optional(),
      warnings: z.array(z.object({ message: z.string(), hint: z.string() })).optional(),
    }),
    async handle({ caller, params }, { services: { engine } }) {
      await findExecution(engine, caller, params.id, "audit");
      return engine.executions.progress(params.id);
    },
  }),
  route({
    method: "POST",
    path: "/v1/executions/:id/retry",
    summary: "Start an execution that goes on from what this one did not finish, without waiting for it",
    roles: ["execute"],
    body: z.strictObject({
      playbook: z.string().min(1).optional().describe("The YAML of a corrected playbook."),
      restart: z.boolean().optional().describe("Run what failed from its first task."),
    }),
    reply: z.object({ execution_id: z.string(), retry_of: z.string() }),
    async handle({ caller, params: { id }, body }, { services: { engine } }) {
      await findExecution(engine, caller, id, "admin");
      const playbook = body.playbook === undefined ? undefined : { content: body.playbook };
      const started = await engine.retry({ id, retrier: caller.identity, playbook, restart: body.restart });
      return { execution_id: started, retry_of: id };
    },
  }),
  route({
    method: "GET",
    path: "/v1/executions/:id/logs",
    summary: "Page through the masked output and failures of an execution's tasks, oldest first",
    roles: ["execute", "audit"],
    query: z.strictObject({
      step: z.string().optional(),
      after: count(0).default(0).describe("The `next` of the page before."),
    }),
    reply: z.object({
      status: z.string(),
      entries: z.array(logEntry),
      next: z.int(),
      more: z.boolean().describe("To follow, ask again while this is true or `status` is RUNNING."),
    }),
    async handle({ caller, params, query }, { services: { engine } }) {
      await findExecution(engine, caller, params.id, "audit");
      return engine.executions.logs(params.id, query);
    },
  }),
  route({
    method: "GET",
    path: "/v1/executions/:id/outputs/:name{.+}",
    summary: "Download one of an ended execution's outputs, masked",
    roles: ["execute", "audit"],
    reply: OCTET_STREAM,
    async handle({ caller, params }, { services: { engine } }) {
      await findExecution(engine, caller, params.id, "audit");
      return downloadReply(await engine.executions.output(params.id, params.name));
    },
  }),
];
