import type { Activity } from "../activity.js";
import { UNKNOWN_REGION } from "../filter.js";
import type { AuditOutcome } from "../record.js";
import { type HtmlContent, type Markup, html } from "./markup.js";
import { type Linker, badge, link, number, region, scrolling, section } from "./parts.js";
import { sumOf } from "./totals.js";

/** A playbook can name any region, and a table of thousands would show nothing. */
const MAX_REGIONS = 16;
const MOST_SEVERE_FIRST: readonly AuditOutcome[] = [
  "denied",
  "excepted",
  "advisory",
  "brokered",
  "forbidden",
  "failed",
];

type Pair = Activity["matrix"][number];

/** Homes down the side and clients along the top. */
export function matrix({ matrix: pairs }: Activity, linkTo: Linker): Markup {
  const [homes, places] = [axisOf(pairs, "home_region"), axisOf(pairs, "client_region")];
  const shown = pairs.filter((pair) => homes.includes(pair.home_region) && places.includes(pair.client_region));
  const rows = homes.map((home) => {
    const cells = places.map((place) =>
      cell(
        shown.find((one) => one.home_region === home && one.client_region === place),
        linkTo,
      ),
    );
    return html`<tr>
      <th scope="row">${region(home)}</th>
      ${cells}
    </tr>`;
  });
  const grid = html`<table class="matrix" aria-label="Reads by home region and client region">
    <thead>
      <tr>
        <th scope="col">Home ↓ Client →</th>
        ${places.map((place) => html`<th scope="col">${region(place)}</th>`)}
      </tr>
    </thead>
    <tbody>
      ${rows}
    </tbody>
  </table>`;
  const note =
    shown.length < pairs.length
      ? `The ${MAX_REGIONS} regions with most to look at. Filter by region for the others.`
      : "Where each secret lives, and where it was asked for";
  return section("Region by region", note, scrolling("Region matrix", grid));
}

function axisOf(pairs: readonly Pair[], side: "home_region" | "client_region"): (string | null)[] {
  const byConcern = pairs.toSorted(
    (a, b) =>
      sumOf(b.counts, MOST_SEVERE_FIRST) - sumOf(a.counts, MOST_SEVERE_FIRST) || b.counts.allowed - a.counts.allowed,
  );
  const regions = [...new Set(byConcern.map((pair) => pair[side]))].slice(0, MAX_REGIONS);
  return regions.sort((a, b) => (a === null ? 1 : b === null ? -1 : a.localeCompare(b, "en")));
}

function cell(pair: Pair | undefined, linkTo: Linker): HtmlContent {
  if (!pair) return html`<td class="none"><span class="unseen">none</span></td>`;
  const { home_region, client_region, counts } = pair;
  const present = [...MOST_SEVERE_FIRST, "allowed" as const].filter((outcome) => counts[outcome] > 0);
  const lines = present.map((outcome) => badge(outcome, html`<b>${number(counts[outcome])}</b> ${outcome} `));
  const href = linkTo({ home_region: home_region ?? UNKNOWN_REGION, client_region: client_region ?? UNKNOWN_REGION });
  // Only residency tints a cell: a refused grant or an error says nothing about a border.
  const tone = present.find((outcome) => outcome !== "forbidden" && outcome !== "failed");
  return html`<td class="${tone}">${link(href, html`<div>${lines}</div>`)}</td>`;
}
