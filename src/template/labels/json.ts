import { parseVerbatim } from "../../core/json.js";
import { holdsLogin, isConnectionFact } from "../../core/mask/parts.js";
import type { Labels, Leaf } from "./labels.js";
import { type Span, type Spans, shifted, sliced } from "./spans.js";

/** A string or a number, and the colon after it if it is a key. */
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*)(\s*:\s*)?/g;
const ESCAPE = /\\u[\da-fA-F]{4}|\\./g;

/** Labels JSON text where the texts and numbers that it spells are labelled. */
export function labelPrinted(labels: Labels, json: string): void {
  if (labels.isEmpty) return;
  const spans: Span<unknown>[] = [];
  for (const { 1: token = "", index } of json.matchAll(TOKEN)) {
    const inLeaf = labels.spansOf(parseVerbatim(token));
    const inToken = token.startsWith('"') ? shifted(moved(inLeaf, token.slice(1, -1), "escape"), 1) : inLeaf;
    for (const span of shifted(inToken, index)) spans.push(span);
  }
  labels.mark(json, spans);
}

/** Labels the texts and numbers that labelled parts of JSON text spell. */
export function labelParsed(labels: Labels, json: string): void {
  const spans = labels.spansOf(json);
  if (spans.length === 0) return;
  let factAt = -1;
  for (const { 0: match, 1: token = "", 2: colon, index } of json.matchAll(TOKEN)) {
    const inToken = sliced(spans, index, index + token.length);
    if (inToken.length === 0) continue;
    const leaf = parseVerbatim(token) as Leaf;
    // Where the quotes are labelled too, the JSON is the secret, and not all that it holds is secret by itself.
    const isWhole = inToken[0]?.start === 0 && inToken[0].end === token.length;
    const isShown = isWhole && (colon !== undefined || (index === factAt && !holdsLogin(String(leaf))));
    if (isShown && colon !== undefined && isConnectionFact(String(leaf))) factAt = index + match.length;
    const inLeaf =
      typeof leaf === "string" ? moved(sliced(inToken, 1, token.length - 1), token.slice(1, -1), "unescape") : inToken;
    labels.mark(leaf, isShown ? inLeaf.map((span) => ({ ...span, shown: true })) : inLeaf);
  }
}

/** Converts offsets between a text and `escaped`, its spelling in JSON. */
function moved(spans: Spans<unknown>, escaped: string, direction: "escape" | "unescape"): Spans<unknown> {
  if (spans.length === 0 || !escaped.includes("\\")) return spans;
  const escapes = escaped.matchAll(ESCAPE);
  let next = escapes.next().value;
  /** How much longer the escapes passed so far are than their characters. */
  let extra = 0;
  const move = (offset: number): number => {
    while (next && (direction === "escape" ? next.index - extra < offset : next.index + next[0].length <= offset)) {
      extra += next[0].length - 1;
      next = escapes.next().value;
    }
    return direction === "escape" ? offset + extra : Math.min(offset, next?.index ?? offset) - extra;
  };
  return spans.map((span) => ({ ...span, start: move(span.start), end: move(span.end) }));
}
