import { KeywardError } from "../../core/errors.js";
import { newId } from "../../core/ids.js";
import type { Statement } from "../database.js";
import type { ExecutionRows } from "./rows.js";

const REFS_PER_QUERY = 500;
/** A longer text is stored in parts, and its own row holds a `PartList`. */
const LONGEST_WHOLE = 256 * 2 ** 10;
const PART_BYTES = 512 * 2 ** 10;
/** How much a copy reads at once, and how much it leaves to the commit that completes it. */
const COPY_BATCH_BYTES = 8 * 2 ** 20;
const PART_LIST_BYTES = 256;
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

/** A text may come in pieces, which spares a copy of a large one. */
export function needsParts(pieces: readonly string[]): boolean {
  return pieces.reduce((sum, { length }) => sum + length, 0) > LONGEST_WHOLE;
}

/** Like `saveValue`, but a large value does not hold SQLite's one write lock, and so every resolve, for long. */
export function saveValueInParts(rows: ExecutionRows, ref: string, text: string, size: number): Statement[] {
  if (!needsParts([text])) return [saveValue(rows, ref, text)];
  const partsId = newId();
  const parts = Array.from(bytesOf([text]), (bytes, index) => savePart(rows, partsId, index, bytes));
  return [...parts, saveValue(rows, ref, JSON.stringify({ partsId, count: parts.length, size } satisfies PartList))];
}

/** Commits the parts, each as it is made. Gives the text that stands for the value, which nothing refers to until it is saved. */
export async function storeParts(rows: ExecutionRows, pieces: readonly string[], size: number): Promise<string> {
  const partsId = newId();
  let count = 0;
  for (const bytes of bytesOf(pieces)) await rows.commit([savePart(rows, partsId, count++, bytes)]);
  return JSON.stringify({ partsId, count, size } satisfies PartList);
}

/** Each part overwrites the one before. */
function* bytesOf(pieces: readonly string[]): Generator<Buffer> {
  const buffer = Buffer.allocUnsafe(PART_BYTES);
  let filled = 0;
  for (let rest of pieces) {
    for (;;) {
      const { read, written } = new TextEncoder().encodeInto(rest.slice(0, PART_BYTES + 1), buffer.subarray(filled));
      [rest, filled] = [rest.slice(read), filled + written];
      if (rest === "") break;
      yield buffer.subarray(0, filled);
      filled = 0;
    }
  }
  yield buffer.subarray(0, filled);
}

function savePart(rows: ExecutionRows, partsId: string, index: number, bytes: Buffer): Statement {
  const sql = "INSERT INTO execution_values (execution_id, ref, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
  const ref = partRef(partsId, index);
  return { ...rows.statement(sql, ref, rows.sealBytes(bytes, `value ${ref}`)), ahead: true };
}

/**
 * The text of those that exist. `checkLarge` is given the total size of those in parts, before they are read.
 * `unsaved` has what `storeParts` gave, for values whose own rows are yet to be committed.
 */
export async function readValues(
  rows: ExecutionRows,
  refs: readonly string[],
  checkLarge?: (size: number) => void,
  unsaved: readonly [ref: string, text: string][] = [],
): Promise<Map<string, string>> {
  const texts = await readRows(rows, refs);
  for (const [ref, text] of unsaved) texts.set(ref, text);
  const large = [...texts].filter(([, text]) => text.startsWith(PART_LIST));
  checkLarge?.(large.reduce((sum, [, text]) => sum + (JSON.parse(text) as PartList).size, 0));
  for (const [ref, text] of large) texts.set(ref, await wholeText(rows, text));
  return texts;
}

/** The text of those that exist and are not stored in parts. */
export async function readSmallValues(
  rows: ExecutionRows,
  refs: readonly string[],
): Promise<[ref: string, text: string][]> {
  return [...(await readRows(rows, refs))].filter(([, text]) => !text.startsWith(PART_LIST));
}

async function readRows(rows: ExecutionRows, refs: readonly string[]): Promise<Map<string, string>> {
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

/** `text` is what a value's own row holds. */
async function wholeText(rows: ExecutionRows, text: string): Promise<string> {
  if (!text.startsWith(PART_LIST)) return text;
  const { partsId, count } = JSON.parse(text) as PartList;
  const parts: Buffer[] = [];
  for (let index = 0; index < count; index++) parts.push(await readPart(rows, partRef(partsId, index)));
  return Buffer.concat(parts).toString();
}

async function readPart(rows: ExecutionRows, ref: string): Promise<Buffer> {
  const sql = "SELECT body FROM execution_values WHERE execution_id = ? AND ref = ?";
  const [row] = await rows.query<{ body: Buffer }>(sql, ref);
  if (!row) throw new KeywardError("not_found", `A part of a result of execution ${rows.id} is no longer stored.`);
  return rows.openBytes(row.body, `value ${ref}`);
}

function partRef(partsId: string, index: number): string {
  return `part ${partsId} ${index}`;
}

/**
 * Gives the statements that complete a copy of the wanted values. The bulk is committed on the way, as parts, so that
 * it is never in memory at once. Parts have new ids, and cannot disturb a rival copy to the same execution.
 */
export async function copyValues(
  from: ExecutionRows,
  to: ExecutionRows,
  isWanted: (ref: string) => boolean,
): Promise<Statement[]> {
  const statements: Statement[] = [];
  let kept = 0;
  for await (const texts of rowTexts(from, isWanted)) {
    const parts: Statement[] = [];
    for (const [ref, text] of texts) {
      let own = text;
      if (text.startsWith(PART_LIST)) own = await copyParts(from, to, JSON.parse(text) as PartList);
      else if (needsParts([text])) own = await storeParts(to, [text], 0);
      else if (text.length > PART_LIST_BYTES && (kept += text.length) > COPY_BATCH_BYTES) {
        const list: PartList = { partsId: newId(), count: 1, size: 0 };
        parts.push({ ...savePart(to, list.partsId, 0, Buffer.from(text)), ahead: false });
        own = JSON.stringify(list);
      }
      statements.push(saveValue(to, ref, own));
    }
    if (parts.length > 0) await to.commit(parts);
  }
  return statements;
}

async function copyParts(from: ExecutionRows, to: ExecutionRows, list: PartList): Promise<string> {
  const partsId = newId();
  for (let index = 0; index < list.count; index++) {
    await to.commit([savePart(to, partsId, index, await readPart(from, partRef(list.partsId, index)))]);
  }
  return JSON.stringify({ ...list, partsId });
}

/** What the wanted values' own rows hold, in batches of bounded size. */
async function* rowTexts(rows: ExecutionRows, isWanted: (ref: string) => boolean): AsyncGenerator<Map<string, string>> {
  const sql = `SELECT ref, length(body) AS size FROM execution_values
    WHERE execution_id = ? AND ref > ? AND ref NOT LIKE 'part %' ORDER BY ref LIMIT ?`;
  for (let after: string | undefined = ""; after !== undefined;) {
    const found: { ref: string; size: number }[] = await rows.query(sql, after, REFS_PER_QUERY);
    let bytes = 0;
    const fitting = found.filter(({ size }, index) => (bytes += size) <= COPY_BATCH_BYTES || index === 0);
    yield await readRows(rows, fitting.map(({ ref }) => ref).filter(isWanted));
    after = fitting.at(-1)?.ref;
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
