import * as z from "zod";
import { roles } from "../core/caller.js";
import { type OpenRoute, type Route, type RouteDescription, route } from "./route.js";
import { errorReply } from "./shapes.js";

const PARAMETER = /:(\w+)(?:\{.*?\})?/g;

/** The route that describes `others`, and itself. */
export function openApiRoute(others: readonly (Route | OpenRoute)[]): Route {
  let document: object | undefined;
  const self: Route = route({
    method: "GET",
    path: "/openapi.json",
    summary: "This description",
    roles: roles.filter((role) => role !== "metrics"),
    reply: z.looseObject({ openapi: z.string() }),
    handle: () => Promise.resolve((document ??= describe([...others, self]))),
  });
  return self;
}

function describe(routes: readonly (Route | OpenRoute)[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const declared of routes) {
    (paths[declared.path.replace(PARAMETER, "{$1}")] ??= {})[declared.method.toLowerCase()] = operation(declared);
  }
  return {
    openapi: "3.1.0",
    info: { title: "keyward", version: "1" },
    paths,
    security: [{ token: [] }, { certificate: [] }],
    components: {
      schemas: { Error: jsonSchema(errorReply) },
      securitySchemes: { token: { type: "http", scheme: "bearer" }, certificate: { type: "mutualTLS" } },
    },
  };
}

function operation(declared: Route | OpenRoute): object {
  const common = { operationId: operationId(declared), summary: declared.summary, responses: responses(declared) };
  if (!("roles" in declared)) return { ...common, security: [] };
  const { body, query, path } = declared;
  return {
    ...common,
    description: `Needs the role ${declared.roles.map((role) => `\`${role}\``).join(" or ")}.`,
    parameters: [...pathParameters(path), ...(query ? queryParameters(query) : [])],
    requestBody: body && { required: !body.safeParse({}).success, content: asJson(jsonSchema(body)) },
  };
}

function operationId({ method, path }: RouteDescription): string {
  return [method.toLowerCase(), ...path.replace(PARAMETER, "$1").split(/\W+/).filter(Boolean)].join("_");
}

function responses({ reply }: RouteDescription): object {
  const content = typeof reply === "string" ? { [reply]: { schema: { type: "string" } } } : asJson(jsonSchema(reply));
  return {
    200: { description: "Done.", content },
    default: { description: "Refused or failed.", content: asJson({ $ref: "#/components/schemas/Error" }) },
  };
}

function pathParameters(path: string): object[] {
  return [...path.matchAll(PARAMETER)].map(([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: { type: "string" },
  }));
}

function queryParameters(query: z.ZodType): object[] {
  const { properties = {}, required = [] } = jsonSchema(query);
  return Object.entries(properties).map(([name, schema]) => ({
    name,
    in: "query",
    required: required.includes(name),
    schema,
  }));
}

function asJson(schema: object): object {
  return { "application/json": { schema } };
}

function jsonSchema(shape: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema, ...schema } = z.toJSONSchema(shape, { io: "input", unrepresentable: "any" });
  return schema;
}
