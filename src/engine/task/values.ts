import { setImmediate as nextTurn } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { KeywardError } from "../../core/errors.js";
import { type Json, MAX_STORED_DEPTH, checkDepth, isObject, parseVerbatim, stringifyJson } from "../../core/json.js";
import type { Statement } from "../../store/database.js";
import type { ExecutionRows } from "../../store/engine/rows.js";
import {
  needsParts,
  readSmallValues,
  readValues,
  saveValue,
  saveValueInParts,
  storeParts,
} from "../../store/engine/values.js";
import { type CompositeValue, type Ref, itemRef } from "../machine/protocol.js";
import { renameKey } from "../machine/upgrade.js";
import type { ReplyBudget } from "../tools/reply-budget.js";
import type { StoredLabel } from "./data-labels.js";

/** A value as later steps get it, and as people may see it. */
export interface StoredValue {
  readonly intact: Json;
  readonly shown: Json;
  readonly labels?: readonly StoredLabel[];
  /** About the length of its JSON. */
  readonly size: number;
}

type Stored = StoredValue | { readonly composite: CompositeValue };

interface Write {
  readonly ref: Ref;
  /** Undefined while its parts are being stored. */
  statements: Statement[] | undefined;
  /** The value, or once its parts are stored, the text that lists them. */
  held: Stored | string;
}

const MOST_CACHED = 4096;
/** What a small value takes in memory, about. */
const BYTES_PER_VALUE = 512;
/** A larger value leaves the cache once it is stored. A loop makes many that nothing reads, and the heap grows by a multiple. */
const LARGEST_KEPT_UNREAD = 4 * 2 ** 20;
const ITEMS_PER_BATCH = 500;
const NOTHING: StoredValue = { intact: null, shown: null, size: 4 };

/** An execution's results and variables. New ones can be read at once, and are stored by the next commit. */
export class ValueStore {
  readonly #cache: LRUCache<Ref, Stored>;
  /** The latest write of each value that the store does not have yet. */
  readonly #unsaved = new Map<Ref, Write>();
  readonly #storing = new Set<Promise<void>>();
  /** For each result that counts against the process's budget, what ends that. */
  readonly #counted = new Map<Ref, () => void>();
  /** The calls of a parallel loop often ask for the same value at once. */
  readonly #finding = new Map<Ref, Promise<StoredValue | undefined>>();
  readonly #leastWeight: number;
  #writes: Write[] = [];
  #commands = 0;
  #lastStored = Promise.resolve();

  constructor(
    private readonly rows: ExecutionRows,
    private readonly maxBytes: number,
    private readonly budget: ReplyBudget,
  ) {
    const maxSize = 2 * maxBytes;
    const leastWeight = (this.#leastWeight = Math.ceil(maxSize / MOST_CACHED));
    this.#cache = new LRUCache({ maxSize, sizeCalculation: (item) => leastWeight + ("size" in item ? item.size : 0) });
  }

  get cachedBytes(): number {
    return this.#cache.calculatedSize + this.#cache.size * (BYTES_PER_VALUE - this.#leastWeight);
  }

  clearCache(): void {
    this.#cache.clear();
  }

  /**
   * While a command runs, large values go to the store at once, so that they leave memory without waiting for its reply.
   * When it ends, all that it has put is among the next writes.
   */
  async during<T>(command: () => Promise<T>): Promise<T> {
    this.#commands++;
    try {
      return await command();
    } finally {
      this.#commands--;
      if (this.#storing.size > 0) await Promise.all(this.#storing);
    }
  }

  /** Counts a value that was just put against the budget, so that a slow store slows the readers down. */
  countUntilStored(ref: Ref): void {
    const { statements, held } = this.#unsaved.get(ref) ?? {};
    this.#uncount(ref);
    if (statements && typeof held === "object" && "size" in held)
      this.#counted.set(ref, this.budget.holdUntilStored(held.size));
  }

  /** What has not been stored by now never will be. */
  close(): void {
    for (const ref of this.#counted.keys()) this.#uncount(ref);
  }

  put(ref: Ref, intact: Json, shown: Json = intact, labels: readonly StoredLabel[] = []): Ref {
    checkDepth(intact);
    // An HTTP result has its body under both `data` and `body`. It is stored and counted once.
    const bodyIsData = isObject(intact) && intact.body !== undefined && intact.body === intact.data;
    const text = stringifyJson(bodyIsData ? { ...intact, body: null } : intact);
    this.#checkSize(Buffer.byteLength(text));
    const masked = shown === intact ? "" : `,"shown":${stringifyJson(shown)}`;
    const labelled = labels.length === 0 ? "" : `,"labels":${JSON.stringify(labels)}`;
    const rest = `${masked}${labelled}${bodyIsData ? ',"bodyIsData":true' : ""}`;
    this.#add(ref, { intact, shown, labels, size: text.length }, ['{"intact":', text, rest, "}"]);
    return ref;
  }

  compose(ref: Ref, composite: CompositeValue): void {
    this.#add(ref, { composite }, [stringifyJson({ composite })]);
  }

  /** Call `saved` once the statements are committed. */
  takeWrites(): { statements: Statement[]; saved: () => void } {
    // An earlier write of a value must not follow the one that replaced it.
    const latest = this.#writes.filter((write) => this.#unsaved.get(write.ref) === write);
    const writes = latest.filter(({ statements }) => statements);
    this.#writes = latest.filter(({ statements }) => !statements);
    return {
      statements: writes.flatMap(({ statements = [] }) => statements),
      saved: () => {
        for (const { ref } of writes.filter((write) => this.#unsaved.get(write.ref) === write)) {
          const cached = this.#cache.peek(ref);
          if (cached && "size" in cached && cached.size > LARGEST_KEPT_UNREAD) this.#cache.delete(ref);
          this.#unsaved.delete(ref);
          this.#uncount(ref);
        }
      },
    };
  }

  /** For a value that can be replaced, perhaps by another worker. */
  uncache(ref: Ref): void {
    this.#cache.delete(ref);
  }

  /** Caches the small ones of these values with one query, for a caller that is about to get each. */
  async preload(refs: readonly Ref[]): Promise<void> {
    for (const [ref, text] of await readSmallValues(this.rows, refs)) {
      if (!this.#inMemory(ref)) this.#cache.set(ref, decode(text));
    }
  }

  async get(ref: Ref | undefined): Promise<StoredValue> {
    return (ref === undefined ? undefined : await this.find(ref)) ?? NOTHING;
  }

  async find(ref: Ref): Promise<StoredValue | undefined> {
    const known = this.#inMemory(ref);
    if (known && !("composite" in known)) return known;
    const finding = this.#finding.get(ref) ?? this.#load(ref).finally(() => this.#finding.delete(ref));
    this.#finding.set(ref, finding);
    return finding;
  }

  async #load(ref: Ref): Promise<StoredValue | undefined> {
    const stored = await this.#stored(ref);
    if (!stored || !("composite" in stored)) return stored;
    const value = await this.#assemble(stored.composite);
    this.#cache.set(ref, value);
    return value;
  }

  /** Like `get`, but of a loop it gives the `stats` alone, which cost nothing however many items it had. */
  async summary(ref: Ref | undefined): Promise<StoredValue> {
    const stored = ref === undefined ? undefined : await this.#stored(ref);
    const composite = stored && "composite" in stored ? stored.composite : undefined;
    return composite?.of === "loop" ? combine([], () => ({ stats: { ...composite.stats } })) : this.get(ref);
  }

  #add(ref: Ref, stored: Stored, pieces: readonly string[]): void {
    this.#cache.set(ref, stored);
    const size = "size" in stored ? stored.size : 0;
    const isStoredNow = this.#commands > 0 && "size" in stored && needsParts(pieces);
    const statements = isStoredNow ? undefined : saveValueInParts(this.rows, ref, pieces.join(""), size);
    const write = { ref, statements, held: stored };
    this.#unsaved.set(ref, write);
    this.#writes.push(write);
    if (!isStoredNow) return;
    const storing = this.#storeParts(write, pieces, size).finally(() => this.#storing.delete(storing));
    this.#storing.add(storing);
    this.budget.holdWhileStoring(
      pieces.reduce((sum, { length }) => sum + length, size),
      storing,
    );
  }

  /** One value at a time, so that each leaves memory as soon as it can. */
  #storeParts(write: Write, pieces: readonly string[], size: number): Promise<void> {
    return (this.#lastStored = this.#lastStored
      .then(() => storeParts(this.rows, pieces, size))
      .then(
        (list) => {
          [write.statements, write.held] = [[saveValue(this.rows, write.ref, list)], list];
          if (this.budget.isFull || this.#storing.size > 1) this.#cache.delete(write.ref);
        },
        // The driver's commit waits an outage of the store out.
        () => void (write.statements = saveValueInParts(this.rows, write.ref, pieces.join(""), size)),
      ));
  }

  #uncount(ref: Ref): void {
    this.#counted.get(ref)?.();
    this.#counted.delete(ref);
  }

  async #stored(ref: Ref): Promise<Stored | undefined> {
    const known = this.#inMemory(ref);
    if (known) return known;
    const [read] = await this.#read([ref]);
    if (read && !this.#inMemory(ref)) this.#cache.set(ref, read);
    return read;
  }

  #inMemory(ref: Ref): Stored | undefined {
    const known = this.#cache.get(ref) ?? this.#unsaved.get(ref)?.held;
    return typeof known === "string" ? undefined : known;
  }

  async #read(refs: readonly Ref[]): Promise<(Stored | undefined)[]> {
    const found = new Map(refs.map((ref) => [ref, this.#inMemory(ref)]));
    const absent = refs.filter((ref) => !found.get(ref));
    const unsaved = absent.flatMap((ref): [Ref, string][] => {
      const held = this.#unsaved.get(ref)?.held;
      return typeof held === "string" ? [[ref, held]] : [];
    });
    // Several values are only read together to make one, so large ones are refused before they are loaded.
    const checkLarge = refs.length > 1 ? (size: number): void => this.#checkSize(size) : undefined;
    for (const [ref, text] of await readValues(this.rows, absent, checkLarge, unsaved)) found.set(ref, decode(text));
    return refs.map((ref) => found.get(ref));
  }

  /** Many values in few queries, past the cache, which they would only empty. */
  async #getAll(refs: readonly Ref[]): Promise<StoredValue[]> {
    const read = await this.#read(refs);
    const composites = read.flatMap((stored) => (stored && "composite" in stored ? [stored.composite] : []));
    const partRefs = composites.map(partsOf);
    const parts = composites.length > 0 ? await this.#getAll(partRefs.flat()) : [];
    const values: StoredValue[] = [];
    for (const stored of read) {
      if (!stored || !("composite" in stored)) values.push(stored ?? NOTHING);
      else values.push(build(stored.composite, parts.splice(0, partRefs.shift()?.length ?? 0)));
    }
    return values;
  }

  async #assemble(composite: CompositeValue): Promise<StoredValue> {
    const refs = partsOf(composite);
    const parts: StoredValue[] = [];
    let size = 0;
    for (let start = 0; start < refs.length; start += ITEMS_PER_BATCH) {
      if (start > 0) await nextTurn();
      const batch = await this.#getAll(refs.slice(start, start + ITEMS_PER_BATCH));
      size += sizeOf(batch);
      this.#checkSize(size);
      parts.push(...batch);
    }
    return build(composite, parts);
  }

  #checkSize(bytes: number): void {
    if (bytes <= this.maxBytes) return;
    const hint = "Return less, keep bulk data in a file or table, or raise `engine.max_result_bytes`.";
    throw new KeywardError("too_large", `The result is larger than ${this.maxBytes} bytes.`, hint);
  }
}

function decode(text: string): Stored {
  type Encoded = { intact: Json; shown?: Json; bodyIsData?: true } | { composite: CompositeValue };
  const stored = renameKey(parseVerbatim(text, MAX_STORED_DEPTH) as unknown as Encoded, "recipe", "composite");
  if ("composite" in stored) return stored;
  if (stored.bodyIsData && isObject(stored.intact)) stored.intact.body = stored.intact.data ?? null;
  return { shown: stored.intact, ...stored, size: text.length - '{"intact":}'.length };
}

function partsOf(composite: CompositeValue): Ref[] {
  switch (composite.of) {
    case "same":
      return [composite.ref];
    case "pipeline":
      return composite.parts.map(([, ref]) => ref);
    case "cursor":
      return [];
    default:
      return Array.from({ length: composite.started ?? composite.stats.success + composite.stats.failed }, (_, index) =>
        itemRef(composite.loop, index),
      );
  }
}

function build(composite: CompositeValue, parts: readonly StoredValue[]): StoredValue {
  switch (composite.of) {
    case "same":
      return parts[0] ?? NOTHING;
    case "pipeline":
      return combine(parts, (results) => {
        const labelled = composite.parts.map(([label], index): [string, Json] => [label, results[index] ?? null]);
        return Object.fromEntries([...labelled, ...results.filter(isObject).flatMap(Object.entries<Json>)]);
      });
    case "loop":
      return combine(parts, (results) => ({ results, data: results, stats: { ...composite.stats } }));
    case "iterator":
      return combine(parts, (results) => ({ results, count: results.length }));
    case "cursor":
      return combine(parts, () => ({ cursor: "drained", frames: composite.frames, stats: { ...composite.stats } }));
  }
}

function combine(parts: readonly StoredValue[], join: (parts: Json[]) => Json): StoredValue {
  const intact = join(parts.map((part) => part.intact));
  const masked = parts.some((part) => part.shown !== part.intact);
  const labels = parts.flatMap((part) => part.labels ?? []);
  return { intact, shown: masked ? join(parts.map((part) => part.shown)) : intact, labels, size: sizeOf(parts) };
}

function sizeOf(parts: readonly StoredValue[]): number {
  return parts.reduce((sum, part) => sum + part.size, 0);
}
