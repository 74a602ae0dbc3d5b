import { asKeywardError } from "../core/errors.js";
import type { Pausable } from "../core/slices.js";
import type { NetworkGuard } from "../egress/guard.js";
import type { Backends } from "../providers/backend.js";
import { BrokerClient } from "../residency/broker-client.js";
import type { LivePolicy } from "../residency/live-policy.js";
import type { BrokerRequest, BrokerReply } from "../residency/wire.js";
import type { ServerSituation } from "./access/residency.js";
import { EntryCache } from "./entries/entry-cache.js";
import { BrokerFetcher } from "./fetch/broker.js";
import type { CachedReads } from "./fetch/cached-reads.js";
import type { Dependencies } from "./fetch/fetcher.js";
import { TokenMinter } from "./fetch/tokens.js";
import type { ResolverObserver, PolicyDocument } from "./keychain-types.js";
import type { RecordContext } from "./records/drafts.js";
import { policyDocument } from "./records/policy-document.js";
import type { LeaseHolders } from "./revoke/brokered.js";
import type { KeychainSettings } from "./settings.js";

/** All that follows from one configuration. A request keeps the snapshot that it began under. */
export interface ConfigSnapshot extends ServerSituation, RecordContext {
  readonly policy: PolicyDocument;
  readonly settings: KeychainSettings;
  readonly backends: Backends;
  readonly entryCache: EntryCache;
  readonly dependencies: Dependencies;
  readonly brokerClient: BrokerClient;
  /** Requests in progress still finish. */
  close(): Promise<void>;
}

interface SnapshotOptions {
  readonly settings: KeychainSettings;
  readonly backends: Backends;
  readonly credentials: Dependencies["credentials"];
  readonly reads: CachedReads;
  readonly network: NetworkGuard;
  readonly observers: readonly ResolverObserver[];
  readonly live: LivePolicy | undefined;
  readonly holders: LeaseHolders | undefined;
}

export function* createSnapshot(options: SnapshotOptions): Pausable<ConfigSnapshot> {
  const { settings, backends, credentials, reads, network, observers, live, holders } = options;
  const policy = yield* policyDocument(settings);
  const brokerClient = new BrokerClient(settings.brokers);
  const ask = (request: BrokerRequest): Promise<BrokerReply> =>
    timeCall(
      () => brokerClient.ask(request),
      (result) => observers.forEach((each) => each.brokerCall({ region: request.expected_entry_region, ...result })),
    );
  const broker = new BrokerFetcher(settings.region, ask, holders);
  return {
    policy,
    digest: policy.digest,
    settings,
    backends,
    brokerClient,
    serverRegion: settings.region,
    brokering: settings.brokering,
    brokers: Object.keys(settings.brokers),
    entryCache: new EntryCache(settings, backends, live),
    dependencies: { credentials, reads, tokens: new TokenMinter(reads, network), broker },
    close: () => brokerClient.close(),
  };
}

export async function timeCall<T>(
  call: () => Promise<T>,
  report: (result: Omit<Parameters<ResolverObserver["providerCall"]>[0], "provider">) => void,
): Promise<T> {
  const startedAt = performance.now();
  let code;
  try {
    return await call();
  } catch (error) {
    code = asKeywardError(error).code;
    throw error;
  } finally {
    report({ code, seconds: (performance.now() - startedAt) / 1000 });
  }
}
