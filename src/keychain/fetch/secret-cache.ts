import { LRUCache } from "lru-cache";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { Secret } from "../../core/secret.js";
import type { Reading } from "../../providers/backend.js";
import type { Invalidation } from "../../store/invalidations.js";
import type { CacheEvent } from "../keychain-types.js";
import type { CacheSettings } from "../settings.js";

export const MAX_CACHED_BYTES = 64 * 1024 * 1024;
export const MAX_READS_IN_FLIGHT = 4_096;
/** Renewal between requests stops once nobody has asked for this long. */
export const IDLE_MS = 3_600_000;

/** The share of a value's time in the cache after which it is refreshed in the background. */
const REFRESH_AFTER = 0.7;
/** A value is not handed out in the last tenth of its life, up to this long, so that its holder can still use it. */
const LONGEST_MARGIN_MS = 60_000;
const SHORTEST_TIMER_MS = 100;

/** What a cached value is, for invalidation. */
interface Tags {
  /** Undefined for a token that keyward mints. */
  readonly provider?: string | undefined;
  readonly ref?: string | undefined;
  /** Set when the key is one client's alone. A lease is kept under no other. */
  readonly client?: string | undefined;
}

export interface CacheRequest extends Tags {
  readonly key: string;
  /** The entries on whose behalf it is read. */
  readonly names: readonly string[];
  /** Can only shorten the configured time. */
  readonly ttl: number | undefined;
  readonly keepFresh: boolean;
  load(): Promise<Reading>;
}

export interface CacheListener {
  event(event: CacheEvent): void;
  /** A value that these entries had read is gone, or has been replaced by a different one. */
  changed(names: readonly string[]): void;
}

// All times here are on the monotonic clock.

interface Copy {
  readonly reading: Reading;
  readonly readAt: number;
  readonly usableUntil: number;
}

interface Slot extends Tags {
  readonly names: Set<string>;
  readonly invalidationsAtCreation: number;
  usedAt: number;
  copy?: Copy | undefined;
  loading?: Promise<Reading> | undefined;
  failure?: { readonly error: KeywardError; readonly until: number } | undefined;
  timer?: NodeJS.Timeout | undefined;
}

/** Values read from providers and token endpoints. It knows nothing of policy, which is decided before it is asked. */
export class SecretCache {
  #slots: LRUCache<string, Slot>;
  #invalidations = 0;
  #inFlight = 0;
  #closed = false;

  constructor(
    private settings: CacheSettings,
    private readonly listener: CacheListener,
  ) {
    this.#slots = newSlots(settings);
  }

  /** The value if it is fresh. One near the end of its time is also refreshed in the background. */
  fresh(request: CacheRequest): Reading | undefined {
    const slot = this.#find(request);
    if (!slot?.copy || hasExpired(slot.copy)) return undefined;
    const now = performance.now();
    const window = this.#freshFor(slot.copy, request);
    if (now >= slot.copy.readAt + window) return undefined;
    slot.usedAt = now;
    if (now >= slot.copy.readAt + window * REFRESH_AFTER) this.#refresh(slot, request);
    else if (!slot.timer) this.#schedule(slot, request);
    this.listener.event("hit");
    return slot.copy.reading;
  }

  /** Drops the value if `isBad` says so. A read in flight goes on, so that those who find it bad together share one. */
  discard(request: CacheRequest, isBad: (reading: Reading) => boolean): void {
    const slot = this.#find(request);
    if (slot?.copy && isBad(slot.copy.reading)) slot.copy = undefined;
  }

  /** Reads the value, joining a read in flight and repeating a recent failure. */
  async read(request: CacheRequest): Promise<{ reading: Reading; cached: boolean }> {
    const slot = this.#find(request) ?? this.#create(request);
    slot.usedAt = performance.now();
    if (slot.loading) {
      this.listener.event("merged");
      return { reading: await slot.loading, cached: true };
    }
    if (slot.failure && performance.now() < slot.failure.until) {
      this.listener.event("remembered_failure");
      throw slot.failure.error;
    }
    if (this.#inFlight >= MAX_READS_IN_FLIGHT) {
      throw new KeywardError("overloaded", `${MAX_READS_IN_FLIGHT} reads are already waiting for providers.`);
    }
    this.listener.event("miss");
    return { reading: await this.#load(slot, request), cached: false };
  }

  /** The last value, for use while its provider is unavailable. A refusal or an absence has already dropped it. */
  stale(request: CacheRequest): Reading | undefined {
    const copy = this.#find(request)?.copy;
    if (!copy || hasExpired(copy)) return undefined;
    const until = Math.min(copy.readAt + this.#ttl(request) + this.settings.stale, copy.usableUntil);
    if (performance.now() >= until) return undefined;
    this.listener.event("stale");
    return copy.reading;
  }

  /** Gives the number of values dropped. A read in flight still answers those who wait for it, and is not kept. */
  invalidate(invalidation: Invalidation): number {
    this.#invalidations++;
    const leases = invalidation.leases && new Set(invalidation.leases);
    const dropped = this.#drop(({ copy, ...slot }) =>
      leases ? leases.has(copy?.reading.lease?.id ?? "") : isInvalidated(slot, invalidation),
    );
    return dropped.filter((slot) => slot.copy !== undefined || slot.loading !== undefined).length;
  }

  /** Keeps all but what the changed providers gave. Background refresh waits for a request that the new policy allows. */
  reconfigure(settings: CacheSettings, hasChanged: (provider: string) => boolean): void {
    this.#drop(({ provider, loading }) => loading !== undefined || (provider !== undefined && hasChanged(provider)));
    const kept = [...this.#slots.entries()].reverse();
    this.#slots.clear();
    this.settings = settings;
    this.#slots = newSlots(settings);
    for (const [key, slot] of kept) this.#slots.set(key, slot);
  }

  close(): void {
    this.#closed = true;
    this.#slots.clear();
  }

  #drop(matches: (slot: Slot) => boolean): Slot[] {
    const found = [...this.#slots.entries()].filter(([, slot]) => matches(slot));
    for (const [key] of found) this.#slots.delete(key);
    if (found.length > 0) this.listener.changed([...new Set(found.flatMap(([, { names }]) => [...names]))]);
    return found.map(([, slot]) => slot);
  }

  #find({ key, names }: CacheRequest): Slot | undefined {
    const slot = this.#slots.get(key);
    if (!slot || names.every((name) => slot.names.has(name))) return slot;
    // This entry may have been invalidated since another one read the same secret.
    if (slot.invalidationsAtCreation !== this.#invalidations) return undefined;
    for (const name of names) slot.names.add(name);
    return slot;
  }

  #create({ key, names, provider, ref, client }: CacheRequest): Slot {
    const all = new Set([...(this.#slots.peek(key)?.names ?? []), ...names]);
    const slot = { provider, ref, client, names: all, invalidationsAtCreation: this.#invalidations, usedAt: 0 };
    this.#slots.set(key, slot);
    return slot;
  }

  #refresh(slot: Slot, request: CacheRequest): void {
    if (slot.loading || (slot.failure && performance.now() < slot.failure.until)) return;
    this.#load(slot, request).then(
      () => this.listener.event("refreshed"),
      () => this.listener.event("refresh_failed"),
    );
  }

  #load(slot: Slot, request: CacheRequest): Promise<Reading> {
    const before = slot.copy?.reading;
    this.#inFlight++;
    slot.loading = request
      .load()
      .then((reading) => {
        slot.copy = reading.lease && slot.client === undefined ? undefined : copyOf(reading);
        slot.failure = undefined;
        return reading;
      })
      .catch((thrown: unknown) => {
        const error = asKeywardError(thrown);
        if (error.code !== "provider_unavailable") slot.copy = undefined;
        slot.failure = { error, until: performance.now() + this.settings.failure_ttl };
        throw error;
      })
      .finally(() => {
        this.#inFlight--;
        slot.loading = undefined;
        if (this.#slots.peek(request.key) === slot) this.#keep(slot, request);
        if (before && !hasSameContent(before, slot.copy?.reading)) this.listener.changed([...slot.names]);
      });
    return slot.loading;
  }

  #keep(slot: Slot, request: CacheRequest): void {
    // lru-cache measures a value only when it is inserted.
    this.#slots.delete(request.key);
    this.#slots.set(request.key, slot);
    if (this.#slots.has(request.key)) this.#schedule(slot, request);
  }

  /** Background refresh ignores the entry's TTL, or a playbook could have a provider polled for an hour. */
  #schedule(slot: Slot, request: CacheRequest): void {
    const { copy, failure } = slot;
    // `Leases` renews a lease, and a refresh here would count as a use of it.
    if (!copy || !request.keepFresh || copy.reading.lease || this.#closed) return;
    const window = this.#freshFor(copy, { ...request, ttl: undefined });
    const due = failure ? failure.until + SHORTEST_TIMER_MS : copy.readAt + window * REFRESH_AFTER;
    if (due >= copy.readAt + window || due > slot.usedAt + IDLE_MS) return;
    const refresh = (): void => {
      slot.timer = undefined;
      this.#refresh(slot, request);
    };
    slot.timer = setTimeout(refresh, Math.max(due - performance.now(), SHORTEST_TIMER_MS)).unref();
  }

  #freshFor({ readAt, usableUntil, reading }: Copy, request: CacheRequest): number {
    // The store learns that a lease is in use only when it is loaded.
    return Math.min(this.#ttl(request), usableUntil - readAt, reading.lease ? IDLE_MS / 4 : Infinity);
  }

  #ttl({ ttl = Infinity }: CacheRequest): number {
    return Math.min(ttl, this.settings.ttl);
  }
}

/** Whether `name` is the client's, or that of one of its subjects, such as `pods/<subject>`. */
export function belongsTo(name: string | undefined, client: string): boolean {
  return name === client || name?.startsWith(`${client}/`) === true;
}

function isInvalidated(slot: Pick<Slot, "names" | "ref" | "client">, { name, refs, client }: Invalidation): boolean {
  if (client !== undefined && !belongsTo(slot.client, client)) return false;
  if (refs && slot.ref !== undefined) return refs.includes(slot.ref);
  return name === undefined || slot.names.has(name);
}

function newSlots({ max_entries }: CacheSettings): LRUCache<string, Slot> {
  return new LRUCache({
    max: max_entries,
    maxSize: MAX_CACHED_BYTES,
    sizeCalculation: (slot, key) =>
      secretsOf(slot.copy?.reading).reduce((sum, [, secret]) => sum + secret.byteLength, key.length),
    dispose(slot) {
      clearTimeout(slot.timer);
      slot.timer = undefined;
    },
  });
}

function copyOf(reading: Reading): Copy {
  const life = (reading.expiresAt ?? Infinity) - Date.now();
  if (life <= 0) {
    throw new KeywardError(
      "provider_unavailable",
      "The issuer returned a value that has already expired.",
      "Check this machine's clock and the issuer's, and the lifetime that it grants.",
    );
  }
  const readAt = performance.now();
  return { reading, readAt, usableUntil: readAt + life - Math.min(life / 10, LONGEST_MARGIN_MS) };
}

/** The monotonic clock stands still while a machine is suspended, so a stated expiry is checked on the wall clock too. */
function hasExpired({ reading: { expiresAt } }: Copy): boolean {
  return expiresAt !== undefined && Date.now() >= expiresAt;
}

function secretsOf(reading: Reading | undefined): [key: string, secret: Secret][] {
  return reading?.content instanceof Secret ? [["", reading.content]] : Object.entries(reading?.content ?? {});
}

function hasSameContent(before: Reading, after: Reading | undefined): boolean {
  const [old, current] = [secretsOf(before), new Map(secretsOf(after))];
  return (
    old.length === current.size && old.every(([key, secret]) => current.get(key)?.reveal().equals(secret.reveal()))
  );
}
