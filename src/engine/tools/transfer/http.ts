import { stringifyJson } from "../../../core/json.js";
import { ToolError, configError } from "../errors.js";
import { asText } from "../fields.js";
import { streamRequest } from "../http/request.js";
import { factsOf, statusFailure } from "../http/response.js";
import { requestOf } from "../http/run.js";
import { counted } from "../reply-budget.js";
import { type RecordBatch, type JsonRecord, recordsIn, valueAt } from "./records.js";
import { type Row, type TransferEnd, type RowSource, sizeOf } from "./rows.js";

/** JSON has no header, so the columns are learnt from this many records. */
const SAMPLE_SIZE = 10_000;

/** One response of any size, within the transfer's own deadline. */
export const source: RowSource = async (side, use, wanted) =>
  streamRequest(side, await requestOf(side, Infinity), async (response, signal) => {
    const failed = statusFailure(response);
    if (failed) throw new ToolError(failed, null, factsOf(response));
    const limit = side.workspace.settings.tool_limits.response_bytes;
    const incoming = recordsIn(response, asText(side.fields.data_path ?? ""), limit);
    const reservation = side.workspace.reserveFirstChunk(side.key);
    const { sample, size, isAll } = await sampleOf(incoming, limit, (bytes) =>
      counted(reservation, bytes, signal),
    ).finally(() => reservation.release());
    const names = namesOf(sample, isAll, wanted);
    const records = matching(inOrder(sample, incoming), names, wanted !== undefined);
    const columns = names.map((name) => ({ name, type: "value" as const }));
    await use({ columns, batches: batchesOf(side, records, names), buffered: size });
  });

async function sampleOf(
  incoming: AsyncIterator<RecordBatch>,
  limit: number,
  count: (bytes: number) => Promise<void>,
): Promise<{ sample: JsonRecord[]; size: number; isAll: boolean }> {
  const sample: JsonRecord[] = [];
  let size = 0;
  while (size < limit && sample.length < SAMPLE_SIZE) {
    const next = await incoming.next();
    if (next.done) return { sample, size, isAll: true };
    size += next.value.size;
    await count(next.value.size);
    for (const record of next.value.records) sample.push(record);
  }
  return { sample, size, isAll: false };
}

/** The column names. If the mapping reads a field that no record has, all the records' fields, so that the error can suggest one. */
function namesOf(sample: readonly JsonRecord[], isAll: boolean, wanted: readonly string[] | undefined): string[] {
  const isPossible = (path: string): boolean => !isAll || sample.length === 0 || isIn(sample, path);
  if (wanted?.every(isPossible)) return [...new Set(wanted)];
  const names = new Set([...sample.flatMap(Object.keys), ...(wanted?.filter(isPossible) ?? [])]);
  if (names.size > 0 || sample.length === 0) return [...names];
  throw configError("The source's records are empty.", "Check `source.data_path`.");
}

function isIn(records: readonly JsonRecord[], path: string): boolean {
  return records.some((record) => valueAt(record, path) !== undefined);
}

async function* inOrder(sample: JsonRecord[], incoming: AsyncIterable<RecordBatch>): AsyncGenerator<JsonRecord[]> {
  yield sample.splice(0);
  for await (const { records } of incoming) yield records;
}

/** Fails if a later record has a field that the sample lacked, or if no record has a field that the mapping reads. */
async function* matching(
  groups: AsyncIterable<JsonRecord[]>,
  names: readonly string[],
  isMapped: boolean,
): AsyncGenerator<JsonRecord> {
  const known = new Set(names);
  let unseen: readonly string[] | undefined;
  for await (const records of groups) {
    if (records.length > 0) unseen = (unseen ?? names).filter((path) => !isIn(records, path));
    const stray = isMapped ? undefined : records.flatMap(Object.keys).find((name) => !known.has(name));
    if (stray !== undefined) {
      const message = `A late record has the field \`${stray}\`, which those that gave the columns lack.`;
      throw configError(message, "Name the fields to copy in `target.mapping`.");
    }
    yield* records;
  }
  const [absent] = unseen ?? [];
  if (absent !== undefined) throw configError(`The source has no column \`${absent}\`.`, "Correct `target.mapping`.");
}

async function* batchesOf(
  side: TransferEnd,
  records: AsyncIterable<JsonRecord>,
  names: readonly string[],
): AsyncGenerator<Row[]> {
  const limit = side.workspace.settings.tool_limits.response_bytes;
  let [batch, size] = [[] as Row[], 0];
  for await (const record of records) {
    const row = names
      .map((name) => valueAt(record, name) ?? null)
      .map((value) => (value === null ? null : stringifyJson(value)));
    size += sizeOf([row]);
    if (batch.push(row) < side.chunkSize && size < limit) continue;
    yield batch;
    [batch, size] = [[], 0];
  }
  yield batch;
}
