import { randomUUID } from "node:crypto";
import type { Reservation } from "../reply-budget.js";
import {
  CLEANUP_TIMEOUT_MS,
  type SnowflakeColumn,
  type SnowflakeSession,
  withSnowflake,
} from "../snowflake/session.js";
import { SEMI_STRUCTURED, cellText } from "../snowflake/values.js";
import { identifier, tableParts } from "../sql/names.js";
import { type ColumnFormat, convertRows } from "./cells.js";
import {
  type CellType,
  type Row,
  type TransferEnd,
  type RowSource,
  type Table,
  type RowTarget,
  batchesOfSize,
} from "./rows.js";
import { POSITION, latestRows, matchColumns, quoted, rowStatement, soleStatement } from "./statements.js";

/** Snowflake advises keeping a statement with its bound values under 1 MB. */
const BATCH_CHARACTERS = 700_000;
const TIMES = ["date", "time", "timestamp_ntz", "timestamp_ltz", "timestamp_tz"];

export const source: RowSource = (side, use) => {
  const { workspace, key } = side;
  // The statement's reply has the first partition.
  let hasFirstChunk = false;
  const reserve = (): Reservation => (hasFirstChunk ? workspace.reserve() : workspace.reserveFirstChunk(key));
  return connected({ ...side, workspace: { ...workspace, reserve } }, async (session) => {
    const result = await session.execute({ sql: soleStatement("source.query", side.fields.query, "snowflake") });
    hasFirstChunk = true;
    const { rowType } = result.resultSetMetaData;
    const convert = (row: Row): Row =>
      rowType.map(({ type }, at) => {
        const cell = row[at] ?? null;
        return cell === null ? null : type === "binary" ? `\\x${cell}` : cellText(type, cell);
      });
    async function* batches(): AsyncGenerator<Row[]> {
      for await (const rows of session.partitions(result)) yield rows.map(convert);
    }
    await use({ columns: rowType.map(({ name, type }) => ({ name, type: cellTypeOf(type) })), batches: batches() });
  });
};

export const target: RowTarget = {
  /** No transaction spans requests. So rows gather in a table beside the target, and enter it by one statement. */
  fill: (side, table, rows) =>
    connected(side, async (session) => {
      const parts = tableParts(table.name, "snowflake");
      const name = parts.join(".");
      const stage = parts.with(-1, identifier(`KEYWARD_TRANSFER_${randomUUID()}`)).join(".");
      const { columns, keys } = matchColumns(await describe(session, name, table), rows.columns, table);
      try {
        await session.execute({ sql: `CREATE TRANSIENT TABLE ${stage} (${POSITION} NUMBER, cells VARIANT)` });
        const sql = `INSERT INTO ${stage} SELECT ? + index, value FROM TABLE(FLATTEN(INPUT => PARSE_JSON(?)))`;
        let position = 0;
        for await (const batch of batchesOfSize(convertRows(rows, columns.map(formatOf)), BATCH_CHARACTERS)) {
          await session.execute({ sql, params: [position, JSON.stringify(batch)] });
          position += batch.length;
        }
        const values = columns.map(
          (column, at) => `${valueOf(`cells[${at}]::STRING`, column)} AS ${identifier(column.name)}`,
        );
        const names = quoted(columns);
        const staged = latestRows(`(SELECT ${POSITION}, ${values.join(", ")} FROM ${stage})`, names, keys);
        const insert = `INSERT ${table.mode === "replace" ? "OVERWRITE " : ""}INTO ${name} (${names.join(", ")}) ${staged}`;
        await side.beforeCommit();
        await session.execute({ sql: table.mode === "upsert" ? merge(name, staged, names, keys) : insert });
      } finally {
        await session
          .execute({ sql: `DROP TABLE IF EXISTS ${stage}` }, AbortSignal.timeout(CLEANUP_TIMEOUT_MS))
          .catch(() => undefined);
      }
    }),

  runEach: (side, query, rows) =>
    connected(side, async (session) => {
      const sql = rowStatement(query, "snowflake");
      const formats = rows.columns.map((): ColumnFormat => ({ takes: "iso" }));
      for await (const batch of convertRows(rows, formats)) {
        await side.beforeCommit();
        for (const params of batch) await session.execute({ sql, params });
      }
    }),
};

/** A transfer restarts from its first row after a crash, so its request ids must be new or Snowflake would skip statements. */
function connected(side: TransferEnd, work: (session: SnowflakeSession) => Promise<void>): Promise<void> {
  return withSnowflake({ ...side, key: randomUUID() }, work);
}

async function describe(
  session: SnowflakeSession,
  name: string,
  { mode, key }: Table,
): Promise<(SnowflakeColumn & { isKey: boolean })[]> {
  const { rowType } = (await session.execute({ sql: `SELECT * FROM ${name} LIMIT 0` })).resultSetMetaData;
  const shown =
    mode === "upsert" && !key ? await session.execute({ sql: `SHOW PRIMARY KEYS IN TABLE ${name}` }) : undefined;
  const at = shown?.resultSetMetaData.rowType.findIndex((column) => column.name === "column_name") ?? 0;
  return rowType.map((column) => ({ ...column, isKey: shown?.data.some((row) => row[at] === column.name) ?? false }));
}

function cellTypeOf(type: string): CellType {
  if (SEMI_STRUCTURED.includes(type)) return "json";
  if (["fixed", "real", "decfloat"].includes(type)) return "number";
  if (type === "binary") return "bytes";
  return type === "boolean" ? type : type.startsWith("timestamp") ? "timestamp" : "text";
}

function formatOf({ type }: SnowflakeColumn): ColumnFormat {
  const cellType = cellTypeOf(type);
  return { takes: cellType === "json" || cellType === "bytes" ? cellType : "iso" };
}

/** Keys are compared as values and not as text, so each is cast before it is used. */
function valueOf(cell: string, { type, precision, scale }: SnowflakeColumn): string {
  if (SEMI_STRUCTURED.includes(type)) return `PARSE_JSON(${cell})`;
  if (type === "binary") return `TO_BINARY(SUBSTR(${cell}, 3), 'HEX')`;
  if (type === "fixed") return `${cell}::NUMBER(${precision ?? 38}, ${scale ?? 0})`;
  return [...TIMES, "real", "boolean"].includes(type) ? `${cell}::${type.toUpperCase()}` : cell;
}

function merge(table: string, staged: string, names: readonly string[], keys: readonly string[]): string {
  const pair = (name: string): string => `present.${name} = incoming.${name}`;
  const changes = names.filter((name) => !keys.includes(name)).map(pair);
  return [
    `MERGE INTO ${table} AS present USING (${staged}) AS incoming ON ${keys.map(pair).join(" AND ")}`,
    ...(changes.length > 0 ? [`WHEN MATCHED THEN UPDATE SET ${changes.join(", ")}`] : []),
    `WHEN NOT MATCHED THEN INSERT (${names.join(", ")}) VALUES (${names.map((name) => `incoming.${name}`).join(", ")})`,
  ].join(" ");
}
