import type { Activity } from "../activity.js";
import { type HtmlContent, html } from "./markup.js";
import { matrix } from "./matrix.js";
import type { Linker } from "./parts.js";
import { timeline } from "./timeline.js";
import { totals } from "./totals.js";

/** The totals, the matrix and the timeline, or `whenEmpty` if there was no read. */
export function activityFigures(activity: Activity, linkTo: Linker, whenEmpty: HtmlContent): HtmlContent {
  if (activity.matrix.length === 0) return whenEmpty;
  return html`${totals(activity.totals, linkTo)}
    <div class="abreast">${matrix(activity, linkTo)}${timeline(activity, linkTo)}</div>`;
}
