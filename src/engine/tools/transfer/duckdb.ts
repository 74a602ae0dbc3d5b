import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { type DuckdbWork, queryDuckdb } from "../duckdb/run.js";
import { literal } from "../duckdb/secrets.js";
import { configError } from "../errors.js";
import { asText } from "../fields.js";
import { identifier, tableParts } from "../sql/names.js";
import type { StatementResult } from "../sql/statements.js";
import { type ColumnFormat, convertRows } from "./cells.js";
import { FROM_DUCKDB, TO_DUCKDB, carrierOf, changeNested } from "./duckdb-nested.js";
import {
  CHUNKS_IN_MEMORY,
  type CellType,
  type Column,
  type Row,
  type TransferEnd,
  type RowSource,
  type RowTarget,
  batchesOfSize,
  sizeOf,
} from "./rows.js";
import { POSITION, latestRows, matchColumns, onConflict, quoted, rowStatement, soleStatement } from "./statements.js";

/** Each request opens the database anew, so it should carry much more than a chunk. */
const BATCH_CHARACTERS = 2 * 2 ** 20;
const SANDBOX = new URL("duckdb://sandbox");

const CELL_TYPES: readonly (readonly [RegExp, CellType])[] = [
  [/\]$|^(JSON|STRUCT|MAP|UNION|VARIANT)/, "json"],
  [/^BLOB/, "bytes"],
  [/^BOOLEAN/, "boolean"],
  [/^TIMESTAMP/, "timestamp"],
  [/^(\w*INT(EGER)?$|DECIMAL|DOUBLE|FLOAT)/, "number"],
];

type Described = Column & { readonly isKey: boolean; readonly declared: string };
type Statements = readonly (string | DuckdbWork["statements"][number])[];

/** The query runs once, into a scratch database that is then read page by page. */
export const source: RowSource = (side, use) =>
  withScratch(side, async (scratch) => {
    const query = soleStatement("source.query", side.fields.query, "postgres");
    const [, , described] = await run(side, [
      `ATTACH ${literal(scratch)} AS keyward_scratch`,
      `CREATE TABLE keyward_scratch.staged AS ${query}`,
      "DESCRIBE keyward_scratch.staged",
    ]);
    const columns = columnsOf(described);
    const cells = columns.map(textOf).join(", ");

    const page = async (start: number, count: number): Promise<Row[]> => {
      const [result] = await run(side, [`SELECT ${cells} FROM staged LIMIT ${count} OFFSET ${start}`], scratch);
      return (result?.rows ?? []) as Row[];
    };

    async function* batches(): AsyncGenerator<Row[]> {
      for (let start = 0, count = side.chunkSize; ;) {
        const rows = await (start === 0 ? firstPage(side, () => page(0, side.chunkSize)) : page(start, count));
        const next = Math.ceil((rows.length * BATCH_CHARACTERS) / sizeOf(rows));
        changeNested(rows, declaredTypes(columns), FROM_DUCKDB);
        yield rows;
        if (rows.length < count) return;
        [start, count] = [start + count, next];
      }
    }
    await use({ columns, batches: batches() });
  });

/** Running calls need the same process, so the reply cannot wait for them. Without room it is dropped, and read again. */
async function firstPage({ workspace, key, signal }: TransferEnd, read: () => Promise<Row[]>): Promise<Row[]> {
  const holding = workspace.holding(key);
  const rowsOrSize = await read().then((rows) => {
    const bytes = CHUNKS_IN_MEMORY * sizeOf(rows);
    return holding.tryTake(bytes) ? rows : bytes;
  });
  if (typeof rowsOrSize !== "number") return rowsOrSize;
  await holding.take(rowsOrSize, signal);
  return read();
}

export const target: RowTarget = {
  /** Rows gather in a scratch database, and enter the table in one transaction. */
  fill: (side, table, rows) =>
    withScratch(side, async (scratch) => {
      const name = tableParts(table.name, "postgres").join(".");
      const [described] = await run(side, [`DESCRIBE ${name}`]);
      const { columns, keys } = matchColumns(columnsOf(described), rows.columns, table);
      const formats = columns.map(({ type }): ColumnFormat => ({
        takes: type === "json" || type === "bytes" ? type : "plain",
      }));

      await run(side, ["CREATE TABLE staged (cells VARCHAR[])"], scratch);
      const sql = `INSERT INTO staged SELECT unnest(from_json($1, '[["VARCHAR"]]'))`;
      for await (const batch of batchesOfSize(convertRows(rows, formats), BATCH_CHARACTERS)) {
        changeNested(batch, declaredTypes(columns), TO_DUCKDB);
        await run(side, [{ sql, params: [JSON.stringify(batch)] }], scratch);
      }
      const values = columns.map(
        (column, at) => `${valueOf(`cells[${at + 1}]`, column)} AS ${identifier(column.name)}`,
      );
      const staged = `(SELECT rowid AS ${POSITION}, ${values.join(", ")} FROM keyward_scratch.staged)`;
      const names = quoted(columns);
      if (table.mode === "append") await side.beforeCommit(await countRows(side, table.name));
      await run(side, [
        `ATTACH ${literal(scratch)} AS keyward_scratch (READ_ONLY)`,
        "BEGIN",
        ...(table.mode === "replace" ? [`DELETE FROM ${name}`] : []),
        `INSERT INTO ${name} (${names.join(", ")}) ${latestRows(staged, names, keys)} ${onConflict(names, keys)}`,
        "COMMIT",
      ]);
    }),

  async runEach(side, query, rows) {
    await checkSandboxDestination(side);
    const sql = rowStatement(query, "postgres");
    for await (const batch of convertRows(rows, [])) {
      await side.beforeCommit();
      await run(side, ["BEGIN", ...batch.map((params) => ({ sql, params })), "COMMIT"]);
    }
  },

  /** Rows that the table has gained may be another step's. */
  async wasCommitted(side, countBefore, table) {
    await checkSandboxDestination(side);
    return (await countRows(side, table)) === countBefore ? false : undefined;
  },
};

async function countRows(side: TransferEnd, table: string): Promise<string> {
  const [counted] = await run(side, [`SELECT count(*)::VARCHAR FROM ${tableParts(table, "postgres").join(".")}`]);
  return asText(counted?.rows[0]?.[0] ?? null);
}

/** DuckDB's SQL is the playbook's own code, so it gets no credential, and no secret that is bound to destinations. */
async function checkSandboxDestination(side: TransferEnd): Promise<void> {
  if (side.credentials.size > 0) {
    throw configError(
      "DuckDB takes no credential in a transfer.",
      "Fetch remote data into a table with a `duckdb` step.",
    );
  }
  await side.admit(SANDBOX);
}

async function withScratch(side: TransferEnd, work: (path: string) => Promise<void>): Promise<void> {
  await checkSandboxDestination(side);
  const path = join((await side.workspace.sandbox()).workDirectory, `transfer-${randomUUID()}.duckdb`);
  try {
    await work(path);
  } finally {
    await Promise.allSettled([rm(path), rm(`${path}.wal`)]);
  }
}

function run(side: TransferEnd, statements: Statements, database?: string): Promise<StatementResult[]> {
  return queryDuckdb(side, {
    database: database ?? asText(side.fields.database ?? side.fields.db_path ?? ""),
    offline: true,
    statements: statements.map((statement) => (typeof statement === "string" ? { sql: statement } : statement)),
  });
}

function columnsOf(described: StatementResult | undefined): Described[] {
  return (described?.rows ?? []).map(([name = "", type = "", , key]) => ({
    name: asText(name),
    type: CELL_TYPES.find(([pattern]) => pattern.test(asText(type)))?.[1] ?? "text",
    isKey: key === "PRI",
    declared: asText(type),
  }));
}

function declaredTypes(columns: readonly Described[]): string[] {
  return columns.map(({ declared }) => declared);
}

/** The cast that a nested column's values cross JSON under, if they need one. */
function carrierCast(declared: string): string {
  return carrierOf(declared) === declared ? "" : `::${carrierOf(declared)}`;
}

function textOf({ name, type, declared }: Described): string {
  const column = identifier(name);
  if (type === "bytes") return `'\\x' || hex(${column})`;
  // `to_json` would round the numbers of what is JSON already.
  return `'' || ${type === "json" && declared !== "JSON" ? `to_json(${column}${carrierCast(declared)})` : `${column}::VARCHAR`}`;
}

/** INSERT casts text and JSON to the column's own type. */
function valueOf(cell: string, { type, declared }: Described): string {
  if (type === "bytes") return `unhex(${cell}[3:])`;
  return type === "json" ? `${cell}::JSON${carrierCast(declared)}` : cell;
}
