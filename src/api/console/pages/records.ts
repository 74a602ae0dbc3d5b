import { prunedNotice } from "../../../audit/html/chains.js";
import { type Markup, html } from "../../../audit/html/markup.js";
import { type TableColumn, badge, code, empty, link, period, region, table, time } from "../../../audit/html/parts.js";
import { type AuditRecord, isRead } from "../../../audit/record.js";
import { auditForm } from "../filters.js";
import { readForm } from "../form.js";
import { pager } from "../frame.js";
import { type PageHandler, hrefOf, recordHref } from "../page.js";

const TITLE = "Records";
const PAGE_SIZE = 50;

const COLUMNS: readonly TableColumn<AuditRecord>[] = [
  { heading: "Time", cell: (record) => link(recordHref(record), time(record.time)) },
  { heading: "Outcome", cell: ({ outcome }) => badge(outcome) },
  { heading: "Operation", cell: ({ operation }) => operation },
  { heading: "Entry", class: "name", cell: ({ name }) => name },
  { heading: "Client", class: "name", cell: ({ client }) => client },
  { heading: "Home", cell: (record) => isRead(record) && region(record.home_region) },
  { heading: "Client in", cell: (record) => isRead(record) && region(record.client_region) },
  { heading: "Error", cell: (record) => code(record.code) },
];

export function recordTable(label: string, records: readonly AuditRecord[]): Markup {
  return table(label, COLUMNS, records);
}

export const recordsPage: PageHandler = async ({ query: { cursor, ...query }, services: { audit } }) => {
  const { markup: form, value: filter } = readForm(auditForm("/records"), query);
  if (!filter) return { title: TITLE, body: form, status: 400 };
  const { records, next_cursor: next } = await audit.list(filter, { cursor, limit: PAGE_SIZE, newestFirst: true });
  const listing =
    records.length > 0
      ? html`<section>${recordTable("Records, newest first", records)}</section>`
      : empty(
          html`No record matches. In a name, ${code("*")} stops at ${code("/")} and ${code("**")} does not.
          ${link(hrefOf("/records"), "Clear the filters")}.`,
        );
  const newest = cursor && hrefOf("/records", query);
  return {
    title: TITLE,
    lead: period(filter),
    body: [
      prunedNotice(await audit.evidence.prunedUntil(filter)),
      form,
      listing,
      pager(newest, next && hrefOf("/records", { ...query, cursor: next })),
    ],
  };
};
