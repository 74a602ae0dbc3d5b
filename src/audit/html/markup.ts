import { printable } from "../../core/text.js";

/** HTML that is safe to write as it is. Make it with `html`. */
export class Markup {
  constructor(readonly source: string) {}
}

/** `false`, null and undefined write nothing, so that `condition && html` can be used. */
export type HtmlContent = Markup | string | number | false | null | undefined | readonly HtmlContent[];

/** Escapes every value that is not itself markup. Attributes must be quoted. */
export function html(parts: TemplateStringsArray, ...values: readonly HtmlContent[]): Markup {
  return new Markup(parts.map((part, index) => part.replace(/\n\s+/g, "\n") + sourceOf(values[index])).join(""));
}

function sourceOf(content: HtmlContent): string {
  if (content instanceof Markup) return content.source;
  if (content === false || content === null || content === undefined) return "";
  if (Array.isArray(content)) return content.map(sourceOf).join("");
  // A record is not verified before it is shown, so any field may hold any JSON.
  const text = typeof content === "string" ? content : JSON.stringify(content);
  return printable(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
