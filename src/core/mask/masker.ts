import type { Credential } from "../credential.js";
import { type Json, isObject } from "../json.js";
import { Secret } from "../secret.js";
import { formsOf, isConnectionFact, isJsonConstant } from "./forms.js";
import { PatternMatcher, type Span } from "./matcher.js";

export const MASK = "[secret]";

const MARK = Buffer.from(MASK);
const NOTHING = Buffer.alloc(0);

export interface MaskStream {
  /** Returns all that can be shown so far. Only bytes that may be the start of a secret are held back. */
  write(chunk: Buffer): Buffer;
  end(): Buffer;
}

export interface Maskable {
  readonly secrets: Secret[];
  /** `entry` or `entry.key` for each value that cannot be masked without blanking ordinary output. */
  readonly tooShort: string[];
}

type Values = Pick<Credential, "name" | "value" | "publicKeys" | "ingredients">;

/** What must not be shown of a credential and of those it was made from: all but connection facts and public keys. */
export function maskable(credential: Values): Maskable {
  const hidden = labelledSecrets(credential).filter(([, secret]) => !isJsonConstant(secret));
  return {
    secrets: hidden.map(([, secret]) => secret).filter((secret) => formsOf(secret).length > 0),
    tooShort: hidden.filter(([, secret]) => formsOf(secret).length === 0).map(([label]) => label),
  };
}

function labelledSecrets({ name, value, publicKeys, ingredients = [] }: Values): [label: string, Secret][] {
  const own: [string, Secret][] =
    value instanceof Secret
      ? [[name, value]]
      : Object.entries(value)
          .filter(([key]) => !isConnectionFact(key) && !publicKeys.includes(key))
          .map(([key, secret]) => [`${name}.${key}`, secret]);
  return [...own, ...ingredients.flatMap(labelledSecrets)];
}

/** Replaces secrets, in any of their common spellings, with `[secret]`. */
export class Masker {
  readonly #secrets: Set<Secret>;
  #matcher: PatternMatcher | undefined;

  constructor(secrets: Iterable<Secret> = []) {
    this.#secrets = new Set(secrets);
  }

  /** Streams that are open mask it too, from their next write. */
  add(secret: Secret): void {
    if (!this.#secrets.has(secret)) this.#matcher = undefined;
    this.#secrets.add(secret);
  }

  maskText(text: string): string {
    if (this.#secrets.size === 0) return text;
    const bytes = Buffer.from(text);
    const spans = this.#currentMatcher().spansIn(bytes);
    return spans.length === 0 ? text : blank(bytes, spans, 0, bytes.length).toString();
  }

  /** Masks strings, keys and numbers. Any part in which nothing changed is the same reference. */
  maskJson(value: Json): Json {
    return this.#secrets.size === 0 ? value : mapTexts(value, (text) => this.maskText(text));
  }

  /** The secrets that occur in the value, in any form. */
  found(value: Json): Secret[] {
    if (this.#secrets.size === 0) return [];
    const sightings = new Set<string>();
    mapTexts(value, (text) => {
      const bytes = Buffer.from(text);
      for (const span of this.#currentMatcher().spansIn(bytes)) sightings.add(bytes.toString("latin1", ...span));
      return text;
    });
    const seen = [...sightings];
    return [...this.#secrets].filter((secret) =>
      formsOf(secret).some((form) => seen.some((sighting) => sighting.includes(form))),
    );
  }

  stream(): MaskStream {
    let held: Buffer = NOTHING;
    /** How many of the held bytes a mark has already stood for. */
    let covered = 0;
    const release = (chunk: Buffer, isLast: boolean): Buffer => {
      if (this.#secrets.size === 0) return chunk;
      const bytes = held.length === 0 ? chunk : Buffer.concat([held, chunk]);
      const { spans, undecided } = this.#currentMatcher().scan(bytes);
      const until = isLast ? bytes.length : bytes.length - undecided;
      const decided = spans.filter(([start]) => start < until);
      const shown = blank(bytes, decided, covered, until);
      covered = Math.max(until, covered, decided.at(-1)?.[1] ?? 0) - until;
      held = Buffer.from(bytes.subarray(until));
      return shown;
    };
    return { write: (chunk) => release(chunk, false), end: () => release(NOTHING, true) };
  }

  #currentMatcher(): PatternMatcher {
    return (this.#matcher ??= new PatternMatcher([...this.#secrets].flatMap(formsOf)));
  }
}

/** The bytes between two offsets, with a mark for each span that starts there. */
function blank(bytes: Buffer, spans: readonly Span[], from: number, until: number): Buffer {
  if (spans.length === 0) return bytes.subarray(from, until);
  // The input is copied in behind room for every mark, and moved up piece by piece: slices cost more than the search.
  const room = spans.length * MARK.length;
  const shown = Buffer.concat([Buffer.alloc(room), bytes]);
  let length = 0;
  let offset = from;
  const keepUntil = (end: number): void => {
    shown.copyWithin(length, room + offset, room + end);
    length += end - offset;
  };
  for (const [start, end] of spans) {
    if (start >= offset) {
      keepUntil(start);
      shown.set(MARK, length);
      length += MARK.length;
    }
    offset = Math.max(offset, end);
  }
  if (offset < until) keepUntil(until);
  // What lies beyond is input, and whoever holds the result can reach its memory.
  return shown.fill(0, length).subarray(0, length);
}

function mapTexts(value: Json, change: (text: string) => string): Json {
  if (Array.isArray(value)) {
    const items = value.map((item) => mapTexts(item, change));
    return items.every((item, index) => item === value[index]) ? value : items;
  }
  if (isObject(value)) {
    const entries = Object.entries(value);
    const changed = entries.map(([key, item]): [string, Json] => [change(key), mapTexts(item, change)]);
    const isSame = changed.every(([key, item], index) => key === entries[index]?.[0] && item === entries[index][1]);
    return isSame ? value : Object.fromEntries(withDistinctKeys(changed));
  }
  if (value === null || typeof value === "boolean") return value;
  const text = String(value);
  const changed = change(text);
  return changed === text ? value : changed;
}

/** Two masked keys look alike, and neither value may be lost. */
function withDistinctKeys(entries: readonly [string, Json][]): [string, Json][] {
  const counts = new Map<string, number>();
  return entries.map(([key, item]) => {
    const count = (counts.get(key) ?? 0) + 1;
    counts.set(key, count);
    return [count === 1 ? key : `${key} (${count})`, item];
  });
}
