import * as z from "zod";
import { filterSchema } from "../../audit/filter.js";
import { MAX_LIST_LIMIT } from "../../audit/list.js";
import { operations, outcomes } from "../../audit/record.js";
import { type Route, route } from "../route.js";
import { Reply } from "../server/reply.js";
import { count, time } from "../shapes.js";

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
      cursor: z.string().optional().describe("The `next_cursor` of the page before."),
      limit: count(1).optional().describe(`Records on a page. Default: 100. At most ${MAX_LIST_LIMIT} are given.`),
    }),
    reply: z.object({
      records: z.array(record),
      next_cursor: z.string().optional().describe("Absent on the last page."),
    }),
    handle: ({ query: { cursor, limit, ...filter } }, { services }) => services.audit.list(filter, { cursor, limit }),
  }),
  route({
    method: "GET",
    path: "/v1/audit/report",
    summary: "Count refusals, advisory violations and crossings, by entry, client and regions",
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
      crossings: groups.describe("Brokered out of the home region."),
      ungrouped: z.int().describe("Records in `totals` whose group found no room."),
    }),
    async handle({ query: { format, ...filter } }, { services: { audit } }) {
      if (format === "json") return audit.report(filter);
      const { htmlReport } = await import("../../audit/html/report.js");
      return new Reply(await htmlReport(audit, filter), { type: "text/html; charset=utf-8" });
    },
  }),
];
