import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { SecretVersion } from "../../audit/record.js";
import type { Credential } from "../../core/credential.js";
import { hasCode } from "../../core/errors.js";
import { setOwn } from "../../core/json.js";
import type { Secret } from "../../core/secret.js";
import type { Reading } from "../../providers/backend.js";
import { loginDigest } from "../../providers/runtime/login.js";
import type { ResolveContext } from "../context.js";
import type { CompiledEntry, RoutedReferences, SecretRead } from "../entries/compiled-entry.js";
import type { LeaseRequest, Leases } from "./leases.js";
import { type ResolvedValue, asOneSecret, earliest } from "./resolved-value.js";
import type { CacheRequest, SecretCache } from "./secret-cache.js";

const MAX_LEASED_KEYS = 10_000;

/** One entry's part in one request. */
export interface ReadFor {
  readonly context: ResolveContext;
  readonly compiled: CompiledEntry;
}

export interface ProviderRead extends ReadFor {
  readonly home: RoutedReferences;
  /** Asked only when home is unavailable. */
  replicas(): readonly RoutedReferences[];
  readonly login: Credential | undefined;
}

export type Timed = (provider: string, call: () => Promise<Reading>) => Promise<Reading>;

/** Calls to providers and issuers, through the cache. A lease goes only to the client that it was taken for. */
export class CachedReads {
  /** The cache keys whose reads are known to give leases. Nothing but a read tells. */
  readonly #leasedKeys = new LRUCache<string, true>({ max: MAX_LEASED_KEYS });

  constructor(
    private readonly cache: SecretCache,
    private readonly leases: Leases | undefined,
    private readonly timed: Timed,
  ) {}

  /** From home, else from a replica, else from a stale copy. */
  async read(read: ProviderRead): Promise<ResolvedValue> {
    try {
      return await this.#readIn(read.home, read);
    } catch (error) {
      // A refusal or an absence is an answer, and stands.
      if (!hasCode(error, "provider_unavailable")) throw error;
      const resolved = (await this.#readReplica(read)) ?? this.#readStale(read);
      if (!resolved) throw error;
      return resolved;
    }
  }

  /** A token that keyward mints itself, cached like a provider's value. */
  async mint(issuer: string, key: string, read: ReadFor, mint: () => Promise<Reading>): Promise<ResolvedValue> {
    const request = { ...cachingOf(read, `${issuer}\n${key}`), load: () => this.timed(issuer, mint) };
    const valueOf = (reading: Reading, cached: boolean): ResolvedValue => ({
      value: reading.content,
      expiresAt: reading.expiresAt,
      cached,
      // Only a task can report a refusal, so a plain reply does not pay for the digest.
      tokenIds: read.context.request.inProcess ? [tokenIdOf(reading)] : undefined,
    });
    const { refusedTokens } = read.context.request;
    if (refusedTokens) this.cache.discard(request, (reading) => refusedTokens.includes(tokenIdOf(reading)));
    const fresh = this.cache.fresh(request);
    if (fresh) return valueOf(fresh, true);
    try {
      const { reading, cached } = await this.cache.read(request);
      return valueOf(reading, cached);
    } catch (error) {
      const stale = hasCode(error, "provider_unavailable") && this.cache.stale(request);
      if (!stale) throw error;
      return { ...valueOf(stale, true), stale: true };
    }
  }

  async #readIn(routed: RoutedReferences, read: ProviderRead): Promise<ResolvedValue> {
    const { reads } = routed;
    // The store is as near as the cache, and a change to it must show at once, whichever process made it.
    if (routed.backend.type === "local") {
      return assemble(routed, await Promise.all(reads.map(({ location }) => location.read())), false);
    }
    const fresh = reads.map((part) => this.cache.fresh(this.#requestFor(routed, part, read)));
    if (fresh.every((reading) => reading !== undefined)) return assemble(routed, fresh, true);

    const results = await allOrWorstError(
      reads.map(async (part, index) => {
        const reading = fresh[index];
        return reading ? { reading, cached: true } : this.#readPart(routed, part, read);
      }),
    );
    const readings = results.map(({ reading }) => reading);
    return assemble(
      routed,
      readings,
      results.every(({ cached }) => cached),
    );
  }

  async #readPart(routed: RoutedReferences, part: SecretRead, read: ProviderRead): ReturnType<SecretCache["read"]> {
    const request = this.#requestFor(routed, part, read);
    const result = await this.cache.read(request);
    if (!result.reading.lease || request.client !== undefined) return result;
    this.#leasedKeys.set(request.key, true);
    const own = this.#requestFor(routed, part, read);
    // A read that this caller only joined has taken another client's lease.
    if (result.cached) return this.cache.read(own);
    return this.cache.read({ ...own, load: () => Promise.resolve(result.reading) });
  }

  async #readReplica(read: ProviderRead): Promise<ResolvedValue | undefined> {
    for (const replica of read.replicas()) {
      // A replica that lags or is down says nothing about the secret, so the error stays home's.
      const resolved = await this.#readIn(replica, read).catch(() => undefined);
      if (resolved)
        return { ...resolved, replicaRegion: replica.region, endpoint: replica.parts[0]?.location.endpoint };
    }
    return undefined;
  }

  #readStale(read: ProviderRead): ResolvedValue | undefined {
    const copies = read.home.reads.map((part) => this.cache.stale(this.#requestFor(read.home, part, read)));
    if (!copies.every((reading) => reading !== undefined)) return undefined;
    return { ...assemble(read.home, copies, true), stale: true };
  }

  #requestFor({ backend }: RoutedReferences, { location, ref }: SecretRead, read: ProviderRead): CacheRequest {
    const { login } = read;
    const secretKey = login ? `${location.cacheKey}\n${loginDigest(login)}` : location.cacheKey;
    const { key, client, names, ttl, keepFresh } = cachingOf(read, secretKey, this.#leasedKeys.has(secretKey));
    const load = (): Promise<Reading> => {
      const call = (): Promise<Reading> => this.timed(backend.name, () => location.read(login));
      return this.leases && backend.hasLeases
        ? this.leases.acquire(leaseRequest(read, secretKey, backend.name, ref), call)
        : call();
    };
    return { key, client, names, ttl, keepFresh, provider: backend.name, ref, load };
  }
}

function tokenIdOf({ content }: Reading): string {
  return createHash("sha256").update(asOneSecret(content).reveal()).digest("base64url");
}

function cachingOf(read: ReadFor, key: string, isLeased = false): Omit<CacheRequest, "load"> {
  const { entry, names } = read.compiled;
  const isPrivate = isLeased || isPerExecution(read);
  return {
    // Each entry loads a lease itself, so that the store learns of every name that `revoke` may be given.
    key: isPrivate ? `${key}\n${ownerKey(read)}\n${isLeased ? names.join("\n") : ""}` : key,
    client: isPrivate ? clientOf(read) : undefined,
    names,
    ttl: entry.ttl_seconds === undefined ? undefined : entry.ttl_seconds * 1000,
    keepFresh: entry.auto_renew ?? false,
  };
}

export function isPerExecution({ compiled: { entry }, context }: ReadFor): boolean {
  return entry.scope === "local" || entry.scope === "execution" || context.request.fromPeer?.per_execution === true;
}

/** A peer's clients are told apart by the names that it gives them. */
function clientOf({ context: { request } }: ReadFor): string {
  return request.fromPeer?.worker_id ?? request.caller.name;
}

function ownerKey(read: ReadFor): string {
  const { caller, executionId } = read.context.request;
  return JSON.stringify([caller.name, clientOf(read), isPerExecution(read) ? executionId : null]);
}

function leaseRequest(read: ReadFor, secretKey: string, provider: string, ref: string): LeaseRequest {
  const { request, declared } = read.context;
  const { caller, fromPeer } = request;
  return {
    key: `${secretKey}\n${ownerKey(read)}`,
    executionId: isPerExecution(read) ? request.executionId : undefined,
    confined: read.context.compiled?.summary.confinedTo !== undefined,
    facts: {
      provider,
      ref,
      names: read.compiled.names,
      requested: [declared.origin === "configuration" ? declared.entry.name : null],
      client: clientOf(read),
      via: fromPeer && caller.name,
      identity: caller.identity,
    },
  };
}

/** A refusal of one key outranks an outage of another, or the outage would open the way to a replica. */
async function allOrWorstError<T>(reads: readonly Promise<T>[]): Promise<T[]> {
  const results = await Promise.allSettled(reads);
  const errors = results.flatMap((result) => (result.status === "rejected" ? [result.reason as unknown] : []));
  if (errors.length > 0) throw errors.find((error) => !hasCode(error, "provider_unavailable")) ?? errors[0];
  return Promise.all(reads);
}

/** `readings` are those of `reads`, in its order. */
function assemble({ reads, parts }: RoutedReferences, readings: readonly Reading[], cached: boolean): ResolvedValue {
  const expiresAt = earliest(readings);
  const versions: SecretVersion[] = [];
  reads.forEach(({ ref }, index) => {
    const { version, lease } = readings[index] as Reading;
    if (version !== undefined || lease) versions.push({ ref, version, lease_id: lease?.id, user: lease?.user });
  });

  const [only] = parts;
  if (only && only.key === undefined && readings[0]) {
    const value = only.location.pick(readings[0]);
    // One field of a `postgres` credential is not a `postgres` credential.
    return { value, type: value === readings[0].content ? readings[0].type : undefined, expiresAt, cached, versions };
  }
  const value: Record<string, Secret> = {};
  for (const { key = "", location, readIndex } of parts) {
    setOwn(value, key, asOneSecret(location.pick(readings[readIndex] as Reading)));
  }
  return { value, expiresAt, cached, versions };
}
