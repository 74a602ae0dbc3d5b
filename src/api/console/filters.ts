import { type AuditFilter, filterSchema } from "../../audit/filter.js";
import type { Linker } from "../../audit/html/parts.js";
import { operations, outcomes, readOperations } from "../../audit/record.js";
import type { FilterForm } from "./form.js";
import { type PageQuery, hrefOf } from "./page.js";

export function auditForm(path: string): FilterForm<AuditFilter> {
  return {
    action: hrefOf(path),
    schema: filterSchema,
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
    ],
  };
}

/** Links to the reads that a figure counts: those of the page's own filter, narrowed further. */
export function linksWithin(query: PageQuery, filter: AuditFilter): Linker {
  return ({ since, until, outcome, operation, ...globs }) =>
    hrefOf("/records", {
      ...query,
      ...globs,
      // The first and last steps of a timeline reach beyond the period.
      since: since && since > (filter.since ?? "") ? since : query.since,
      until: until && (filter.until === undefined || until < filter.until) ? until : query.until,
      outcome: outcome?.join() ?? query.outcome,
      operation: operation?.join() ?? query.operation ?? readOperations.join(),
    });
}
