import type * as z from "zod";
import type { Json } from "../../core/json.js";
import type { Path } from "../../core/problems.js";
import type { CursorLoop, Loop } from "./model.js";
import type { ParseContext } from "./parse-context.js";
import { cursorSchema, frameSchema, loopSchema, loopSpecSchema } from "./schema.js";

type WrittenLoop = z.infer<typeof loopSchema>;

export function readLoop(context: ParseContext, loop: WrittenLoop, path: Path): Loop | undefined {
  context.spelling(loopSchema, loop, path);
  context.spelling(loopSpecSchema, loop.spec, [...path, "spec"]);
  for (const key of ["mode", "max_in_flight"]) {
    if (key in loop) context.refusedKey([...path, key], "Move it under the loop's `spec`.");
  }
  context.names.add(loop.iterator);

  const mode = loop.spec?.mode ?? "sequential";
  const maxInFlight = context.count(loop.spec?.max_in_flight, [...path, "spec", "max_in_flight"]);
  const common = { iterator: loop.iterator, ...(maxInFlight !== undefined && { maxInFlight }) };
  if (mode === "cursor") {
    const cursor = readCursor(context, loop, path);
    return cursor && { mode, ...common, ...cursor };
  }
  if (loop.in === undefined || loop.in === null) {
    const hint = loop.cursor ? "Add `spec: {mode: cursor}` to use its `cursor`." : "Add `in`, with the items.";
    context.error(path, "The loop has no `in`.", hint);
    return undefined;
  }
  // Like a condition, it may be a bare expression.
  if (typeof loop.in === "string") context.condition(loop.in, [...path, "in"]);
  else context.templates.push({ use: "flow", value: loop.in as Json, path: [...path, "in"] });
  return { mode, ...common, in: loop.in as Json };
}

function readCursor(
  context: ParseContext,
  { cursor, spec }: WrittenLoop,
  path: Path,
): Omit<CursorLoop, "mode" | "iterator"> | undefined {
  if (!cursor) {
    context.error(path, "The cursor loop has no `cursor`.", "Add `cursor`, with the `claim` that returns its rows.");
    return undefined;
  }
  const cursorPath = [...path, "cursor"];
  const framePath = [...path, "spec", "frame"];
  context.spelling(cursorSchema, cursor, cursorPath);
  context.spelling(frameSchema, spec?.frame, framePath);

  const { kind: writtenKind, claim, ...others } = cursor;
  const kind = writtenKind ?? "postgres";
  const fields = others as Record<string, Json>;
  context.kinds.push({ value: kind, path: [...cursorPath, "kind"] });
  context.templates.push({ use: "tool", value: { ...fields, claim }, path: cursorPath });
  return {
    claim: { label: "claim", kind, fields: { ...fields, command: claim }, input: {}, set: {}, rules: [] },
    maxRows: context.count(spec?.frame?.max_rows, [...framePath, "max_rows"]) ?? 1,
    rowConcurrency: context.count(spec?.frame?.row_concurrency, [...framePath, "row_concurrency"]) ?? 1,
    process: context.word(spec?.frame?.process, ["row", "frame"], [...framePath, "process"]),
  };
}
