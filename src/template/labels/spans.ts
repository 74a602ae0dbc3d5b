/** A part of a text that came from secrets. Offsets count UTF-16 code units. */
export interface Span<Source> {
  readonly start: number;
  readonly end: number;
  readonly sources: readonly Source[];
  /** It is a key or a connection fact inside a secret, which people may see. */
  readonly shown?: boolean;
}

/** In order, with no overlap. */
export type Spans<Source> = readonly Span<Source>[];

export function shifted<Source>(spans: Spans<Source>, by: number): Spans<Source> {
  return by === 0 ? spans : spans.map((span) => ({ ...span, start: span.start + by, end: span.end + by }));
}

/** The spans of `text.slice(start, end)`. */
export function sliced<Source>(spans: Spans<Source>, start: number, end: number): Span<Source>[] {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((spans[middle]?.end ?? 0) <= start) low = middle + 1;
    else high = middle;
  }
  const inside: Span<Source>[] = [];
  for (let span = spans[low]; span && span.start < end && start < end; span = spans[++low]) {
    inside.push({ ...span, start: Math.max(span.start, start) - start, end: Math.min(span.end, end) - start });
  }
  return inside;
}

/** One span of this length, with the sources of all. It is shown only if they all are. */
export function covering<Source>(spans: Spans<Source>, length: number): Span<Source> {
  const sources = [...new Set(spans.flatMap((span) => span.sources))];
  return { start: 0, end: length, sources, shown: spans.every((span) => span.shown) };
}

/** Sorts spans, and makes one of any that overlap. */
export function merged<Source>(spans: Spans<Source>): Span<Source>[] {
  return combined(
    spans.toSorted((a, b) => a.start - b.start),
    (last, span) => span.start < last.end,
  );
}

/** Makes one of any spans that touch. */
export function runsOf<Source>(spans: Spans<Source>): Span<Source>[] {
  return combined(spans, (last, span) => span.start === last.end);
}

function combined<Source>(
  spans: Spans<Source>,
  belongsTo: (last: Span<Source>, span: Span<Source>) => boolean,
): Span<Source>[] {
  const result: Span<Source>[] = [];
  for (const span of spans) {
    const last = result.at(-1);
    if (!last || !belongsTo(last, span)) result.push(span);
    else result[result.length - 1] = { ...covering([last, span], Math.max(last.end, span.end)), start: last.start };
  }
  return result;
}
