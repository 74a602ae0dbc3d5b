import { type HtmlContent, type Markup, html } from "../../../audit/html/markup.js";
import { scrolling } from "../../../audit/html/parts.js";
import type { StepView } from "../steps.js";
import { type EdgeRoute, type LayerSlot, layer } from "./layers.js";

const STEP_WIDTH = 196;
const STEP_HEIGHT = 50;
const LINE_HEIGHT = 18;
const GAP = { across: 28, down: 48 };
const MARGIN = { across: 30, down: 8 };
/** Arcs that lead back attach this far off centre, clear of those that lead on. */
const BACK_OFFSET = 64;
/** An arc is straight this far from each end, where its arrowhead is. */
const STUB = 8;
const MAX_USES = 4;

interface Box {
  readonly x: number;
  readonly top: number;
  readonly bottom: number;
  /** The foot of its layer, where its arcs may begin to bend. */
  readonly floor: number;
}

const NOWHERE: Box = { x: 0, top: 0, bottom: 0, floor: 0 };

/** Steps in layers from the top down, each with the credentials that it asked for. */
export function drawGraph(steps: readonly StepView[], entry: string): Markup {
  const byName = new Map<string | undefined, StepView>(steps.map((step) => [step.name, step]));
  const { layers, routes } = layer(steps, entry);
  const spanOf = (slots: readonly LayerSlot[]): number =>
    slots.reduce((sum, slot) => sum + widthOf(slot) + GAP.across, -GAP.across);
  const width = Math.max(...layers.map(spanOf)) + 2 * MARGIN.across;
  const boxes = new Map<LayerSlot, Box>();
  let top = MARGIN.down;
  for (const slots of layers) {
    const floor = top + Math.max(...slots.map(({ name }) => heightOf(byName.get(name))));
    let left = (width - spanOf(slots)) / 2;
    for (const slot of slots) {
      boxes.set(slot, { x: left + widthOf(slot) / 2, top, bottom: top + heightOf(byName.get(slot.name)), floor });
      left += widthOf(slot) + GAP.across;
    }
    top = floor + GAP.down;
  }
  const height = top - GAP.down + MARGIN.down;
  const arcs = routes.map((route) => {
    const isIdle = [route.from, route.to].some((name) => byName.get(name)?.tone === "idle");
    return html`<path class="arc ${route.back ? "back" : "on"} ${isIdle && "idle"}" d="${pathOf(route, boxes)}" />`;
  });
  return scrolling(
    "Step graph",
    html`<svg
      class="graph"
      width="${width}"
      height="${height}"
      viewBox="0 0 ${width} ${height}"
      role="img"
      aria-label="The steps and their arcs. The tables say the same."
    >
      <marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto-start-reverse">
        <path d="M0 0 8 4 0 8z" />
      </marker>
      ${arcs}${[...boxes].map(([{ name }, box]) => drawStep(byName.get(name), box))}
    </svg>`,
  );
}

function widthOf({ name }: LayerSlot): number {
  return name === undefined ? 0 : STEP_WIDTH;
}

function heightOf(step: StepView | undefined): number {
  const lines = Math.min(step?.uses.length ?? 0, MAX_USES + 1);
  return step ? STEP_HEIGHT + (lines > 0 ? lines * LINE_HEIGHT + 12 : 0) : 0;
}

function pathOf({ slots, back }: EdgeRoute, boxes: ReadonlyMap<LayerSlot, Box>): string {
  const [first = NOWHERE, ...rest] = slots.map((slot) => boxes.get(slot) ?? NOWHERE);
  if (rest.length === 0) return `M${first.x + STEP_WIDTH / 2} ${first.top + 14}c26 -8 26 30 0 22`;
  // On the side that the arc leans to, where it need not cross those that lead on.
  const offset = (rest.at(-2) ?? first).x < (rest.at(-1) ?? first).x ? -BACK_OFFSET : BACK_OFFSET;
  const portOf = (box: Box): number => box.x + (back && box.bottom > box.top ? offset : 0);
  let previous = first;
  const bends = rest.map((box) => {
    const middle = box.top - GAP.down / 2;
    const bend = `V${previous.floor + STUB}C${portOf(previous)} ${middle} ${portOf(box)} ${middle} ${portOf(box)} ${box.top - STUB}V${box.top}`;
    previous = box;
    return bend;
  });
  return `M${portOf(first)} ${first.bottom}${bends.join("")}`;
}

function drawStep(step: StepView | undefined, { x, top, bottom }: Box): HtmlContent {
  if (!step) return false;
  const { name, status, tone, work, loops, uses } = step;
  const size = html`width="${STEP_WIDTH}" height="${bottom - top}" rx="5"`;
  const lineAt = (index: number): number => STEP_HEIGHT + 19 + index * LINE_HEIGHT;
  const credentials = uses.slice(0, MAX_USES).map(
    ({ first }, index) =>
      html`<rect class="mark ${first.outcome}" x="12" y="${lineAt(index) - 8}" width="7" height="7" rx="2" />
        <text class="small" x="25" y="${lineAt(index)}">${clipped(first.name, 16)}</text>
        <text class="small quiet" x="${STEP_WIDTH - 12}" y="${lineAt(index)}" text-anchor="end"
          >${first.outcome}</text
        >`,
  );
  return html`<g class="step ${tone}" transform="translate(${x - STEP_WIDTH / 2} ${top})">
    <title>${name}: ${status}</title>
    ${loops && html`<rect class="box" x="4" y="4" ${size} />`}<rect class="box" ${size} />
    <text class="title" x="12" y="21">${clipped(name, 22)}</text>
    <text class="small quiet" x="12" y="39">${clipped([status, work].filter(Boolean).join(" · "), 31)}</text>
    ${uses.length > 0 && html`<line x2="${STEP_WIDTH}" y1="${STEP_HEIGHT}" y2="${STEP_HEIGHT}" />`}${credentials}
    ${uses.length > MAX_USES && html`<text class="small quiet" x="25" y="${lineAt(MAX_USES)}">and ${uses.length - MAX_USES} more</text>`}
  </g>`;
}

function clipped(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}
