import type { Budget } from "./budget.js";
import { TemplateFault } from "./fault.js";
import { type Value, itemsOf, lengthOf, printedTextOf, searchable } from "./values.js";

export type TextEnd = "start" | "end" | "both";

export function joinTexts(items: readonly Value[], separator: string, budget: Budget): string {
  const parts = items.map((item) => (typeof item === "string" ? item : printedTextOf(item, budget)));
  budget.spend(parts.length);
  budget.text(parts.reduce((length, part) => length + part.length + separator.length, 0));
  const joined = parts.join(separator);
  if (budget.labels) budget.spend(budget.labels.markJoined(joined, parts, separator));
  return joined;
}

/** For `join`, whose items count as printed. */
export function joinItems(items: readonly Value[], separator: string, budget: Budget): string {
  for (const item of items) if (typeof item === "string") budget.onPrinted?.(item);
  return joinTexts(items, separator, budget);
}

/** Cuts at most `limit` times; a negative limit is none. */
export function splitText(text: string, separator: string, limit: number, budget: Budget): string[] {
  if (separator === "")
    throw new TemplateFault("The separator cannot be empty.", "To get the characters, make a list of the text.");
  searchable(text, separator, budget);
  const parts: string[] = [];
  let from = 0;
  for (let at = text.indexOf(separator); at >= 0 && parts.length !== limit; at = text.indexOf(separator, from)) {
    budget.spend(1);
    parts.push(text.slice(from, at));
    from = at + separator.length;
  }
  parts.push(text.slice(from));
  return parts;
}

/** Cuts at runs of whitespace, and gives no empty part. */
export function splitWords(text: string, limit: number, budget: Budget): string[] {
  const words: string[] = [];
  for (const { 0: word, index } of text.matchAll(/\S+/g)) {
    budget.spend(4);
    if (words.length === limit) return [...words, text.slice(index)];
    words.push(word);
  }
  return words;
}

export function splitLines(text: string, budget: Budget): string[] {
  return splitText(text, "\n", -1, budget).map((line) => (line.endsWith("\r") ? line.slice(0, -1) : line));
}

export function replaceText(text: string, old: string, replacement: string, limit: number, budget: Budget): string {
  if (old !== "") return joinTexts(splitText(text, old, limit, budget), replacement, budget);
  const parts = ["", ...itemsOf(text, budget), ""];
  const cuts = limit < 0 ? parts.length : limit + 1;
  return joinTexts(parts.slice(0, cuts), replacement, budget) + joinTexts(parts.slice(cuts), "", budget);
}

/** Removes the given characters, or else whitespace. */
export function strip(text: string, characters: string | undefined, side: TextEnd, budget: Budget): string {
  if (characters === undefined)
    return side === "both" ? text.trim() : side === "start" ? text.trimStart() : text.trimEnd();
  const unwanted = new Set(itemsOf(characters, budget));
  const items = itemsOf(text, budget);
  const first = items.findIndex((item) => !unwanted.has(item));
  const last = items.findLastIndex((item) => !unwanted.has(item));
  return first < 0
    ? ""
    : joinTexts(items.slice(side === "end" ? 0 : first, side === "start" ? undefined : last + 1), "", budget);
}

/** Fills the given side with one character, up to a width in characters. */
export function pad(text: string, width: number, fill: string, side: TextEnd, budget: Budget): string {
  if (lengthOf(fill, budget) !== 1) throw new TemplateFault("The fill must be one character.");
  const missing = Math.max(0, width - lengthOf(text, budget));
  budget.text(text.length + missing * fill.length);
  const before = side === "both" ? Math.floor(missing / 2) : side === "start" ? missing : 0;
  return fill.repeat(before) + text + fill.repeat(missing - before);
}
