import * as z from "zod";
import { type HtmlContent, html } from "../../../audit/html/markup.js";
import { type TableColumn, badge, code, empty, link, number, quiet, table, time } from "../../../audit/html/parts.js";
import type { Identity } from "../../../core/caller.js";
import { counted } from "../../../core/text.js";
import type { ExecutionStatus, ExecutionSummary } from "../../../engine/drivers/engine-types.js";
import { visibleTo } from "../../execution-scope.js";
import { count } from "../../shapes.js";
import { readForm } from "../form.js";
import { pager } from "../frame.js";
import { type PageHandler, executionHref, hrefOf } from "../page.js";

const TITLE = "Executions";
const PAGE_SIZE = 50;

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
  const { path: search, parent: parentId, ...rest } = filter;
  const found = await engine.executions.list({ ...rest, search, parentId, ...visible, limit: PAGE_SIZE + 1 });
  const from = (offset: number): string => hrefOf("/executions", { ...query, offset: String(offset) });
  return {
    title: TITLE,
    lead:
      visible.starter && (caller.team === undefined ? "Those that you started" : `Those of the team ${caller.team}`),
    body: [
      form,
      found.length > 0
        ? html`<section>
            ${empty(extentOf(filter.offset, found.length))}
            ${executionsTable("Executions, newest first", found.slice(0, PAGE_SIZE))}
          </section>`
        : empty(html`No execution matches. Start one with ${code("POST /api/execute")} or ${code("keyward run")}.`),
      pager(
        filter.offset > 0 ? from(0) : undefined,
        found.length > PAGE_SIZE ? from(filter.offset + PAGE_SIZE) : undefined,
      ),
    ],
  };
};

/** A printout has no pager, so the page says in words whether it is the whole list. */
function extentOf(offset: number, found: number): string {
  const range = `Executions ${number(offset + 1)} to ${number(offset + Math.min(found, PAGE_SIZE))}`;
  if (found > PAGE_SIZE) return `${range}. There are older ones.`;
  return offset === 0 ? `${counted(found, "execution")}.` : `${range} of ${number(offset + found)}.`;
}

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
