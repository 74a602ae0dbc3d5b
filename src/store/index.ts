import { join } from "node:path";
import type { Secret } from "../core/secret.js";
import { BrokeredLeases } from "./brokered-leases.js";
import { refuseUnfinishedCopy } from "./copy.js";
import { Credentials } from "./credentials.js";
import type { DataKeys } from "./data-key.js";
import type { Database } from "./database.js";
import { makePrivateDirectory } from "./files.js";
import { Invalidations } from "./invalidations.js";
import { dataKeysIn } from "./keys/data-keys.js";
import { type KeySources, Keyring } from "./keys/keyring.js";
import type { MasterKeySource } from "./keys/master-key.js";
import { type KeyStatus, type Rotation, type RotationOptions, keyStatus, rotate } from "./keys/rotation.js";
import { migrate } from "./migrations/index.js";
import { openPostgres } from "./postgres/database.js";
import { SecretLeases } from "./secret-leases.js";
import {
  DEFAULT_STORE_TIMEOUT_MS,
  type MasterKeySetting,
  type ProviderKeySetting,
  type StoreSettings,
} from "./settings.js";
import { WorkerKeys } from "./worker-keys.js";

export interface StoreOptions extends KeySources {
  /** A postgres:// URL. Without one, the store is a SQLite file in `directory`. */
  readonly postgres?: Secret | undefined;
  /** How long to wait for a locked or unreachable store, in milliseconds. */
  readonly timeout?: number;
  /** After this many milliseconds of silence, other processes take over this one's work, so its locks must end too. */
  readonly lease?: number | undefined;
}

export interface Store {
  readonly database: Database;
  readonly dataKeys: DataKeys;
  readonly credentials: Credentials;
  readonly workerKeys: WorkerKeys;
  readonly invalidations: Invalidations;
  readonly secretLeases: SecretLeases;
  readonly brokeredLeases: BrokeredLeases;
  /** Moves every data key to a new master key. The caller writes the audit record. */
  rotate(options?: RotationOptions): Promise<Rotation>;
  keyStatus(): Promise<KeyStatus[]>;
  close(): Promise<void>;
}

/** Creates or upgrades the store, and fails unless this process holds its master key. */
export async function openStore(options: StoreOptions): Promise<Store> {
  const database = await openDatabase(options);
  const keyring = new Keyring(database, options);
  try {
    await migrate(database);
    await refuseUnfinishedCopy(database);
    await keyring.current();
  } catch (error) {
    await database.close();
    throw error;
  }
  const dataKeys = dataKeysIn(database, keyring);
  return {
    database,
    dataKeys,
    credentials: new Credentials(database, dataKeys),
    workerKeys: new WorkerKeys(database),
    invalidations: new Invalidations(database),
    brokeredLeases: new BrokeredLeases(database),
    secretLeases: new SecretLeases(database, dataKeys),
    rotate: (rotation = {}) => rotate(database, keyring, rotation),
    keyStatus: () => keyStatus(database),
    close: () => database.close(),
  };
}

export function storeOptions(
  settings: StoreSettings & { readonly engine?: { readonly lease: number } },
  readFromProvider: (key: ProviderKeySetting) => Promise<Secret>,
): StoreOptions {
  const sourceOf = (key: MasterKeySetting): MasterKeySource =>
    "provider" in key ? { read: () => readFromProvider(key) } : key;
  return {
    directory: settings.data,
    postgres: settings.store.postgres?.read(),
    timeout: settings.store.timeout,
    lease: settings.engine?.lease,
    masterKey: settings.master_key && sourceOf(settings.master_key),
    previousMasterKeys: settings.previous_master_keys.map(sourceOf),
  };
}

/** The bare database, with no schema or key: what `copyStore` copies into. */
export async function openDatabase(options: StoreOptions): Promise<Database> {
  const { directory, postgres, timeout = DEFAULT_STORE_TIMEOUT_MS } = options;
  if (postgres) return openPostgres(postgres, timeout, options.lease);
  makePrivateDirectory(directory);
  const { openSqlite } = await import("./sqlite/database.js");
  return openSqlite(sqliteFile(directory), timeout);
}

export function sqliteFile(directory: string): string {
  return join(directory, "keyward.db");
}
