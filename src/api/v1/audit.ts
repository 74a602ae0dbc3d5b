import * as z from "zod";
import { filterSchema } from "../../audit/filter.js";
import { MAX_LIST_LIMIT } from "../../audit/list.js";
import { ocsfEvent } from "../../audit/ocsf.js";
import { operations, outcomes } from "../../audit/record.js";
import { bearerToken } from "../../auth/authenticator.js";
import { ZIP, exportArchive } from "../export-archive.js";
import { type Route, route } from "../route.js";
import { JSON_LINES } from "../server/json-lines.js";
import { Reply } from "../server/reply.js";
import { count, time } from "../shapes.js";

const RECHECK_MS = 1_000;

const record = z
  .looseObject({
    writer: z.string(),
    seq: z.int(),
    time,
    request_id: z.string(),
    operation: z.enum(operations),
    outcome: z.enum(outcomes),
    name: z.string(),
    client: z.string(),
    hash: z.string(),
  })
  .describe("A read also names its references, rules and regions.");

const event = z
  .looseObject({ class_uid: z.int(), time: z.int(), metadata: z.looseObject({ uid: z.string() }) })
  .describe("An OCSF event.");

const format = z.enum(["json", "ocsf"]).default("json").describe("`ocsf` gives each record as an OCSF event.");
const cursor = z.string().optional().describe("Goes on after this cursor, with the `since` that it began with.");

const groups = z.array(
  z.looseObject({ name: z.string(), client: z.string(), count: z.int(), first_seen: time, last_seen: time }),
);

export const auditRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/v1/audit",
    summary: "List audit records, oldest first",
    roles: ["audit"],
    query: filterSchema.safeExtend({
      format,
      cursor,
      limit: count(1).optional().describe(`Records on a page. Default: 100. At most ${MAX_LIST_LIMIT} are given.`),
    }),
    reply: z.object({
      records: z.array(z.union([record, event])),
      next_cursor: z.string().optional().describe("Absent on the last page."),
      resume_cursor: z.string().describe("On every page. Poll with it for the records written since."),
    }),
    async handle({ query: { format, cursor, limit, ...filter } }, { services }) {
      const page = await services.audit.list(filter, { cursor, limit });
      return format === "json" ? page : { ...page, records: page.records.map((each) => ocsfEvent(each)) };
    },
  }),
  route({
    method: "GET",
    path: "/v1/audit/stream",
    summary: "Stream audit records as lines of {data}, oldest first",
    roles: ["audit"],
    query: filterSchema.safeExtend({
      format,
      cursor,
      with_cursors: z.literal("true").optional().describe("Adds `cursor` to each record. An OCSF event always has it."),
      follow: z.literal("true").optional().describe("Goes on with new records."),
    }),
    reply: JSON_LINES,
    handle: ({ caller, incoming, query: { format, cursor, with_cursors, follow, ...filter } }, guard) =>
      guard.streams.open(caller, async (send, closed) => {
        let acceptedAt = Date.now();
        for await (const item of guard.services.audit.feed(filter, { cursor, follow: follow && closed })) {
          // A follower whose token or role is withdrawn must not go on reading.
          if (follow && Date.now() - acceptedAt > RECHECK_MS) {
            await guard.acceptRequest(incoming, bearerToken(incoming), ["audit"]);
            acceptedAt = Date.now();
          }
          if (format === "ocsf") await send(ocsfEvent(item.record, item.cursor));
          else await send(with_cursors ? { ...item.record, cursor: item.cursor } : item.record);
        }
      }),
  }),
  route({
    method: "GET",
    path: "/v1/audit/export",
    summary: "Download a signed export as a ZIP file, and record that",
    roles: ["audit"],
    query: filterSchema.safeExtend({ findings: z.literal("true").optional().describe("Only the findings.") }),
    reply: ZIP,
    handle: ({ caller, incoming, query: { findings, ...filter } }, { services }) =>
      exportArchive(services.audit, { filter, client: caller.name, findings: findings && true }, incoming),
  }),
  route({
    method: "GET",
    path: "/v1/audit/activity",
    summary: "Count reads by outcome, by pair of regions and over time",
    roles: ["audit"],
    query: filterSchema,
    reply: z.object({
      totals: z.record(z.string(), z.int()),
      matrix: z.array(z.looseObject({ home_region: z.string().nullable(), client_region: z.string().nullable() })),
      timeline: z.array(z.looseObject({ start: time })),
      step_ms: z.int(),
    }),
    handle: ({ query }, { services }) => services.audit.activity(query),
  }),
  route({
    method: "GET",
    path: "/v1/audit/report",
    summary: "Count refusals, advisory violations, exceptions and crossings, by entry, client and regions",
    roles: ["audit"],
    query: filterSchema.safeExtend({
      format: z.enum(["json", "html"]).default("json").describe("`html` gives one self-contained page."),
    }),
    reply: z.object({
      filter: z.looseObject({}),
      totals: z.record(z.string(), z.int()),
      denials: groups.describe("Refused by residency."),
      forbidden: groups.describe("Refused by grant or destination."),
      advisories: groups.describe("Released in violation of an advisory policy."),
      exceptions: groups.describe("Released under an exception."),
      crossings: groups.describe("Brokered, or allowed in another country than their home's."),
      ungrouped: z.int().describe("Records in `totals` whose group found no room."),
    }),
    async handle({ query: { format, ...filter } }, { services: { audit } }) {
      if (format === "json") return audit.report(filter);
      const { htmlReport } = await import("../../audit/html/report.js");
      return new Reply(await htmlReport(audit, filter), { type: "text/html; charset=utf-8" });
    },
  }),
];
