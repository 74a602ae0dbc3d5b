import { LRUCache } from "lru-cache";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { Secret } from "../../core/secret.js";
import type { Reading } from "../../providers/backend.js";
import type { CacheEvent } from "../keychain-types.js";
import type { CacheSettings } from "../settings.js";

export const MAX_CACHED_BYTES = 64 * 1024 * 1024;
export const MAX_READS_IN_FLIGHT = 4_096;

/** The share of a value's time in the cache after which it is refreshed in the background. */
const REFRESH_AFTER = 0.7;
/** A value is not handed out in the last tenth of its life, up to this long, so that its holder can still use it. */
const LONGEST_MARGIN_MS = 60_000;
/** Renewal between requests stops once nobody has asked for this long. */
const IDLE_MS = 3_600_000;
const SHORTEST_TIMER_MS = 100;

export interface CacheRequest {
  readonly key: string;
  /** The entries on whose behalf it is read, for invalidation. */
  readonly names: readonly string[];
  /** Can only shorten the configured time. */
  readonly ttl: number | undefined;
  readonly keepFresh: boolean;
  load(): Promise<Reading>;
}

interface Copy {
  readonly fetched: Reading;
  readonly readAt: number;
  readonly usableUntil: number;
}

interface Slot {
  readonly names: Set<string>;
  readonly invalidationsAtBirth: number;
  usedAt: number;
  copy?: Copy | undefined;
  loading?: Promise<Reading> | undefined;
  failure?: { readonly error: KeywardError; readonly until: number } | undefined;
  timer?: NodeJS.Timeout | undefined;
}

/** Values read from providers and token endpoints. It knows nothing of policy, which is judged before it is asked. */
export class SecretCache {
  readonly #slots: LRUCache<string, Slot>;
  #invalidations = 0;
  #inFlight = 0;
  #closed = false;

  constructor(
    private readonly settings: CacheSettings,
    private readonly report: (event: CacheEvent) => void,
  ) {
    this.#slots = new LRUCache({
      max: settings.max_entries,
      maxSize: MAX_CACHED_BYTES,
      sizeCalculation: (slot, key) => key.length + (slot.copy ? byteLength(slot.copy.fetched) : 0),
      dispose: stopTimer,
    });
  }

  /** The value if it is fresh. One near the end of its time is also refreshed in the background. */
  fresh(cacheRequest: CacheRequest): Reading | undefined {
    const slot = this.#find(cacheRequest);
    if (!slot?.copy) return undefined;
    const now = Date.now();
    const window = this.#freshFor(slot.copy, cacheRequest);
    if (now >= slot.copy.readAt + window) return undefined;
    slot.usedAt = now;
    if (now >= slot.copy.readAt + window * REFRESH_AFTER) this.#refresh(slot, cacheRequest);
    else if (!slot.timer) this.#schedule(slot, cacheRequest);
    this.report("hit");
    return slot.copy.fetched;
  }

  /** Reads the value, joining a read in flight and repeating a recent failure. */
  async read(cacheRequest: CacheRequest): Promise<{ fetched: Reading; cached: boolean }> {
    const slot = this.#find(cacheRequest) ?? this.#create(cacheRequest);
    slot.usedAt = Date.now();
    if (slot.loading) {
      this.report("merged");
      return { fetched: await slot.loading, cached: true };
    }
    if (slot.failure && Date.now() < slot.failure.until) {
      this.report("remembered_failure");
      throw slot.failure.error;
    }
    if (this.#inFlight >= MAX_READS_IN_FLIGHT) {
      throw new KeywardError("overloaded", `${MAX_READS_IN_FLIGHT} reads are already waiting for providers.`);
    }
    this.report("miss");
    return { fetched: await this.#load(slot, cacheRequest), cached: false };
  }

  /** The last value, for use while its provider is unavailable. A refusal or an absence has already dropped it. */
  stale(cacheRequest: CacheRequest): Reading | undefined {
    const copy = this.#find(cacheRequest)?.copy;
    if (!copy) return undefined;
    const until = Math.min(copy.readAt + this.#ttl(cacheRequest) + this.settings.stale, copy.usableUntil);
    if (Date.now() >= until) return undefined;
    this.report("stale");
    return copy.fetched;
  }

  /** A read in flight still answers those who wait for it, but is not kept and cannot be joined. */
  invalidate(name?: string): number {
    this.#invalidations++;
    const doomed = [...this.#slots.entries()].filter(([, slot]) => name === undefined || slot.names.has(name));
    for (const [key] of doomed) this.#slots.delete(key);
    return doomed.filter(([, slot]) => slot.copy !== undefined || slot.loading !== undefined).length;
  }

  close(): void {
    this.#closed = true;
    this.#slots.clear();
  }

  #find({ key, names }: CacheRequest): Slot | undefined {
    const slot = this.#slots.get(key);
    if (!slot || names.every((name) => slot.names.has(name))) return slot;
    // This entry may have been invalidated since another one read the same secret.
    if (slot.invalidationsAtBirth !== this.#invalidations) return undefined;
    for (const name of names) slot.names.add(name);
    return slot;
  }

  #create({ key, names }: CacheRequest): Slot {
    const known = this.#slots.peek(key)?.names ?? [];
    const slot = { names: new Set([...known, ...names]), invalidationsAtBirth: this.#invalidations, usedAt: 0 };
    this.#slots.set(key, slot);
    return slot;
  }

  #refresh(slot: Slot, cacheRequest: CacheRequest): void {
    if (slot.loading || (slot.failure && Date.now() < slot.failure.until)) return;
    this.#load(slot, cacheRequest).then(
      () => this.report("refreshed"),
      () => this.report("refresh_failed"),
    );
  }

  #load(slot: Slot, cacheRequest: CacheRequest): Promise<Reading> {
    this.#inFlight++;
    slot.loading = renewOrLoad(slot.copy, cacheRequest)
      .then((fetched) => {
        slot.copy = copyOf(fetched);
        slot.failure = undefined;
        return fetched;
      })
      .catch((thrown: unknown) => {
        const error = asKeywardError(thrown);
        if (error.code !== "provider_unavailable") slot.copy = undefined;
        slot.failure = { error, until: Date.now() + this.settings.failure_ttl };
        throw error;
      })
      .finally(() => {
        this.#inFlight--;
        slot.loading = undefined;
        if (this.#slots.peek(cacheRequest.key) === slot) this.#keep(slot, cacheRequest);
      });
    return slot.loading;
  }

  #keep(slot: Slot, cacheRequest: CacheRequest): void {
    // lru-cache measures a value only when it is inserted.
    this.#slots.delete(cacheRequest.key);
    this.#slots.set(cacheRequest.key, slot);
    if (this.#slots.has(cacheRequest.key)) this.#schedule(slot, cacheRequest);
  }

  /** Background refresh ignores the entry's TTL, or a playbook could have a provider polled for an hour. */
  #schedule(slot: Slot, cacheRequest: CacheRequest): void {
    const { copy, failure } = slot;
    if (!copy || !(cacheRequest.keepFresh || copy.fetched.renew) || this.#closed) return;
    const window = this.#freshFor(copy, { ...cacheRequest, ttl: undefined });
    const due = failure ? failure.until + SHORTEST_TIMER_MS : copy.readAt + window * REFRESH_AFTER;
    if (due >= copy.readAt + window || due > slot.usedAt + IDLE_MS) return;
    const refresh = (): void => {
      slot.timer = undefined;
      this.#refresh(slot, cacheRequest);
    };
    slot.timer = setTimeout(refresh, Math.max(due - Date.now(), SHORTEST_TIMER_MS)).unref();
  }

  #freshFor({ readAt, usableUntil }: Copy, cacheRequest: CacheRequest): number {
    return Math.min(this.#ttl(cacheRequest), usableUntil - readAt);
  }

  #ttl({ ttl = Infinity }: CacheRequest): number {
    return Math.min(ttl, this.settings.ttl);
  }
}

function stopTimer(slot: Slot): void {
  clearTimeout(slot.timer);
  slot.timer = undefined;
}

/** A lease is extended while it can be, so that those who hold its value can go on using it. */
async function renewOrLoad(copy: Copy | undefined, cacheRequest: CacheRequest): Promise<Reading> {
  const alive = copy && Date.now() < (copy.fetched.expiresAt ?? Infinity);
  const renewed = alive ? await copy.fetched.renew?.(new AbortController().signal).catch(() => undefined) : undefined;
  return renewed ?? cacheRequest.load();
}

function copyOf(fetched: Reading): Copy {
  const readAt = Date.now();
  const life = (fetched.expiresAt ?? Infinity) - readAt;
  if (life <= 0) {
    throw new KeywardError(
      "provider_unavailable",
      "The issuer returned a value that has already expired.",
      "Check this machine's clock and the issuer's, and the lifetime that it grants.",
    );
  }
  return { fetched, readAt, usableUntil: readAt + life - Math.min(life / 10, LONGEST_MARGIN_MS) };
}

function byteLength({ content }: Reading): number {
  const secrets = content instanceof Secret ? [content] : Object.values(content);
  return secrets.reduce((sum, secret) => sum + secret.byteLength, 0);
}
