import * as z from "zod";
import type { Envelope } from "../core/sealed.js";
import { regionName } from "../core/settings.js";
import { policyShape } from "./settings.js";

export const BROKER_PATH = "/api/internal/cross-region/resolve";

const reference = z.string().min(1);

/** The asking server's entry, rendered. Its policy can tighten the broker's rules and cannot loosen them. */
const peerEntry = z
  .strictObject({
    provider: z.string().min(1).optional(),
    ref: reference.optional(),
    map: z.record(z.string(), reference).optional(),
    credential: reference.optional().describe("A stored credential of the broker's, in place of a provider."),
    type: z.string().optional(),
    public: z.array(z.string()).optional(),
    residency: policyShape.residency,
    allowed_regions: policyShape.allowed_regions,
  })
  .refine(
    ({ provider, ref, map, credential }) =>
      [ref, map, credential].filter(Boolean).length === 1 && (provider === undefined) === (credential !== undefined),
    "needs `provider` with `ref` or `map`, or else `credential`",
  );

export const MAX_STATED_HOMES = 1_000;

const statedHome = z.object({ match: z.string().max(4_096), provider: z.string().optional(), region: regionName });

/** The broker's answer to `homes`, sealed like any reply: the items to which it gives another home. */
export const homeConflictsSchema = z.array(z.object({ index: z.int(), region: regionName, by_rule: z.boolean() }));

export type StatedHome = z.output<typeof statedHome>;
export type HomeConflict = z.output<typeof homeConflictsSchema>[number];

/** NoETL's request, with the entry and a request id added, since the two servers share no database. */
export const brokerRequestSchema = z.object({
  alias: z.string().min(1).max(512).describe("The name that the recipient asked for."),
  worker_public_key_b64: z.string().describe("The final recipient's X25519 key."),
  worker_id: z.string().max(512).optional().describe("What the asking server calls the recipient."),
  execution_id: z
    .union([z.string().max(64), z.number(), z.bigint().meta({ type: "integer" })])
    .nullish()
    .describe("Recorded. With `per_execution` it also tells executions apart."),
  per_execution: z.boolean().optional().describe("The execution gets a read, and so a lease, of its own."),
  expected_entry_region: regionName.describe("The secret's home region."),
  requesting_region: z.string().max(64).optional().describe("The asking server's region, for the record only."),
  recipient_region: regionName.optional().describe("Where the asking server says that the value will be opened."),
  request_id: z
    .string()
    .regex(/^[\w-]{1,64}$/)
    .optional()
    .describe("The id under which both ends record it."),
  for_free_code: z.boolean().optional().describe("The value goes to a playbook's own code."),
  as_token: z.boolean().optional().describe("Exchange a Google key for an access token."),
  probe: z.boolean().optional().describe("Only check the link. Nothing is read."),
  homes: z
    .array(statedHome)
    .max(MAX_STATED_HOMES)
    .optional()
    .describe("With `probe`, the asking server's homes, to compare."),
  entry: peerEntry.optional().describe("Without it, `alias` names an entry or stored credential of the broker's."),
});

export type BrokerRequest = z.output<typeof brokerRequestSchema>;
export type PeerEntry = z.output<typeof peerEntry>;

export interface BrokerReply extends Envelope {
  readonly expires_at?: string | undefined;
  readonly stale?: true | undefined;
  /** The value is a lease, which the asking server revokes when its holder is gone. */
  readonly leased?: true | undefined;
  /** Without the id and user name of a lease, since this part of the reply is not sealed. */
  readonly versions?: readonly { readonly ref: string; readonly version: string }[] | undefined;
}
