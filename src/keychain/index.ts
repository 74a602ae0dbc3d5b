import type { AuditWriter } from "../audit/record.js";
import { atOnce, inSlices } from "../core/slices.js";
import { type NetworkGuard, createNetworkGuard } from "../egress/guard.js";
import type { Backends } from "../providers/backend.js";
import type { BrokerClient } from "../residency/broker-client.js";
import type { LivePolicy } from "../residency/live-policy.js";
import type { BrokeredLeases } from "../store/brokered-leases.js";
import type { Invalidation, Invalidations } from "../store/invalidations.js";
import { checkBrokers } from "./check-brokers.js";
import { warningsOf } from "./entries/warnings.js";
import { CachedReads } from "./fetch/cached-reads.js";
import type { Dependencies } from "./fetch/fetcher.js";
import { type LeaseOptions, Leases } from "./fetch/leases.js";
import { SecretCache } from "./fetch/secret-cache.js";
import type { Keychain, ResolverObserver } from "./keychain-types.js";
import { mountOf } from "./mounts.js";
import { KeychainResolver } from "./resolver.js";
import { LeaseHolders } from "./revoke/brokered.js";
import { Revoker } from "./revoke/index.js";
import { serveBroker } from "./serve-broker.js";
import type { KeychainSettings } from "./settings.js";
import { createSnapshot, timeCall } from "./snapshot.js";

const RENEW_EVERY_MS = 1_000;
const FORGET_EVERY_MS = 3_600_000;

export interface KeychainOptions {
  readonly settings: KeychainSettings;
  readonly backends: Backends;
  readonly credentials: Dependencies["credentials"];
  readonly audit: AuditWriter;
  /** Carries an invalidation to the other processes on the store, which should pass it to `forget`. */
  readonly invalidations?: Pick<Invalidations, "publish">;
  /** Without it, a lease is handed out and left to expire. */
  readonly leases?: Pick<LeaseOptions, "table" | "storeIsShared" | "log"> & { readonly brokered: BrokeredLeases };
  /** The tenant directory and the exceptions. Default: none of either. */
  readonly live?: LivePolicy;
  readonly clientNames?: () => readonly string[];
  /** Guards the token endpoints that entries name. Default: link-local and metadata addresses are refused. */
  readonly network?: NetworkGuard;
}

/** Makes no call and opens no connection until it is asked for something. */
export function createKeychain(options: KeychainOptions): Keychain {
  const { credentials, audit, invalidations, clientNames = () => [], network = createNetworkGuard() } = options;
  const observers: ResolverObserver[] = [];
  const listeners = new Set<(names: readonly string[] | undefined) => void>();
  const changed = (names: readonly string[] | undefined): void => listeners.forEach((listener) => listener(names));
  const cache = new SecretCache(options.settings.cache, {
    event: (event) => observers.forEach((observer) => observer.cache(event)),
    changed,
  });
  const backends = (): Backends => resolver.snapshot.backends;
  const brokerClient = (): BrokerClient => resolver.snapshot.brokerClient;
  const tracking = options.leases && { ...options.leases, region: options.settings.region ?? "" };
  const leases = tracking && new Leases({ ...tracking, backends });
  const holders = tracking && new LeaseHolders({ ...tracking, table: tracking.brokered, brokerClient });
  const reads = new CachedReads(cache, leases, (provider, call) =>
    timeCall(call, (result) => observers.forEach((observer) => observer.providerCall({ provider, ...result }))),
  );
  const shared = { credentials, reads, network, observers, holders, live: options.live };
  const resolver = new KeychainResolver(atOnce(createSnapshot({ ...options, ...shared })), audit, observers);
  const revoker = new Revoker({
    audit,
    leases,
    holders,
    invalidations,
    clientNames,
    forget,
    snapshot: () => resolver.snapshot,
  });

  function forget(invalidation: Invalidation): number {
    const dropped = invalidation.atBroker ? 0 : cache.invalidate(invalidation);
    // A stored credential is never cached, so the cache does not report its change.
    if (invalidation.leases === undefined) changed(invalidation.name === undefined ? undefined : [invalidation.name]);
    return dropped;
  }

  return {
    resolve: resolver.resolve.bind(resolver),
    plan: (request) => resolver.plan(request),
    recordUse: (receipt, use) => resolver.recordUse(receipt, use),
    recordRefusedConnection: (refusal) => resolver.recordRefusedConnection(refusal),
    serveBroker: (request, caller) => serveBroker(request, caller, resolver),
    declares: (name) => resolver.snapshot.entryCache.find(name, undefined).origin === "configuration",
    mountOf: (request) => mountOf(request, resolver.snapshot),
    checkBrokers: () => checkBrokers(resolver.snapshot.brokerClient, resolver.snapshot.entryCache.compileContext),

    revoke: (request, caller) => revoker.revoke(request, caller),
    invalidate: (name, caller) => revoker.invalidate(name, caller),
    serveRevocation: (request, peer) => revoker.serve(request, peer),
    revokeUngranted: (callerOf) => revoker.revokeUngranted(callerOf),
    forget,
    policyChanged: () => changed(undefined),
    onChange(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    jobs: [
      { name: "renew the providers' logins", everyMs: RENEW_EVERY_MS, run: () => backends().keepAlive() },
      { name: "renew leases", everyMs: RENEW_EVERY_MS, run: async () => leases?.maintain() },
      { name: "revoke leases at brokers", everyMs: RENEW_EVERY_MS, run: async () => holders?.revokeDue() },
      { name: "forget expired leases at brokers", everyMs: FORGET_EVERY_MS, run: async () => holders?.forgetOld() },
    ],

    index: () => inSlices(resolver.snapshot.entryCache.compileContext.index()),
    async prepare(settings, next) {
      const snapshot = await inSlices(createSnapshot({ ...shared, settings, backends: next }));
      await inSlices(snapshot.entryCache.compileContext.index());
      const apply = (): void => {
        const old = resolver.snapshot;
        resolver.snapshot = snapshot;
        const unchanged = new Set(
          next.all.filter((backend) => old.backends.all.includes(backend)).map(({ name }) => name),
        );
        cache.reconfigure(settings.cache, (provider) => !unchanged.has(provider));
        void old.close();
        changed(undefined);
      };
      return { policy: snapshot.policy, apply };
    },
    warnings: () => warningsOf(resolver.snapshot.settings, resolver.snapshot.entryCache.compileContext),
    policy: () => resolver.snapshot.policy,
    observe: (observer) => void observers.push(observer),
    async close() {
      cache.close();
      // If the store is away, the next process that is up revokes them.
      await Promise.allSettled([leases?.revokeOfEndedExecutions(), holders?.revokeDue()]);
      await resolver.snapshot.close();
    },
  };
}
