import { csvPrinter } from "./csv.js";
import { type AuditReport, partsOf } from "./report.js";

const COLUMNS =
  "outcome count name client home_region server_region client_region rules code operation first_seen last_seen";

/** A row for each group. Records whose group found no room get one row, so that `count` adds up to the totals. */
export async function reportCsv(report: AuditReport): Promise<string> {
  const csv = await csvPrinter(COLUMNS.split(" "));
  const rest = report.ungrouped > 0 ? [{ count: report.ungrouped, name: "(other groups)" }] : [];
  return csv.heading + csv.print([...partsOf(report).flatMap(({ groups }) => groups), ...rest]);
}
