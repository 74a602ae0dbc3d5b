import type { AuditWriter } from "../audit/record.js";
import { newId } from "../core/ids.js";
import { type NetworkGuard, createNetworkGuard } from "../egress/guard.js";
import type { Backends } from "../providers/backend.js";
import type { Invalidations } from "../store/invalidations.js";
import { type AnyRequest, newContext } from "./access/authorize.js";
import { checkName } from "./entries/references.js";
import { warningsOf } from "./entries/warnings.js";
import type { Dependencies } from "./fetch/fetcher.js";
import type { Keychain, ResolverObserver } from "./keychain-types.js";
import { plan } from "./plan.js";
import { Door } from "./resolver.js";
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
  const door = new Door(audit, observers);
  const shared = { credentials, network, observers };
  let snapshot = createSnapshot({ ...options, ...shared });

  return {
    resolve: ((request: AnyRequest) =>
      door.pass(newContext(request, snapshot.entryCache), snapshot)) as Keychain["resolve"],
    plan: (request) => plan(newContext(request, snapshot.entryCache), snapshot),
    serveBroker: (request, caller) => serveBroker(request, caller, door, snapshot),
    checkBrokers: () => snapshot.brokerClient.check(),

    async invalidate(name, caller) {
      const invalidated = snapshot.cache.invalidate(name === undefined ? undefined : checkName(name));
      const act = { request_id: newId(), operation: "cache_invalidate", outcome: "allowed" } as const;
      await audit.append({ ...act, name: name ?? "*", client: caller.name, detail: { invalidated } });
      await invalidations?.publish(name);
      return invalidated;
    },
    forget: (name) => void snapshot.cache.invalidate(name),

    reconfigure(settings, backends) {
      const old = snapshot;
      snapshot = createSnapshot({ ...shared, settings, backends });
      void old.close();
    },
    warnings: () => warningsOf(snapshot.settings, snapshot.entryCache.library),
    policy: () => ({ document: snapshot.document, digest: snapshot.digest }),
    observe: (observer) => void observers.push(observer),
    close: () => snapshot.close(),
  };
}
