import * as z from "zod";
import { administrative } from "../../audit/record.js";
import { credentialObject } from "../../core/credential-object.js";
import { KeywardError, ignoring } from "../../core/errors.js";
import { type JsonObject, isObject } from "../../core/json.js";
import { parseYaml } from "../../core/yaml.js";
import { withinExecution } from "../execution-scope.js";
import { type Route, route } from "../route.js";
import { checkEntryName, errorReply, id, jsonObject, time } from "../shapes.js";

const scope = z.object({
  scope_type: z.string().max(64).default("global").describe("Only names the `cache_key`. An entry sets its own scope."),
  execution_id: id.optional(),
});

// In NoETL these routes read and write the resolver's cache. Here nothing goes around the resolver.
export const keychainRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/api/keychain/catalog/:catalog_id",
    summary: "List the entries that a playbook of the catalog declares",
    roles: ["execute"],
    reply: z.object({
      catalog_id: z.string(),
      entries: z.array(z.object({ keychain_name: z.string(), scope_type: z.string(), created_at: time })),
    }),
    async handle({ caller, params }, { services }) {
      const entry = await services.engine.catalog.get({ catalogId: params.catalog_id }, caller);
      const { catalogId, content, path, createdAt } = entry;
      const { keychain } = parseYaml(content, path).value as JsonObject;
      const entries = (Array.isArray(keychain) ? keychain : [])
        .filter(isObject)
        .map(({ name, scope }) => ({ keychain_name: name, scope_type: scope ?? "global", created_at: createdAt }));
      return { catalog_id: catalogId, entries };
    },
  }),
  route({
    method: "GET",
    path: "/api/keychain/:catalog_id/:name",
    summary: "Resolve an entry, as every other route does",
    roles: ["resolve"],
    query: scope,
    reply: z.object({
      status: z.enum(["found", "not_found"]),
      data: jsonObject.optional(),
      expires_at: time.optional(),
      stale: z.literal(true).optional(),
    }),
    async handle({ caller, params, query }, { services }) {
      const name = checkEntryName(params.name);
      const request = await withinExecution(services, { name, caller, executionId: query.execution_id });
      const release = await services.keychain.resolve(request).catch(ignoring("entry_not_found"));
      if (!release) return { status: "not_found" };
      const { data, expires_at, stale } = credentialObject(release);
      return { status: "found", data, expires_at, stale };
    },
  }),
  route({
    method: "POST",
    path: "/api/keychain/:catalog_id/:name",
    summary: "Always refused and recorded: only the resolver puts a value in the cache",
    roles: ["resolve"],
    reply: errorReply,
    async handle({ caller, params }, { services }) {
      const act = { client: caller.name, name: checkEntryName(params.name), detail: { into: "cache" } };
      await services.audit.append({
        ...administrative("credential_set", act),
        outcome: "forbidden",
        code: "forbidden",
      });
      throw new KeywardError(
        "forbidden",
        "A value cannot be put into the keychain's cache.",
        "Declare an entry that fetches or mints it, or have an admin store it with POST /api/credentials.",
      );
    },
  }),
  route({
    method: "DELETE",
    path: "/api/keychain/:catalog_id/:name",
    summary: "Forget an entry's cached values, in every scope",
    roles: ["admin"],
    query: scope,
    reply: z.object({ status: z.enum(["deleted", "not_found"]), cache_key: z.string().optional() }),
    async handle({ caller, params, query }, { services }) {
      const name = checkEntryName(params.name);
      const dropped = await services.keychain.invalidate(name, caller).catch(ignoring("entry_not_found"));
      if (!dropped) return { status: "not_found" };
      return { status: "deleted", cache_key: `${params.name}:${params.catalog_id}:${scopeKey(query)}` };
    },
  }),
];

/** The last part of a cache key, as NoETL spells it. */
function scopeKey({ scope_type: type, execution_id: execution }: z.output<typeof scope>): string {
  if (type === "local") return execution ?? "local";
  if (type === "shared") return execution === undefined ? "shared" : `shared:${execution}`;
  return "global";
}
