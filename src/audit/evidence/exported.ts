import type { Database } from "../../store/database.js";
import type { ChainRange } from "../scan.js";
import type { ChainSummary } from "./faults.js";

type Exported = Pick<ChainSummary, "writer" | "first_seq" | "last_seq">;

/** Remembers which records a complete export held, so that `prune` can tell what would be gone for good. */
export async function noteExported(database: Database, chains: readonly Exported[]): Promise<void> {
  const sql = "INSERT INTO audit_exported (writer, first_seq, last_seq) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
  await database.commit(
    chains.map(({ writer, first_seq, last_seq }) => ({ sql, params: [writer, first_seq, last_seq] })),
  );
}

export async function countUnexported(database: Database, { writer, first, last }: ChainRange): Promise<number> {
  const sql = "SELECT * FROM audit_exported WHERE writer = ? AND last_seq >= ? AND first_seq <= ? ORDER BY first_seq";
  let [count, next] = [0, first];
  for (const { first_seq, last_seq } of await database.query<Exported>(sql, [writer, first, last])) {
    count += Math.max(first_seq - next, 0);
    next = Math.max(next, last_seq + 1);
  }
  return count + Math.max(last + 1 - next, 0);
}
