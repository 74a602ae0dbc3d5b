import * as z from "zod";
import { KeywardError } from "../core/errors.js";
import { compileGlob } from "../core/glob.js";
import { isObject } from "../core/json.js";
import { complain } from "../core/settings.js";
import { type Geography, builtInGeography, isArea } from "../residency/geography.js";
import type { Database } from "../store/database.js";
import { currentGeography } from "./geographies.js";
import { groupId } from "./groups.js";
import {
  type AuditDraft,
  type AuditRecord,
  type ReadRecord,
  type SecretVersion,
  isRead,
  operations,
  outcomes,
} from "./record.js";
import { TIME_FORMS, isoTime, parseTime } from "./times.js";
import { type UnmarkedPeriod, unmarkedPeriod } from "./unmarked-period.js";

export const UNKNOWN_REGION = "unknown";

/** A whole record, or the part of it that a report groups by. */
interface Filterable extends Pick<AuditDraft, "outcome" | "operation" | "name" | "client" | "execution_id"> {
  readonly request_id?: string;
  readonly refs?: readonly string[];
  readonly detail?: AuditDraft["detail"];
  readonly home_region?: string | null;
  readonly server_region?: string | null;
  readonly client_region?: string | null;
}

export function timeSchema(edge: "start" | "end"): z.ZodType<string, string> {
  return z.string().transform((text, context) => {
    const parsed = parseTime(text);
    return "problem" in parsed
      ? complain(context, [], parsed.problem, `Write it like ${TIME_FORMS}.`)
      : isoTime(parsed[edge]);
  });
}

function commaList<const Choice extends string>(choices: readonly Choice[]): z.ZodType<readonly Choice[], string> {
  return z
    .string()
    .transform((text) => text.split(",").map((item) => item.trim().toLowerCase()))
    .pipe(z.array(z.enum(choices)));
}

const text = z.string().min(1).max(1_000);

/** The filter as a command line or a query string spells it. Add keys with `safeExtend`. */
export const filterSchema = z
  .strictObject({
    since: timeSchema("start").optional().describe(`From this time on: ${TIME_FORMS}.`),
    until: timeSchema("end").optional().describe("Before this instant, or to the end of this day, month or quarter."),
    outcome: commaList(outcomes)
      .optional()
      .describe(`Any of these, separated by commas: ${outcomes.join(", ")}.`),
    operation: commaList(operations).optional().describe("Any of these operations, separated by commas."),
    entry: text.optional().describe("A glob over the entry's name."),
    client: text.optional().describe("A glob over the client's name."),
    region: text.toLowerCase().optional().describe("A place or glob that the home, server or client region matches."),
    home_region: text.toLowerCase().optional().describe("A place or glob for the secret's home, or `unknown`."),
    client_region: text.toLowerCase().optional().describe("A place or glob for the client's region, or `unknown`."),
    execution: text.optional().describe("An execution's id."),
    request: text.optional().describe("A request's id."),
    ref: text
      .regex(
        /^(\*|[^:]+:)[^#?]*$/,
        "must be a provider type and a reference without field or version, such as vault:secret/app/db",
      )
      .optional()
      .describe("A glob over the secret's reference, such as `vault:secret/app/db`."),
    secret_version: text.optional().describe("The secret's version, or a lease's id or user name."),
    crossing: z.literal("true").optional().describe("`true` keeps only the releases that crossed a border."),
    group: z
      .string()
      .regex(/^[0-9a-f]{16}$/, "must be a group's id from a link of the console")
      .optional()
      .describe("One group of a report, by the id in the console's link to it."),
  })
  .refine(({ since, until }) => since === undefined || until === undefined || since <= until, {
    path: ["since"],
    error: "is later than `until`",
    params: { hint: "Swap the two." },
  });

/**
 * All that is given must hold. `since` is included, and `until` is not. `entry` and `client` match in any letter case,
 * and the client `pods` also finds `pods/<subject>`. With `ref`, `secret_version` is a version of that reference.
 */
export type AuditFilter = Readonly<z.output<typeof filterSchema>>;

/** Tests everything but time, which bounds the search instead. */
export async function compileFilter(database: Database, filter: AuditFilter): Promise<(record: Filterable) => boolean> {
  const hasArea = [filter.region, filter.home_region, filter.client_region].some((one) => isArea(one ?? ""));
  const geography = hasArea ? await currentGeography(database) : builtInGeography;
  return filterUnder(geography, filter, filter.crossing && (await unmarkedPeriod(database)));
}

/** As `compileFilter`, with no store. */
export function filterUnder(
  geography: Geography,
  filter: AuditFilter,
  unmarked?: UnmarkedPeriod,
): (record: Filterable) => boolean {
  const { outcome, operation, execution, request, secret_version: version, crossing, group } = filter;
  const [entry, client, ref] = [filter.entry?.toLowerCase(), filter.client?.toLowerCase(), filter.ref].map((glob) =>
    glob === undefined ? undefined : compileGlob(glob),
  );
  const places = [filter.region, filter.home_region, filter.client_region];
  const [region, home, place] = places.map((one) => {
    if (one === undefined) return undefined;
    const problem = geography.problemWith(one);
    if (problem) throw new KeywardError("invalid_request", problem.message, problem.hint);
    return geography.matcher(one);
  });
  const isCrossing = (record: ReadRecord): boolean =>
    record.outcome === "brokered" ||
    (record.outcome === "allowed" && (record.crossing ?? unmarked?.isCrossing(record) ?? false));
  return (record) =>
    (!outcome || outcome.includes(record.outcome)) &&
    (!operation || operation.includes(record.operation)) &&
    (!entry || entry(record.name.toLowerCase())) &&
    (!client || namesOf(record.client).some(client)) &&
    (execution === undefined || record.execution_id === execution) &&
    (request === undefined || record.request_id === request) &&
    (!ref || (record.refs?.some(ref) ?? false)) &&
    (version === undefined || versionsOf(record).some((each) => isVersion(each, version) && (!ref || ref(each.ref)))) &&
    (!home || (isRead(record) && home(record.home_region ?? UNKNOWN_REGION))) &&
    (!place || (isRead(record) && clientRegionsOf(record).some((name) => place(name ?? UNKNOWN_REGION)))) &&
    (!region ||
      (isRead(record) &&
        [record.home_region, record.server_region, ...clientRegionsOf(record)].some((name) =>
          region(name ?? UNKNOWN_REGION),
        ))) &&
    (!crossing || (isRead(record) && isCrossing(record as ReadRecord))) &&
    (group === undefined || groupId(record as AuditRecord) === group);
}

/** A client that signs in with a token of an issuer, or with a certificate, is recorded as `<client>/<subject>`. */
function namesOf(client: string): string[] {
  const name = client.toLowerCase();
  return [name, name.split("/", 1).join()];
}

/** A broker's client is the peer. The region where the peer says that its own client is counts too. */
export function clientRegionsOf({ client_region = null, outcome, detail }: Filterable): (string | null)[] {
  const claimed = outcome !== "allowed" && isObject(detail?.claimed) ? detail.claimed.recipient_region : undefined;
  const region = typeof claimed === "string" ? claimed.toLowerCase() : client_region;
  return region === client_region ? [region] : [client_region, region];
}

export function versionsOf({ detail }: Pick<AuditDraft, "detail">): readonly SecretVersion[] {
  return Array.isArray(detail?.versions) ? (detail.versions as unknown as SecretVersion[]) : [];
}

function isVersion({ version, lease_id, user }: SecretVersion, text: string): boolean {
  return version === text || lease_id === text || user === text;
}

/** Whether the filter tests a part of a record that reports do not group by. */
export function needsWholeRecords({ execution, request, ref, secret_version, crossing, group }: AuditFilter): boolean {
  return (execution ?? request ?? ref ?? secret_version ?? crossing ?? group) !== undefined;
}

/** A period whose ends may be open. */
export interface TimeBounds {
  readonly since?: string | null | undefined;
  readonly until?: string | undefined;
}

export function isWithin(time: string | undefined, { since, until }: TimeBounds): boolean {
  return time !== undefined && time >= (since ?? "") && (until === undefined || time < until);
}

/** Whether the filter picks among the records of its period. */
export function isSelective({ since, until, ...rest }: AuditFilter): boolean {
  return Object.values<unknown>(rest).some((value) => value !== undefined);
}
