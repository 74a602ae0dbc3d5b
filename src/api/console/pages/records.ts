import type { DamagedRecord } from "../../../audit/damaged-record.js";
import { prunedNotice } from "../../../audit/html/chains.js";
import { type Markup, html } from "../../../audit/html/markup.js";
import {
  type TableColumn,
  badge,
  code,
  empty,
  link,
  number,
  period,
  region,
  screenAndPaper,
  table,
  time,
} from "../../../audit/html/parts.js";
import { MAX_LIST_LIMIT, type RecordPage } from "../../../audit/list.js";
import { type AuditRecord, isRead } from "../../../audit/record.js";
import { counted } from "../../../core/text.js";
import { damageNotice } from "../damage.js";
import { downloadBar } from "../downloads.js";
import { auditForm, fixView } from "../filters.js";
import { readForm } from "../form.js";
import { pager } from "../frame.js";
import { type PageHandler, type PageQuery, hrefOf, recordHref } from "../page.js";
import { COUNTING_MS } from "./overview.js";

const TITLE = "Records";
const PAGE_SIZE = 50;
/** A page runs no script, so it must hold in advance what a browser would print. */
const ROWS_ON_PAPER = 1_000;
const LONG_PAGE = `Show ${number(MAX_LIST_LIMIT)} to a page`;

const TIME_ON_PAPER: TableColumn<AuditRecord> = { heading: "Time", cell: (record) => time(record.time) };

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

export const recordsPage: PageHandler = async ({ query: { cursor, rows, wait, ...query }, services: { audit } }) => {
  const { markup: form, value: given } = readForm(auditForm("/records"), query);
  if (!given) return { title: TITLE, body: form, status: 400 };
  const view = fixView(query, given, await audit.evidence.chains());
  const here = (more: PageQuery): string => hrefOf("/records", { ...view.query, ...more });
  const damaged: DamagedRecord[] = [];
  const list = (limit: number, from?: string): Promise<RecordPage> =>
    audit.list(view.filter, { cursor: from, limit, newestFirst: true, onDamaged: (one) => damaged.push(one) });

  const page = await list(rows ? MAX_LIST_LIMIT : PAGE_SIZE, cursor);
  const isOnePage = cursor === undefined && page.next_cursor === undefined;
  const { count, isWhole } = isOnePage
    ? { count: page.records.length, isWhole: true }
    : await audit.count(view.filter, wait ? undefined : AbortSignal.timeout(COUNTING_MS));
  const total = `${isWhole ? "" : "at least "}${counted(Math.max(count, page.records.length), "record")}`;
  const shown = recordTable("Records, newest first", page.records);
  // A search that could not be counted in time would be too slow to run further.
  const paper = isOnePage || rows || !isWhole ? page : await list(ROWS_ON_PAPER);
  const shortfall =
    (paper.next_cursor !== undefined || (paper === page && cursor !== undefined)) &&
    html`<p class="notice advisory">
      <b>Incomplete.</b> This printout has ${number(paper.records.length)} of ${total}. Download them as CSV, or choose
      “${LONG_PAGE}”.
    </p>`;
  const listing = isOnePage
    ? shown
    : screenAndPaper(
        [
          empty(
            html`This page has ${number(page.records.length)} of ${total}.
            ${!rows && link(here({ rows: "all" }), LONG_PAGE)}`,
          ),
          shown,
        ],
        [shortfall, table("Records to print", COLUMNS.with(0, TIME_ON_PAPER), paper.records), shortfall],
      );
  const nothing = empty(
    html`No record matches. In a name, ${code("*")} stops at ${code("/")} and ${code("**")} does not.
    ${link(hrefOf("/records"), "Clear the filters")}.`,
  );
  return {
    title: TITLE,
    lead: html`<b id="count">${total}</b>${!isWhole && html` (${link(here({ wait: "yes" }), "count them all")})`},
      ${period(view.filter)}`,
    body: [
      damageNotice(damaged, "The list leaves out what cannot be read."),
      prunedNotice(await audit.evidence.prunedUntil(given)),
      form,
      downloadBar(view.query),
      page.records.length > 0 ? html`<section>${listing}</section>` : nothing,
      pager(cursor && here({ rows }), page.next_cursor && here({ rows, cursor: page.next_cursor })),
    ],
  };
};
