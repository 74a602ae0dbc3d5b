import type { ExplainedEntry, Explanation } from "../../engine/task/explain/index.js";
import { formatError } from "../failure.js";
import { type TableCell, printTable } from "../table.js";
import { printable, remark, styled } from "../terminal.js";

const HEADINGS = ["step", "entry", "references", "endpoint", "residency", "rule", "outcome", "destinations"];

export async function printExplanation({ region, steps }: Explanation): Promise<void> {
  const onCluster = steps.some(({ runs_in }) => runs_in);
  const placed = (row: TableCell[], regions: readonly TableCell[] = [region]): TableCell[] =>
    onCluster ? [...row, regions.join(" or ")] : row;
  const rows = steps.flatMap(({ step, entries }) =>
    entries.length === 0
      ? [placed(HEADINGS.map((_, column) => (column === 0 ? step : "")))]
      : entries.map((entry) => placed(rowOf(step, entry), entry.moves_to)),
  );
  const headings = onCluster ? [...HEADINGS, "runs in"] : HEADINGS;
  await printTable(headings, [...new Map(rows.map((row) => [row.join("\n"), row])).values()]);

  const remarks = steps.flatMap(({ step, entries, notes }) => [
    ...entries.flatMap(({ error }) => (error ? formatError({ ...error, message: `${step}: ${error.message}` }) : [])),
    ...[...entries.flatMap(noteOnName), ...notes].map(
      (note) => `${styled("cyan", "note:")} ${printable(`${step}: ${note}`)}`,
    ),
  ]);
  for (const line of new Set(remarks)) remark(line);
}

function rowOf(step: string, entry: ExplainedEntry): TableCell[] {
  const { name, refs = [], endpoint, residency, rules = [], outcome } = entry;
  const regions = [...new Set([entry.home_region ?? [], entry.allowed_places ?? []].flat())].join(",");
  const hasPolicy = residency !== undefined && residency !== "none";
  return [
    step,
    outcome === "unknown" ? "?" : name,
    refs.join(" "),
    endpoint,
    hasPolicy ? `${residency} ${regions}` : residency,
    rules.join(" ") || (hasPolicy ? "the entry's own" : ""),
    outcome,
    destinationsOf(entry),
  ];
}

function destinationsOf({ destinations, code_gets, waiver }: ExplainedEntry): TableCell {
  const listed = destinations && (destinations.map((list) => list.join(",") || "none").join(" and ") || "any");
  if (waiver) return `any (${waiver} waives ${listed})`;
  return code_gets ? `${listed} (as a placeholder)` : listed;
}

function noteOnName({ outcome, name }: ExplainedEntry): string[] {
  if (outcome !== "unknown") return [];
  return [`An entry's name is known only at run time, and is judged then: ${name.replace(/\s+/g, " ")}`];
}
