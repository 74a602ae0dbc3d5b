import { randomUUID } from "node:crypto";
import { KeywardError } from "../../core/errors.js";
import type { Database } from "../database.js";

/** Stores an encrypted payload that is too large for Temporal's history, and gives the id that goes there instead. */
export async function savePayload(database: Database, body: Buffer, executionId: string | undefined): Promise<string> {
  const id = randomUUID();
  const sql = "INSERT INTO temporal_payloads (id, body, execution_id, created_at) VALUES (?, ?, ?, ?)";
  await database.commit([{ sql, params: [id, body, executionId ?? null, new Date().toISOString()] }]);
  return id;
}

export async function readPayload(database: Database, id: string): Promise<Buffer> {
  const [row] = await database.query<{ body: Buffer }>("SELECT body FROM temporal_payloads WHERE id = ?", [id]);
  if (row) return row.body;
  const hint = "Give every process of a cluster the same store, and each cluster its own `task_queue`.";
  throw new KeywardError("not_found", `The store holds no payload ${id}.`, hint);
}
