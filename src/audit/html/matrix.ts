import type { Activity } from "../activity.js";
import { UNKNOWN_REGION } from "../filter.js";
import type { AuditOutcome } from "../record.js";
import { type HtmlContent, type Markup, html } from "./markup.js";
import {
  type Linker,
  badge,
  empty,
  link,
  noLinks,
  number,
  region,
  screenAndPaper,
  scrolling,
  section,
} from "./parts.js";
import { sumOf } from "./totals.js";

/** A playbook can name any region, and a table of thousands would show nothing. */
const MAX_REGIONS = 16;
const COLUMNS_ON_PAPER = 5;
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
export function matrix({ matrix: pairs, totals }: Activity, linkTo: Linker): Markup {
  const [homes, places] = [axisOf(pairs, "home_region"), axisOf(pairs, "client_region")];
  const shown = pairs.filter((pair) => homes.includes(pair.home_region) && places.includes(pair.client_region));
  const grid = scrolling("Region matrix", gridOf(shown, homes, places, linkTo));
  const slices = Array.from({ length: Math.ceil(places.length / COLUMNS_ON_PAPER) }, (_, index) =>
    places.slice(index * COLUMNS_ON_PAPER, (index + 1) * COLUMNS_ON_PAPER),
  );
  const note =
    shown.length < pairs.length
      ? `The ${MAX_REGIONS} regions with most to look at. Filter by region for the others.`
      : "Where each secret lives, and where it was asked for";
  const isCountedTwice = pairs.reduce((sum, { counts }) => sum + sumOf(counts), 0) > sumOf(totals);
  return section("Region by region", note, [
    slices.length > 1
      ? screenAndPaper(
          grid,
          slices.map((slice) => gridOf(shown, homes, slice, noLinks)),
        )
      : grid,
    isCountedTwice &&
      empty("A peer's read shows under its own region, and under the one that it claims for its client."),
  ]);
}

type Axis = readonly (string | null)[];

function gridOf(pairs: readonly Pair[], homes: Axis, places: Axis, linkTo: Linker): Markup {
  const rows = homes.map((home) => {
    const cells = places.map((place) =>
      cell(
        pairs.find((one) => one.home_region === home && one.client_region === place),
        linkTo,
      ),
    );
    return html`<tr>
      <th scope="row">${region(home)}</th>
      ${cells}
    </tr>`;
  });
  return html`<table class="matrix" aria-label="Reads by home region and client region">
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
}

function axisOf(pairs: readonly Pair[], side: "home_region" | "client_region"): (string | null)[] {
  const sums = new Map<string | null, { findings: number; allowed: number }>();
  for (const { [side]: name, counts } of pairs) {
    const { findings, allowed } = sums.get(name) ?? { findings: 0, allowed: 0 };
    sums.set(name, { findings: findings + sumOf(counts, MOST_SEVERE_FIRST), allowed: allowed + counts.allowed });
  }
  const byConcern = [...sums].sort(([, a], [, b]) => b.findings - a.findings || b.allowed - a.allowed);
  const regions = byConcern.slice(0, MAX_REGIONS).map(([name]) => name);
  return regions.sort((a, b) => (a === null ? 1 : b === null ? -1 : a.localeCompare(b, "en")));
}

function cell(pair: Pair | undefined, linkTo: Linker): HtmlContent {
  if (!pair) return html`<td class="none"><span class="unseen">none</span></td>`;
  const { home_region, client_region, counts } = pair;
  const present = [...MOST_SEVERE_FIRST, "allowed" as const].filter((outcome) => counts[outcome] > 0);
  const regions = { home_region: home_region ?? UNKNOWN_REGION, client_region: client_region ?? UNKNOWN_REGION };
  const lines = present.map((outcome) =>
    link(
      linkTo({ ...regions, outcome: [outcome] }),
      badge(outcome, html`<b>${number(counts[outcome])}</b> ${outcome} `),
    ),
  );
  // Only residency tints a cell: a refused grant or an error says nothing about a border.
  const tone = present.find((outcome) => outcome !== "forbidden" && outcome !== "failed");
  return html`<td class="${tone}"><div>${lines}</div></td>`;
}
