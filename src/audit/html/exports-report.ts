import { counted } from "../../core/text.js";
import { type ExportsReport, NO_ROSTER, describeUnvouched } from "../evidence/report-exports.js";
import { isoTime } from "../times.js";
import { jumpNotices } from "./chains.js";
import { layoutWith, wordmark } from "./document.js";
import { activityFigures } from "./figures.js";
import { groupSections } from "./groups.js";
import { html } from "./markup.js";
import { code, empty, facts, noLinks, period, selectionOf, time } from "./parts.js";
import { STYLE } from "./style.js";

const TITLE = "Residency report";

/** The report over exports as one file, with no script and no outside asset. */
export function htmlExportsReport(report: ExportsReport, directories: readonly string[]): string {
  const { gaps, findings_only, filter, writers, has_roster, unvouched } = report;
  const unchecked = [...(has_roster ? [] : [NO_ROSTER]), ...(unvouched > 0 ? [describeUnvouched(unvouched)] : [])];
  const [tone, headline] =
    unchecked.length > 0 ? ["advisory", "Intact as far as the exports show."] : ["allowed", "Intact."];
  const verificationNotice =
    gaps.length === 0
      ? html`<p class="notice ${tone}">
          <b>${headline}</b> Verified ${counted(directories.length, "export")}. ${unchecked.join(" ")}
        </p>`
      : html`<div class="notice denied" role="alert">
          <b>Incomplete.</b> The figures may be wrong.
          <ul>
            ${gaps.map((gap) => html`<li>${gap}</li>`)}
          </ul>
        </div>`;
  const scope = html`<p class="notice brokered">
    <b>Findings only.</b> Allowed reads that stayed in their country are not counted.
  </p>`;
  return layoutWith(STYLE).page(
    TITLE,
    html`<main class="report">
      <p class="wordmark">${wordmark}</p>
      <h1>${TITLE}</h1>
      ${facts([
        ["Period", html`${period({ since: report.period.since ?? undefined, until: report.period.until })} UTC`],
        ["Filters", selectionOf(filter)],
        ["Exports", code(directories.join(", "))],
        ["Writers", code(writers.join(", "))],
        ["Made", html`${time(isoTime(Date.now()))} UTC`],
      ])}
      ${verificationNotice} ${findings_only && scope} ${jumpNotices(report.clock_jumps)}
      ${activityFigures(report.activity, noLinks, empty("No read matches."))} ${groupSections(report, noLinks)}
      <footer>This page is not signed. The exports that it was made from are.</footer>
    </main>`,
  );
}
