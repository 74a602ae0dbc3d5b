import { type HtmlContent, html } from "../../audit/html/markup.js";
import { type TableColumn, badge, link, number, section, table } from "../../audit/html/parts.js";
import type { ExecutionResult } from "../../engine/drivers/engine-types.js";
import type { OutputFile } from "../../engine/task/files/list.js";
import { prose } from "./frame.js";
import { executionHref } from "./page.js";

const MOST_LISTED = 500;

export function fileNotices({ warnings = [], error }: ExecutionResult): HtmlContent {
  return warnings
    .filter(({ message }) => message !== error?.message)
    .map(({ message, hint }) => html`<p class="notice">Warning: ${prose(message)} ${prose(hint)}</p>`);
}

export function outputsSection({ execution_id: id, outputs = [] }: ExecutionResult): HtmlContent {
  const hrefOf = (name: string): string =>
    `${executionHref(id)}/outputs/${name.split("/").map(encodeURIComponent).join("/")}`;
  const columns: TableColumn<OutputFile>[] = [
    {
      heading: "File",
      class: "name",
      cell: ({ name, masked }) => html`${link(hrefOf(name), name)} ${masked && badge("advisory", "masked")}`,
    },
    { heading: "Bytes", class: "number", cell: ({ size }) => number(size) },
  ];
  const note = outputs.length > MOST_LISTED && `The first ${MOST_LISTED} of ${number(outputs.length)}`;
  return outputs.length > 0 && section("Outputs", note, table("Outputs", columns, outputs.slice(0, MOST_LISTED)));
}
