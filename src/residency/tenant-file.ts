import { createHash } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { CsvError, Options } from "csv-parse";
import { KeywardError, systemCause } from "../core/errors.js";
import { type Finding, type Problem, ProblemsError, isError } from "../core/problems.js";
import { regionName } from "../core/settings.js";
import { PlaceChecker } from "./check-places.js";
import type { Geography } from "./geography.js";
import { placeName } from "./settings.js";
import { MAX_TENANT_LENGTH, type Tenant, type TenantDirectory } from "./tenants.js";

export const MAX_TENANT_FILE_BYTES = 64 * 1024 * 1024;
const MAX_TITLE_LINES = 100;
const MAX_PROBLEMS = 100;
/** Parsing yields to the event loop after each piece, so that it delays no resolve. */
const PIECE_BYTES = 2 * 1024;
const DELIMITERS = [",", ";", "\t", "|"];
const CSV_OPTIONS: Options = {
  bom: true,
  relax_column_count: true,
  relax_quotes: true,
  trim: true,
  record_delimiter: ["\r\n", "\n", "\r"],
};

const UNUSABLE_CHARACTER = /[/*\p{Cc}\p{Cf}\uFFFD]/u;
/** What a spreadsheet makes of a long number. */
const ROUNDED_NUMBER = /^\d[.,]\d+E\+\d+$/i;

export interface TenantFile {
  readonly tenants: TenantDirectory;
  readonly digest: string;
  readonly warnings: readonly Problem[];
}

interface Header {
  readonly delimiter: string;
  readonly line: number;
  /** The names of the columns, in lower case. */
  readonly names: readonly string[];
}

/** Throws a `ProblemsError` with the line of each broken or contradictory row. */
export async function readTenantFile(file: string, geography: Geography): Promise<TenantFile> {
  const bytes = await readBytes(file);
  const header = await findHeader(bytes, file);
  const rows = new TenantRows(file, header, geography);
  const { parse } = await import("csv-parse");
  const parser = parse({ ...CSV_OPTIONS, delimiter: header.delimiter });
  parser.on("data", (cells: string[]) => rows.add(cells));
  const parsed = new Promise<CsvError | undefined>((resolve) => parser.on("error", resolve).on("end", resolve));
  const hash = createHash("sha256");
  for (let start = 0; start < bytes.length && !parser.destroyed; start += PIECE_BYTES) {
    const piece = bytes.subarray(start, start + PIECE_BYTES);
    hash.update(piece);
    parser.write(piece);
    await nextTurn();
  }
  parser.end();
  if (await parsed) rows.refuseOpenQuote();
  if (rows.problems.some(isError)) throw new ProblemsError("invalid_config", rows.problems);
  return { tenants: rows.tenants, digest: hash.digest("hex"), warnings: rows.problems };
}

async function readBytes(file: string): Promise<Buffer> {
  try {
    if ((await stat(file)).size <= MAX_TENANT_FILE_BYTES) return await readFile(file);
  } catch (error) {
    const message = `The tenant file ${file} cannot be read (${systemCause(error)}).`;
    throw new KeywardError("invalid_config", message, "Check `tenants.file`.");
  }
  throw new KeywardError("invalid_config", `The tenant file ${file} is larger than 64 MiB.`, "Remove unused columns.");
}

/** The first line that names both columns, under whichever delimiter gives that. Lines above it are titles. */
async function findHeader(bytes: Buffer, file: string): Promise<Header> {
  const { parse } = await import("csv-parse/sync");
  for (const delimiter of DELIMITERS) {
    const options = { ...CSV_OPTIONS, delimiter, skip_records_with_error: true };
    let line = 1;
    for (const cells of parse(bytes, { ...options, to: MAX_TITLE_LINES })) {
      const names = cells.map((cell) =>
        cell
          .trim()
          .toLowerCase()
          .replace(/[\s-]+/g, "_"),
      );
      if (names.includes("tenant") && names.includes("region")) return { delimiter, line, names };
      line += linesIn(cells);
    }
  }
  const message = "No line names the columns `tenant` and `region`.";
  const hint = "Begin with the line `tenant,region`, and save the file as CSV.";
  throw new ProblemsError("invalid_config", [{ severity: "error", file, line: 1, column: 1, message, hint }]);
}

function linesIn(cells: readonly string[]): number {
  return cells.reduce((sum, cell) => sum + (cell.match(/\r\n?|\n/g)?.length ?? 0), 1);
}

/** Checks each row as it is parsed. In a problem, `column` is the number of the cell. */
class TenantRows {
  readonly tenants = new Map<string, Tenant & { readonly line: number }>();
  readonly problems: Problem[] = [];
  readonly #checker: PlaceChecker;
  /** Each distinct cell of regions is checked once. Undefined is a broken one. */
  readonly #homes = new Map<string, readonly string[] | undefined>();
  readonly #allowed = new Map<string, readonly string[] | undefined>();
  #line = 1;

  constructor(
    private readonly file: string,
    private readonly header: Header,
    geography: Geography,
  ) {
    this.#checker = new PlaceChecker(geography);
  }

  add(cells: readonly string[]): void {
    if (this.#line === this.header.line) this.#checkHeader();
    else if (this.#line > this.header.line) this.#addRow(cells);
    this.#line += linesIn(cells);
  }

  refuseOpenQuote(): void {
    const hint = "Close it, or save the file again as CSV.";
    this.#report("tenant", { message: "A quote is opened and not closed.", hint });
  }

  #checkHeader(): void {
    const { names } = this.header;
    for (const name of ["tenant", "region", "allowed_regions"]) {
      if (names.indexOf(name) === names.lastIndexOf(name)) continue;
      this.#report(name, { message: `Two columns are named \`${name}\`.`, hint: "Rename or remove one." });
    }
  }

  #addRow(cells: readonly string[]): void {
    const { names } = this.header;
    const cell = (column: string): string => cells[names.indexOf(column)]?.trim() ?? "";
    const [name, home, others] = [cell("tenant"), cell("region"), cell("allowed_regions")];
    if (name + home + others === "") return;
    // Two exports that were joined repeat the header.
    if (name.toLowerCase() === "tenant" && home.toLowerCase() === "region") return;
    const problem = nameProblem(name) ?? rowProblem(name, home, cells.slice(names.length));
    if (problem) {
      this.#report("tenant", problem);
      return;
    }
    const [region] = this.#places("region", home) ?? [];
    const allowed_regions = this.#places("allowed_regions", others);
    if (region === undefined || !allowed_regions) return;

    const earlier = this.tenants.get(name.toLowerCase());
    if (!earlier) this.tenants.set(name.toLowerCase(), { name, region, allowed_regions, line: this.#line });
    else if (earlier.region !== region || earlier.allowed_regions.join() !== allowed_regions.join()) {
      const message = `The tenant \`${name}\` has other regions on line ${earlier.line}.`;
      this.#report("tenant", { message, hint: "Keep one of the two rows." });
    }
  }

  #places(column: "region" | "allowed_regions", text: string): readonly string[] | undefined {
    const isHome = column === "region";
    const known = isHome ? this.#homes : this.#allowed;
    if (known.has(text)) return known.get(text);
    const words = isHome ? [text] : text.split(/[\s,;|]+/).filter(Boolean);
    const places = words.map((word) => (isHome ? regionName : placeName).safeParse(word).data);
    const findings = places.flatMap((place, index): Omit<Finding, "path">[] => {
      if (place !== undefined) return isHome ? this.#checker.region(place, []) : this.#checker.place(place, []);
      const hint = isHome ? "Write one region, such as eu-west-1." : "Write regions or places such as in:eu.";
      return [{ message: `\`${String(words[index]).slice(0, 100)}\` is not a ${isHome ? "region" : "place"}.`, hint }];
    });
    for (const finding of findings) this.#report(column, finding);
    known.set(text, findings.some(isError) ? undefined : [...new Set(places as string[])].sort());
    return known.get(text);
  }

  #report(column: string, { severity = "error", message, hint }: Omit<Finding, "path">): void {
    // Warnings leave room for an error.
    if (this.problems.length >= (severity === "error" ? 2 : 1) * MAX_PROBLEMS) return;
    const place = { file: this.file, line: this.#line, column: this.header.names.indexOf(column) + 1 };
    this.problems.push({ severity, ...place, message, hint });
  }
}

function nameProblem(name: string): Omit<Finding, "path"> | undefined {
  if (name === "")
    return { message: "The row has a region and no tenant.", hint: "Name the tenant, or remove the row." };
  if (name.length > MAX_TENANT_LENGTH || UNUSABLE_CHARACTER.test(name)) {
    const hint = `Write at most ${MAX_TENANT_LENGTH} characters, with no \`/\`, \`*\` or invisible one, and save the file as UTF-8.`;
    return { message: "The tenant's name cannot stand in a reference.", hint };
  }
  if (!ROUNDED_NUMBER.test(name)) return undefined;
  return { message: `\`${name}\` is a number that a spreadsheet has rounded.`, hint: "Format the column as text." };
}

function rowProblem(name: string, home: string, surplus: readonly string[]): Omit<Finding, "path"> | undefined {
  if (home === "") return { message: `The tenant \`${name}\` has no region.`, hint: "Give it one, or remove the row." };
  if (surplus.every((cell) => cell === "")) return undefined;
  return { message: "The row has more cells than the header.", hint: "Separate regions by spaces, or quote the cell." };
}
