import { type HtmlContent, type Markup, html } from "../../../audit/html/markup.js";
import { scrolling } from "../../../audit/html/parts.js";
import { outcomeOf } from "../entry-uses.js";
import type { StepView } from "../steps.js";
import { type EdgeRoute, type LayerSlot, layer } from "./layers.js";
import { wrapped } from "./text.js";

/** Steps get narrower until the widest layer fits a window of 1280 px. */
const PAGE_WIDTH = 1160;
const STEP_WIDTH = { least: 124, most: 196 };
const PADDING = 12;
const LETTER_WIDTH = { title: 8.2, small: 6.1 };
const MAX_TITLE_LINES = 4;
const LINE_HEIGHT = 18;
const GAP = { across: 20, down: 48 };
const MARGIN = { across: 30, down: 8 };
/** Arcs that lead back attach this share of a step's width off centre, clear of those that lead on. */
const BACK_OFFSET = 1 / 3;
/** An arc is straight this far from each end, where its arrowhead is. */
const STUB = 8;
const MAX_USES = 4;

interface Box {
  readonly x: number;
  readonly width: number;
  readonly top: number;
  readonly bottom: number;
  /** The foot of its layer, where its arcs may begin to bend. */
  readonly floor: number;
}

/** A step with its text broken into lines. */
interface StepText {
  readonly step: StepView;
  readonly title: readonly string[];
  readonly notes: readonly string[];
}

const NOWHERE: Box = { x: 0, width: 0, top: 0, bottom: 0, floor: 0 };

/** Steps in layers from the top down, each with the credentials that it asked for. */
export function drawGraph(steps: readonly StepView[], entry: string, final: string | undefined): Markup {
  const { layers, routes } = layer(steps, entry, final);
  const stepWidth = Math.max(STEP_WIDTH.least, Math.min(STEP_WIDTH.most, ...layers.map(roomForEach)));
  const byName = new Map<string | undefined, StepText>(steps.map((step) => [step.name, textOf(step, stepWidth)]));
  const widthOf = ({ name }: LayerSlot): number => (name === undefined ? 0 : stepWidth);
  const spanOf = (slots: readonly LayerSlot[]): number =>
    slots.reduce((sum, slot) => sum + widthOf(slot) + GAP.across, -GAP.across);
  const width = Math.max(...layers.map(spanOf)) + 2 * MARGIN.across;
  const boxes = new Map<LayerSlot, Box>();
  let top = MARGIN.down;
  for (const slots of layers) {
    const floor = top + Math.max(...slots.map(({ name }) => heightOf(byName.get(name))));
    let left = (width - spanOf(slots)) / 2;
    for (const slot of slots) {
      boxes.set(slot, {
        x: left + widthOf(slot) / 2,
        width: widthOf(slot),
        top,
        bottom: top + heightOf(byName.get(slot.name)),
        floor,
      });
      left += widthOf(slot) + GAP.across;
    }
    top = floor + GAP.down;
  }
  const height = top - GAP.down + MARGIN.down;
  const arcs = routes.map((route) => {
    const [from, to] = [route.from, route.to].map((name) => byName.get(name)?.step);
    const taken = from?.times?.next;
    const isIdle = taken ? !taken.includes(route.to) : from?.status !== "success" || to?.tone === "idle";
    return html`<path class="arc ${route.back ? "back" : "on"} ${isIdle && "idle"}" d="${pathOf(route, boxes)}" />`;
  });
  return scrolling(
    "Step graph",
    html`<svg
      class="graph ${width > PAGE_WIDTH / 2 && "wide"}"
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

function roomForEach(slots: readonly LayerSlot[]): number {
  const room = PAGE_WIDTH - 2 * MARGIN.across - (slots.length - 1) * GAP.across;
  return Math.floor(room / Math.max(1, slots.filter(({ name }) => name !== undefined).length));
}

function textOf(step: StepView, width: number): StepText {
  const { name, status, work, progress } = step;
  const room = width - 2 * PADDING;
  const notes = [[status, work].filter(Boolean).join(" · "), ...progress];
  return {
    step,
    title: wrapped(name, room / LETTER_WIDTH.title, MAX_TITLE_LINES),
    notes: notes.flatMap((note) => wrapped(note, room / LETTER_WIDTH.small, 2)),
  };
}

function headHeight({ title, notes }: StepText): number {
  return 14 + (title.length + notes.length) * LINE_HEIGHT;
}

function heightOf(drawn: StepText | undefined): number {
  const lines = Math.min(drawn?.step.uses.length ?? 0, MAX_USES + 1);
  return drawn ? headHeight(drawn) + (lines > 0 ? lines * LINE_HEIGHT + 12 : 0) : 0;
}

function pathOf({ slots, back }: EdgeRoute, boxes: ReadonlyMap<LayerSlot, Box>): string {
  const [first = NOWHERE, ...rest] = slots.map((slot) => boxes.get(slot) ?? NOWHERE);
  if (rest.length === 0) return `M${first.x + first.width / 2} ${first.top + 14}c26 -8 26 30 0 22`;
  // On the side that the arc leans to, where it need not cross those that lead on.
  const offset = (rest.at(-2) ?? first).x < (rest.at(-1) ?? first).x ? -BACK_OFFSET : BACK_OFFSET;
  const portOf = (box: Box): number => box.x + (back ? Math.round(offset * box.width) : 0);
  let previous = first;
  const bends = rest.map((box) => {
    const middle = box.top - GAP.down / 2;
    const bend = `V${previous.floor + STUB}C${portOf(previous)} ${middle} ${portOf(box)} ${middle} ${portOf(box)} ${box.top - STUB}V${box.top}`;
    previous = box;
    return bend;
  });
  return `M${portOf(first)} ${first.bottom}${bends.join("")}`;
}

function drawStep(drawn: StepText | undefined, { x, top, bottom, width }: Box): HtmlContent {
  if (!drawn) return false;
  const { step, title, notes } = drawn;
  const { name, anchor, status, tone, loops, uses } = step;
  const size = html`width="${width}" height="${bottom - top}" rx="5"`;
  const head = headHeight(drawn);
  const lineAt = (index: number): number => head + 19 + index * LINE_HEIGHT;
  const credentials = uses.slice(0, MAX_USES).map((use, index) => {
    const { tone: mark, text } = outcomeOf(use);
    const room = (width - 25 - 2 * PADDING) / LETTER_WIDTH.small - text.length;
    return html`<rect class="mark ${mark}" x="${PADDING}" y="${lineAt(index) - 8}" width="7" height="7" rx="2" />
      <text class="small" x="25" y="${lineAt(index)}">${wrapped(use.first.name, Math.max(room, 5), 1)}</text>
      <text class="small quiet" x="${width - PADDING}" y="${lineAt(index)}" text-anchor="end">${text}</text>`;
  });
  const lines = [...title, ...notes].map((line, index) => {
    const kind = index < title.length ? "title" : "small quiet";
    return html`<text class="${kind}" x="${PADDING}" y="${21 + index * LINE_HEIGHT}">${line}</text>`;
  });
  return html`<g id="${anchor}" class="step ${tone}" transform="translate(${x - width / 2} ${top})">
    <title>${name}: ${status}</title>
    ${loops && html`<rect class="box" x="4" y="4" ${size} />`}<rect class="box" ${size} />${lines}
    ${uses.length > 0 && html`<line x2="${width}" y1="${head}" y2="${head}" />`}${credentials}
    ${uses.length > MAX_USES && html`<text class="small quiet" x="25" y="${lineAt(MAX_USES)}">and ${uses.length - MAX_USES} more</text>`}
  </g>`;
}
