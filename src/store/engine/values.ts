import type { Statement } from "../database.js";
import type { ExecutionRows } from "./rows.js";

const REFS_PER_QUERY = 500;

/** A task that runs again after a crash replaces what its lost attempt stored. */
export function saveValue(rows: ExecutionRows, ref: string, text: string): Statement {
  return rows.statement(
    `INSERT INTO execution_values (execution_id, ref, body) VALUES (?, ?, ?)
      ON CONFLICT (execution_id, ref) DO UPDATE SET body = excluded.body`,
    ref,
    rows.sealText(text, `value ${ref}`),
  );
}

/** The text of those that exist. */
export async function readValues(rows: ExecutionRows, refs: readonly string[]): Promise<Map<string, string>> {
  const texts = new Map<string, string>();
  for (let start = 0; start < refs.length; start += REFS_PER_QUERY) {
    const batch = refs.slice(start, start + REFS_PER_QUERY);
    const found = await rows.query<{ ref: string; body: Buffer }>(
      `SELECT ref, body FROM execution_values WHERE execution_id = ? AND ref IN (${batch.map(() => "?").join()})`,
      ...batch,
    );
    for (const { ref, body } of found) texts.set(ref, rows.openText(body, `value ${ref}`));
  }
  return texts;
}

export async function* allValues(rows: ExecutionRows): AsyncGenerator<[ref: string, text: string]> {
  const sql = "SELECT ref, body FROM execution_values WHERE execution_id = ? AND ref > ? ORDER BY ref LIMIT ?";
  for (let after: string | undefined = ""; after !== undefined;) {
    const found: { ref: string; body: Buffer }[] = await rows.query(sql, after, REFS_PER_QUERY);
    for (const { ref, body } of found) yield [ref, rows.openText(body, `value ${ref}`)];
    after = found.at(-1)?.ref;
  }
}

export function saveSecret(rows: ExecutionRows, id: string, secret: unknown): Statement {
  const sql = "INSERT INTO execution_secrets (execution_id, id, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
  return rows.statement(sql, id, rows.seal(secret, `secret ${id}`));
}

/** Each with its id, but for those whose ids are in `except`. */
export async function readSecrets(rows: ExecutionRows, except: ReadonlySet<string>): Promise<[string, unknown][]> {
  const sql = "SELECT id, body FROM execution_secrets WHERE execution_id = ?";
  const found = await rows.query<{ id: string; body: Buffer }>(sql);
  return found.filter(({ id }) => !except.has(id)).map(({ id, body }) => [id, rows.open(body, `secret ${id}`)]);
}
