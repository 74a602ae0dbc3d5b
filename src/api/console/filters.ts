import * as z from "zod";
import type { ChainState } from "../../audit/evidence/index.js";
import { type AuditFilter, filterSchema } from "../../audit/filter.js";
import type { Linker } from "../../audit/html/parts.js";
import { operations, outcomes, readOperations } from "../../audit/record.js";
import { isoTime } from "../../audit/times.js";
import type { FilterForm } from "./form.js";
import { type PageQuery, hrefOf } from "./page.js";

/** A time as the pages show it, which is in UTC. */
const SHOWN_TIME = /^(\d{4}-\d\d-\d\d) (\d\d:\d\d)(:\d\d)?(\.\d{3})?$/;

const schema = z.preprocess(
  (query: PageQuery) => ({
    ...query,
    since: inUtc(query.since, ":00", ".000"),
    until: inUtc(query.until, ":59", ".999"),
  }),
  filterSchema.refine(({ since, until }) => since === undefined || since !== until, {
    path: ["since"],
    error: "is not before `until`",
    params: { hint: "Swap the two, or widen the period." },
  }),
);

/** The parts that were left out are filled in, so that Until takes in the record whose time was copied. */
function inUtc(text: string | undefined, seconds: string, milliseconds: string): string | undefined {
  const parts = SHOWN_TIME.exec(text ?? "");
  return parts ? `${String(parts[1])}T${String(parts[2])}${parts[3] ?? seconds}${parts[4] ?? milliseconds}Z` : text;
}

export function auditForm(path: string): FilterForm<AuditFilter> {
  return {
    action: hrefOf(path),
    schema,
    fields: [
      { name: "since", label: "Since", example: "30d, 2026-Q1" },
      { name: "until", label: "Until", example: "now" },
      { name: "outcome", label: "Outcome", choices: outcomes },
      { name: "entry", label: "Entry", example: "any, or orders_*" },
      { name: "client", label: "Client", example: "any" },
      { name: "region", label: "Region", example: "any, or eu-*" },
    ],
    further: [
      { name: "home_region", label: "Home region" },
      { name: "client_region", label: "Client region" },
      { name: "operation", label: "Operation", choices: operations },
      { name: "execution", label: "Execution id" },
      { name: "request", label: "Request id" },
      { name: "ref", label: "Reference" },
      { name: "secret_version", label: "Secret version" },
      { name: "crossing", label: "Crossed a border", choices: ["true"] },
      { name: "group", label: "Group id" },
    ],
  };
}

/** A page's selection with its period fixed, so that its links and downloads hold the records that it counted. */
export interface FixedView {
  readonly filter: AuditFilter;
  readonly query: PageQuery;
}

/** The period ends after the newest record, which a writer's clock may have dated later than ours reads. */
export function fixView(query: PageQuery, given: AuditFilter, chains: readonly ChainState[]): FixedView {
  const times = [given.since, ...chains.map(({ head }) => head?.time)].map((time) => Date.parse(time ?? "") || 0);
  const end = isoTime(Math.max(Date.now(), ...times) + 1);
  const period = { since: given.since, until: given.until !== undefined && given.until < end ? given.until : end };
  return { filter: { ...given, ...period }, query: { ...query, ...period } };
}

/** The query of the reads that a figure counts: those of the view, narrowed further. */
export function readsWithin({ query, filter }: FixedView, narrowing: AuditFilter = {}): PageQuery {
  const { since, until, outcome, operation, ...texts } = narrowing;
  return {
    ...query,
    ...Object.fromEntries(Object.entries<string | undefined>(texts).filter(([, text]) => text !== undefined)),
    // The first and last steps of a timeline reach beyond the period.
    since: since && since > (filter.since ?? "") ? since : filter.since,
    until: until && (filter.until === undefined || until < filter.until) ? until : filter.until,
    outcome: outcome?.filter((one) => filter.outcome?.includes(one) ?? true).join() ?? query.outcome,
    operation: readOperations.filter((one) => filter.operation?.includes(one) ?? true).join() || query.operation,
  };
}

export function linksWithin(view: FixedView): Linker {
  return (narrowing) => hrefOf("/records", readsWithin(view, narrowing));
}
