import type { AuditWriter } from "../audit/record.js";
import { newId } from "../core/ids.js";
import { type NetworkGuard, createNetworkGuard } from "../egress/guard.js";
import type { Backends } from "../providers/backend.js";
import type { Invalidations } from "../store/invalidations.js";
import { checkName } from "./entries/references.js";
import { warningsOf } from "./entries/warnings.js";
import type { Dependencies } from "./fetch/fetcher.js";
import type { Keychain, ResolverObserver } from "./keychain-types.js";
import { KeychainResolver } from "./resolver.js";
import { serveBroker } from "./serve-broker.js";
import type { KeychainSettings } from "./settings.js";
import { createSnapshot } from "./snapshot.js";

export interface KeychainOptions {
  readonly settings: KeychainSettings;
  readonly backends: Backends;
  readonly credentials: Dependencies["credentials"];
  readonly audit: AuditWriter;
  /** Carries an invalidation to the other processes on the store, which should pass it to `forget`. */
  readonly invalidations?: Pick<Invalidations, "publish">;
  /** Guards the token endpoints that entries name. Default: link-local and metadata addresses are refused. */
  readonly network?: NetworkGuard;
}

/** Makes no call and opens no connection until it is asked for something. */
export function createKeychain(options: KeychainOptions): Keychain {
  const { credentials, audit, invalidations, network = createNetworkGuard() } = options;
  const observers: ResolverObserver[] = [];
  const shared = { credentials, network, observers };
  const resolver = new KeychainResolver(createSnapshot({ ...options, ...shared }), audit, observers);

  return {
    resolve: resolver.resolve.bind(resolver),
    plan: (request) => resolver.plan(request),
    recordUse: (receipt, use) => resolver.recordUse(receipt, use),
    serveBroker: (request, caller) => serveBroker(request, caller, resolver),
    checkBrokers: () => resolver.snapshot.brokerClient.check(),

    async invalidate(name, caller) {
      const invalidated = resolver.snapshot.cache.invalidate(name === undefined ? undefined : checkName(name));
      const act = { request_id: newId(), operation: "cache_invalidate", outcome: "allowed" } as const;
      await audit.append({ ...act, name: name ?? "*", client: caller.name, detail: { invalidated } });
      await invalidations?.publish(name);
      return invalidated;
    },
    forget: (name) => void resolver.snapshot.cache.invalidate(name),

    reconfigure(settings, backends) {
      const old = resolver.snapshot;
      resolver.snapshot = createSnapshot({ ...shared, settings, backends });
      void old.close();
    },
    warnings: () => warningsOf(resolver.snapshot.settings, resolver.snapshot.entryCache.compileContext),
    policy: () => ({ document: resolver.snapshot.document, digest: resolver.snapshot.digest }),
    observe: (observer) => void observers.push(observer),
    close: () => resolver.snapshot.close(),
  };
}
