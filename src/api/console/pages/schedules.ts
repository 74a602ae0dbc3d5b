import { html } from "../../../audit/html/markup.js";
import { type TableColumn, badge, code, empty, link, table, time } from "../../../audit/html/parts.js";
import type { ScheduleStatus } from "../../../engine/schedules/index.js";
import { type PageHandler, executionHref } from "../page.js";
import { statusBadge } from "./executions.js";

const COLUMNS: readonly TableColumn<ScheduleStatus>[] = [
  { heading: "Name", class: "name", cell: ({ name }) => name },
  { heading: "Playbook", class: "name", cell: ({ playbook }) => playbook },
  { heading: "When", cell: ({ cron, timezone }) => html`${code(cron)} ${timezone}` },
  { heading: "Runs as", class: "name", cell: ({ client }) => client },
  {
    heading: "Last run",
    cell: ({ last_run: last }) =>
      last &&
      html`${link(executionHref(last.execution_id), time(last.scheduled_at))} ${last.status && statusBadge(last.status)}`,
  },
  { heading: "Next run", cell: ({ next_at }) => next_at && time(next_at) },
  {
    heading: "Notes",
    cell: ({ problem, skipped_at }) => [
      problem && html`${badge("denied", "cannot start")} ${problem} `,
      skipped_at && html`Skipped ${time(skipped_at)}, since the last run was going on.`,
    ],
  },
];

export const schedulesPage: PageHandler = async ({ caller, services }) => {
  const schedules = await services.schedules.list(caller);
  return {
    title: "Schedules",
    body:
      schedules.length > 0
        ? html`<section>${table("Schedules", COLUMNS, schedules)}</section>`
        : empty(html`There is no schedule for you to see. The operator adds them under ${code("schedules")}.`),
  };
};
