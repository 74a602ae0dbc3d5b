import { LRUCache } from "lru-cache";
import { isObject } from "../../core/json.js";
import type { Secret } from "../../core/secret.js";
import type { Mount } from "../backend.js";
import { ProviderFailure, missingSetting } from "../failure.js";
import { type VaultApi, isRefusal, partOf } from "./api.js";
import type { SecretsEngine, VaultSettings } from "./settings.js";

export const DEFAULT_MOUNT = "secret";

/** These hold Vault's own workings, and keyward's token among them. */
export const INTERNAL_MOUNTS = ["sys", "auth", "identity", "cubbyhole"];
const INTERNAL_ENGINE = /^(ns_)?(system|token|identity|cubbyhole)$/;

/** A mount can be upgraded from KV v1 to v2, which changes what its paths mean. */
const REMEMBERED_MS = 60_000;

/** Finds where a path's mount ends and what engine it has. Neither can be told from the path or the secret. */
export class Mounts {
  readonly #declared: ReadonlyMap<string, SecretsEngine>;
  readonly #defaultMount: string;
  readonly #discovered = new LRUCache<string, SecretsEngine>({ max: 1_000, ttl: REMEMBERED_MS });

  constructor(
    private readonly api: VaultApi,
    { mount = DEFAULT_MOUNT, kv_version, mounts }: VaultSettings,
  ) {
    this.#defaultMount = mount;
    this.#declared = new Map(Object.entries({ ...(kv_version && { [mount]: kv_version }), ...mounts }));
  }

  /**
   * A KV v2 mount that is worth reading from without asking first, which saves a round trip. Not for a path with a
   * `data` segment: under a wrong guess, that could spell the API path of a secret with another name.
   */
  presumed(path: string): Mount | undefined {
    if (mountOf(path, this.#discovered) || path.split("/").includes("data")) return undefined;
    const mount = this.#expected(path);
    return mount?.engine === 2 ? mount : undefined;
  }

  async find(path: string, token: Secret, signal: AbortSignal): Promise<Mount> {
    const discovered = mountOf(path, this.#discovered);
    if (discovered) return discovered;
    const actual = await this.#ask(path, token, signal);
    if (!actual) return this.#expected(path) ?? { path: path.slice(0, path.indexOf("/")), engine: 2 };
    const declared = this.#declared.get(actual.path) ?? actual.engine;
    if (declared !== actual.engine) {
      throw missingSetting(
        `The mount \`${actual.path}\` is ${describe(actual.engine)}, and the settings say ${describe(declared)}.`,
        "Correct the provider's `kv_version` or `mounts`, or leave it out so that Vault is asked.",
      );
    }
    this.#discovered.set(actual.path, actual.engine);
    return actual;
  }

  #expected(path: string): Mount | undefined {
    return mountOf(path, this.#declared) ?? mountOf(path, new Map([[this.#defaultMount, 2 as const]]));
  }

  /** As `vault kv get` does. Any token that may read something in the mount may ask. */
  async #ask(path: string, token: Secret, signal: AbortSignal): Promise<Mount | undefined> {
    const reply = await this.api({ path: `sys/internal/ui/mounts/${path}`, token, signal });
    if (isRefusal(reply)) return undefined;
    const { path: mount, type, options } = partOf(reply, "data");
    if (typeof mount !== "string" || typeof type !== "string") return undefined;
    if (INTERNAL_ENGINE.test(type) || mount.split("/").includes("auth")) {
      throw new ProviderFailure("denied", "the path is one of Vault's own", {
        hint: "Name a path in a secrets engine.",
      });
    }
    // Vault puts the client's namespace in front of the mount, and the path is written without it.
    const own = mount
      .split("/")
      .map((_, index, segments) => segments.slice(index).join("/"))
      .find((suffix) => suffix.endsWith("/") && `${path}/`.startsWith(suffix));
    if (own === undefined || own === `${path}/`) {
      throw new ProviderFailure("absent", "the path is a mount, not a secret in one");
    }
    const isKv = type === "kv" || type === "generic";
    const version = isObject(options) && options.version === "2" ? 2 : 1;
    return { path: own.slice(0, -1), engine: isKv ? version : "dynamic" };
  }
}

function mountOf(path: string, mounts: { get(path: string): SecretsEngine | undefined }): Mount | undefined {
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
    const engine = mounts.get(path.slice(0, end));
    if (engine) return { path: path.slice(0, end), engine };
  }
  return undefined;
}

export function describe(engine: SecretsEngine): string {
  return engine === "dynamic" ? "not a KV engine" : `KV v${engine}`;
}
