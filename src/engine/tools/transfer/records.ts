import type { Readable } from "node:stream";
import type { TextDecoder } from "node:util";
import { type Json, isObject, own, parseVerbatim } from "../../../core/json.js";
import { decoderFor } from "../charset.js";
import { configError, tooLarge, toolError } from "../errors.js";
import { chunksOf } from "../http/chunks.js";
import type { ToolHttpResponse } from "../http/request.js";
import { charsetOf, notText } from "../http/response.js";
import { ListSplitter } from "./list-splitter.js";

export type JsonRecord = Record<string, Json>;

/** The records that ended in one part of a response, and the length of their text. */
export interface RecordBatch {
  readonly records: JsonRecord[];
  readonly size: number;
}

/** The objects in the list at `path`, or the one object there, as they arrive. Their numbers keep their spelling. */
export async function* recordsIn(
  response: ToolHttpResponse<Readable>,
  path: string,
  limit: number,
): AsyncGenerator<RecordBatch> {
  let decoder: TextDecoder | undefined;
  const decode = (chunk?: Buffer): string => {
    try {
      decoder ??= chunk && decoderFor(chunk, charsetOf(response));
      return decoder?.decode(chunk, { stream: chunk !== undefined }) ?? "";
    } catch {
      throw notText(response);
    }
  };
  const splitter = new ListSplitter(path);
  for await (const chunk of chunksOf(response)) {
    const items = splitter.take(decode(chunk));
    if (items.some(({ length }) => length > limit) || splitter.held > limit) {
      throw tooLarge("A record, or the response around its records,", limit, "response_bytes");
    }
    yield { records: asRecords(items.map(parse), path), size: items.reduce((sum, { length }) => sum + length, 0) };
  }
  // A response that was cut short shows here, before the target commits.
  const rest = parse(splitter.rest + decode());
  yield { records: asRecords([path === "" ? rest : valueAt(rest, path)].flat(), path), size: splitter.held };
}

/** A key that holds dots is found before a path is tried. */
export function valueAt(value: Json, path: string): Json | undefined {
  const step = (from: Json | undefined, key: string): Json | undefined =>
    Array.isArray(from) ? from[Number(key)] : isObject(from) ? own(from, key) : undefined;
  const direct = step(value, path);
  return direct !== undefined || !path.includes(".") ? direct : path.split(".").reduce(step, value);
}

function parse(text: string): Json {
  const value = parseVerbatim(text);
  if (value !== undefined) return value;
  throw toolError("parse", "INVALID_JSON", "The source's response is not JSON.", "Check `source.url`.");
}

function asRecords(values: (Json | undefined)[], path: string): JsonRecord[] {
  if (values.every(isObject)) return values;
  throw configError(
    `The source's response has no records ${path === "" ? "at its top" : `at \`${path}\``}.`,
    "Set `source.data_path` to where a list of objects is, such as data.items.",
  );
}
