import { type AuditFilter, UNKNOWN_REGION } from "../filter.js";
import { type HtmlContent, type Markup, html } from "./markup.js";

/** The address of the records that a figure counts. A report is a file, and has none. */
export type Linker = (narrowing: AuditFilter) => string | undefined;

export const noLinks: Linker = () => undefined;

export interface TableColumn<Row> {
  readonly heading: string;
  readonly cell: (row: Row) => HtmlContent;
  readonly class?: "number" | "name";
}

export function table<Row>(label: string, columns: readonly TableColumn<Row>[], rows: readonly Row[]): Markup {
  const headings = columns.map((column) => html`<th scope="col" class="${column.class}">${column.heading}</th>`);
  const cellsOf = (row: Row): HtmlContent =>
    columns.map((column) => html`<td class="${column.class}">${column.cell(row)}</td>`);
  return scrolling(
    label,
    html`<table aria-label="${label}">
      <thead>
        <tr>
          ${headings}
        </tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) =>
            html`<tr>
              ${cellsOf(row)}
            </tr>`,
        )}
      </tbody>
    </table>`,
  );
}

/** What is wider than the screen scrolls by itself, by keyboard too. */
export function scrolling(label: string, content: HtmlContent): Markup {
  return html`<div class="scrolling" role="group" aria-label="${label}" tabindex="0">${content}</div>`;
}

/** For what a screen pages, cuts or scrolls, and paper must have whole. */
export function screenAndPaper(onScreen: HtmlContent, onPaper: HtmlContent): Markup {
  return html`<div class="screen-only">${onScreen}</div>
    <div class="print-only">${onPaper}</div>`;
}

export function section(title: HtmlContent, note: HtmlContent, content: HtmlContent): Markup {
  return html`<section>
    <header>
      <h2>${title}</h2>
      ${note && html`<p>${note}</p>`}
    </header>
    ${content}
  </section>`;
}

/** Names and values. A fact with no value is left out. */
export function facts(pairs: readonly (readonly [name: string, value: HtmlContent])[]): Markup {
  const known = pairs.filter(([, value]) => value === 0 || (Array.isArray(value) ? value.length > 0 : Boolean(value)));
  return html`<dl class="facts">
    ${known.map(
      ([name, value]) =>
        html`<div>
          <dt>${name}</dt>
          <dd>${value}</dd>
        </div>`,
    )}
  </dl>`;
}

export function empty(text: HtmlContent): Markup {
  return html`<p class="empty">${text}</p>`;
}

export function link(href: string | undefined, content: HtmlContent): HtmlContent {
  return href === undefined ? content : html`<a href="${href}">${content}</a>`;
}

/** A word with a mark in its colour, so that colour is never the only sign. */
export function badge(tone: string, text: HtmlContent = tone): Markup {
  return html`<span class="badge ${tone}">${text}</span>`;
}

export function code(text: string | null | undefined): HtmlContent {
  return text && html`<code>${text}</code>`;
}

export function codes(texts: readonly string[]): HtmlContent[] {
  return texts.map((text, index) => html`${index > 0 && html`<br />`}${code(text)}`);
}

export function quiet(content: HtmlContent): Markup {
  return html`<span class="quiet">${content}</span>`;
}

export function region(name: string | null): HtmlContent {
  return name ?? html`<em>${UNKNOWN_REGION}</em>`;
}

export function number(count: number): string {
  return count.toLocaleString("en");
}

const LENGTHS = { day: 10, minute: 16, second: 19, millisecond: 23 };

/** In UTC, which every page says once. */
export function time(instant: string, precision: keyof typeof LENGTHS = "second"): Markup {
  return html`<time datetime="${instant}">${instant.slice(0, LENGTHS[precision]).replace("T", " ")}</time>`;
}

export function period({ since, until }: AuditFilter): Markup {
  return html`from ${since ? time(since) : "the first record"} until ${time(until ?? new Date().toISOString())}`;
}

/** The filters other than the period, in words. */
export function selectionOf(filters: object): HtmlContent {
  const given = Object.entries(filters).filter(
    ([key, value]) => value !== undefined && key !== "since" && key !== "until",
  );
  if (given.length === 0) return "None";
  return given.map(
    ([key, value], index) => html`${index > 0 && "; "}${key.replace("_", " ")} ${code([value].flat().join(", "))}`,
  );
}
