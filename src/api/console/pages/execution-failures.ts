import { type HtmlContent, html } from "../../../audit/html/markup.js";
import { code, link, quiet, section } from "../../../audit/html/parts.js";
import type { ExecutionResult, Executions, LogEntry } from "../../../engine/drivers/engine-types.js";
import { prose } from "../frame.js";
import { executionHref } from "../page.js";
import type { StepView } from "../steps.js";

const MOST_STEPS = 20;
const MOST_FAILURES = 3;
const MOST_OUTPUT_LINES = 15;

/** Each step that failed, in the order in which they did, with what its tasks last printed, sent and got back. */
export async function failuresSection(
  executions: Executions,
  { execution_id: id, status, error, steps: results }: ExecutionResult,
  steps: readonly StepView[],
): Promise<HtmlContent> {
  const order = Object.keys(results);
  const failed = steps
    .filter(({ status, times, items }) => status === "error" || (times?.failedRuns ?? 0) + (items?.failed ?? 0) > 0)
    .sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  const parts: HtmlContent[] = [];
  for (const step of failed.slice(0, MOST_STEPS)) {
    parts.push(failedStep(step, await executions.failures(id, step.name, MOST_FAILURES)));
  }
  const isShown = failed.some((step) => step.error?.message === error?.message);
  const ending =
    error &&
    !isShown &&
    html`<p class="notice ${status === "CANCELLED" ? "failed" : "denied"}">
      <b>${status === "CANCELLED" ? "Cancelled:" : error.step && `${error.step}:`}</b> ${prose(error.message)}
      ${error.hint && prose(error.hint)}
    </p>`;
  const note = html`${failed.length > MOST_STEPS && `The first ${MOST_STEPS} steps. `}${code(`keyward logs ${id}`)} has
  all the output`;
  return [ending, parts.length > 0 && section(status === "FAILED" ? "Why it failed" : "Failures", note, parts)];
}

function failedStep({ name, anchor, error, progress }: StepView, logged: readonly LogEntry[]): HtmlContent {
  const child = error?.details?.execution_id;
  // Under `on_error: retry`, one item fails several times.
  const latest = [...new Map(logged.map((entry) => [entry.command_id.replace(/\.t\d+$/, ""), entry])).values()];
  const summary =
    error &&
    html`<p>${prose(error.message)} ${quiet(code(error.code))}</p>
      ${error.hint && html`<p class="quiet">${prose(error.hint)}</p>`}
      ${typeof child === "string" && html`<p>${link(executionHref(child), "Open the child execution")}</p>`}`;
  return html`<article class="notice denied failure">
    <h3>${link(`#${anchor}`, name)} ${quiet(progress.join(" · "))}</h3>
    ${summary}${latest.map((entry) => failedTask(entry, error?.message, latest.length === 1))}
  </article>`;
}

function failedTask({ item, task, text, failure }: LogEntry, said: string | undefined, isOnly: boolean): HtmlContent {
  const { request, response, output, hint } = failure ?? {};
  const lastLines = output?.trimEnd().split("\n").slice(-MOST_OUTPUT_LINES).join("\n");
  const place = [item !== undefined && `Item ${item}`, task !== undefined && `task ${task}`].filter(Boolean).join(", ");
  const excerpts = Object.entries({ Sent: request, Response: response, "End of output": lastLines });
  const isSaid = isOnly && said?.includes(text);
  return html`${!isSaid && html`<p class="task"><b>${place}</b> ${prose(text)} ${!said && hint && quiet(prose(hint))}</p>`}
  ${excerpts.map(
    ([label, excerpt]) =>
      excerpt &&
      html`<div class="excerpt">
        ${quiet(label)}
        <pre>${excerpt}</pre>
      </div>`,
  )}`;
}
