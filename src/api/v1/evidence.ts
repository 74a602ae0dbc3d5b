import * as z from "zod";
import { checkpointSchema } from "../../audit/checkpoint.js";
import { clockJumpSchema } from "../../audit/clock-jumps.js";
import { rosterLine } from "../../audit/evidence/roster.js";
import { filterSchema, timeSchema } from "../../audit/filter.js";
import { regionCountries } from "../../residency/settings.js";
import { type Route, route } from "../route.js";
import { JSON_LINES } from "../server/json-lines.js";

const period = { since: timeSchema("start").optional(), until: timeSchema("end").optional() };
const checkpoints = z.array(checkpointSchema).optional().describe("Checkpoints that were kept outside the store.");
const places = z.array(z.string().min(1).max(1_000).toLowerCase()).min(1).max(1_000);

/** What `keyward audit` needs in order to check and export a server's log. */
export const evidenceRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/v1/audit/chains",
    summary: "List the log's writers, with their public key, head and last checkpoints",
    roles: ["audit"],
    reply: z.object({
      region: z.string().nullable(),
      chains: z.array(z.looseObject({ writer: z.string(), public_key: z.string() })),
      clock_jumps: z.array(clockJumpSchema),
    }),
    async handle(_, { services: { audit, keychain } }) {
      return {
        region: keychain.policy().region,
        chains: await audit.evidence.chains(),
        clock_jumps: await audit.evidence.clockJumps(),
      };
    },
  }),
  route({
    method: "POST",
    path: "/v1/audit/verify",
    summary: "Have the server check its own log",
    roles: ["audit"],
    body: z.strictObject({
      ...period,
      public_keys: z.array(z.string()).optional().describe("The keys that may have signed."),
      checkpoints,
    }),
    reply: z.looseObject({ ok: z.boolean(), count: z.int(), faults: z.array(z.looseObject({ message: z.string() })) }),
    handle: ({ body: { public_keys: publicKeys, checkpoints, ...period } }, { services }) =>
      services.audit.evidence.verify({ publicKeys, checkpoints }, period),
  }),
  route({
    method: "POST",
    path: "/v1/audit/attest",
    summary: "Test a claim about where secrets were released against this server's log",
    roles: ["audit"],
    body: z
      .strictObject({
        ...period,
        home: places,
        only_in: places.optional(),
        not_in: places.optional(),
        countries: regionCountries.optional().describe("For regions that the recorded policies give no country."),
        roster: z.array(rosterLine).optional().describe("The writers that must be present."),
        checkpoints,
      })
      .refine(({ only_in, not_in }) => only_in ?? not_in, "must have `only_in` or `not_in`"),
    reply: z.looseObject({ verdict: z.enum(["upheld", "violated", "incomplete"]), gaps: z.array(z.string()) }),
    handle: ({ body: { only_in: onlyIn, not_in: notIn, ...rest } }, { services }) =>
      services.audit.evidence.attest({ ...rest, onlyIn, notIn }),
  }),
  route({
    method: "POST",
    path: "/v1/audit/export",
    summary: "Stream a signed export as lines of {data: {file, text}}, and record that",
    roles: ["audit"],
    body: filterSchema.safeExtend({
      findings: z.boolean().optional().describe("Only the findings, with proof that none is missing."),
    }),
    reply: JSON_LINES,
    handle: ({ caller, body: { findings, ...filter } }, guard) =>
      guard.streams.open(caller, async (send) => {
        const write = (file: string, text: string): Promise<void> => send({ file, text });
        await guard.services.audit.evidence.exportTo(write, { filter, findings, client: caller.name });
      }),
  }),
];
