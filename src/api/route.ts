import type * as z from "zod";
import type { Caller, Role } from "../core/caller.js";
import type { Reply } from "./server/reply.js";
import type { Services } from "./services.js";
import type { Limits } from "./settings.js";

/** What a route may know of the server that runs it. */
export interface RouteContext {
  readonly services: Services;
  readonly limits: Limits;
  /** Counts a further piece of work against the caller's rate and the server's capacity, as a batch does. */
  acquireSlot<Result>(caller: Caller, work: () => Promise<Result>): Promise<Result>;
}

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
  /** The same small bodies come again and again, so each is parsed once. The handler must not change it. */
  readonly recurring?: true;
  readonly query?: z.ZodType<Query>;
  /** Gives a `Reply`, or a value to send as JSON. */
  handle(request: RouteRequest<Body, Query, Path>, serving: RouteContext): Promise<Reply | object>;
}

/** A route that anyone may call, and that is answered even under overload. */
export interface OpenRoute extends RouteDescription {
  handle(services: Services): Promise<object>;
}

/** Infers the types of the body, the query and the parameters. */
export function route<Body, Query, Path extends string>(declaration: Route<Body, Query, Path>): Route {
  return declaration;
}
