import { type HttpBindings, getRequestListener } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import { KeywardError } from "../core/errors.js";
import { answerFor, refusal } from "./answer.js";
import { Metrics } from "./metrics.js";
import { openApiRoute } from "./openapi.js";
import { healthRoutes } from "./routes/health.js";
import { clientRoutes } from "./routes/index.js";
import { resolveRoute } from "./routes/resolve.js";
import type { Handlers } from "./server/listener.js";
import { send } from "./server/reply.js";
import type { RequestGuard } from "./server/request-guard.js";

interface Environment {
  Bindings: HttpBindings;
}

const METHODS = ["GET", "POST", "DELETE"];

export function createApp(gate: RequestGuard): Handlers {
  const metrics = new Metrics(gate);
  const viaRouter = getRequestListener(createRouter(gate, metrics).fetch, {
    // keyward is a library too, and must leave its host's `Request` and `Response` alone.
    overrideGlobalObjects: false,
    errorHandler: () =>
      Response.json(new KeywardError("invalid_request", "The URL or Host is not valid."), { status: 400 }),
  });
  const resolve = answerFor(resolveRoute, gate, metrics);
  // A resolve precedes every tool call, and needs neither a router nor a web `Request`. Its checks are the same.
  return {
    shortRoute: { path: resolveRoute.path, answer: resolve },
    request(incoming, outgoing) {
      const isResolve = incoming.url === resolveRoute.path && incoming.method === resolveRoute.method;
      if (isResolve) void resolve(incoming, incoming).then((reply) => send(outgoing, reply));
      else void viaRouter(incoming, outgoing);
    },
  };
}

function createRouter(gate: RequestGuard, metrics: Metrics): Hono<Environment> {
  const app = new Hono<Environment>();
  const described = [...clientRoutes, metrics.route, ...healthRoutes];
  for (const route of [...described, openApiRoute(described)]) {
    const answer = answerFor(route, gate, metrics);
    app.on(route.method, route.path, async ({ env: { incoming, outgoing }, req }) => {
      send(outgoing, await answer(incoming, incoming, { params: req.param(), queries: req.queries() }));
      return RESPONSE_ALREADY_SENT;
    });
  }
  let pages: Promise<Pick<Hono<Environment>, "fetch">> | undefined;
  app.all("/console/*", async ({ req, env }) => {
    pages ??= import("./console/index.js").then(({ createConsole }) => createConsole(gate));
    return (await pages).fetch(req.raw, env);
  });

  const refuse = (error: unknown, { env }: Context<Environment>): Response => {
    send(env.outgoing, refusal(env.incoming, error, gate.services.log));
    return RESPONSE_ALREADY_SENT;
  };
  return app.notFound((context) => refuse(noSuchRoute(app, context), context)).onError(refuse);
}

function noSuchRoute(app: Hono<Environment>, { req, env }: Context<Environment>): KeywardError {
  const allowed = METHODS.filter((method) => app.router.match(method, req.path)[0].length > 0).join(", ");
  if (allowed === "")
    return new KeywardError("not_found", "There is no such route.", "See /openapi.json for the routes.");
  env.outgoing.setHeader("allow", allowed);
  return new KeywardError("method_not_allowed", `This route does not take ${req.method}.`, `Use ${allowed}.`);
}
