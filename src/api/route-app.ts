import { Hono } from "hono";
import * as z from "zod";
import { bearerToken } from "../auth/authenticator.js";
import type { Caller } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import { parseShape } from "../core/shape.js";
import { type HttpContext, type HttpEnv, type ServerParts, endpoint } from "./endpoint.js";
import type { OpenRoute, Route } from "./route.js";
import { parseBody, readBody } from "./server/body.js";
import type { RequestGuard } from "./server/request-guard.js";
import { singleValues } from "./shapes.js";

const METHODS = ["GET", "POST", "DELETE"];

/** The Hono app of some declared routes. Where two paths match a request, the earlier answers it. */
export function routeApp(routes: readonly (Route | OpenRoute)[], parts: ServerParts): Hono<HttpEnv> {
  const { guard } = parts;
  const app = new Hono<HttpEnv>();
  for (const route of routes) {
    const handle = "roles" in route ? handlerOf(route, guard) : () => route.handle(guard.services);
    app.on(route.method, route.path, endpoint(parts, `${route.method} ${route.path.replace("{.+}", "")}`, handle));
  }
  return app.notFound(endpoint(parts, "other", (context) => Promise.reject(noSuchRoute(app, context))));
}

function handlerOf(route: Route, guard: RequestGuard): (context: HttpContext) => Promise<object> {
  const hasParameters = route.path.includes(":");
  let bodyShape: z.ZodType | undefined;
  return async ({ req, env: { incoming } }) => {
    const accept = (): Promise<Caller> => guard.acceptRequest(incoming, bearerToken(incoming), route.roles);
    const { reloads } = guard;
    let caller = await accept();
    const work = async (): Promise<object> => {
      const query = route.query && parseShape(route.query, singleValues(req.queries()), "invalid_request");
      const json = route.body && parseBody(await readBody(incoming, guard.limits.body_bytes), route.verbatim);
      const body = route.body && parseShape((bodyShape ??= z.compile(route.body)), json, "invalid_request");
      // A body can be slow to come, and old grants must not meet a new configuration's entries.
      if (guard.reloads !== reloads) caller = await accept();
      return route.handle({ caller, body, query, params: hasParameters ? req.param() : {}, incoming }, guard);
    };
    return route.answersUnderOverload ? work() : guard.inSlot(work);
  };
}

function noSuchRoute(app: Hono<HttpEnv>, { req, env }: HttpContext): KeywardError {
  const allowed = METHODS.filter((method) => app.router.match(method, req.path)[0].length > 0).join(", ");
  if (allowed === "")
    return new KeywardError("not_found", "There is no such route.", "See /openapi.json for the routes.");
  env.outgoing.setHeader("allow", allowed);
  return new KeywardError("method_not_allowed", `This route does not take ${req.method}.`, `Use ${allowed}.`);
}
