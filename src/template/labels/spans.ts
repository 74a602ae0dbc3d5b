/** A part of a text that came from secrets. Offsets count UTF-16 code units. */
export interface Span<Origin> {
  readonly start: number;
  readonly end: number;
  readonly origins: readonly Origin[];
  /** It is a key or a connection fact inside a secret, which people may see. */
  readonly shown?: boolean;
}

/** In order, with no overlap. */
export type Spans<Origin> = readonly Span<Origin>[];

export function shifted<Origin>(spans: Spans<Origin>, by: number): Spans<Origin> {
  return by === 0 ? spans : spans.map((span) => ({ ...span, start: span.start + by, end: span.end + by }));
}

/** The spans of `text.slice(start, end)`. */
export function sliced<Origin>(spans: Spans<Origin>, start: number, end: number): Span<Origin>[] {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((spans[middle]?.end ?? 0) <= start) low = middle + 1;
    else high = middle;
  }
  const inside: Span<Origin>[] = [];
  for (let span = spans[low]; span && span.start < end && start < end; span = spans[++low]) {
    inside.push({ ...span, start: Math.max(span.start, start) - start, end: Math.min(span.end, end) - start });
  }
  return inside;
}

/** One span of this length, with the origins of all. It is shown only if they all are. */
export function covering<Origin>(spans: Spans<Origin>, length: number): Span<Origin> {
  const origins = [...new Set(spans.flatMap((span) => span.origins))];
  return { start: 0, end: length, origins, shown: spans.every((span) => span.shown) };
}

/** Sorts spans, and makes one of any that overlap. */
export function merged<Origin>(spans: Spans<Origin>): Span<Origin>[] {
  return combined(
    spans.toSorted((a, b) => a.start - b.start),
    (last, span) => span.start < last.end,
  );
}

/** Makes one of any spans that touch. */
export function runsOf<Origin>(spans: Spans<Origin>): Span<Origin>[] {
  return combined(spans, (last, span) => span.start === last.end);
}

function combined<Origin>(
  spans: Spans<Origin>,
  belongsTo: (last: Span<Origin>, span: Span<Origin>) => boolean,
): Span<Origin>[] {
  const result: Span<Origin>[] = [];
  for (const span of spans) {
    const last = result.at(-1);
    if (!last || !belongsTo(last, span)) result.push(span);
    else result[result.length - 1] = { ...covering([last, span], Math.max(last.end, span.end)), start: last.start };
  }
  return result;
}
