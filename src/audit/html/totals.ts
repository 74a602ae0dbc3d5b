import type { OutcomeCounts } from "../activity.js";
import { type AuditOutcome, outcomes } from "../record.js";
import { type Markup, html } from "./markup.js";
import { type Linker, badge, link, number } from "./parts.js";

export const MEANINGS: Readonly<Record<AuditOutcome, string>> = {
  allowed: "Released within policy",
  advisory: "Released against policy",
  brokered: "Released across a border",
  excepted: "Released under an exception",
  denied: "Refused by residency",
  forbidden: "Refused by access rules",
  failed: "Ended in an error",
};

export function sumOf(counts: OutcomeCounts, of: readonly AuditOutcome[] = outcomes): number {
  return of.reduce((sum, outcome) => sum + counts[outcome], 0);
}

export function totals(counts: OutcomeCounts, linkTo: Linker): Markup {
  const figures = outcomes.map((outcome) => {
    const count = counts[outcome];
    const figure = html`${badge(outcome)} <strong>${number(count)}</strong> <small>${MEANINGS[outcome]}</small>`;
    return html`<li class="${count === 0 && "none"}">
      ${link(count === 0 ? undefined : linkTo({ outcome: [outcome] }), figure)}
    </li>`;
  });
  return html`<ul class="totals" aria-label="Reads by outcome">
    ${figures}
  </ul>`;
}
