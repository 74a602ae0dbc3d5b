import * as z from "zod";
import type { Credential } from "../../../core/credential.js";
import type { JsonObject } from "../../../core/json.js";
import type { FailureKind, Outcome } from "../../machine/outcome.js";
import { ownCredentials } from "../credentials.js";
import { withDeadline } from "../deadline.js";
import { ToolError, configError, toolError } from "../errors.js";
import { jsonObject, parseFields, positiveInteger, text, timeoutFields, timeoutOf } from "../fields.js";
import type { Holding } from "../input-budget.js";
import type { ToolCall } from "../tool.js";
import {
  CHUNKS_IN_MEMORY,
  type Row,
  type Rows,
  type TransferEnd,
  type RowSource,
  type RowTarget,
  readAhead,
  sizeOf,
} from "./rows.js";
import { findColumn } from "./statements.js";
import { MODES, SOURCE_TYPES, TARGET_TYPES, typeOf } from "./words.js";

const DEFAULT_TIMEOUT_MS = 3_600_000;
const MAX_CHUNK_SIZE = 100_000;

/** After these, a write that was sent may or may not have happened. */
const UNANSWERED: readonly FailureKind[] = ["connection", "db_connection", "server_error", "timeout"];

const DATABASES = {
  postgres: () => import("./postgres.js"),
  duckdb: () => import("./duckdb.js"),
  snowflake: () => import("./snowflake.js"),
} satisfies Record<string, () => Promise<{ source: RowSource; target: RowTarget }>>;
const SOURCES = { ...DATABASES, http: () => import("./http.js") };

/** The local names in a shared `auth` that stand for a type. */
const SHORT_NAMES: Readonly<Record<string, string>> = { postgres: "pg", snowflake: "sf" };

const schema = z.object({
  source: jsonObject,
  target: jsonObject,
  mode: z.enum(MODES).default("append"),
  chunk_size: positiveInteger.pipe(z.int().max(MAX_CHUNK_SIZE)).default(1000),
  ...timeoutFields,
});
const targetSchema = z.object({
  target: z.object({
    table: text.nullish(),
    query: z.string().nullish(),
    key: z.union([z.string().transform((one) => [one]), z.array(text)]).nullish(),
    mapping: z.record(z.string(), text).nullish(),
  }),
});

/** What an `append` saves before it commits, since running it twice would double its rows. */
type Committing = {
  moved: { rows_transferred: number; chunks_processed: number; columns: string[] };
  evidence: string | null;
};

export async function runTransfer(call: ToolCall): Promise<Outcome> {
  const { mode, chunk_size: chunkSize, ...fields } = parseFields(schema, call.fields);
  const { table, query, key, mapping } = parseFields(targetSchema, call.fields).target;
  const from = z.enum(SOURCE_TYPES).parse(typeOf(fields.source));
  const to = z.enum(TARGET_TYPES).parse(typeOf(fields.target));
  const [{ source }, { target }] = await Promise.all([SOURCES[from](), DATABASES[to]()]);
  const pairs = Object.entries(mapping ?? {});
  const moved = { rows_transferred: 0, chunks_processed: 0, columns: [] as string[] };
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "The transfer" };

  const interrupted = mode === "append" ? ((await call.checkpoint.read()) as Committing | undefined) : undefined;
  let isCommitting = false;
  const beforeCommit = async (evidence?: string): Promise<void> => {
    if (mode !== "append" || isCommitting) return;
    call.signal.throwIfAborted();
    await call.checkpoint.save({ moved, evidence: evidence ?? null } satisfies Committing);
    isCommitting = true;
  };

  await withDeadline(deadline, async (signal, abort) => {
    const shared = { signal, abort, chunkSize, beforeCommit };
    const reader: TransferEnd = { ...sideOf(call, "source", from, fields.source), ...shared };
    const writer: TransferEnd = { ...sideOf(call, "target", to, fields.target), ...shared };
    if (interrupted) {
      const { evidence } = interrupted;
      const arrived = evidence === null ? undefined : await target.wasCommitted?.(writer, evidence, table ?? "");
      if (arrived === undefined) throw outcomeUnknown("The transfer was interrupted.");
      if (arrived) return void Object.assign(moved, interrupted.moved);
    }
    let writing: Promise<void> | undefined;
    const write = async (read: Rows): Promise<void> => {
      const { columns, pick } = mapped(read, pairs);
      moved.columns = columns.map(({ name }) => name);
      const batches = await withinBudget(read, call.workspace.holding(call.key), signal);
      const rows = { columns, batches: readAhead(chunksOf(batches, chunkSize, pick, moved)) };
      writing = query
        ? target.runEach(writer, query, rows)
        : target.fill(writer, { name: table ?? "", mode, key: key ?? undefined }, rows);
      // The source may be in the middle of a read, which nobody waits for any more.
      writing.catch(abort);
      return writing;
    };
    try {
      await source(reader, write, pairs.length > 0 ? pairs.map(([, field]) => field) : undefined);
    } finally {
      await writing?.catch(() => undefined);
    }
  }).catch((error: unknown) => {
    const mayHaveArrived = isCommitting || interrupted !== undefined;
    const isUnanswered = error instanceof ToolError && UNANSWERED.includes(error.failure.kind);
    throw mayHaveArrived && isUnanswered && !call.signal.aborted ? outcomeUnknown(error.message) : error;
  });
  const names = { direction: `${from}_to_${to}`, source_type: from, target_type: to, target_table: table ?? null };
  return { status: "success", data: { ...names, mode, ...moved } };
}

/** It is not retryable, so no retry policy appends the rows again. */
function outcomeUnknown(cause: string): ToolError {
  return toolError(
    "unknown",
    "OUTCOME_UNKNOWN",
    `${cause} Its rows were being committed, and may be in the target.`,
    "Look there before you retry. With `mode: upsert` or `replace`, a transfer is repeated without asking.",
  );
}

/** The call with only one end's fields and credential, so that it cannot send the other end's. */
function sideOf(call: ToolCall, side: "source" | "target", type: string, fields: JsonObject): ToolCall {
  const [found, another] = credentialsFor(call, side, type);
  if (another) throw configError(`Several credentials could be the ${side}'s.`, `Name one in \`${side}.auth\`.`);
  return {
    ...call,
    fields,
    credentials: new Map(found && [["auth", found[1]]]),
    admit: (destination) => call.admit(destination, found ? [found[0]] : []),
    carried: () => call.carried(found ? [found[0]] : []),
  };
}

/** Those under the side itself, else those under the tool's `auth` that its name or its type picks. */
function credentialsFor(call: ToolCall, side: string, type: string): [string, Credential][] {
  const shared = ownCredentials(call);
  const unclaimed = shared.filter(([name]) => name !== "source" && name !== "target");
  const candidates = [
    [...call.credentials].filter(([name]) => name.split(".").at(-2) === side),
    shared.filter(([name]) => name === side),
    unclaimed.filter(([name]) => name === type || name === SHORT_NAMES[type]),
    unclaimed.filter(([, credential]) => credential.type === type),
  ];
  return candidates.find((found) => found.length > 0) ?? [];
}

/** The columns under the names that the target knows, and how to take them from a row. */
function mapped(
  { columns }: Rows,
  pairs: readonly [string, string][],
): Pick<Rows, "columns"> & { pick?: (row: Row) => Row } {
  if (pairs.length === 0) return { columns };
  const chosen = pairs.map(([name, field]) => ({ name, from: findColumn(columns, field, "source") }));
  const positions = chosen.map(({ from }) => columns.indexOf(from));
  return {
    columns: chosen.map(({ name, from }) => ({ ...from, name })),
    pick: (row) => positions.map((at) => row[at] ?? null),
  };
}

/** Waits for room for batches like the first. That comes before the target is opened, where it may take locks. */
async function withinBudget(
  { batches, buffered = 0 }: Rows,
  holding: Holding,
  signal: AbortSignal,
): Promise<Rows["batches"]> {
  const counted = (async function* (): AsyncGenerator<Row[]> {
    let isFirst = true;
    for await (const batch of batches) {
      const size = sizeOf(batch);
      if (isFirst) {
        await holding.take(CHUNKS_IN_MEMORY * size + buffered, signal, size + buffered);
        isFirst = false;
        // Where the caller stops, so that the batch itself is left for the target.
        yield [];
      } else holding.grow(CHUNKS_IN_MEMORY * size);
      yield batch;
    }
  })();
  await counted.next();
  return counted;
}

async function* chunksOf(
  batches: Rows["batches"],
  size: number,
  pick: ((row: Row) => Row) | undefined,
  moved: { rows_transferred: number; chunks_processed: number },
): AsyncGenerator<Row[]> {
  for await (const batch of batches) {
    for (let start = 0; start < batch.length; start += size) {
      const chunk = batch.slice(start, start + size);
      moved.rows_transferred += chunk.length;
      moved.chunks_processed++;
      yield pick ? chunk.map(pick) : chunk;
    }
  }
}
