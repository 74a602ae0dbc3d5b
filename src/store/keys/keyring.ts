import { KeywardError } from "../../core/errors.js";
import type { Database } from "../database.js";
import { changeOne, retryConflicts } from "../statements.js";
import {
  type MasterKey,
  type MasterKeySource,
  generateMasterKey,
  generatedMasterKeys,
  parseMasterKey,
} from "./master-key.js";

export interface KeySources {
  readonly directory: string;
  /** Without one, keyward generates a key in `directory`. */
  readonly masterKey?: MasterKeySource | undefined;
  readonly previousMasterKeys?: readonly MasterKeySource[] | undefined;
}

interface KeyVersion {
  readonly fingerprint: string;
  readonly version: number;
}

/**
 * The master keys that this process holds. The store, not the configuration, says which one is
 * current, so processes agree on it while a new key is being rolled out to them.
 */
export class Keyring {
  readonly #database: Database;
  readonly #sources: KeySources;
  readonly #held = new Map<string, MasterKey>();

  constructor(database: Database, sources: KeySources) {
    this.#database = database;
    this.#sources = sources;
  }

  async current(): Promise<MasterKey> {
    const { fingerprint } = await retryConflicts(async () => (await this.#latest()) ?? this.#adopt(1));
    return this.find(fingerprint);
  }

  /** An unknown key may be one that another process has just rotated to, so the sources are read again. */
  async find(fingerprint: string): Promise<MasterKey> {
    if (!this.#held.has(fingerprint)) await this.#readSources();
    const key = this.#held.get(fingerprint);
    if (key) return key;
    throw new KeywardError(
      "decryption_failed",
      `The store is encrypted under master key ${fingerprint}, which is neither configured nor in ${this.#sources.directory}.`,
      "Restore that key. If you are changing keys, list the old one under `previous_master_keys`.",
    );
  }

  /** Makes the configured key the current one or, where keyward generates its keys, a new one. */
  advance(): Promise<KeyVersion> {
    return retryConflicts(async () => {
      const latest = await this.#latest();
      const configured = await this.#configured();
      return latest && latest.fingerprint === configured?.fingerprint
        ? latest
        : this.#adopt((latest?.version ?? 0) + 1);
    });
  }

  async #latest(): Promise<KeyVersion | undefined> {
    const sql = "SELECT fingerprint, version FROM master_keys ORDER BY version DESC LIMIT 1";
    return (await this.#database.query<KeyVersion>(sql))[0];
  }

  /** The key is safe on disk before the store names it. */
  async #adopt(version: number): Promise<KeyVersion> {
    const { fingerprint } = (await this.#configured()) ?? generateMasterKey(this.#sources.directory, version);
    const sql = `INSERT INTO master_keys (fingerprint, version, created_at) VALUES (?, ?, ?)
              ON CONFLICT (fingerprint) DO UPDATE SET version = excluded.version`;
    await changeOne(this.#database, sql, [fingerprint, version, new Date().toISOString()]);
    return { fingerprint, version };
  }

  async #configured(): Promise<MasterKey | undefined> {
    const { masterKey } = this.#sources;
    return masterKey && this.#hold(parseMasterKey(await masterKey.read(), "`master_key`"));
  }

  async #readSources(): Promise<void> {
    await this.#configured();
    for (const [index, source] of (this.#sources.previousMasterKeys ?? []).entries()) {
      this.#hold(parseMasterKey(await source.read(), `\`previous_master_keys[${index}]\``));
    }
    for (const key of generatedMasterKeys(this.#sources.directory)) this.#hold(key);
  }

  #hold(key: MasterKey): MasterKey {
    this.#held.set(key.fingerprint, key);
    return key;
  }
}
