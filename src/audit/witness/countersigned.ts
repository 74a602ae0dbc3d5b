import type { Database } from "../../store/database.js";
import { changeOne } from "../../store/statements.js";
import { parseUntrusted } from "../chain.js";
import { type Countersignature, countersignatureSchema } from "./statements.js";

interface Search {
  readonly region: string;
  /** The oldest from this record on, and not the newest. */
  readonly from?: number;
  readonly through?: number;
  /** Only of a record that the store still has. */
  readonly matching?: boolean;
}

export async function findCountersigned(
  database: Database,
  writer: string,
  { region, from, through = Number.MAX_SAFE_INTEGER, matching }: Search,
): Promise<Countersignature | undefined> {
  const matches = "AND hash = (SELECT r.hash FROM audit_records r WHERE r.writer = c.writer AND r.seq = c.seq)";
  const [row] = await database.query<{ body: string }>(
    `SELECT body FROM audit_countersignatures c WHERE writer = ? AND region = ? AND seq BETWEEN ? AND ?
     ${matching ? matches : ""} ORDER BY seq ${from === undefined ? "DESC" : "ASC"} LIMIT 1`,
    [writer, region, from ?? 0, through],
  );
  return row && countersignatureSchema.safeParse(parseUntrusted(row.body)).data;
}

/** Of each witness that has ever countersigned for the writer, the countersignature that the search finds. */
export async function countersignedByEach(
  database: Database,
  writer: string,
  search: Omit<Search, "region">,
): Promise<Countersignature[]> {
  const found: Countersignature[] = [];
  const sql = "SELECT region FROM audit_countersignatures WHERE writer = ? AND region > ? ORDER BY region LIMIT 1";
  for (let region = ""; ;) {
    const [next] = await database.query<{ region: string }>(sql, [writer, region]);
    if (!next) return found;
    region = next.region;
    const one = await findCountersigned(database, writer, { ...search, region });
    if (one) found.push(one);
  }
}

export async function saveCountersignature(
  database: Database,
  region: string,
  one: Countersignature | undefined,
): Promise<void> {
  if (!one) return;
  const { writer, seq, hash } = one.checkpoint;
  if ((await findCountersigned(database, writer, { region }))?.signature === one.signature) return;
  const sql = `INSERT INTO audit_countersignatures (writer, region, seq, hash, body) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (writer, region, seq) DO UPDATE SET hash = excluded.hash, body = excluded.body`;
  await changeOne(database, sql, [writer, region, seq, hash, JSON.stringify(one)]);
}
