import { type AuditLog, openAuditLog } from "../audit/index.js";
import { WITNESS_PATH } from "../audit/witness/wire.js";
import type { WitnessLink } from "../audit/witness/witnesses.js";
import type { Config } from "../config/index.js";
import { KeywardError } from "../core/errors.js";
import type { Log } from "../core/log.js";
import { Secret } from "../core/secret.js";
import { createBackends } from "../providers/index.js";
import { BrokerClient } from "../residency/broker-client.js";
import { type Store, openStore, storeOptions } from "../store/index.js";
import type { ProviderKeySetting } from "../store/settings.js";
import { Scheduler } from "./scheduler.js";

/** A command or a stopping server waits this long for a witness that does not answer. */
const WITNESS_TIMEOUT_MS = 5_000;

/** The store and its audit log: all that an auditor's commands need. Opening them records nothing. */
export interface AuditStore {
  readonly config: Config;
  readonly store: Store;
  readonly audit: AuditLog;
  readonly scheduler: Scheduler;
  close(): Promise<void>;
}

/** `current` gives the configuration in force, whose brokers are the witnesses. */
export async function openAuditStore(config: Config, log: Log, current = (): Config => config): Promise<AuditStore> {
  const store = await storeFor(config);
  const audit = openAuditLog({ store, settings: config.audit, log, witnesses: witnessLink(current) });
  const scheduler = new Scheduler(store.database, log);
  scheduler.add(...audit.jobs);
  return {
    config,
    store,
    audit,
    scheduler,
    close: () =>
      scheduler
        .close()
        .then(() => audit.close())
        .finally(() => store.close()),
  };
}

/** Calls are a minute apart, so each has a connection of its own, and resolves never queue behind one. */
function witnessLink(current: () => Config): WitnessLink {
  return {
    regions() {
      const { brokering, brokers, region } = current();
      return brokering ? Object.keys(brokers).filter((one) => one !== region) : [];
    },
    call(region, request) {
      const client = new BrokerClient(current().brokers);
      return client.post(region, WITNESS_PATH, request, WITNESS_TIMEOUT_MS).finally(() => client.close());
    },
  };
}

export function storeFor(config: Config): Promise<Store> {
  return openStore(storeOptions(config, (key) => readMasterKey(config, key)));
}

/** Read past the resolver, which cannot record anything until the store is open. */
async function readMasterKey(config: Config, { provider, ref }: ProviderKeySetting): Promise<Secret> {
  const backends = createBackends({ settings: config.providers });
  try {
    const location = backends.get(provider).locate(ref, { region: config.region, explicit: false, strict: false });
    const key = location.pick(await location.read());
    if (key instanceof Secret) return key;
    throw new KeywardError("invalid_config", "The secret has several fields.", "Name one in `ref`.");
  } catch (error) {
    throw error instanceof KeywardError ? error.at("master_key") : error;
  } finally {
    await backends.close();
  }
}
