import type { IncomingMessage } from "node:http";
import type * as z from "zod";
import type { Caller, Role } from "../core/caller.js";
import type { Reply } from "./server/reply.js";
import type { RequestGuard } from "./server/request-guard.js";
import type { Services } from "./services.js";

/** The names of the `:parameters` in a path. */
type ParametersOf<Path extends string> = Path extends `${string}:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? ParametersOf<`:${Name}`> | ParametersOf<Tail>
    : Rest extends `${infer Name}{${string}`
      ? Name
      : Rest
  : never;

interface RouteRequest<Body, Query, Path extends string> {
  readonly caller: Caller;
  readonly body: Body;
  readonly query: Query;
  readonly params: Readonly<Record<ParametersOf<Path>, string>>;
  /** For its headers, and for the raw body of a route that declares none. */
  readonly incoming: IncomingMessage;
}

export interface RouteDescription {
  readonly method: "GET" | "POST" | "DELETE";
  /** In Hono's syntax. */
  readonly path: string;
  readonly summary: string;
  /** The shape of a 200 reply, or its media type when it is not JSON. */
  readonly reply: z.ZodType | string;
}

/** The one declaration of a route: the server checks requests against it, and OpenAPI is made from it. */
export interface Route<Body = unknown, Query = unknown, Path extends string = string> extends RouteDescription {
  readonly path: Path;
  /** The caller needs one of these. */
  readonly roles: readonly Role[];
  readonly body?: z.ZodType<Body>;
  /** The body may hold secrets, so its numbers keep their spelling. */
  readonly verbatim?: true;
  /** It does not count towards `limits.in_flight`. */
  readonly answersUnderOverload?: true;
  readonly query?: z.ZodType<Query>;
  /** Gives a `Reply`, which may stream, or a value to send as JSON. */
  handle(request: RouteRequest<Body, Query, Path>, guard: RequestGuard): Promise<Reply | object>;
}

/** A route that anyone may call, and that is answered even under overload. */
export interface OpenRoute extends RouteDescription {
  handle(services: Services): Promise<object>;
}

/** Infers the types of the body, the query and the parameters. */
export function route<Body, Query, Path extends string>(declaration: Route<Body, Query, Path>): Route {
  return declaration;
}
