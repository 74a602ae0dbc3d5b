import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Context } from "hono";
import { type KeywardError, asKeywardError } from "../core/errors.js";
import { stringifyJson } from "../core/json.js";
import type { Metrics } from "./metrics.js";
import type { Outbox } from "./server/outbox.js";
import { Reply, errorReply } from "./server/reply.js";
import type { RequestGuard } from "./server/request-guard.js";
import { traced } from "./tracing.js";

export interface HttpEnv {
  Bindings: HttpBindings;
}
export type HttpContext = Context<HttpEnv>;

/** What the Hono apps of one server share. */
export interface ServerParts {
  readonly guard: RequestGuard;
  readonly outbox: Outbox;
  readonly metrics: Metrics;
}

/**
 * A Hono handler that sends what `handle` gives, a `Reply` or a value as JSON, and times it under the label `route`.
 * `shapeError` writes a failure in the app's own protocol.
 */
export function endpoint(
  { guard, outbox, metrics }: ServerParts,
  route: string,
  handle: (context: HttpContext) => Promise<object>,
  shapeError: (error: KeywardError) => Reply = errorReply,
): (context: HttpContext) => Promise<Response> {
  function logged(thrown: unknown): KeywardError {
    const error = asKeywardError(thrown);
    if (error.status === 500) guard.services.log.error({ code: error.code, route }, error.message);
    return error;
  }

  async function answer(context: HttpContext): Promise<Reply> {
    try {
      const result = await handle(context);
      const reply = result instanceof Reply ? result : new Reply(stringifyJson(result));
      outbox.checkRoom(reply);
      return reply;
    } catch (error) {
      return shapeError(logged(error));
    }
  }

  return async (context) => {
    const started = performance.now();
    const reply = await traced(route, context.env.incoming, () => answer(context));
    metrics.observeRequest(route, reply.status, (performance.now() - started) / 1000);
    // A web `Response` costs more than a cached resolve, so the reply is written to Node's.
    outbox.send(context.env.outgoing, reply)?.catch(logged);
    return RESPONSE_ALREADY_SENT;
  };
}
