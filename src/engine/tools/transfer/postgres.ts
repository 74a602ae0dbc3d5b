import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import Cursor from "pg-cursor";
import { untilAborted } from "../../../core/http-exchange.js";
import { soleCredential } from "../credentials.js";
import { configError, tooLarge } from "../errors.js";
import { asText } from "../fields.js";
import { limitReceived, withConnection } from "../postgres/connection.js";
import { placeOfError, postgresError } from "../postgres/errors.js";
import { type PostgresLogin, postgresLogin } from "../postgres/login.js";
import { itemTypeOf } from "../postgres/types.js";
import { meter } from "../reply-budget.js";
import { tableParts } from "../sql/names.js";
import { type ColumnFormat, convertRows } from "./cells.js";
import type { Cell, CellType, Column, Row, TransferEnd, RowSource, RowTarget } from "./rows.js";
import { POSITION, latestRows, matchColumns, onConflict, quoted, rowStatement, soleStatement } from "./statements.js";

const { builtins: ids } = pg.types;
const CELL_TYPES = new Map<number, CellType>([
  [ids.BOOL, "boolean"],
  [ids.BYTEA, "bytes"],
  ...[ids.JSON, ids.JSONB].map((id) => [id, "json"] as const),
  ...[ids.TIMESTAMP, ids.TIMESTAMPTZ].map((id) => [id, "timestamp"] as const),
  ...[ids.INT2, ids.INT4, ids.INT8, ids.FLOAT4, ids.FLOAT8, ids.NUMERIC].map((id) => [id, "number"] as const),
]);
const UNPARSED = { getTypeParser: () => (text: string) => text };

/** COPY cannot write to a view, or to a table with row security. */
const DESCRIBE = `
  SELECT a.attname AS name, coalesce(a.attnum = ANY(k.conkey), false) AS "isKey", t.typcategory = 'A' AS "isArray",
    coalesce(nullif(t.typelem, 0), nullif(t.typbasetype, 0), t.oid) AS "typeId",
    c.relkind IN ('r', 'p') AND NOT c.relrowsecurity AS "takesCopy"
  FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid JOIN pg_class c ON c.oid = a.attrelid
    LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
  WHERE c.oid = $1::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`;

type Described = { name: string; typeId: number } & Record<"isKey" | "isArray" | "takesCopy", boolean>;

const STATUS_POLL_MS = 250;
const STAGE = "pg_temp.keyward_transfer";
const COPY_SPECIAL = /[\\\t\n\r]/;
const COPY_ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };

export const source: RowSource = (side, use) => {
  const query = soleStatement("source.query", side.fields.query, "postgres");
  const limit = side.workspace.settings.tool_limits.response_bytes;
  return connected(side, "source", async (client, login) => {
    // A query that changed rows, such as DELETE with RETURNING, would commit before the target does.
    await client.query("SET default_transaction_read_only = on");
    const cursor = client.query(new Cursor<Row>(query, [], { rowMode: "array", types: UNPARSED }));
    const read = (): Promise<pg.QueryResult<Row>> =>
      new Promise((resolve, reject) => {
        const stopCounting = limitReceived(client, limit, () =>
          side.abort(tooLarge("A chunk of `chunk_size` rows", limit, "response_bytes")),
        );
        cursor.read(side.chunkSize, (error, rows, result) => {
          stopCounting();
          if (error) reject(postgresError(error, login, "At the source: ", placeOfError(side, error, query)));
          else resolve({ ...result, rows });
        });
      });
    const reservation = side.workspace.reserveFirstChunk(side.key);
    const stopMetering = meter(client.connection.stream, reservation, (error) => side.abort(error));
    const first = await untilAborted(read(), side.signal).finally(stopMetering);
    if (first.fields.length === 0) throw configError("`source.query` gives no columns.", "Write a SELECT.");
    async function* batches(): AsyncGenerator<Row[]> {
      for (let { rows } = first; rows.length > 0; { rows } = await read()) yield rows;
    }
    await use({ columns: first.fields.map(columnOf), batches: batches() });
  });
};

export const target: RowTarget = {
  fill: (side, table, rows) =>
    inTransaction(side, async (client) => {
      const name = tableParts(table.name, "postgres").join(".");
      const { rows: present } = await client.query<Described>(DESCRIBE, [name]);
      const { columns, keys } = matchColumns(present, rows.columns, table);
      const names = quoted(columns);
      const list = names.join(", ");
      // The table is locked only once the source has been read, which may be that very table.
      const isStaged = table.mode !== "append" || !present[0]?.takesCopy;
      if (isStaged) await client.query(`CREATE TABLE ${STAGE} AS SELECT ${list} FROM ${name} WITH NO DATA`);
      if (keys.length > 0) await client.query(`ALTER TABLE ${STAGE} ADD ${POSITION} bigserial`);

      const formats = columns.map(({ typeId, isArray }) => formatFor(CELL_TYPES.get(typeId), isArray));
      for await (const batch of convertRows(rows, formats))
        await copyIn(client, `${isStaged ? STAGE : name} (${list})`, batch);
      if (!isStaged) return;
      if (table.mode === "replace") await client.query(`TRUNCATE ${name}`);
      await client.query(
        `INSERT INTO ${name} (${list}) OVERRIDING SYSTEM VALUE ${latestRows(STAGE, names, keys)} ${onConflict(names, keys)}`,
      );
    }),

  runEach: (side, query, rows) =>
    inTransaction(side, async (client) => {
      // pg remembers a prepared statement's name even after the connection is reset.
      const statement = { name: randomUUID(), text: rowStatement(query, "postgres") };
      const formats = rows.columns.map(({ type, isArray }) => formatFor(type === "bytes" ? type : undefined, isArray));
      for await (const batch of convertRows(rows, formats)) {
        for (const values of batch) await client.query({ ...statement, values });
      }
    }),

  wasCommitted: (side, transactionId) =>
    connected(side, undefined, async (client) => {
      for (;;) {
        // It is null once the server has forgotten the transaction.
        const status = await soleValue(client, "SELECT txid_status($1)", [transactionId]);
        if (status !== "in progress") return status === null ? undefined : status === "committed";
        await sleep(STATUS_POLL_MS, undefined, { signal: side.signal });
      }
    }),
};

async function soleValue(client: pg.PoolClient, text: string, values: string[] = []): Promise<Cell> {
  const { rows } = await client.query<Row>({ text, values, rowMode: "array", types: UNPARSED });
  return rows[0]?.[0] ?? null;
}

async function connected<T>(
  side: TransferEnd,
  pool: string | undefined,
  work: (client: pg.PoolClient, login: PostgresLogin) => Promise<T>,
): Promise<T> {
  const login = await postgresLogin(side, side.fields, soleCredential(side));
  const searchPath = asText(side.fields.schema ?? "");
  return withConnection({ ...side, pool, searchPath }, login, (client) => work(client, login));
}

/** After a failure the connection is closed, which rolls back. */
function inTransaction(side: TransferEnd, work: (client: pg.PoolClient) => Promise<void>): Promise<void> {
  return connected(side, undefined, async (client, login) => {
    try {
      await client.query("BEGIN");
      await work(client);
      await side.beforeCommit((await soleValue(client, "SELECT txid_current()")) ?? undefined);
      side.signal.throwIfAborted();
      await client.query("COMMIT");
    } catch (error) {
      throw postgresError(error, login, "At the target: ");
    }
  });
}

function columnOf({ name, dataTypeID }: pg.FieldDef): Column {
  const item = itemTypeOf(dataTypeID);
  return { name, type: CELL_TYPES.get(item ?? dataTypeID) ?? "text", isArray: item !== undefined };
}

function formatFor(type: CellType | undefined, isArray: boolean | undefined): ColumnFormat {
  return { takes: type === "json" || type === "bytes" ? type : "plain", isArray };
}

/** pg speaks COPY, and its own queries refuse the server's request for data. */
function copyIn(client: pg.PoolClient, destination: string, rows: readonly Row[]): Promise<void> {
  const data = Buffer.from(rows.map((row) => `${row.map(copyText).join("\t")}\n`).join(""));
  return new Promise((resolve, reject) => {
    const query = Object.assign(new pg.Query(`COPY ${destination} FROM STDIN`), {
      handleCopyInResponse(connection: { sendCopyFromChunk(chunk: Buffer): void; endCopyFrom(): void }) {
        connection.sendCopyFromChunk(data);
        connection.endCopyFrom();
      },
    });
    client
      .query(query)
      .on("error", reject)
      .on("end", () => resolve());
  });
}

function copyText(cell: Cell): string {
  if (cell === null) return "\\N";
  return COPY_SPECIAL.test(cell) ? cell.replace(/[\\\t\n\r]/g, (special) => COPY_ESCAPES[special] ?? special) : cell;
}
