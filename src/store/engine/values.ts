import { KeywardError } from "../../core/errors.js";
import { newId } from "../../core/ids.js";
import type { Statement } from "../database.js";
import type { ExecutionRows } from "./rows.js";

const REFS_PER_QUERY = 500;
/** A longer text is stored in parts, and its own row holds a `PartList`. */
const LONGEST_WHOLE = 256 * 2 ** 10;
const PART_BYTES = 512 * 2 ** 10;
const PART_LIST = '{"partsId":';

interface PartList {
  readonly partsId: string;
  readonly count: number;
  /** What the value counts as against the limit on a result. */
  readonly size: number;
}

/** A task that runs again after a crash replaces what its lost attempt stored. */
export function saveValue(rows: ExecutionRows, ref: string, text: string): Statement {
  return rows.statement(
    `INSERT INTO execution_values (execution_id, ref, body) VALUES (?, ?, ?)
      ON CONFLICT (execution_id, ref) DO UPDATE SET body = excluded.body`,
    ref,
    rows.sealText(text, `value ${ref}`),
  );
}

/** Like `saveValue`, but a large value does not hold SQLite's one write lock, and so every resolve, for long. */
export function saveValueInParts(rows: ExecutionRows, ref: string, text: string, size: number): Statement[] {
  if (text.length <= LONGEST_WHOLE) return [saveValue(rows, ref, text)];
  const bytes = Buffer.from(text);
  const list: PartList = { partsId: newId(), count: Math.ceil(bytes.length / PART_BYTES), size };
  const sql = "INSERT INTO execution_values (execution_id, ref, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
  const parts = partRefs(list).map((part, index): Statement => {
    const body = rows.sealBytes(bytes.subarray(index * PART_BYTES, (index + 1) * PART_BYTES), `value ${part}`);
    return { ...rows.statement(sql, part, body), ahead: true };
  });
  return [...parts, saveValue(rows, ref, JSON.stringify(list))];
}

/** The text of those that exist. `checkLarge` is given the total size of those in parts, before they are read. */
export async function readValues(
  rows: ExecutionRows,
  refs: readonly string[],
  checkLarge?: (size: number) => void,
): Promise<Map<string, string>> {
  const texts = new Map<string, string>();
  for (let start = 0; start < refs.length; start += REFS_PER_QUERY) {
    const batch = refs.slice(start, start + REFS_PER_QUERY);
    const found = await rows.query<{ ref: string; body: Buffer }>(
      `SELECT ref, body FROM execution_values WHERE execution_id = ? AND ref IN (${batch.map(() => "?").join()})`,
      ...batch,
    );
    for (const { ref, body } of found) texts.set(ref, rows.openText(body, `value ${ref}`));
  }
  const large = [...texts].filter(([, text]) => text.startsWith(PART_LIST));
  checkLarge?.(large.reduce((sum, [, text]) => sum + (JSON.parse(text) as PartList).size, 0));
  for (const [ref, text] of large) texts.set(ref, await wholeText(rows, text));
  return texts;
}

async function wholeText(rows: ExecutionRows, text: string): Promise<string> {
  if (!text.startsWith(PART_LIST)) return text;
  const parts: Buffer[] = [];
  for (const ref of partRefs(JSON.parse(text) as PartList)) {
    const sql = "SELECT body FROM execution_values WHERE execution_id = ? AND ref = ?";
    const [row] = await rows.query<{ body: Buffer }>(sql, ref);
    if (!row) throw new KeywardError("not_found", `A part of a result of execution ${rows.id} is no longer stored.`);
    parts.push(rows.openBytes(row.body, `value ${ref}`));
  }
  return Buffer.concat(parts).toString();
}

function partRefs({ partsId, count }: PartList): string[] {
  return Array.from({ length: count }, (_, index) => `part ${partsId} ${index}`);
}

export async function* allValues(rows: ExecutionRows): AsyncGenerator<[ref: string, text: string]> {
  const sql =
    "SELECT ref, body FROM execution_values WHERE execution_id = ? AND ref > ? AND ref NOT LIKE 'part %' ORDER BY ref LIMIT ?";
  for (let after: string | undefined = ""; after !== undefined;) {
    const found: { ref: string; body: Buffer }[] = await rows.query(sql, after, REFS_PER_QUERY);
    for (const { ref, body } of found) yield [ref, await wholeText(rows, rows.openText(body, `value ${ref}`))];
    after = found.at(-1)?.ref;
  }
}

export function saveSecret(rows: ExecutionRows, id: string, secret: unknown): Statement {
  const sql = "INSERT INTO execution_secrets (execution_id, id, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
  return rows.statement(sql, id, rows.seal(secret, `secret ${id}`));
}

/** The newest secrets' rows, and how many the execution had at that same instant. */
export async function newestSecrets(
  rows: ExecutionRows,
  limit: number,
): Promise<{ newest: { id: string; open: () => unknown }[]; total: number }> {
  const sql = `SELECT id, body, (SELECT count(*) FROM execution_secrets WHERE execution_id = ?) AS total
    FROM execution_secrets WHERE execution_id = ? ORDER BY id DESC LIMIT ?`;
  const found = await rows.query<{ id: string; body: Buffer; total: number }>(sql, rows.id, limit);
  const newest = found.map(({ id, body }) => ({ id, open: () => rows.open(body, `secret ${id}`) }));
  return { newest, total: found[0]?.total ?? 0 };
}
