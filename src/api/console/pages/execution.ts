import { prunedNotice } from "../../../audit/html/chains.js";
import { type HtmlContent, html } from "../../../audit/html/markup.js";
import {
  type TableColumn,
  badge,
  code,
  empty,
  facts,
  link,
  number,
  quiet,
  region,
  section,
  table,
  time,
} from "../../../audit/html/parts.js";
import { hasRole } from "../../../core/caller.js";
import { own } from "../../../core/json.js";
import { findExecution } from "../../execution-scope.js";
import { prose } from "../frame.js";
import { drawGraph } from "../graph/draw.js";
import { type PageHandler, executionHref, hrefOf, recordHref } from "../page.js";
import { type StepView, type EntryUse, stepView, usesOf } from "../steps.js";
import { durationOf, nameOf, statusBadge } from "./executions.js";

const MAX_DRAWN_STEPS = 200;
const MAX_WARNINGS = 20;

export const executionPage: PageHandler = async ({ caller, params: { id = "" }, services: { engine, audit } }) => {
  const execution = await findExecution(engine, caller, id, "audit");
  const { playbook, parent_execution_id: parent } = execution;
  const { steps: results, error } = await engine.executions.progress(id, { data: false });
  const warnings = await engine.executions.events(id, { eventType: "warning", limit: MAX_WARNINGS });
  const uses = await usesOf(audit, execution);
  const steps = playbook.steps.map((step) => stepView(step, own(results, step.name), uses));
  const isAuditor = hasRole(caller, "audit");
  const graph =
    steps.length > MAX_DRAWN_STEPS
      ? empty(`A graph of more than ${MAX_DRAWN_STEPS} steps is not drawn.`)
      : drawGraph(steps, playbook.entryStep);
  const about = facts([
    ["Id", code(id)],
    ["Started", html`${time(execution.started_at)} by ${nameOf(execution.starter)}`],
    ["Took", durationOf(execution)],
    ["Parent", parent && link(executionHref(parent), code(parent))],
    ["Description", playbook.description],
  ]);
  const credentials = section(
    "Credentials",
    isAuditor &&
      link(hrefOf("/records", { execution: id, since: execution.started_at }), "Every record of this execution"),
    uses.length > 0
      ? table("Credentials by step", useColumns(isAuditor), uses)
      : empty("No step asked for a credential."),
  );
  return {
    title: execution.path,
    lead: statusBadge(execution.status),
    body: [
      error && html`<p class="notice denied">${error.step && html`<b>${error.step}:</b>`} ${prose(error.message)}</p>`,
      ...warnings.events.toReversed().map(({ result: { context } }) => {
        return typeof context.message === "string" && html`<p class="notice">Warning: ${prose(context.message)}</p>`;
      }),
      prunedNotice(await audit.evidence.prunedUntil({ since: execution.started_at })),
      html`<div class="abreast">
        ${section("Step graph", "A dashed arc leads back", graph)}
        <div>
          ${section("Execution", false, about)}${credentials}${section("Steps", false, table("Steps", STEP_COLUMNS, steps))}
        </div>
      </div>`,
    ],
  };
};

const STEP_COLUMNS: readonly TableColumn<StepView>[] = [
  { heading: "Step", class: "name", cell: ({ name }) => name },
  { heading: "Status", cell: ({ tone, status }) => badge(tone, status) },
  { heading: "Runs", class: "name", cell: ({ work }) => quiet(work) },
  { heading: "Leads to", class: "name", cell: ({ next }) => next.join(", ") },
];

function useColumns(isAuditor: boolean): TableColumn<EntryUse>[] {
  const entry = ({ first }: EntryUse): HtmlContent => link(isAuditor ? recordHref(first) : undefined, first.name);
  return [
    { heading: "Step", class: "name", cell: ({ first }) => first.step },
    { heading: "Entry", class: "name", cell: entry },
    { heading: "Outcome", cell: ({ first }) => badge(first.outcome) },
    { heading: "Home", cell: ({ first }) => region(first.home_region) },
    { heading: "Used in", cell: ({ first }) => region(first.client_region) },
    { heading: "Reads", class: "number", cell: ({ count }) => number(count) },
  ];
}
