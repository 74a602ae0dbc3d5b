import type { Credential } from "../credential.js";
import { type Json, isObject } from "../json.js";
import { Secret } from "../secret.js";
import { formsOf, isJsonConstant, isLarge, isTooShort } from "./forms.js";
import { type ByteRange, type Pattern, PatternMatcher, unionOf } from "./matcher.js";
import { isConnectionFact, isShownFact } from "./parts.js";

export const MASK = "[secret]";

const MOST_LARGE_MATCHERS = 16;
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

/** A place in a text that spells secrets. Offsets count UTF-16 code units. */
export interface Occurrence {
  readonly start: number;
  readonly end: number;
  readonly secrets: readonly Secret[];
}

type Values = Pick<Credential, "name" | "value" | "publicKeys" | "ingredients">;

/** What must not be shown of a credential and of those it was made from: all but connection facts and public keys. */
export function maskable(credential: Values): Maskable {
  const hidden = namedSecrets(credential).filter(([, secret]) => !isJsonConstant(secret));
  return {
    secrets: hidden.map(([, secret]) => secret).filter((secret) => !isTooShort(secret)),
    tooShort: hidden.filter(([, secret]) => isTooShort(secret)).map(([name]) => name),
  };
}

/** Whether people and code may see this key of a credential. */
export function isShownKey(key: string, secret: Secret, publicKeys: readonly string[]): boolean {
  return publicKeys.includes(key) || (isConnectionFact(key) && isShownFact(key, secret.revealJson()));
}

function namedSecrets({ name, value, publicKeys, ingredients = [] }: Values): [name: string, Secret][] {
  const own: [string, Secret][] =
    value instanceof Secret
      ? [[name, value]]
      : Object.entries(value)
          .filter(([key, secret]) => !isShownKey(key, secret, publicKeys))
          .map(([key, secret]) => [`${name}.${key}`, secret]);
  return [...own, ...ingredients.flatMap(namedSecrets)];
}

/** Replaces secrets, in any of their common spellings, with `[secret]`. */
export class Masker {
  /** Those that no matcher holds yet. */
  readonly #added: Secret[];
  /** Each is at most half the size of the one before, so adding a secret seldom rebuilds a large one. */
  readonly #matchers: PatternMatcher<Secret>[] = [];
  /** A large secret is searched for with less memory when it has a matcher to itself. */
  readonly #ofLarge: PatternMatcher<Secret>[] = [];

  /** It also masks all that `parent` does, at no cost to set up. */
  constructor(
    secrets: Iterable<Secret> = [],
    private readonly parent?: Masker,
  ) {
    this.#added = [...secrets];
  }

  get isEmpty(): boolean {
    return this.#added.length + this.#matchers.length + this.#ofLarge.length === 0 && (this.parent?.isEmpty ?? true);
  }

  /** Streams that are open mask it too, from their next write. */
  add(secret: Secret): void {
    this.#added.push(secret);
  }

  maskText(text: string): string {
    if (this.isEmpty) return text;
    const bytes = Buffer.from(text);
    const ranges = this.#rangesIn(bytes);
    return ranges.length === 0 ? text : blank(bytes, ranges, 0, bytes.length).toString();
  }

  /** Masks strings, keys and numbers. Any part in which nothing changed is the same reference. */
  maskJson(value: Json): Json {
    return this.isEmpty ? value : mapTexts(value, (text) => this.maskText(text));
  }

  /** Where secrets occur in the text, in any form. */
  locate(text: string): Occurrence[] {
    if (this.isEmpty) return [];
    const bytes = Buffer.from(text);
    let [bytesRead, unitsRead] = [0, 0];
    const offsetOf = (byte: number): number => {
      if (bytes.length === text.length) return byte;
      unitsRead += bytes.toString("utf8", bytesRead, byte).length;
      bytesRead = byte;
      return unitsRead;
    };
    return this.#rangesIn(bytes).map(([start, end]) => ({
      start: offsetOf(start),
      end: offsetOf(end),
      secrets: [...new Set(this.#allMatchers().flatMap((matcher) => matcher.ownersIn(bytes.subarray(start, end))))],
    }));
  }

  /** The secrets that occur in the value, in any form. */
  found(value: Json): Secret[] {
    if (this.isEmpty) return [];
    const found = new Set<Secret>();
    mapTexts(value, (text) => {
      for (const { secrets } of this.locate(text)) for (const secret of secrets) found.add(secret);
      return text;
    });
    return [...found];
  }

  stream(): MaskStream {
    let held: Buffer = NOTHING;
    /** How many of the held bytes were part of a secret that is already masked. */
    let covered = 0;
    const release = (chunk: Buffer, isLast: boolean): Buffer => {
      if (this.isEmpty) return chunk;
      const bytes = held.length === 0 ? chunk : Buffer.concat([held, chunk]);
      const scans = this.#allMatchers().map((matcher) => matcher.scan(bytes, isLast));
      const undecided = Math.max(...scans.map((scan) => scan.undecided));
      const until = isLast ? bytes.length : bytes.length - undecided;
      const decided = unionOf(scans.map((scan) => scan.ranges)).filter(([start]) => start < until);
      const shown = blank(bytes, decided, covered, until);
      covered = Math.max(until, covered, decided.at(-1)?.[1] ?? 0) - until;
      held = Buffer.from(bytes.subarray(until));
      return shown;
    };
    return { write: (chunk) => release(chunk, false), end: () => release(NOTHING, true) };
  }

  #rangesIn(bytes: Buffer): readonly ByteRange[] {
    return unionOf(this.#allMatchers().map((matcher) => matcher.scan(bytes, true).ranges));
  }

  #allMatchers(): readonly PatternMatcher<Secret>[] {
    if (this.#added.length > 0) this.#index(this.#added.splice(0));
    return [...(this.parent ? this.parent.#allMatchers() : []), ...this.#matchers, ...this.#ofLarge];
  }

  #index(secrets: readonly Secret[]): void {
    const patternsOf = (owner: Secret): Pattern<Secret>[] => formsOf(owner).map((form) => ({ form, owner }));
    const apart = new Set(secrets.filter(isLarge).slice(0, MOST_LARGE_MATCHERS - this.#ofLarge.length));
    for (const secret of apart) this.#ofLarge.push(new PatternMatcher(patternsOf(secret)));
    let patterns = secrets.filter((secret) => !apart.has(secret)).flatMap(patternsOf);
    while ((this.#matchers.at(-1)?.patterns.length ?? Infinity) <= 2 * patterns.length) {
      patterns = [...(this.#matchers.pop()?.patterns ?? []), ...patterns];
    }
    this.#matchers.push(new PatternMatcher(patterns));
  }
}

/** The bytes between two offsets, with a mark for each range that starts there. */
function blank(bytes: Buffer, ranges: readonly ByteRange[], from: number, until: number): Buffer {
  if (ranges.length === 0) return bytes.subarray(from, until);
  // The input is copied in behind room for every mark, and moved up piece by piece: slices cost more than the search.
  const room = ranges.length * MARK.length;
  const shown = Buffer.concat([Buffer.alloc(room), bytes]);
  let length = 0;
  let offset = from;
  const keepUntil = (end: number): void => {
    shown.copyWithin(length, room + offset, room + end);
    length += end - offset;
  };
  for (const [start, end] of ranges) {
    if (start >= offset) {
      keepUntil(start);
      shown.set(MARK, length);
      length += MARK.length;
    }
    offset = Math.max(offset, end);
  }
  if (offset < until) keepUntil(until);
  // The rest of the buffer still holds unmasked input, which the result's `buffer` would expose.
  return shown.fill(0, length).subarray(0, length);
}

/** Changes strings, keys and numbers. Any part in which nothing changed is the same reference. */
export function mapTexts(value: Json, change: (text: string, leaf: Json) => string): Json {
  if (Array.isArray(value)) {
    const items = value.map((item) => mapTexts(item, change));
    return items.every((item, index) => item === value[index]) ? value : items;
  }
  if (isObject(value)) {
    const entries = Object.entries(value);
    const changed = entries.map(([key, item]): [string, Json] => [change(key, key), mapTexts(item, change)]);
    const isSame = changed.every(([key, item], index) => key === entries[index]?.[0] && item === entries[index][1]);
    return isSame ? value : Object.fromEntries(withDistinctKeys(changed));
  }
  if (value === null || typeof value === "boolean") return value;
  const text = String(value);
  const changed = change(text, value);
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
