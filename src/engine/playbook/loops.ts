import type * as z from "zod";
import type { Json } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import type { CursorLoop, Loop } from "./model.js";
import type { ParseContext } from "./reading.js";
import { cursorSchema, frameSchema, loopSchema, loopSpecSchema } from "./schema.js";

type WrittenLoop = z.infer<typeof loopSchema>;

export function readLoop(reading: ParseContext, loop: WrittenLoop, path: Path): Loop | undefined {
  reading.spelling(loopSchema, loop, path);
  reading.spelling(loopSpecSchema, loop.spec, [...path, "spec"]);
  for (const key of ["mode", "max_in_flight"]) {
    if (key in loop) reading.ignoredKey([...path, key], "Move it under the loop's `spec`.");
  }
  reading.names.add(loop.iterator);

  const mode = loop.spec?.mode ?? "sequential";
  const maxInFlight = reading.count(loop.spec?.max_in_flight, [...path, "spec", "max_in_flight"]);
  const common = { iterator: loop.iterator, ...(maxInFlight !== undefined && { maxInFlight }) };
  if (mode === "cursor") {
    const cursor = readCursor(reading, loop, path);
    return cursor && { mode, ...common, ...cursor };
  }
  if (loop.in === undefined || loop.in === null) {
    const hint = loop.cursor ? "Add `spec: {mode: cursor}` to use its `cursor`." : "Add `in`, with the items.";
    reading.error(path, "The loop has no `in`.", hint);
    return undefined;
  }
  // Like a condition, it may be a bare expression.
  if (typeof loop.in === "string") reading.condition(loop.in, [...path, "in"]);
  else reading.sites.push({ use: "flow", value: loop.in as Json, path: [...path, "in"] });
  return { mode, ...common, in: loop.in as Json };
}

function readCursor(
  reading: ParseContext,
  { cursor, spec }: WrittenLoop,
  path: Path,
): Omit<CursorLoop, "mode" | "iterator"> | undefined {
  if (!cursor) {
    reading.error(path, "The cursor loop has no `cursor`.", "Add `cursor`, with the `claim` that returns its rows.");
    return undefined;
  }
  const cursorPath = [...path, "cursor"];
  const framePath = [...path, "spec", "frame"];
  reading.spelling(cursorSchema, cursor, cursorPath);
  reading.spelling(frameSchema, spec?.frame, framePath);

  const { kind: writtenKind, claim, ...others } = cursor;
  const kind = writtenKind ?? "postgres";
  const fields = others as Record<string, Json>;
  reading.kinds.push({ value: kind, path: [...cursorPath, "kind"] });
  reading.sites.push({ use: "tool", value: { ...fields, claim }, path: cursorPath });
  return {
    claim: { label: "claim", kind, fields: { ...fields, command: claim }, input: {}, set: {}, rules: [] },
    maxRows: reading.count(spec?.frame?.max_rows, [...framePath, "max_rows"]) ?? 1,
    rowConcurrency: reading.count(spec?.frame?.row_concurrency, [...framePath, "row_concurrency"]) ?? 1,
    process: reading.word(spec?.frame?.process, ["row", "frame"], [...framePath, "process"]),
  };
}
