import { createHash } from "node:crypto";
import { type Json, mapLeaves } from "../../../core/json.js";
import type { ToolCall } from "../tool.js";

// A result gives binary cells as base64, so a binary parameter takes base64. But `test` is base64 too, and no look at
// a text can tell. So text is taken for base64 only if a binary column of this execution gave it.

/** Of one statement's distinct cells. Each costs a row in the store. */
const MOST_REMEMBERED = 10_000;

type Results = Pick<ToolCall, "results">;

/** `cells` holds binary cells, at any depth. */
export async function rememberBinaryCells({ results }: Results, cells: unknown): Promise<void> {
  for (const cell of textsIn(cells).slice(0, MOST_REMEMBERED)) await results.put(true, nameOf(cell));
}

/** The texts among these values that a binary column gave. */
export async function knownBinaryCells({ results }: Results, values: readonly Json[]): Promise<string[]> {
  const known: string[] = [];
  for (const text of textsIn(values)) if (await results.get(nameOf(text))) known.push(text);
  return known;
}

function textsIn(value: unknown): string[] {
  const texts = new Set<string>();
  mapLeaves(value, (leaf) => typeof leaf === "string" && leaf !== "" && leaf.length % 4 === 0 && texts.add(leaf));
  return [...texts];
}

function nameOf(cell: string): string {
  return `binary cell ${createHash("sha256").update(cell).digest("base64url")}`;
}
