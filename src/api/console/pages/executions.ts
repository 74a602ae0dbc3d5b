import * as z from "zod";
import { csvPrinter } from "../../../audit/csv.js";
import { type HtmlContent, html } from "../../../audit/html/markup.js";
import { type TableColumn, badge, code, empty, link, number, quiet, table, time } from "../../../audit/html/parts.js";
import type { Caller, Identity } from "../../../core/caller.js";
import { parseShape } from "../../../core/shape.js";
import { counted } from "../../../core/text.js";
import type { ExecutionFilter, ExecutionStatus, ExecutionSummary } from "../../../engine/drivers/engine-types.js";
import { visibleTo } from "../../execution-scope.js";
import { attachment } from "../../server/attachment.js";
import { Reply } from "../../server/reply.js";
import { count } from "../../shapes.js";
import { CSV, type DownloadHandler, ROWS_PER_CHUNK } from "../downloads.js";
import { readForm } from "../form.js";
import { pager } from "../frame.js";
import { type PageHandler, executionHref, hrefOf } from "../page.js";

const TITLE = "Executions";
const PAGE_SIZE = 50;
const CSV_COLUMNS = [
  ...["execution_id", "path", "status", "started_at", "completed_at"],
  ...["starter", "team", "parent_execution_id", "retry_of", "event_count"],
];

const TONES = { RUNNING: "brokered", COMPLETED: "allowed", FAILED: "denied", CANCELLED: "failed" };
const statuses = Object.keys(TONES) as ExecutionStatus[];

const FORM = {
  action: hrefOf("/executions"),
  schema: z.object({
    path: z.string().optional(),
    parent: z.string().optional(),
    status: z.string().toUpperCase().pipe(z.enum(statuses)).optional(),
    offset: count(0).default(0),
  }),
  fields: [
    { name: "path", label: "Playbook or id", example: "any part of its path, or an id" },
    { name: "status", label: "Status", choices: statuses.map((status) => status.toLowerCase()) },
  ],
  further: [{ name: "parent", label: "Children of", example: "an execution's id" }],
};

const COLUMNS: readonly TableColumn<ExecutionSummary>[] = [
  { heading: "Started", cell: (execution) => link(executionHref(execution.execution_id), time(execution.started_at)) },
  { heading: "Status", cell: ({ status }) => statusBadge(status) },
  { heading: "Playbook", class: "name", cell: (execution) => html`${execution.path} ${originOf(execution)}` },
  { heading: "Started by", class: "name", cell: ({ starter }) => nameOf(starter) },
  { heading: "Took", class: "number", cell: durationOf },
  { heading: "Events", class: "number", cell: ({ event_count }) => number(event_count) },
  { heading: "Id", class: "number", cell: ({ execution_id }) => code(execution_id) },
];

export const executionsPage: PageHandler = async ({ caller, query, services: { engine } }) => {
  const { markup: form, value: filter } = readForm(FORM, query);
  if (!filter) return { title: TITLE, body: form, status: 400 };
  const visible = visibleTo(caller);
  const { offset } = filter;
  const matching = matchingFilter(filter, caller);
  const found = await engine.executions.list({ ...matching, offset, limit: PAGE_SIZE + 1 });
  const total = await engine.executions.count(matching);
  const from = (first: number): string => hrefOf("/executions", { ...query, offset: String(first) });
  return {
    title: TITLE,
    lead:
      visible.starter && (caller.team === undefined ? "Those that you started" : `Those of the team ${caller.team}`),
    body: [
      form,
      found.length > 0
        ? html`<section>
            ${empty(extentOf(offset, Math.min(found.length, PAGE_SIZE), total))}
            <div class="downloads" role="group" aria-label="Downloads">
              <span class="quiet">Download</span>
              <a href="${hrefOf("/download/executions", { ...query, offset: undefined })}">Executions as CSV</a>
            </div>
            ${executionsTable("Executions, newest first", found.slice(0, PAGE_SIZE))}
          </section>`
        : empty(html`No execution matches. Start one with ${code("POST /api/execute")} or ${code("keyward run")}.`),
      pager(offset > 0 ? from(0) : undefined, found.length > PAGE_SIZE ? from(offset + PAGE_SIZE) : undefined),
    ],
  };
};

/** A printout has no pager, so the page says in words whether it is the whole list. */
function extentOf(offset: number, shown: number, total: number): string {
  if (shown === total) return `${counted(total, "execution")}.`;
  return `Executions ${number(offset + 1)} to ${number(offset + shown)} of ${number(total)}.`;
}

function matchingFilter({ path, parent, status }: z.output<typeof FORM.schema>, caller: Caller): ExecutionFilter {
  return { search: path, parentId: parent, status, ...visibleTo(caller) };
}

/** Every execution of the view, newest first. */
export const executionsCsv: DownloadHandler = async ({ caller, query, services: { engine } }) => {
  const matching = matchingFilter(parseShape(FORM.schema, query, "invalid_request"), caller);
  const csv = await csvPrinter(CSV_COLUMNS);
  async function* chunks(closed: AbortSignal): AsyncGenerator<string> {
    yield csv.heading;
    let olderThan: ExecutionSummary | undefined;
    do {
      closed.throwIfAborted();
      const rows = await engine.executions.list({ ...matching, olderThan, limit: ROWS_PER_CHUNK });
      yield csv.print(rows.map((row) => ({ ...row, starter: nameOf(row.starter) })));
      olderThan = rows[ROWS_PER_CHUNK - 1];
    } while (olderThan);
  }
  return new Reply(chunks, { type: CSV, headers: attachment("executions", "csv") });
};

export function executionsTable(label: string, executions: readonly ExecutionSummary[]): HtmlContent {
  return table(label, COLUMNS, executions);
}

function originOf({ parent_execution_id: parent, retry_of: earlier }: ExecutionSummary): HtmlContent {
  if (earlier !== null) return quiet(html`(${link(executionHref(earlier), "retry")})`);
  return parent !== null && quiet(html`(${link(executionHref(parent), "child")})`);
}

export function statusBadge(status: ExecutionStatus): HtmlContent {
  return badge(TONES[status], status.toLowerCase());
}

export function nameOf(starter: Identity): string {
  return starter.kind === "client" ? starter.client : starter.kind;
}

export function durationOf({ started_at, completed_at }: ExecutionSummary): HtmlContent {
  return elapsed((completed_at === null ? Date.now() : Date.parse(completed_at)) - Date.parse(started_at));
}

export function elapsed(milliseconds: number): string {
  if (milliseconds < 0) return "unknown: the clock moved";
  const seconds = milliseconds / 1000;
  return seconds < 120 ? `${seconds.toFixed(2)} s` : `${number(Math.round(seconds / 60))} min`;
}
