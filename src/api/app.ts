import type { IncomingMessage, RequestListener } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { getPath } from "hono/utils/url";
import { KeywardError } from "../core/errors.js";
import { type HttpEnv, type ServerParts, endpoint } from "./endpoint.js";
import { healthRoutes } from "./health.js";
import { noetlRoutes } from "./noetl/index.js";
import { openApiRoute } from "./openapi.js";
import { routeApp } from "./route-app.js";
import { replyOf } from "./server/reply.js";
import { v1Routes } from "./v1/index.js";

type App = Pick<Hono<HttpEnv>, "fetch">;

/** The server's one request listener, which passes each request to the Hono app of its protocol. */
export function createApp(parts: ServerParts): RequestListener {
  const ownRoutes = [...v1Routes, parts.metrics.route, ...healthRoutes];
  const v1 = routeApp([...ownRoutes, openApiRoute([...ownRoutes, ...noetlRoutes])], parts);
  const noetl = routeApp(noetlRoutes, parts);
  const vault = onFirstUse(async () => (await import("./vault/index.js")).createVaultApp(parts));
  const aws = onFirstUse(async () => (await import("./aws/index.js")).createAwsApp(parts));
  const pages = onFirstUse(async () => (await import("./console/index.js")).createConsole(parts));
  const consoleApp = new Hono<HttpEnv>().all(
    "*",
    endpoint(parts, "console", async ({ req, env }) => replyOf(await pages.fetch(req.raw, env))),
  );

  function appFor(request: Request, { headers }: IncomingMessage): App {
    const path = getPath(request);
    if (path.startsWith("/v1/") && (headers["x-vault-token"] ?? headers["x-vault-request"]) !== undefined) return vault;
    if (/^\/v1\/(sys|auth)\//.test(path)) return vault;
    if (headers["x-amz-target"] !== undefined && request.method === "POST") return aws;
    if (path.startsWith("/api/")) return noetl;
    return /^\/console(\/|$)/.test(path) ? consoleApp : v1;
  }

  const listener = getRequestListener(
    (request, env) => appFor(request, env.incoming as IncomingMessage).fetch(request, env),
    {
      // keyward is a library too, and must leave its host's `Request` and `Response` alone.
      overrideGlobalObjects: false,
      errorHandler: () =>
        Response.json(new KeywardError("invalid_request", "The URL or Host is not valid."), { status: 400 }),
    },
  );
  return (incoming, outgoing) => void listener(incoming, outgoing);
}

/** Loads an app with its first request, so that a server which never uses it does not hold its code. */
function onFirstUse(load: () => Promise<App>): App {
  let app: Promise<App> | undefined;
  return { fetch: async (request, env) => (await (app ??= load())).fetch(request, env) };
}
