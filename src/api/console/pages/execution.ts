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
import { type Caller, hasRole } from "../../../core/caller.js";
import { own } from "../../../core/json.js";
import type { ExecutionSummary, Executions } from "../../../engine/drivers/engine-types.js";
import { findExecution, visibleTo } from "../../execution-scope.js";
import { type EntryUse, type EntryUses, findUses, outcomeOf } from "../entry-uses.js";
import { prose } from "../frame.js";
import { drawGraph } from "../graph/draw.js";
import { fileNotices, outputsSection } from "../outputs.js";
import { type PageHandler, executionHref, hrefOf, recordHref } from "../page.js";
import { type StepView, stepView } from "../steps.js";
import { failuresSection } from "./execution-failures.js";
import { durationOf, elapsed, executionsTable, nameOf, statusBadge } from "./executions.js";

const MAX_DRAWN_STEPS = 200;
const MAX_WARNINGS = 20;
const MAX_CHILDREN = 20;
const REFRESH_SECONDS = 3;

export const executionPage: PageHandler = async ({
  caller,
  params: { id = "" },
  query,
  services: { engine, audit },
}) => {
  const { executions } = engine;
  const execution = await findExecution(engine, caller, id, "audit");
  const { playbook, parent_execution_id: parent, retry_of: earlier } = execution;
  const result = await executions.progress(id, { data: false });
  const timeline = await executions.timeline(id);
  const warnings = await executions.events(id, { eventType: "warning", limit: MAX_WARNINGS });
  const [later] = await executions.list({ retryOf: id, ...visibleTo(caller), limit: 1 });
  const { children, hasMore } = await childrenOf(executions, caller, id);
  const found = await findUses(audit, execution, children, timeline.entries);
  const uses = found.uses.filter(({ first }) => first.execution_id === id);
  const steps = playbook.steps.map((step, index) =>
    stepView(step, index, { result: own(result.steps, step.name), times: timeline.steps.get(step.name), uses }),
  );
  const isAuditor = hasRole(caller, "audit");
  const prunedUntil = await audit.evidence.prunedUntil({ since: execution.started_at });
  const graph =
    steps.length > MAX_DRAWN_STEPS
      ? empty(`A graph of more than ${MAX_DRAWN_STEPS} steps is not drawn.`)
      : drawGraph(steps, playbook.entryStep, playbook.finalStep);
  const linkTo = (other: string | null | undefined): HtmlContent => other && link(executionHref(other), code(other));
  const about = facts([
    ["Id", code(id)],
    ["Started", html`${time(execution.started_at)} by ${nameOf(execution.starter)}`],
    [result.status === "RUNNING" ? "Running for" : "Took", durationOf(execution)],
    ["Parent", linkTo(parent)],
    ["Retry of", linkTo(earlier)],
    ["Retried as", later && html`${linkTo(later.execution_id)} ${statusBadge(later.status)}`],
    ["To go on", !later && ["FAILED", "CANCELLED"].includes(result.status) && code(`keyward retry ${id}`)],
    ["Fixtures", execution.usesFixtures && "It ran on fixtures, and not on real providers or services."],
    ["Description", playbook.description],
  ]);
  const records = hrefOf("/records", { execution: id, since: found.clockMoved ? "1970" : execution.started_at });
  const credentials = section("Credentials", isAuditor && link(records, "Every record of this execution"), [
    found.uses.length > 0 && table("Credentials by step", useColumns(id, isAuditor), found.uses),
    aboutUses(found, prunedUntil !== undefined, children.length > 0, hasMore),
  ]);
  const allChildren = hasMore && link(hrefOf("/executions", { parent: id }), "All children");
  const stepsNote = timeline.isPartial && "Only the latest step runs are counted";
  const isLive = result.status === "RUNNING" && query.refresh !== "off";
  const refreshing = html`${quiet("This page refreshes by itself.")}
  ${link(`${executionHref(id)}?refresh=off`, "Pause")}`;
  return {
    title: execution.path,
    lead: html`${statusBadge(result.status)} ${isLive && refreshing}`,
    refreshSeconds: isLive ? REFRESH_SECONDS : undefined,
    body: [
      await failuresSection(executions, result, steps),
      ...warnings.events.toReversed().map(({ result: { context } }) => {
        return typeof context.message === "string" && html`<p class="notice">Warning: ${prose(context.message)}</p>`;
      }),
      fileNotices(result),
      prunedNotice(prunedUntil),
      html`<div class="abreast">
        ${section("Step graph", "A faded arc was not taken, and a dashed one leads back", graph)}
        <div>
          ${section("Execution", false, about)}${outputsSection(result)}${section("Steps", stepsNote, table("Steps", STEP_COLUMNS, steps))}
          ${credentials}
        </div>
      </div>`,
      children.length > 0 && section("Children", allChildren, executionsTable("Children, failed ones first", children)),
    ],
  };
};

/** Those that failed come first, so that they are among the few shown of a long loop's. */
async function childrenOf(
  executions: Executions,
  caller: Caller,
  parentId: string,
): Promise<{ children: ExecutionSummary[]; hasMore: boolean }> {
  const children: ExecutionSummary[] = [];
  for (const status of ["FAILED", "RUNNING", "CANCELLED", "COMPLETED"] as const) {
    children.push(...(await executions.list({ parentId, status, ...visibleTo(caller), limit: MAX_CHILDREN + 1 })));
  }
  return { children: children.slice(0, MAX_CHILDREN), hasMore: children.length > MAX_CHILDREN };
}

/** Says why the table of credentials is empty or incomplete. */
function aboutUses(
  { uses, unrecorded, clockMoved }: EntryUses,
  pruned: boolean,
  hasChildren: boolean,
  hasMore: boolean,
): HtmlContent {
  const why = pruned ? "were pruned" : "are not in this store's audit log";
  const asked = unrecorded.map((name) => `\`${name}\``).join(", ");
  const none = pruned
    ? "No record of a read is left, and records of that time were pruned."
    : `No step ${hasChildren ? "of it or of the children below " : ""}asked for a credential.`;
  return [
    unrecorded.length > 0
      ? empty(prose(`It asked for ${asked}, but the records ${why}.`))
      : uses.length === 0 && empty(none),
    clockMoved &&
      empty("Some records are dated outside the execution's own times: a clock moved, or two clocks differ."),
    hasMore && empty("The reads of children that are not listed are on their own pages."),
  ];
}

const STEP_COLUMNS: readonly TableColumn<StepView>[] = [
  { heading: "Step", class: "name", cell: ({ name }) => name },
  { heading: "Status", cell: ({ tone, status }) => badge(tone, status) },
  { heading: "Progress", class: "name", cell: progressOf },
  { heading: "Time", class: "number", cell: timeOf },
  { heading: "Runs", class: "name", cell: ({ work }) => quiet(work) },
  { heading: "Leads to", class: "name", cell: ({ next }) => next.join(", ") },
];

function progressOf({ status, items, progress, waiting }: StepView): HtmlContent {
  const bar =
    status === "running" && items?.total && html`<progress value="${items.done}" max="${items.total}"></progress>`;
  return html`${progress.join(" · ")} ${bar || false}${waiting && quiet(prose(waiting))}`;
}

function timeOf({ status, times }: StepView): HtmlContent {
  if (times?.startedAt === undefined) return false;
  return elapsed(times.milliseconds + (status === "running" ? Date.now() - Date.parse(times.startedAt) : 0));
}

function useColumns(id: string, isAuditor: boolean): TableColumn<EntryUse>[] {
  const entry = ({ first }: EntryUse): HtmlContent => link(isAuditor ? recordHref(first) : undefined, first.name);
  const step = ({ first: { execution_id: reader, step } }: EntryUse): HtmlContent =>
    reader && reader !== id ? html`${link(executionHref(reader), "child")} › ${step}` : step;
  return [
    { heading: "Step", class: "name", cell: step },
    { heading: "Entry", class: "name", cell: entry },
    { heading: "Outcome", cell: (use) => badge(outcomeOf(use).tone, outcomeOf(use).text) },
    { heading: "Home", cell: ({ first }) => region(first.home_region) },
    { heading: "Used in", cell: ({ first }) => region(first.client_region) },
    { heading: "Reads", class: "number", cell: ({ count }) => number(count) },
  ];
}
