import type { Credential } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import type { Reading } from "../../providers/backend.js";
import { loginDigest } from "../../providers/runtime/login.js";
import type { LocatedReference, RoutedReferences, CompiledEntry } from "../entries/compiled-entry.js";
import type { ResolveRequest } from "../resolver-types.js";
import { type ResolvedValue, asOneSecret, earliest } from "./resolved-value.js";
import type { SecretCache, CacheRequest } from "./secret-cache.js";

/** How one entry wants its values cached. */
export interface Caching extends Omit<CacheRequest, "key" | "load"> {
  /** Added to each key, to keep an execution's values apart. */
  readonly partition: string;
}

export interface ProviderRead {
  readonly home: RoutedReferences;
  /** Asked only when home is unavailable. */
  replicas(): readonly RoutedReferences[];
  readonly login: Credential | undefined;
  readonly caching: Caching;
}

export type Timed = (provider: string, call: () => Promise<Reading>) => Promise<Reading>;

/** Calls to providers and issuers, through the cache. */
export class CachedReads {
  constructor(
    private readonly cache: SecretCache,
    private readonly timed: Timed,
  ) {}

  /** From home, else from a replica, else from a stale copy. */
  async read(request: ProviderRead): Promise<ResolvedValue> {
    try {
      return await this.#readIn(request.home, request);
    } catch (error) {
      // A refusal or an absence is an answer, and stands.
      if (!isUnavailable(error)) throw error;
      const resolved = (await this.#readReplica(request)) ?? this.#readStale(request);
      if (!resolved) throw error;
      return resolved;
    }
  }

  /** A token that keyward mints itself, cached like a provider's value. */
  async mint(issuer: string, key: string, caching: Caching, mint: () => Promise<Reading>): Promise<ResolvedValue> {
    const cacheRequest = {
      ...caching,
      key: `${issuer}\n${key}\n${caching.partition}`,
      load: () => this.timed(issuer, mint),
    };
    const hold = ({ content, expiresAt }: Reading, cached: boolean): ResolvedValue => ({
      value: content,
      expiresAt,
      cached,
    });
    const fresh = this.cache.fresh(cacheRequest);
    if (fresh) return hold(fresh, true);
    try {
      const { fetched, cached } = await this.cache.read(cacheRequest);
      return hold(fetched, cached);
    } catch (error) {
      const stale = isUnavailable(error) && this.cache.stale(cacheRequest);
      if (!stale) throw error;
      return { ...hold(stale, true), stale: true };
    }
  }

  async #readIn(reading: RoutedReferences, request: ProviderRead): Promise<ResolvedValue> {
    // The store is as near as the cache, and a change to it must show at once, whichever process made it.
    if (reading.backend.type === "local") return readDirectly(reading);
    const requests = this.#cacheRequests(reading, request);
    const distinct = new Map(requests.map((each) => [each.key, each]));
    const copies = new Map([...distinct].map(([key, each]) => [key, this.cache.fresh(each)]));
    const fresh = requests.map(({ key }) => copies.get(key));
    if (fresh.every((fetched) => fetched !== undefined)) return assemble(reading.parts, fresh, true);

    const reads = requests.map((each, index) => {
      const fetched = fresh[index];
      return fetched ? Promise.resolve({ fetched, cached: true }) : this.cache.read(each);
    });
    const results = await allOrWorstError(reads);
    const fetched = results.map((result) => result.fetched);
    return assemble(
      reading.parts,
      fetched,
      results.every(({ cached }) => cached),
    );
  }

  async #readReplica(request: ProviderRead): Promise<ResolvedValue | undefined> {
    for (const replica of request.replicas()) {
      // A replica that lags or is down says nothing about the secret, so the error stays home's.
      const resolved = await this.#readIn(replica, request).catch(() => undefined);
      if (resolved)
        return { ...resolved, replicaRegion: replica.region, endpoint: replica.parts[0]?.location.endpoint };
    }
    return undefined;
  }

  #readStale(request: ProviderRead): ResolvedValue | undefined {
    const copies = this.#cacheRequests(request.home, request).map((cacheRequest) => this.cache.stale(cacheRequest));
    if (!copies.every((fetched) => fetched !== undefined)) return undefined;
    return { ...assemble(request.home.parts, copies, true), stale: true };
  }

  /** Keys of a map that share a secret share a cache key, and so one read. */
  #cacheRequests({ backend, parts }: RoutedReferences, { login, caching }: ProviderRead): CacheRequest[] {
    const { names, ttl, keepFresh, partition } = caching;
    const suffix = login ? `${partition}\n${loginDigest(login)}` : partition;
    return parts.map(({ location }) => ({
      key: suffix === "" ? location.cacheKey : `${location.cacheKey}\n${suffix}`,
      names,
      ttl,
      keepFresh,
      load: () => this.timed(backend.name, () => location.read(login)),
    }));
  }
}

async function readDirectly({ parts }: RoutedReferences): Promise<ResolvedValue> {
  const reads = new Map<string, Promise<Reading>>();
  const fetched = parts.map(({ location }) => {
    const read = reads.get(location.cacheKey) ?? location.read();
    reads.set(location.cacheKey, read);
    return read;
  });
  return assemble(parts, await Promise.all(fetched), false);
}

/** A refusal of one key outranks an outage of another, or the outage would open the way to a replica. */
async function allOrWorstError<T>(reads: readonly Promise<T>[]): Promise<T[]> {
  const results = await Promise.allSettled(reads);
  const errors = results.flatMap((result) => (result.status === "rejected" ? [result.reason as unknown] : []));
  if (errors.length > 0) throw errors.find((error) => !isUnavailable(error)) ?? errors[0];
  return Promise.all(reads);
}

function assemble(parts: readonly LocatedReference[], fetched: readonly Reading[], cached: boolean): ResolvedValue {
  const expiresAt = earliest(fetched);
  const [only] = parts;
  if (only && only.key === undefined && fetched[0]) {
    const value = only.location.pick(fetched[0]);
    // One field of a `postgres` credential is not a `postgres` credential.
    return { value, type: value === fetched[0].content ? fetched[0].type : undefined, expiresAt, cached };
  }
  const fields = parts.map(({ key = "", location }, index) => [
    key,
    asOneSecret(location.pick(fetched[index] as Reading)),
  ]);
  return { value: Object.fromEntries(fields) as ResolvedValue["value"], expiresAt, cached };
}

function isUnavailable(error: unknown): boolean {
  return error instanceof KeywardError && error.code === "provider_unavailable";
}

export function cachingOf({ entry, names }: CompiledEntry, { executionId, caller }: ResolveRequest): Caching {
  const isPrivate = entry.scope === "local" || entry.scope === "execution";
  return {
    names,
    ttl: entry.ttl_seconds === undefined ? undefined : entry.ttl_seconds * 1000,
    keepFresh: entry.auto_renew ?? false,
    partition: isPrivate ? `${caller.name}\n${executionId ?? ""}` : "",
  };
}
