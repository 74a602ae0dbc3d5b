import { KeywardError } from "../../core/errors.js";
import type { Statement } from "../database.js";
import type { ExecutionRows } from "./rows.js";

export interface StoredFile {
  readonly id: string;
  readonly chunks: number;
}

export function saveFileList(rows: ExecutionRows, region: string, list: unknown): Statement {
  return rows.statement(
    `INSERT INTO execution_file_lists (execution_id, region, body) VALUES (?, ?, ?)
      ON CONFLICT (execution_id, region) DO UPDATE SET body = excluded.body`,
    region,
    rows.seal(list, `file list ${region}`),
  );
}

/** By region. */
export async function readFileLists(rows: ExecutionRows): Promise<Map<string, unknown>> {
  const sql = "SELECT region, body FROM execution_file_lists WHERE execution_id = ? ORDER BY region";
  const found = await rows.query<{ region: string; body: Buffer }>(sql);
  return new Map(found.map(({ region, body }) => [region, rows.open(body, `file list ${region}`)]));
}

/** The same statement can be committed again. */
export function saveChunk(rows: ExecutionRows, fileId: string, seq: number, bytes: Buffer): Statement {
  return rows.statement(
    "INSERT INTO execution_file_chunks (execution_id, file_id, seq, body) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
    fileId,
    seq,
    rows.sealBytes(bytes, `chunk ${seq} of file ${fileId}`),
  );
}

export function removeChunk(rows: ExecutionRows, fileId: string, seq: number): Statement {
  return rows.statement(
    "DELETE FROM execution_file_chunks WHERE execution_id = ? AND file_id = ? AND seq = ?",
    fileId,
    seq,
  );
}

export async function* readChunks(rows: ExecutionRows, { id, chunks }: StoredFile): AsyncGenerator<Buffer> {
  const sql = "SELECT body FROM execution_file_chunks WHERE execution_id = ? AND file_id = ? AND seq = ?";
  for (let seq = 0; seq < chunks; seq++) {
    const [row] = await rows.query<{ body: Buffer }>(sql, id, seq);
    if (!row) throw new KeywardError("not_found", `A file of execution ${rows.id} is gone.`, "It has been pruned.");
    yield rows.openBytes(row.body, `chunk ${seq} of file ${id}`);
  }
}
