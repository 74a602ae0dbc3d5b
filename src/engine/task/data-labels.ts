import { type Json, isObject, own } from "../../core/json.js";
import { isTooShort } from "../../core/mask/forms.js";
import { MASK, mapTexts } from "../../core/mask/masker.js";
import { SHORTEST_PATTERN } from "../../core/mask/matcher.js";
import { Secret } from "../../core/secret.js";
import { Labels, forEachLeaf } from "../../template/labels/labels.js";
import { type Span, runsOf } from "../../template/labels/spans.js";
import { type MissingKeyHook, type Needs, type Scope, missingKey } from "../../template/types.js";
import {
  type Bound,
  type KnownSecret,
  type LabelSource,
  type SecretSet,
  boundsOf,
  coversBounds,
} from "./secret-set.js";

/** The label of a leaf in a stored value, where no search for secrets would find it again. */
export interface StoredLabel {
  readonly leaf: string;
  /** Parts that are shown, or too short to search for. */
  readonly spans?: readonly (Omit<Span<LabelSource>, "sources"> & LabelSource)[];
  /** The entries whose values were compared or measured in making it. */
  readonly chosenBy?: readonly Bound[];
}

/** The labels of one rendering: those that its data brings in, and those that its results take to the store. */
export class DataLabels extends Labels<LabelSource> {
  /** The sources of all the data that the templates read. */
  readonly read = new Set<LabelSource>();

  constructor(private readonly secrets: SecretSet) {
    super();
  }

  /** Labels what the templates may read. `stored` are the labels of the stored values that it was loaded from. */
  labelData(data: () => Json, stored: readonly StoredLabel[]): void {
    if (this.secrets.isEmpty && stored.length === 0) return;
    const value = data();
    this.search(value);
    const leaves = new Set(stored.length > 0 ? leavesOf(value).map(String) : []);
    const sources = new Map<string, LabelSource>();
    const sourceOf = (bounds: LabelSource["bounds"]): LabelSource => {
      const key = JSON.stringify(bounds ?? []);
      const source = sources.get(key) ?? { bounds };
      sources.set(key, source);
      this.read.add(source);
      return source;
    };
    for (const { leaf, spans = [], chosenBy } of stored.filter((label) => leaves.has(label.leaf))) {
      this.mark(
        leaf,
        spans.map(({ bounds, ...span }) => ({ ...span, sources: [sourceOf(bounds)] })),
      );
      if (chosenBy) this.tested.add(sourceOf(chosenBy));
    }
  }

  /** Labels each known secret in the value. */
  search(value: Json): void {
    forEachLeaf(value, (leaf) => {
      const text = String(leaf);
      // A number that only has a secret's digits among its own is no secret.
      const spans = this.secrets
        .locate(text)
        .filter(({ start, end }) => typeof leaf === "string" || end - start === text.length);
      this.mark(leaf, spans);
      for (const { sources } of spans) for (const source of sources) this.read.add(source);
    });
  }

  /** The labelled parts of a value that a search would not yet find, as secrets. Labels end where a tool begins. */
  derivedIn(value: Json): KnownSecret[] {
    const pieces = new Map<string, Set<LabelSource>>();
    for (const [leaf, spans] of this.leavesIn(value)) {
      const hidden = spans.filter(({ shown }) => !shown);
      for (const { start, end, sources } of new Set([...hidden, ...runsOf(hidden)])) {
        const piece = String(leaf).slice(start, end);
        pieces.set(piece, new Set([...(pieces.get(piece) ?? []), ...sources]));
      }
    }
    return [...pieces]
      .map(([piece, sources]) => ({ secret: new Secret(piece), bounds: boundsOf(sources) }))
      .filter((known) => !isTooShort(known.secret) && !this.secrets.has(known) && !this.#isFoundWhole(known));
  }

  /** Has the labelled parts of a value masked from now on. */
  maskFromNowOn(value: Json): void {
    for (const derived of this.derivedIn(value)) this.secrets.add(derived);
  }

  /** The value with `[secret]` for each labelled part. The same reference when it has none. */
  mask(value: Json): Json {
    if (this.isEmpty) return value;
    return mapTexts(value, (text, leaf) => {
      let [masked, offset] = ["", 0];
      for (const { start, end } of runsOf(this.spansOf(leaf).filter(({ shown }) => !shown))) {
        masked += text.slice(offset, start) + MASK;
        offset = end;
      }
      return masked + text.slice(offset);
    });
  }

  /** The sources of the value's secret parts that are too short to search for. */
  shortPartsIn(value: Json): LabelSource[] {
    return [...this.leavesIn(value)].flatMap(([leaf, spans]) =>
      runsOf(spans.filter(({ shown }) => !shown)).flatMap((span) => (isShort(String(leaf), span) ? span.sources : [])),
    );
  }

  /** What must be stored beside a value, for a later step to label it as it is labelled here. */
  toStore(value: Json): StoredLabel[] {
    const labels: StoredLabel[] = [];
    for (const [leaf, all] of this.leavesIn(value)) {
      const spans = all.filter((span) => span.shown === true || isShort(String(leaf), span));
      if (typeof leaf !== "string" || spans.length === 0) continue;
      labels.push({ leaf, spans: spans.map(({ sources, ...span }) => ({ ...span, bounds: boundsOf(sources) })) });
    }
    const chosenBy = boundsOf(this.tested).filter(isLimiting);
    if (chosenBy.length > 0) for (const leaf of new Set(leavesOf(value).map(String))) labels.push({ leaf, chosenBy });
    return labels;
  }

  /** As an encoding or a field of a known secret is. */
  #isFoundWhole(known: KnownSecret): boolean {
    const text = known.secret.revealText().trim();
    const [span] = this.secrets.locate(text);
    return span?.start === 0 && span.end === text.length && coversBounds(span.sources, known);
  }
}

function isShort(text: string, { start, end }: Span<LabelSource>): boolean {
  return Buffer.byteLength(text.slice(start, end).trim()) < SHORTEST_PATTERN;
}

export function isLimiting({ destinations, confinedTo }: Bound): boolean {
  return destinations.length > 0 || confinedTo !== undefined;
}

/** Keys are among them. */
export function leavesOf(value: Json): Json[] {
  if (Array.isArray(value)) return value.flatMap(leavesOf);
  return isObject(value) ? Object.entries(value).flatMap(leavesOf) : [value];
}

/** The value at each path that the templates read, or the nearest above it that exists. */
export function valuesRead({ paths }: Needs, scope: Scope): Json[] {
  const values = paths.map(([root, ...keys]) => {
    let value = own(scope, root) ?? null;
    for (const key of keys) {
      if (!isObject(value)) break;
      value = own(value, key) ?? (value as MissingKeyHook)[missingKey]?.(key) ?? null;
    }
    return value;
  });
  return [...new Set(values)];
}
