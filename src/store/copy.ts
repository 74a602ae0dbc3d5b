import { KeywardError } from "../core/errors.js";
import type { Database, SqlValue } from "./database.js";
import { migrate } from "./migrations/index.js";
import { bulkInsert } from "./statements.js";

const BYTES_PER_COMMIT = 4 * 2 ** 20;
const ROWS_PER_COMMIT = 2_000;
const UNFINISHED = "unfinished_copy";

type Row = Record<string, SqlValue>;

/**
 * Copies every table of a SQLite store into an empty one, byte for byte, so that ciphertext still opens
 * and chains still verify. Gives the rows copied from each table. A copy that failed can be run again.
 */
export async function copyStore(from: Database, to: Database): Promise<Record<string, number>> {
  if (from.dialect !== "sqlite") {
    throw new KeywardError(
      "invalid_request",
      "Only a SQLite store can be copied.",
      "Move a PostgreSQL store with pg_dump.",
    );
  }
  await Promise.all([migrate(from), migrate(to)]);
  const tables = (await from.tables()).filter((table) => table !== "schema_versions");
  await claim(to, tables);
  const versionBefore = await dataVersion(from);
  const counts: Record<string, number> = {};
  for (const table of tables) counts[table] = await copyTable(from, to, table);
  if ((await dataVersion(from)) !== versionBefore) {
    const hint = "Stop every keyward that uses it, then copy again.";
    throw new KeywardError("conflict", "Another process wrote to the store while it was being copied.", hint);
  }
  await to.commit([{ sql: `DROP TABLE ${UNFINISHED}` }]);
  return counts;
}

export async function refuseUnfinishedCopy(database: Database): Promise<void> {
  if (!(await database.tables()).includes(UNFINISHED)) return;
  throw new KeywardError(
    "store_unavailable",
    "This store holds only part of a copy.",
    "Run `keyward store copy` again.",
  );
}

/** Marks the target as unfinished, and deletes what an earlier attempt copied. */
async function claim(to: Database, tables: readonly string[]): Promise<void> {
  if ((await to.tables()).includes(UNFINISHED)) {
    const clear =
      to.dialect === "postgres"
        ? [`TRUNCATE ${tables.join(", ")}`]
        : tables.toReversed().map((table) => `DELETE FROM ${table}`);
    await to.commit(clear.map((sql) => ({ sql })));
    return;
  }
  for (const table of tables) {
    if ((await to.query(`SELECT 1 FROM ${table} LIMIT 1`)).length === 0) continue;
    const hint = "Copy into a new database, before any keyward has started on it.";
    throw new KeywardError("conflict", `The target is not empty: it has rows in ${table}.`, hint);
  }
  await to.commit([{ sql: `CREATE TABLE ${UNFINISHED} (nothing_yet BIGINT)` }]);
}

async function copyTable(from: Database, to: Database, table: string): Promise<number> {
  const names = async (condition: string): Promise<string[]> =>
    (await from.query<{ name: string }>(`SELECT name FROM pragma_table_info(?) ${condition}`, [table])).map(
      ({ name }) => `"${name}"`,
    );
  const columns = await names("ORDER BY cid");
  const primaryKey = await names("WHERE pk > 0 ORDER BY pk");
  const key = primaryKey.length > 0 ? primaryKey : ["rowid"];
  const keyColumns = key.map((column, index) => `${column} AS key_${index}`).join(", ");
  const size = columns.map((column) => `coalesce(octet_length(${column}), 0)`).join(" + ");
  const insert = bulkInsert(table, columns);
  let after: SqlValue[] = [];
  for (let copied = 0; ;) {
    const beyond = after.length > 0 ? `WHERE (${key.join(", ")}) > (${after.map(() => "?").join(", ")})` : "";
    const page = `FROM ${table} ${beyond} ORDER BY ${key.join(", ")} LIMIT ?`;
    // Sizes first, since one table's rows are a few bytes and another's are whole results.
    const ahead = await from.query<Row & { size: number }>(`SELECT ${size} AS size, ${keyColumns} ${page}`, [
      ...after,
      ROWS_PER_COMMIT,
    ]);
    const count = fitting(ahead);
    if (count === 0) return copied;
    const rows = await from.query<Row>(`SELECT ${columns.join(", ")} ${page}`, [...after, count]);
    await to.commit(insert(rows.flatMap((row) => Object.values(row))));
    after = Object.values(ahead[count - 1] ?? {}).slice(1);
    copied += count;
  }
}

/** How many of these rows make one commit. */
function fitting(rows: readonly { size: number }[]): number {
  let bytes = 0;
  const last = rows.findIndex(({ size }) => (bytes += size) >= BYTES_PER_COMMIT);
  return last === -1 ? rows.length : last + 1;
}

/** Changes whenever another connection commits. */
async function dataVersion(database: Database): Promise<unknown> {
  return (await database.query<Row>("PRAGMA data_version"))[0]?.data_version;
}
