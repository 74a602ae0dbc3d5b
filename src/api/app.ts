import type { RequestListener } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { KeywardError } from "../core/errors.js";
import { type HttpContext, type HttpEnv, type ServerParts, endpoint } from "./endpoint.js";
import { healthRoutes } from "./health.js";
import { noetlRoutes } from "./noetl/index.js";
import { openApiRoute } from "./openapi.js";
import { routeApp } from "./route-app.js";
import { replyOf } from "./server/reply.js";
import { v1Routes } from "./v1/index.js";

const METHODS = ["GET", "POST", "DELETE"];

/** Joins the apps of all protocols into the server's one request listener. */
export function createApp(parts: ServerParts): RequestListener {
  const operations = [parts.metrics.route, ...healthRoutes];
  const openApi = openApiRoute([...v1Routes, ...noetlRoutes, ...operations]);
  const app = new Hono<HttpEnv>();
  app.route("/", routeApp(v1Routes, parts));
  app.route("/", routeApp(noetlRoutes, parts));
  app.route("/", routeApp([...operations, openApi], parts));
  const pages = onFirstUse(async () => (await import("./console/index.js")).createConsole(parts));
  app.all(
    "/console/*",
    endpoint(parts, "console", (context) => pages(context).then(replyOf)),
  );
  app.notFound(endpoint(parts, "other", (context) => Promise.reject(noSuchRoute(app, context))));

  const listener = getRequestListener(app.fetch, {
    // keyward is a library too, and must leave its host's `Request` and `Response` alone.
    overrideGlobalObjects: false,
    errorHandler: () =>
      Response.json(new KeywardError("invalid_request", "The URL or Host is not valid."), { status: 400 }),
  });
  return (incoming, outgoing) => void listener(incoming, outgoing);
}

/** A handler that loads its app when it is first called. */
function onFirstUse(load: () => Promise<Pick<Hono<HttpEnv>, "fetch">>): (context: HttpContext) => Promise<Response> {
  let app: ReturnType<typeof load> | undefined;
  return async ({ req, env }) => (await (app ??= load())).fetch(req.raw, env);
}

function noSuchRoute(app: Hono<HttpEnv>, { req, env }: HttpContext): KeywardError {
  const allowed = METHODS.filter((method) => app.router.match(method, req.path)[0].length > 0).join(", ");
  if (allowed === "")
    return new KeywardError("not_found", "There is no such route.", "See /openapi.json for the routes.");
  env.outgoing.setHeader("allow", allowed);
  return new KeywardError("method_not_allowed", `This route does not take ${req.method}.`, `Use ${allowed}.`);
}
