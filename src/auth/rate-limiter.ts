import { LRUCache } from "lru-cache";
import type { Caller } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import type { ClientSettings } from "./clients/settings.js";

const MAX_BUCKETS = 10_000;

type RateLimit = NonNullable<ClientSettings["rate_limit"]>;

export class RateLimited extends KeywardError {
  constructor(
    { perSecond, burst }: RateLimit,
    readonly retryAfterSeconds: number,
  ) {
    super("rate_limited", `This client may make ${perSecond} requests a second, and ${burst} at once.`);
  }
}

/** A token bucket for each caller, so that the tenants of one client cannot starve each other. */
export class RateLimiter {
  readonly #buckets = new LRUCache<string, { tokens: number; at: number }>({ max: MAX_BUCKETS });
  #limits: ReadonlyMap<string, RateLimit | undefined> = new Map();

  /** What callers have used up still counts under the new limits. */
  configure(clients: readonly ClientSettings[]): void {
    this.#limits = new Map(clients.map((client) => [client.name, client.rate_limit]));
  }

  /** Throws `rate_limited` when the caller has no allowance left. */
  take({ identity, name }: Caller): void {
    const limit = identity.kind === "client" ? this.#limits.get(identity.client) : undefined;
    if (!limit) return;
    const now = Date.now();
    const bucket = this.#buckets.get(name) ?? { tokens: limit.burst, at: now };
    const tokens = Math.min(limit.burst, bucket.tokens + (Math.max(0, now - bucket.at) / 1000) * limit.perSecond);
    if (tokens < 1) throw new RateLimited(limit, Math.ceil((1 - tokens) / limit.perSecond));
    this.#buckets.set(name, { tokens: tokens - 1, at: now });
  }
}
