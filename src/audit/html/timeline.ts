import type { Activity } from "../activity.js";
import { type AuditOutcome, outcomes } from "../record.js";
import { isoTime } from "../times.js";
import { type HtmlContent, type Markup, html } from "./markup.js";
import { type TableColumn, type Linker, link, number, section, table, time } from "./parts.js";
import { sumOf } from "./totals.js";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const MIN_SLOTS = 16;
const TICKS = 6;

interface Band {
  readonly label: string;
  /** From the baseline up. */
  readonly outcomes: readonly AuditOutcome[];
  readonly top: number;
  readonly height: number;
}

// Allowed reads outnumber the rest by far, so each band has a scale of its own.
const BANDS: readonly Band[] = [
  { label: "Allowed", outcomes: ["allowed"], top: 18, height: 46 },
  {
    label: "All others",
    outcomes: ["denied", "forbidden", "advisory", "excepted", "brokered", "failed"],
    top: 94,
    height: 100,
  },
];
const AXIS = 212;

type Step = Activity["timeline"][number];

/** Widths are percentages, so the drawing fills any page while its text keeps one size. */
export function timeline({ timeline: steps, step_ms: stepMs }: Activity, linkTo: Linker): Markup {
  const slot = 100 / Math.max(steps.length, MIN_SLOTS);
  const precision = stepMs < DAY_MS ? "minute" : "day";
  const hrefOf = ({ start }: Step, outcome?: AuditOutcome): string | undefined =>
    linkTo({ since: start, until: isoTime(Date.parse(start) + stepMs), outcome: outcome && [outcome] });
  const targets = steps.map((step, index) => {
    const counts = outcomes.filter((one) => step.counts[one] > 0).map((one) => `${number(step.counts[one])} ${one}`);
    const area = html`<rect
      class="target"
      x="${percent(index * slot)}"
      width="${percent(slot)}"
      y="14"
      height="${AXIS - 32}"
      ><title>${labelOf(step, stepMs)}: ${counts.join(", ") || "no reads"}</title></rect
    >`;
    const href = hrefOf(step);
    // The table below has the same links, which spares the keyboard a stop at every bar.
    return href === undefined ? area : html`<a href="${href}" tabindex="-1">${area}</a>`;
  });
  const columns: TableColumn<Step>[] = [
    { heading: "From", cell: (step) => time(step.start, precision) },
    { heading: "All", class: "number", cell: (step) => link(hrefOf(step), number(sumOf(step.counts))) },
    ...outcomes.map((one): TableColumn<Step> => ({
      heading: one,
      class: "number",
      cell: (step) => link(step.counts[one] > 0 ? hrefOf(step, one) : undefined, number(step.counts[one])),
    })),
  ];
  return section(
    "Over time",
    `A bar for every ${lengthOf(stepMs)}`,
    html`<svg
        class="timeline"
        width="100%"
        height="${AXIS + 4}"
        role="img"
        aria-label="Reads over time. The figures follow."
      >
        ${BANDS.map((band) => drawBand(band, steps, slot))}${ticks(steps, stepMs, slot)}${targets}
      </svg>
      <details class="printed">
        <summary>Figures</summary>
        ${table(
          "Reads over time",
          columns,
          steps.filter(({ counts }) => sumOf(counts) > 0),
        )}
      </details>`,
  );
}

function drawBand({ label, outcomes: stacked, top, height }: Band, steps: readonly Step[], slot: number): Markup {
  const peak = Math.max(...steps.map(({ counts }) => sumOf(counts, stacked)));
  const base = top + height;
  const bars = steps.map(({ counts }, index) => {
    let y = base;
    return stacked
      .filter((outcome) => counts[outcome] > 0)
      .map((outcome) => {
        // One denial among a million reads must still show.
        const size = Math.max(1.5, (counts[outcome] / peak) * height);
        y -= size;
        return html`<rect
          class="${outcome}"
          x="${percent((index + 0.12) * slot)}"
          width="${percent(slot * 0.76)}"
          y="${y.toFixed(1)}"
          height="${size.toFixed(1)}"
        />`;
      });
  });
  return html`<text y="${top - 6}">${label}</text>
    <text x="100%" y="${top - 6}" text-anchor="end">${peak > 0 ? number(peak) : "none"}</text>
    <line class="peak" x2="100%" y1="${top}" y2="${top}" />${bars}<line x2="100%" y1="${base}" y2="${base}" />`;
}

function ticks(steps: readonly Step[], stepMs: number, slot: number): HtmlContent {
  const every = Math.ceil(100 / slot / TICKS);
  return steps
    .filter((_, index) => index % every === 0 && index * slot < 88)
    .map(
      (step, tick) =>
        html`<text class="tick" x="${percent((tick * every + 0.12) * slot)}" y="${AXIS}"
          >${labelOf(step, stepMs)}</text
        >`,
    );
}

function labelOf({ start }: Step, stepMs: number): string {
  const [, day = "", month = "", year = "", clock = ""] = new Date(start).toUTCString().split(" ");
  if (stepMs < DAY_MS) return `${Number(day)} ${month} ${clock.slice(0, 5)}`;
  return stepMs === DAY_MS ? `${Number(day)} ${month}` : `${Number(day)} ${month} ${year}`;
}

function lengthOf(stepMs: number): string {
  const [count, unit] = stepMs < DAY_MS ? [stepMs / HOUR_MS, "hour"] : [stepMs / DAY_MS, "day"];
  return count === 1 ? unit : `${count} ${unit}s`;
}

function percent(share: number): string {
  return `${share.toFixed(2)}%`;
}
