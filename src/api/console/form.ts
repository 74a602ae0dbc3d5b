import type * as z from "zod";
import { type HtmlContent, type Markup, html } from "../../audit/html/markup.js";
import { facts, selectionOf } from "../../audit/html/parts.js";
import { checkShape } from "../../core/shape.js";
import { problem } from "./frame.js";
import type { PageQuery } from "./page.js";

export interface FormField {
  readonly name: string;
  readonly label: string;
  readonly example?: string;
  readonly choices?: readonly string[];
}

export interface FilterForm<Value> {
  readonly action: string;
  readonly schema: z.ZodType<Value>;
  readonly fields: readonly FormField[];
  /** Folded away until one is in use. */
  readonly further?: readonly FormField[];
}

/** The form as it was filled in, and its value unless the form shows what is wrong. */
export function readForm<Value>(
  form: FilterForm<Value>,
  query: PageQuery,
): { markup: Markup; value: Value | undefined } {
  const { action, schema, fields, further = [] } = form;
  const checked = checkShape(schema, query);
  const finding = checked.findings?.[0];
  const draw = (field: FormField): Markup => control(field, query[field.name] ?? "", finding?.path[0] === field.name);
  const isOpen = further.some(({ name }) => query[name] !== undefined);
  const markup = html`<form class="filters" action="${action}" role="search">
      <div>${fields.map(draw)}<button>Filter</button></div>
      ${
        further.length > 0 &&
        html`<details ${isOpen && "open"}>
          <summary>More filters</summary>
          <div>${further.map(draw)}</div>
        </details>`
      }
    </form>
    <div class="print-only">${facts([["Filters", selectionOf(query)]])}</div>
    ${finding && problem(finding)}`;
  return { markup, value: checked.findings ? undefined : checked.value };
}

function control({ name, label, example, choices }: FormField, value: string, isWrong: boolean): Markup {
  const state = isWrong && html`aria-invalid="true" aria-describedby="problem" autofocus`;
  const input = choices
    ? html`<select id="${name}" name="${name}" ${state}>
        ${options(choices, value)}
      </select>`
    : html`<input
        id="${name}"
        name="${name}"
        value="${value}"
        placeholder="${example}"
        spellcheck="false"
        autocapitalize="off"
        ${state}
      />`;
  return html`<p><label for="${name}">${label}</label>${input}</p>`;
}

/** A link may ask for several choices at once, which are then shown as one extra option. */
function options(choices: readonly string[], chosen: string): HtmlContent {
  return [...new Set(["", ...choices, chosen])].map(
    (choice) => html`<option value="${choice}" ${choice === chosen && "selected"}>${choice || "any"}</option>`,
  );
}
