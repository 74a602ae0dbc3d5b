import type { Database } from "../database.js";
import { retryConflicts } from "../statements.js";
import type { ExecutionRows } from "./rows.js";

const ROWS_PER_PAGE = 32;
const CHARACTERS_PER_ROW = 64 * 1024;

/** A piece of a task's output, or its failure. All of it is masked. */
export interface LogEntry {
  readonly time: string;
  readonly step: string;
  /** Its label, in a pipeline. */
  readonly task?: string;
  readonly item?: string;
  readonly command_id: string;
  /** A `notice` says that output was left out. */
  readonly stream: "stdout" | "stderr" | "notice" | "error";
  readonly text: string;
  readonly failure?: {
    readonly code: string;
    readonly hint?: string;
    /** A rule tried the task again, or went on. */
    readonly recovered: boolean;
    readonly request?: string;
    readonly response?: string;
    /** The end of the task's output. */
    readonly output?: string;
  };
}

export interface LogQuery {
  /** The `next` of the page before. */
  readonly after?: number;
  readonly step?: string;
}

export interface LogPage {
  readonly entries: LogEntry[];
  readonly next: number;
  readonly more: boolean;
}

interface Row {
  readonly seq: number;
  readonly body: Buffer;
}

/** Each row takes the next number, so that a reader never misses one that another worker commits late. */
export async function appendLogs(database: Database, rows: ExecutionRows, entries: readonly LogEntry[]): Promise<void> {
  const batches = batchesOf(entries);
  await retryConflicts(async () => {
    const sql = "SELECT max(seq) AS last FROM execution_logs WHERE execution_id = ?";
    const last = (await rows.query<{ last: number | null }>(sql))[0]?.last ?? 0;
    await database.commit(
      batches.map(({ step, batch }, index) =>
        rows.statement(
          "INSERT INTO execution_logs (execution_id, seq, step, failures, body) VALUES (?, ?, ?, ?, ?)",
          last + index + 1,
          step,
          batch.filter(isFinalFailure).length,
          rows.seal(batch, `log ${last + index + 1}`),
        ),
      ),
    );
  });
}

/** Oldest first. */
export async function readLogs(rows: ExecutionRows, { after = 0, step }: LogQuery): Promise<LogPage> {
  const found = await rows.query<Row>(
    `SELECT seq, body FROM execution_logs WHERE execution_id = ? AND seq > ? ${step === undefined ? "" : "AND step = ?"}
      ORDER BY seq LIMIT ${ROWS_PER_PAGE}`,
    after,
    ...(step === undefined ? [] : [step]),
  );
  const entries = found.flatMap((row) => entriesOf(rows, row));
  return { entries, next: found.at(-1)?.seq ?? after, more: found.length === ROWS_PER_PAGE };
}

/** A step's latest failures that no rule handled, oldest first. */
export async function readFailures(rows: ExecutionRows, step: string, limit: number): Promise<LogEntry[]> {
  const sql = `SELECT seq, body FROM execution_logs WHERE execution_id = ? AND step = ? AND failures > 0
    ORDER BY seq DESC LIMIT ?`;
  const found = (await rows.query<Row>(sql, step, limit)).reverse();
  return found.flatMap((row) => entriesOf(rows, row).filter(isFinalFailure)).slice(-limit);
}

function entriesOf(rows: ExecutionRows, { seq, body }: Row): LogEntry[] {
  return rows.open(body, `log ${seq}`) as LogEntry[];
}

function isFinalFailure({ failure }: LogEntry): boolean {
  return failure?.recovered === false;
}

/** A row holds entries of one step that follow one another. */
function batchesOf(entries: readonly LogEntry[]): { step: string; batch: LogEntry[] }[] {
  const batches: { step: string; batch: LogEntry[]; size: number }[] = [];
  for (const entry of entries) {
    let last = batches.at(-1);
    if (last?.step !== entry.step || last.size > CHARACTERS_PER_ROW) {
      batches.push((last = { step: entry.step, batch: [], size: 0 }));
    }
    last.batch.push(entry);
    last.size += entry.text.length;
  }
  return batches;
}
