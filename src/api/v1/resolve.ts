import * as z from "zod";
import type { Caller } from "../../core/caller.js";
import { revealForTemplate } from "../../core/credential.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { parseShape } from "../../core/shape.js";
import type { Release, SealedRelease } from "../../keychain/resolver-types.js";
import { withinExecution } from "../execution-scope.js";
import { type Route, route } from "../route.js";
import type { Services } from "../services.js";
import { entryName, envelope, errorReply, id, jsonObject, time } from "../shapes.js";

// Strict, since a misspelt `recipient` would otherwise bring the value in the clear.
const resolveBody = z.strictObject({
  name: entryName.describe("A keychain entry or a stored credential."),
  workload: jsonObject.nullish().describe("Values for the entry's templates."),
  execution_id: id.nullish().describe("Recorded. An execution of this server also lends its entries and workload."),
  recipient: z.string().nullish().describe("An X25519 public key in base64. The reply is sealed to it."),
  for_free_code: z.boolean().nullish().describe("Refuses an entry that has `destinations` and no `allow_free_code`."),
});

const resolveReply = z.object({
  name: z.string(),
  data: z.unknown().optional().describe("An object for a `map` entry, else the value. Binary is `{base64}`."),
  sealed: envelope.optional().describe("In place of `data`, when there is a `recipient`."),
  outcome: z.enum(["allowed", "advisory", "brokered", "excepted"]),
  region: z.string().nullable().describe("The secret's home region."),
  expires_at: time.optional(),
  stale: z.literal(true).optional().describe("The provider is unavailable, and the value is past its `ttl`."),
  request_id: z.string().describe("The id of the audit record."),
});

export const resolveRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/v1/resolve",
    summary: "Resolve an entry to its credential",
    roles: ["resolve"],
    body: resolveBody,
    reply: resolveReply,
    handle: ({ caller, body }, { services }) => resolve(services, caller, body).then(replyFor),
  }),
  route({
    method: "POST",
    path: "/v1/resolve/batch",
    summary: "Resolve several entries, each on its own merits",
    roles: ["resolve"],
    body: z.strictObject({ requests: z.array(z.unknown()).describe("Each is the body of a POST /v1/resolve.") }),
    reply: z.object({
      results: z.array(z.union([resolveReply, errorReply])).describe("In the order of the requests."),
    }),
    async handle({ caller, body: { requests } }, guard) {
      if (requests.length > guard.limits.batch) {
        const message = `The batch holds more than ${guard.limits.batch} requests.`;
        throw new KeywardError("too_large", message, "Split it, or raise `limits.batch`.");
      }
      const results = requests.map((request, index) => {
        const work = async (): Promise<object> => {
          const body = parseShape(resolveBody, request, "invalid_request", ["requests", index]);
          return replyFor(await resolve(guard.services, caller, body));
        };
        // The batch itself was counted as its first request.
        return (index === 0 ? work() : guard.acquireSlot(caller, work)).catch(asKeywardError);
      });
      return { results: await Promise.all(results) };
    },
  }),
  route({
    method: "POST",
    path: "/v1/cache/invalidate",
    summary: "Forget the cached values of one entry, or of all",
    roles: ["admin"],
    body: z.strictObject({ name: entryName.optional().describe("Without it, everything is forgotten.") }),
    reply: z.object({ invalidated: z.int().describe("How many values were dropped.") }),
    async handle({ caller, body }, { services }) {
      return { invalidated: await services.keychain.invalidate(body.name, caller) };
    },
  }),
];

async function resolve(
  services: Services,
  caller: Caller,
  body: z.output<typeof resolveBody>,
): Promise<Release | SealedRelease> {
  const request = {
    name: body.name,
    caller,
    workload: body.workload ?? undefined,
    executionId: body.execution_id ?? undefined,
    recipient: body.recipient ?? undefined,
    forFreeCode: body.for_free_code ?? undefined,
  };
  return services.keychain.resolve(await withinExecution(services, request));
}

function replyFor(release: Release | SealedRelease): z.input<typeof resolveReply> {
  return {
    name: release.name,
    data: "sealed" in release ? undefined : revealForTemplate(release.credential),
    sealed: "sealed" in release ? release.sealed : undefined,
    outcome: release.outcome,
    region: release.region ?? null,
    expires_at: release.expiresAt === undefined ? undefined : new Date(release.expiresAt).toISOString(),
    stale: release.stale,
    request_id: release.requestId,
  };
}
