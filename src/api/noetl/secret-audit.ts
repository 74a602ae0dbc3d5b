import * as z from "zod";
import { timeSchema } from "../../audit/filter.js";
import { MAX_LIST_LIMIT } from "../../audit/list.js";
import { type ReadRecord, isRead, isRelease } from "../../audit/record.js";
import type { ErrorCode } from "../../core/errors.js";
import { derivedId } from "../../core/ids.js";
import { type Route, route } from "../route.js";
import { count, id, longInteger, time } from "../shapes.js";

/** NoETL's words for our codes. It allows any other text too, so the rest keep their own. */
const OUTCOMES: Partial<Record<ErrorCode, string>> = {
  broker_unavailable: "broker_unreachable",
  entry_not_found: "credential_not_found",
  field_not_found: "provider_fetch_error",
  invalid_reference: "template_error",
  invalid_template: "template_error",
  provider_denied: "provider_fetch_error",
  provider_unavailable: "provider_fetch_error",
  secret_not_found: "provider_fetch_error",
};

const row = z.object({
  audit_id: longInteger,
  occurred_at: time,
  credential: z.string(),
  operation: z.enum(["resolve_keychain", "cross_region_broker_serve"]),
  outcome: z.string(),
  worker_id: z.string().describe("The client."),
  execution_id: longInteger.nullable(),
  parent_execution_id: z.null(),
  server_region: z.string().nullable(),
  broker_region: z.string().nullable(),
  kek_version: z.null(),
  notes: z.string().describe("keyward's outcome, and the request id under which /v1/audit has the whole record."),
});

export const secretAuditRoute: Route = route({
  method: "GET",
  path: "/api/internal/secret-audit",
  summary: "List reads in NoETL's form, newest first",
  roles: ["audit"],
  query: z.object({
    credential: z.string().min(1).max(1_000).optional(),
    execution_id: id.optional(),
    from: timeSchema("start").optional(),
    to: timeSchema("start").optional().describe("Not included."),
    limit: count(0).default(100).describe(`Taken to be from 1 to ${MAX_LIST_LIMIT}.`),
  }),
  reply: z.object({ rows: z.array(row) }),
  async handle({ query: { credential, execution_id: execution, from, to, limit } }, { services }) {
    const filter = {
      entry: credential,
      execution,
      since: from,
      until: to,
      operation: ["resolve", "broker_serve"] as const,
    };
    const { records } = await services.audit.list(filter, { limit: Math.max(1, limit), newestFirst: true });
    return { rows: records.filter(isRead).map(rowFor) };
  },
});

function rowFor(record: ReadRecord): z.input<typeof row> {
  const { outcome, code = "internal", execution_id: execution = "" } = record;
  return {
    audit_id: BigInt(derivedId(record.hash)),
    occurred_at: record.time,
    credential: record.name,
    operation: record.operation === "resolve" ? "resolve_keychain" : "cross_region_broker_serve",
    outcome: isRelease(outcome) ? "ok" : (OUTCOMES[code] ?? code),
    worker_id: record.client,
    execution_id: /^\d+$/.test(execution) ? BigInt(execution) : null,
    parent_execution_id: null,
    server_region: record.server_region,
    broker_region: record.broker_region ?? null,
    kek_version: null,
    notes: `${outcome}, request ${record.request_id}`,
  };
}
