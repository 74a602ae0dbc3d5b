import { LRUCache } from "lru-cache";
import type { Caller } from "../../core/caller.js";
import { revealForTemplate } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import { Secret } from "../../core/secret.js";
import type { Keychain } from "../../keychain/keychain-types.js";
import type { Release } from "../../keychain/resolver-types.js";
import type { Mount } from "../../providers/backend.js";
import { referenceRequest, versionOf } from "../reference.js";
import { checkEntryName, singleValues } from "../shapes.js";
import { secondsUntil, vaultReply } from "./wire.js";

/** keyward's own entries appear as this mount. */
const KEYCHAIN: Mount = { path: "keychain", engine: 2 };
const MAX_KNOWN_PATHS = 10_000;
const ASK_AGAIN_MS = 60_000;
/** Some clients require a creation time, and keyward does not know it. */
const UNKNOWN_TIME = "1970-01-01T00:00:00Z";
const STALE_WARNING = "The provider is unavailable, so this value is stale: it is older than its `ttl`.";

/** Turns Vault's API paths into resolves, and releases into Vault's replies. */
export class VaultSecrets {
  /** By client and path. An old answer is used while a new one is fetched, so cached secrets outlast an outage. */
  readonly #mounts = new LRUCache<string, Mount, { caller: Caller; path: string }>({
    max: MAX_KNOWN_PATHS,
    ttl: ASK_AGAIN_MS,
    allowStale: true,
    noDeleteOnFetchRejection: true,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _old, { context: { caller, path } }) => this.#askForMount(caller, path),
  });

  constructor(private readonly keychain: Keychain) {}

  /** After a 404, clients read the path as it is, and that read is refused with a reason and a record. */
  async describeMount(caller: Caller, path: string): Promise<object> {
    const mount = await this.#mountOf(caller, path);
    if (!mount) throw new KeywardError("not_found", "This client can read no such mount.", "Check the path.");
    const engine =
      mount.engine === "dynamic"
        ? { type: "plugin", options: null }
        : { type: "kv", options: { version: String(mount.engine) } };
    return vaultReply({ data: { path: `${mount.path}/`, ...engine } });
  }

  async read(caller: Caller, apiPath: string, queries: Readonly<Record<string, string[]>>): Promise<object> {
    const { version: asked, list, ...parameters } = singleValues(queries);
    if (list !== undefined || apiPath.endsWith("/")) throw unsupported("list secrets");
    const version = asked === "0" ? undefined : asked;
    // If the provider cannot say, the resolve below usually fails too, and records that.
    const mount = await this.#mountOf(caller, apiPath).catch(() => undefined);
    const path = mount ? secretPath(apiPath, mount) : withoutData(apiPath);

    let release: Release;
    if (mount === KEYCHAIN) {
      if (version !== undefined) throw unsupported("read an earlier version of a keychain entry");
      const name = checkEntryName(path.slice(KEYCHAIN.path.length + 1));
      release = await this.keychain.resolve({ caller, name, workload: parameters });
    } else {
      if (Object.keys(parameters).length > 0) throw unsupported("pass parameters on to Vault");
      release = await this.keychain.resolve(referenceRequest(caller, { provider: "vault", path, version, field: "*" }));
    }
    if (!mount && path !== apiPath) {
      // `data` was taken for KV v2's. Under another engine it is a folder, and this release is of another secret.
      const found = await this.#mountOf(caller, apiPath);
      if (found && secretPath(apiPath, found) !== path) return this.read(caller, apiPath, queries);
    }
    const reply = path === apiPath ? plainReply(release, path, mount) : versionedReply(release, version);
    return release.stale ? { ...reply, warnings: [STALE_WARNING] } : reply;
  }

  async #mountOf(caller: Caller, path: string): Promise<Mount | undefined> {
    if (path.split("/", 1)[0] === KEYCHAIN.path) return KEYCHAIN;
    return this.#mounts.fetch(`${caller.name}\n${path}`, { context: { caller, path } });
  }

  /** As in Vault, a client may learn of a mount in which it could read something. */
  async #askForMount(caller: Caller, apiPath: string): Promise<Mount | undefined> {
    const [first = "", ...others] = withoutData(apiPath).split("/").filter(Boolean);
    if (!caller.allow.some((glob) => mayReach(glob, first))) return undefined;
    // A reference with no slash would mean a secret in the default mount.
    const path = [first, ...(others.length > 0 ? others : ["-"])].join("/");
    return this.keychain.mountOf(referenceRequest(caller, { provider: "vault", path }));
  }
}

function mayReach(grant: string, firstSegment: string): boolean {
  const [literal = ""] = grant.split("*", 1);
  const mount = `vault:${firstSegment}/`;
  return grant === "**" || (grant.startsWith("vault:") && (mount.startsWith(literal) || literal.startsWith(mount)));
}

/** The path as `vault kv get` takes it, if `apiPath` is that of a KV v2 read. */
function withoutData(apiPath: string): string {
  return apiPath.replace(/\/data\/(?=.)/, "/");
}

function secretPath(apiPath: string, { path: mount, engine }: Mount): string {
  if (engine !== 2) return apiPath;
  const [kind, ...rest] = apiPath.slice(mount.length + 1).split("/");
  if (rest.length === 0) return apiPath;
  if (kind === "metadata" || kind === "subkeys") throw unsupported(`read a secret's ${kind}`);
  return kind === "data" ? [mount, ...rest].join("/") : apiPath;
}

function plainReply(release: Release, path: string, mount: Mount | undefined): object {
  const { requestId, expiresAt } = release;
  // keyward renews the real lease. To the client it is one that ends, after which it reads again.
  const isLeased = expiresAt !== undefined && mount?.engine !== 1;
  const lease = { lease_id: isLeased ? `${path}/${requestId}` : "", lease_duration: secondsUntil(expiresAt) };
  return vaultReply({ request_id: requestId, ...lease, data: fieldsOf(release) });
}

function versionedReply(release: Release, asked: string | undefined): object {
  const { requestId, expiresAt } = release;
  const version = asked ?? versionOf(release) ?? "";
  const metadata = {
    version: /^\d{1,15}$/.test(version) ? Number(version) : 1,
    created_time: UNKNOWN_TIME,
    deletion_time: expiresAt === undefined ? "" : new Date(expiresAt).toISOString(),
    destroyed: false,
    custom_metadata: null,
  };
  return vaultReply({ request_id: requestId, data: { data: fieldsOf(release), metadata } });
}

/** A secret in Vault always has fields. */
function fieldsOf({ credential }: Release): unknown {
  const data = revealForTemplate(credential);
  return credential.value instanceof Secret ? { value: data } : data;
}

function unsupported(what: string): KeywardError {
  return new KeywardError("method_not_allowed", `keyward does not ${what}.`, "Read one secret by its path.");
}
