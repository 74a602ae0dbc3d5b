import type { HtmlContent } from "../../audit/html/markup.js";
import type { AuditRecord } from "../../audit/record.js";
import type { Caller } from "../../core/caller.js";
import type { Services } from "../services.js";

export const ROOT = "/console";

/** A query string as it was typed, less the fields that were left empty. */
export type PageQuery = Readonly<Record<string, string | undefined>>;

export interface PageRequest {
  readonly caller: Caller;
  readonly query: PageQuery;
  readonly params: Readonly<Record<string, string | undefined>>;
  readonly services: Services;
}

export interface PageView {
  readonly title: string;
  /** A line beside the title. */
  readonly lead?: HtmlContent;
  readonly body: HtmlContent;
  readonly status?: number;
  /** The browser loads the page again after this long. */
  readonly refreshSeconds?: number;
}

export type PageHandler = (request: PageRequest) => Promise<PageView>;

export function hrefOf(path: string, query: PageQuery = {}): string {
  const given = Object.entries(query).filter((field): field is [string, string] => field[1] !== undefined);
  return ROOT + path + (given.length > 0 ? `?${new URLSearchParams(given).toString()}` : "");
}

export function recordHref({ writer, seq }: Pick<AuditRecord, "writer" | "seq">): string {
  return hrefOf(`/records/${encodeURIComponent(writer)}/${seq}`);
}

export function executionHref(id: string): string {
  return hrefOf(`/executions/${encodeURIComponent(id)}`);
}
