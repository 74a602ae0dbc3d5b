import type { IncomingMessage } from "node:http";
import { performance } from "node:perf_hooks";
import { bearerToken } from "../auth/authenticator.js";
import type { RequestHead } from "../auth/request-head.js";
import { KeywardError, asKeywardError } from "../core/errors.js";
import { mapValues, stringifyJson } from "../core/json.js";
import type { Log } from "../core/log.js";
import { parseShape } from "../core/shape.js";
import { bodyParserFor } from "./body-parser.js";
import type { Metrics } from "./metrics.js";
import type { OpenRoute, Route } from "./route.js";
import { readBody } from "./server/body.js";
import { Reply, errorReply } from "./server/reply.js";
import type { RequestGuard } from "./server/request-guard.js";

/** What the router read from the URL. */
export interface RouteMatch {
  readonly params: Readonly<Record<string, string>>;
  readonly queries: Readonly<Record<string, string[]>>;
}

/** A body that has arrived, or the request to read it from. */
type Body = Buffer | IncomingMessage;

/** Gives a reply whatever happens, and never rejects. */
export type Answer = (arrival: RequestHead, body: Body, target?: RouteMatch) => Promise<Reply>;

const BARE_PATH: RouteMatch = { params: {}, queries: {} };

/** One function that awaits only what has not happened yet: on a cached resolve, each needless wait shows in the rate. */
export function answerFor(route: Route | OpenRoute, gate: RequestGuard, metrics: Metrics): Answer {
  const observe = metrics.observer(route);
  const parseBody = "roles" in route ? bodyParserFor(route) : undefined;
  return async (arrival, source, { params, queries } = BARE_PATH) => {
    const started = performance.now();
    let hasEntered = false;
    let reply: Reply;
    try {
      if ("roles" in route) {
        const passing = gate.acceptRequest(arrival, bearerToken(arrival), route.roles);
        const caller = passing instanceof Promise ? await passing : passing;
        refuseNul(arrival);
        // Only now, so that strangers can take up none of the places.
        gate.enter();
        hasEntered = true;
        const query = route.query && parseShape(route.query, singleValues(queries), "invalid_request");
        const maxBytes = gate.limits.body_bytes;
        const body = parseBody?.(Buffer.isBuffer(source) ? source : await readBody(source, maxBytes), maxBytes);
        reply = asReply(await route.handle({ caller, body, query, params }, gate));
      } else reply = asReply(await route.handle(gate.services));
    } catch (error) {
      reply = refusal(arrival, error, gate.services.log);
    }
    if (hasEntered) gate.leave();
    observe(reply.status, (performance.now() - started) / 1000);
    return reply;
  };
}

export function refusal({ method, url }: RequestHead, thrown: unknown, log: Log): Reply {
  const error = asKeywardError(thrown);
  if (error.status === 500) log.error({ code: error.code, method, path: url?.split("?")[0] }, error.message);
  return errorReply(error);
}

function asReply(result: object): Reply {
  return result instanceof Reply ? result : new Reply(stringifyJson(result));
}

/** PostgreSQL cannot hold a NUL, and would answer as if it were down. */
function refuseNul({ url }: RequestHead): void {
  if (url?.includes("%00")) throw new KeywardError("invalid_request", "The URL holds a NUL.", "Remove `%00`.");
}

/** Taking only the first of two filters would leave records out, unseen. */
function singleValues(queries: RouteMatch["queries"]): Record<string, string | undefined> {
  return mapValues(queries, ([value, ...others], key) => {
    if (others.length === 0) return value;
    throw new KeywardError(
      "invalid_request",
      `\`${key}\` is given more than once.`,
      "Give it once. A list has commas.",
    );
  });
}
