import { print, printable, styled } from "./terminal.js";

export type TableCell = string | number | null | undefined;

/** Prints aligned columns under their headings. An empty cell shows as a dash. */
export async function printTable(headings: readonly string[], rows: readonly (readonly TableCell[])[]): Promise<void> {
  const texts = rows.map((row) => row.map(cellText));
  const widths = headings.map((heading, column) =>
    texts.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), heading.length),
  );
  const align = (row: readonly string[]): string =>
    row
      .map((text, column) => text.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd();
  await print(styled("bold", align(headings.map((heading) => heading.toUpperCase())), process.stdout));
  for (const row of texts) await print(align(row));
}

function cellText(cell: TableCell): string {
  return printable(String(cell ?? "")).replaceAll("\n", "\\n") || "-";
}
