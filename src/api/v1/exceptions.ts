import * as z from "zod";
import { exceptionRequestSchema } from "../../residency/exception-request.js";
import { type Route, route } from "../route.js";
import { time } from "../shapes.js";

const exception = z.object({
  id: z.string(),
  status: z.enum(["active", "expired", "revoked"]),
  entry: z.string(),
  workload: z.record(z.string(), z.string()),
  client: z.string(),
  owner: z.string(),
  reason: z.string(),
  granted_by: z.string(),
  granted_at: time,
  expires_at: time,
  revoked_at: time.nullable(),
});

export const exceptionRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/exceptions",
    summary: "Let one client read one entry outside its regions, for a time",
    roles: ["admin"],
    body: exceptionRequestSchema,
    reply: exception,
    handle: ({ body, caller }, { services }) => services.exceptions.grant(body, caller),
  }),
  route({
    method: "GET",
    path: "/v1/exceptions",
    summary: "List the residency exceptions in force",
    roles: ["admin"],
    query: z.strictObject({ all: z.enum(["true", "false"]).optional().describe("Those that have ended too.") }),
    reply: z.object({ exceptions: z.array(exception) }),
    handle: async ({ query }, { services }) => ({ exceptions: await services.exceptions.list(query.all === "true") }),
  }),
  route({
    method: "DELETE",
    path: "/v1/exceptions/:id",
    summary: "End a residency exception now",
    roles: ["admin"],
    reply: exception,
    handle: ({ params, caller }, { services }) => services.exceptions.revoke(params.id, caller),
  }),
];
