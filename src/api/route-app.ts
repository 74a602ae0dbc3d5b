import { Hono } from "hono";
import { bearerToken } from "../auth/authenticator.js";
import { KeywardError } from "../core/errors.js";
import { mapValues } from "../core/json.js";
import { parseShape } from "../core/shape.js";
import { type HttpContext, type HttpEnv, type ServerParts, endpoint } from "./endpoint.js";
import type { OpenRoute, Route } from "./route.js";
import { parseBody, readBody } from "./server/body.js";
import type { RequestGuard } from "./server/request-guard.js";

/** The Hono app of some declared routes. Where two paths match a request, the earlier answers it. */
export function routeApp(routes: readonly (Route | OpenRoute)[], parts: ServerParts): Hono<HttpEnv> {
  const { guard } = parts;
  const app = new Hono<HttpEnv>();
  for (const route of routes) {
    const handle = (context: HttpContext): Promise<object> =>
      "roles" in route ? handleRoute(route, context, guard) : route.handle(guard.services);
    app.on(route.method, route.path, endpoint(parts, `${route.method} ${route.path.replace("{.+}", "")}`, handle));
  }
  return app;
}

async function handleRoute(route: Route, { req, env }: HttpContext, guard: RequestGuard): Promise<object> {
  const { incoming } = env;
  const caller = await guard.acceptRequest(incoming, bearerToken(incoming), route.roles);
  const work = async (): Promise<object> => {
    const query = route.query && parseShape(route.query, singleValues(req.queries()), "invalid_request");
    const json = route.body && parseBody(await readBody(incoming, guard.limits.body_bytes), route.verbatim);
    const body = route.body && parseShape(route.body, json, "invalid_request");
    return route.handle({ caller, body, query, params: req.param(), incoming }, guard);
  };
  return route.answersUnderOverload ? work() : guard.inSlot(work);
}

/** Taking only the first of two filters would silently leave records out. */
function singleValues(queries: Readonly<Record<string, string[]>>): Record<string, string | undefined> {
  return mapValues(queries, ([value, ...others], key) => {
    if (others.length === 0) return value;
    throw new KeywardError(
      "invalid_request",
      `\`${key}\` is given more than once.`,
      "Give it once. A list has commas.",
    );
  });
}
