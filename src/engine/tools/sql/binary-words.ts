import { type Json, mapLeaves } from "../../../core/json.js";
import { readsAsWord } from "../bytes.js";
import type { ToolCall } from "../tool.js";

// A result gives binary cells as base64, so a binary parameter takes base64. But `test` is base64 too. Such a word
// is taken for base64 only if a binary column of this execution gave it, and is refused otherwise.

const MOST_REMEMBERED = 10_000;

type Results = Pick<ToolCall, "results">;

/** `cells` holds binary cells, at any depth. */
export async function rememberBinaryWords({ results }: Results, cells: unknown): Promise<void> {
  for (const word of wordsIn(cells).slice(0, MOST_REMEMBERED)) await results.put(true, nameOf(word));
}

/** The words among these values that a binary column gave. */
export async function knownBinaryWords({ results }: Results, values: readonly Json[]): Promise<string[]> {
  const known: string[] = [];
  for (const word of wordsIn(values)) if (await results.get(nameOf(word))) known.push(word);
  return known;
}

function wordsIn(value: unknown): string[] {
  const words = new Set<string>();
  mapLeaves(value, (leaf) => typeof leaf === "string" && leaf.length % 4 === 0 && readsAsWord(leaf) && words.add(leaf));
  return [...words];
}

function nameOf(word: string): string {
  return `binary cell ${word}`;
}
