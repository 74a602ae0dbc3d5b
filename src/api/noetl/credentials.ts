import * as z from "zod";
import { type Caller, hasRole } from "../../core/caller.js";
import { credentialObject } from "../../core/credential-object.js";
import { KeywardError, hasCode } from "../../core/errors.js";

import { Secret } from "../../core/secret.js";
import type { CredentialSummary } from "../../store/credentials.js";
import { type Route, route } from "../route.js";
import type { Services } from "../services.js";
import { withinExecution } from "../execution-scope.js";
import { checkEntryName, envelope, id, jsonObject, time } from "../shapes.js";

const summary = z.object({
  id: z.string(),
  name: z.string(),
  type: z.string(),
  meta: jsonObject.optional(),
  tags: z.array(z.string()).optional(),
  description: z.string().optional(),
  created_at: time,
  updated_at: time,
});

const flag = z.stringbool({ truthy: ["true", "1"], falsy: ["false", "0"] });

// NoETL's worker leaves a name unescaped, so its slashes are part of the parameter.
export const credentialRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/api/credentials/:identifier{.+}/sealed",
    summary: "Resolve an entry or stored credential, sealed to a registered worker's key",
    roles: ["resolve"],
    query: z.object({
      worker_id: z.string().describe("A worker that this client registered."),
      execution_id: id.optional(),
    }),
    reply: envelope,
    async handle({ caller, params, query }, { services }) {
      const { name } = await lookUp(services, params.identifier);
      const worker = await services.store.workerKeys.get({ kind: "worker_pool", name: query.worker_id });
      const key = worker?.client === caller.name ? worker.public_key : null;
      const request = await withinExecution(services, { name, caller, executionId: query.execution_id });
      try {
        // Without a key the request still goes to the resolver, which refuses it and writes the record.
        return (await services.keychain.resolve({ ...request, recipient: key ?? "" })).sealed;
      } catch (error) {
        throw key === null && hasCode(error, "invalid_request") ? noWorkerKey() : error;
      }
    },
  }),
  route({
    method: "GET",
    path: "/api/credentials/:identifier{.+}",
    summary: "Describe a stored credential or, with `include_data`, resolve it or an entry",
    roles: ["resolve"],
    query: z.object({ include_data: flag.default(false), execution_id: id.optional() }),
    reply: summary.extend({
      data: jsonObject.optional(),
      request_id: z.string().optional(),
      expires_at: time.optional(),
      stale: z.literal(true).optional(),
    }),
    async handle({ caller, params, query }, { services }) {
      const { name, stored } = await lookUp(services, params.identifier);
      if (!query.include_data) return describe(services, caller, stored);
      const request = await withinExecution(services, { name, caller, executionId: query.execution_id });
      const resolved = credentialObject(await services.keychain.resolve(request));
      // An entry of the same name comes first, and has none of the stored credential's labels.
      const isStored = stored && (await services.keychain.plan(request)).refs.includes(`local:${name}`);
      return isStored ? { ...resolved, ...stored, meta: stored.meta, type: resolved.type } : resolved;
    },
  }),
  route({
    method: "GET",
    path: "/api/credentials",
    summary: "List stored credentials without their data, newest first",
    roles: ["admin"],
    query: z.object({
      type: z.string().optional(),
      q: z.string().optional().describe("A part of the name or description."),
    }),
    reply: z.object({ items: z.array(summary), filter: z.record(z.string(), z.string()).optional() }),
    async handle({ query }, { services }) {
      const mentions = (text: string = ""): boolean => text.toLowerCase().includes(query.q?.toLowerCase() ?? "");
      const items = (await services.credentials.list()).filter(
        ({ name, type, description }) =>
          (!query.type || type === query.type) && (mentions(name) || mentions(description)),
      );
      return { items, filter: Object.keys(query).length > 0 ? query : undefined };
    },
  }),
  route({
    method: "POST",
    path: "/api/credentials",
    summary: "Store a credential, replacing any of that name",
    roles: ["admin"],
    verbatim: true,
    body: z.object({
      name: z.string(),
      type: z.string(),
      data: jsonObject,
      meta: jsonObject.nullish().describe("Stored in the clear, like `tags` and `description`."),
      tags: z.array(z.string()).nullish(),
      description: z.string().nullish(),
    }),
    reply: summary,
    handle({ caller, body: { name, type, data, meta, tags, description } }, { services }) {
      const labels = { meta: meta ?? undefined, tags: tags ?? undefined, description: description ?? undefined };
      return services.credentials.set({ name, type, data: Secret.fromJson(data), ...labels }, caller);
    },
  }),
  route({
    method: "DELETE",
    path: "/api/credentials/:identifier{.+}",
    summary: "Delete a stored credential",
    roles: ["admin"],
    reply: z.object({ message: z.string(), id: z.string() }),
    async handle({ caller, params }, { services }) {
      const removed = await services.credentials.remove(params.identifier, caller);
      if (!removed) throw notStored();
      return { message: "Credential deleted successfully", id: removed.id };
    },
  }),
];

/** An identifier is a name, or the id of a stored credential. Grants and rules only know the name. */
async function lookUp(
  { credentials }: Services,
  identifier: string,
): Promise<{ name: string; stored?: CredentialSummary }> {
  const stored = await credentials.describe(checkEntryName(identifier));
  return { name: stored?.name ?? identifier, stored };
}

/** A credential that the caller is not granted looks absent. */
async function describe(
  { keychain }: Services,
  caller: Caller,
  stored: CredentialSummary | undefined,
): Promise<object> {
  if (!stored) throw notStored();
  if (hasRole(caller, "admin")) return stored;
  // `sealed_only` is ignored, since a description holds no value.
  const { outcome } = await keychain.plan({ name: stored.name, caller: { ...caller, sealedOnly: false } });
  if (outcome === "forbidden") throw notStored();
  return stored;
}

function notStored(): KeywardError {
  return new KeywardError(
    "entry_not_found",
    "There is no such stored credential.",
    "Check the name or id. A keychain entry answers only with `include_data=true`.",
  );
}

function noWorkerKey(): KeywardError {
  return new KeywardError(
    "invalid_request",
    "This client has registered no key under that `worker_id`.",
    "Register the worker with `runtime.worker_public_key` at /api/worker/pool/register.",
  );
}
