import type { IncomingMessage } from "node:http";
import { csvPrinter } from "../../audit/csv.js";
import { CSV_COLUMNS } from "../../audit/evidence/manifest.js";
import { type AuditFilter, filterSchema } from "../../audit/filter.js";
import { type Markup, html } from "../../audit/html/markup.js";
import { htmlReport } from "../../audit/html/report.js";
import type { AuditLog } from "../../audit/index.js";
import type { AuditRecord } from "../../audit/record.js";
import { reportCsv } from "../../audit/report-csv.js";
import { parseShape } from "../../core/shape.js";
import { exportArchive } from "../export-archive.js";
import { attachment } from "../server/attachment.js";
import { JSON_LINES } from "../server/json-lines.js";
import { Reply } from "../server/reply.js";
import { type PageQuery, type PageRequest, hrefOf } from "./page.js";

export const CSV = "text/csv; charset=utf-8";
export const ROWS_PER_CHUNK = 500;

export type DownloadHandler = (request: PageRequest, incoming: IncomingMessage) => Promise<Reply>;

const groupsCsv: DownloadHandler = async ({ query, services: { audit } }) => {
  const csv = await reportCsv(await audit.report(filterOf(query)));
  return new Reply(csv, { type: CSV, headers: attachment("groups", "csv") });
};

const reportHtml: DownloadHandler = async ({ query, services: { audit } }) => {
  const page = await htmlReport(audit, filterOf(query));
  return new Reply(page, { type: "text/html; charset=utf-8", headers: attachment("report", "html") });
};

const roster: DownloadHandler = async ({ services: { audit, keychain } }) => {
  const { region } = keychain.policy();
  const chains = await audit.evidence.chains();
  const lines = chains.map(({ writer, public_key }) => `${JSON.stringify({ writer, public_key, region })}\n`);
  return new Reply(lines.join(""), { type: JSON_LINES, headers: attachment("roster", "jsonl") });
};

const signedExport: DownloadHandler = ({ caller, query: { findings, ...query }, services: { audit } }, incoming) =>
  exportArchive(audit, { filter: filterOf(query), client: caller.name, findings: findings === "true" }, incoming);

/** An export is recorded, so a link from another site must not start one. */
export const DOWNLOADS: readonly (readonly [method: "GET" | "POST", name: string, handle: DownloadHandler])[] = [
  ["GET", "records", ({ query, services }) => recordsCsv(services.audit, filterOf(query))],
  ["GET", "groups", groupsCsv],
  ["GET", "report", reportHtml],
  ["GET", "roster", roster],
  ["POST", "export", signedExport],
];

/** The links that download a view. `records` is the query of the records that it counts. */
export function downloadBar(query: PageQuery, records: PageQuery = query): Markup {
  return html`<div class="downloads" role="group" aria-label="Downloads">
    <span class="quiet">Download</span>
    <a href="${hrefOf("/download/records", records)}">Records as CSV</a>
    <a href="${hrefOf("/download/groups", query)}">Groups as CSV</a>
    <a href="${hrefOf("/download/report", query)}">HTML report</a>
    ${exportButton("Signed export", query)}
  </div>`;
}

export function exportButton(label: string, query: PageQuery): Markup {
  return html`<form method="post" action="${hrefOf("/download/export", query)}">
    <button class="plain">${label}</button>
  </form>`;
}

export function responseOf({ body, headers }: Reply, closed: AbortSignal): Response {
  const content = typeof body === "string" ? body : ReadableStream.from(bytesOf(body(closed)));
  return new Response(content, { headers: headers as Record<string, string> });
}

async function* bytesOf(chunks: AsyncIterable<string | Uint8Array>): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) yield typeof chunk === "string" ? Buffer.from(chunk) : chunk;
}

function filterOf(query: PageQuery): AuditFilter {
  return parseShape(filterSchema, query, "invalid_request");
}

/** A failure part of the way, such as a damaged record, breaks the connection, so that no short file looks whole. */
async function recordsCsv(audit: AuditLog, filter: AuditFilter): Promise<Reply> {
  const csv = await csvPrinter(CSV_COLUMNS);
  // A filter that cannot be used fails here, while an error page can still be sent.
  await audit.list(filter, { limit: 0 });
  async function* chunks(closed: AbortSignal): AsyncGenerator<string> {
    yield csv.heading;
    const rows: AuditRecord[] = [];
    for await (const record of audit.records(filter)) {
      closed.throwIfAborted();
      if (rows.push(record) === ROWS_PER_CHUNK) yield csv.print(rows.splice(0));
    }
    yield csv.print(rows);
  }
  return new Reply(chunks, { type: CSV, headers: attachment("records", "csv") });
}
