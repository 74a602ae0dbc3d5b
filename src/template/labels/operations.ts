import type { Budget } from "../budget.js";
import type { Value } from "../values.js";
import { labelParsed } from "./json.js";
import type { Labels } from "./labels.js";
import { type Span, type Spans, covering, merged, sliced } from "./spans.js";

const names = (list: string): ReadonlySet<string> => new Set(list.split(/\s+/));

/** These move values around, and make text only by joining, indexing and printing, which label what they make. */
const REARRANGING = names(`append attr batch d default dict dictsort extend first format get groupby items join keys
  last list map max min namespace pop reject rejectattr safe select selectattr slice sort string sum to_json tojson
  unique update values zip`);
const MEASURING = names("count find index len length rfind wordcount");
/** These give parts of their subject, in order. */
const CUTTING = names("lines lstrip removeprefix removesuffix rsplit rstrip split splitlines strip trim");
const CHANGING_CASE = names("capitalize lower title upper");
/** These spell a part of a text the same way wherever it stands. */
const RESPELLING = names("e escape lower upper urlencode");
/** These may leave a labelled part as it is. */
const EDITING = names("center field indent ljust replace rjust zfill");

/** With more, a result is labelled whole, so that the work stays linear. */
const MOST_PIECES = 64;

interface Operation {
  /** A builtin's name, or an operator's symbol. */
  readonly name: string;
  readonly subject: Value;
  readonly args: readonly Value[];
  /** Does the operation on this subject. */
  readonly apply: (subject: Value) => Value;
}

/** Does an operation and labels its result. Where no rule above names it, all of the result is labelled. */
export function applyLabelled(operation: Operation, budget: Budget): Value {
  const { labels } = budget;
  const { name, subject, args, apply } = operation;
  if (!labels || labels.isEmpty) return apply(subject);
  if (REARRANGING.has(name) || (name === "reverse" && typeof subject !== "string")) {
    if (name === "get" || name === "attr") labels.noteTested(labels.spansOf(args[0]));
    return apply(subject);
  }
  // The steps inside an operation, such as each character of a reversed text, are no values of the template.
  budget.labels = undefined;
  try {
    const result = apply(subject);
    labelResult(labels, result, operation, budget);
    return result;
  } finally {
    budget.labels = labels;
  }
}

function labelResult(labels: Labels, result: Value, operation: Operation, budget: Budget): void {
  const { name, subject, args } = operation;
  if (typeof result === "boolean" || MEASURING.has(name)) {
    // That a secret exists, or how many items a list with one has, says nothing of its value.
    if (name === "defined" || name === "undefined" || name === "none") return;
    labels.noteTested([...labels.spansOf(subject), ...spansIn(labels, [...args], budget)]);
    return;
  }
  if (name === "fromjson" || name === "from_json") {
    if (typeof subject === "string") labelParsed(labels, subject);
    return;
  }
  const [ofSubject, ofArgs] = [spansIn(labels, subject, budget), spansIn(labels, [...args], budget)];
  if (ofSubject.length + ofArgs.length === 0) return;
  labels.noteTested(ofArgs);
  budget.spend(ofSubject.length);
  if (result === subject) return;
  if (typeof subject === "string" && CUTTING.has(name)) {
    labelParts(labels, [result].flat() as string[], subject);
    return;
  }
  const spans = typeof result === "string" ? follow(labels, result, operation) : undefined;
  if (spans) labels.mark(result as string, spans);
  else labels.markAll(result, [...ofSubject, ...ofArgs]);
}

/** Charges the budget for searching a list or mapping, which the operation itself may not have read through. */
export function spansIn(labels: Labels, value: Value, budget: Budget): Span<unknown>[] {
  return labels.spansIn(value, () => {
    budget.spend(1 / 4);
  });
}

/** `parts` are parts of the text, in order. */
export function labelParts(labels: Labels, parts: readonly string[], text: string): void {
  let offset = 0;
  for (const part of parts) {
    offset = text.indexOf(part, offset);
    labels.markPart(part, text, offset);
    offset += part.length;
  }
}

/** Where the labelled parts of the operands are in the result. Undefined if that is not certain. */
function follow(labels: Labels, result: string, { name, subject, args, apply }: Operation): Spans<unknown> | undefined {
  if (typeof subject === "string" && CHANGING_CASE.has(name) && result.length === subject.length) {
    return labels.spansOf(subject);
  }
  if (typeof subject === "string" && name === "truncate" && labels.spansIn([...args]).length === 0) {
    let kept = 0;
    while (kept < result.length && result[kept] === subject[kept]) kept++;
    return sliced(labels.spansOf(subject), 0, kept);
  }
  if (!RESPELLING.has(name) && !EDITING.has(name)) return undefined;

  const [replaced, added] = name === "replace" ? [args[0], args.slice(1)] : [undefined, args];
  const pieces = piecesOf(labels, [subject, ...added]);
  // What `replace` is told to remove need not be in its result.
  if (typeof replaced === "string" && !result.includes(replaced)) pieces.delete(replaced);
  if (pieces.size > MOST_PIECES) return undefined;
  if (typeof replaced === "string" && [...pieces.keys()].some((piece) => piece.includes(replaced))) return undefined;
  const spell = (piece: string): string => {
    if (!RESPELLING.has(name)) return piece;
    return typeof subject === "string" ? (apply(piece) as string) : (apply({ "": piece }) as string).slice(1);
  };
  const spans: Span<unknown>[] = [];
  for (const [piece, sources] of pieces) {
    const [spelling, span, before] = [spell(piece), covering(sources, 0), spans.length];
    if (spelling === "") return undefined;
    for (let at = result.indexOf(spelling); at >= 0; at = result.indexOf(spelling, at + spelling.length)) {
      spans.push({ ...span, start: at, end: at + spelling.length });
    }
    if (spans.length - before < sources.length) return undefined;
  }
  return merged(spans);
}

/** The text of each labelled part, with a span for each time that it occurs. */
function piecesOf(labels: Labels, value: Value): Map<string, Span<unknown>[]> {
  const pieces = new Map<string, Span<unknown>[]>();
  for (const [leaf, spans] of labels.leavesIn(value)) {
    for (const span of spans) {
      const piece = String(leaf).slice(span.start, span.end);
      const sources = pieces.get(piece) ?? [];
      sources.push(span);
      pieces.set(piece, sources);
    }
  }
  return pieces;
}
