import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { type JsonObject, stringifyJson } from "../../core/json.js";
import type { Backends } from "../../providers/backend.js";
import { type LivePolicy, emptyLivePolicy } from "../../residency/live-policy.js";
import type { KeychainSettings } from "../settings.js";
import { Compiler, type DeclaredEntry, find, pick } from "./compile.js";
import type { CompiledEntry } from "./compiled-entry.js";
import { OperatorPolicy, entryMapOf } from "./operator-policy.js";
import type { Entry } from "./schema.js";

const MAX_COMPILED_ENTRIES = 10_000;
const MAX_KEY_CHARACTERS = 8_000_000;

/**
 * Keeps the entries that were compiled under one configuration, since compiling costs far more than deciding.
 * The key is the entry's name, a digest of the playbook's entries if it is one of them, and the workload values that it reads.
 */
export class EntryCache {
  readonly #operator: OperatorPolicy;
  readonly #compiled = new LRUCache<string, CompiledEntry>({
    max: MAX_COMPILED_ENTRIES,
    maxSize: MAX_KEY_CHARACTERS,
    sizeCalculation: (_, key) => key.length,
  });
  /** The workload keys that each entry has been seen to read. Undefined stands for all of them. */
  readonly #keysRead = new LRUCache<string, Set<string | undefined>>({ max: MAX_COMPILED_ENTRIES });

  constructor(
    settings: KeychainSettings,
    backends: Backends,
    readonly live: LivePolicy = emptyLivePolicy,
  ) {
    this.#operator = new OperatorPolicy(settings, backends, live.tenants);
  }

  /** After a change to the tenant directory, entries are compiled again. Cached values and leases stay. */
  get compileContext(): OperatorPolicy {
    if (this.#operator.tenants !== this.live.tenants) {
      this.#operator.tenants = this.live.tenants;
      this.#compiled.clear();
    }
    return this.#operator;
  }

  /** `entries` is undefined when neither a playbook nor a peer asks. */
  find(name: string, entries: readonly Entry[] | undefined): DeclaredEntry {
    const declared = find(name, entries && entryMapOf(entries), this.#operator.configured);
    return entries && declared.origin === "stored" ? { ...declared, isPicked: true } : declared;
  }

  compile(
    declared: DeclaredEntry,
    entries: readonly Entry[] | undefined,
    workload: Readonly<JsonObject>,
  ): CompiledEntry {
    const operator = this.compileContext;
    if (declared.origin === "peer") return new Compiler(operator, undefined, {}).compile(declared);
    const playbook = declared.origin === "playbook" ? entries : undefined;
    const entryKey = `${playbook ? hash("sha256", stringifyJson(playbook)) : declared.isPicked ? "picked" : ""}\n${declared.entry.name}`;
    const keyFor = (keys: Iterable<string | undefined>): string =>
      `${stringifyJson(pick(workload, keys))}\n${entryKey}`;

    const knownKeys = this.#keysRead.get(entryKey);
    const known = knownKeys && this.#compiled.get(keyFor(knownKeys));
    // `knownKeys` can have been evicted and learnt again since, so it may lack a key that this one read.
    if (known?.workloadKeys.every((key) => knownKeys?.has(key))) return known;

    const compiled = new Compiler(operator, playbook && entryMapOf(playbook), workload).compile(declared);
    const keys = new Set([...(knownKeys ?? []), ...compiled.workloadKeys]);
    this.#keysRead.set(entryKey, keys);
    this.#compiled.set(keyFor(keys), compiled);
    return compiled;
  }
}
