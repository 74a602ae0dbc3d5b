import { type JsonObject, isObject } from "../../core/json.js";
import type { Secret } from "../../core/secret.js";
import { ProviderFailure, garbled, isFailure } from "../failure.js";
import { secretMapOf } from "../field.js";
import type { Reading, Session, Target } from "../provider.js";
import { badReference } from "../reference.js";
import { type VaultApi, type VaultReply, bodyOf, endOf, isRefusal, partOf } from "./api.js";
import { leaseReading } from "./lease.js";
import { type Mount, type Mounts, describe } from "./mounts.js";
import { type VaultToken, lookUpExpiry } from "./token.js";

export interface VaultTarget extends Target {
  readonly version: string | undefined;
}

export class VaultSession implements Session<VaultTarget> {
  readonly expiresAt: number | undefined;

  constructor(
    private readonly api: VaultApi,
    private readonly token: VaultToken,
    private readonly mounts: Mounts,
  ) {
    this.expiresAt = token.expiresAt;
  }

  async read(target: VaultTarget, signal: AbortSignal): Promise<Reading> {
    try {
      return await this.#read(target, this.token.current(), signal);
    } catch (error) {
      // Vault answers 403 to a dead token too. Only a token that keyward logged in for can be replaced.
      if (isFailure(error, "denied") && this.token.expiresAt !== undefined) await this.check(signal);
      throw error;
    }
  }

  async check(signal: AbortSignal): Promise<void> {
    const reply = await this.api({ path: "auth/token/lookup-self", token: this.token.current(), signal });
    if (isRefusal(reply)) throw new ProviderFailure("rejected", `the token was refused (${reply.status})`);
    partOf(reply, "data");
  }

  async #read(target: VaultTarget, token: Secret, signal: AbortSignal): Promise<Reading> {
    const { canonical: path, version } = target;
    const readVersioned = (mount: Mount): Promise<VaultReply> => {
      const query = version && `version=${version}`;
      return this.api({ path: `${mount.path}/data${path.slice(mount.path.length)}`, query, token, signal });
    };
    const presumed = this.mounts.presumed(path);
    const early = presumed && (await readVersioned(presumed));
    if (early && !isRefusal(early) && isVersioned(bodyOf(early))) return versionedReading(early, path);

    const mount = await this.mounts.find(path, token, signal);
    if (mount.engine === 2) {
      return versionedReading(early && mount.path === presumed.path ? early : await readVersioned(mount), path);
    }
    if (version) throw badReference(`names a version, and \`${mount.path}\` is ${describe(mount.engine)}`);
    if (mount.engine === "dynamic") return this.#readLeased(path, token, signal);
    // KV v1 reports a lease duration of 32 days, which binds nothing.
    return { content: secretMapOf(partOf(await this.api({ path, token, signal }), "data")) };
  }

  async #readLeased(path: string, token: Secret, signal: AbortSignal): Promise<Reading> {
    // Asked first, so that a failure here leaves no lease behind.
    const tokenEndsAt = this.token.expiresAt ?? (await lookUpExpiry(this.api, token, signal));
    const start = Date.now();
    const reply = await this.api({ path, token, signal });
    if (reply.status === 400)
      throw new ProviderFailure("absent", "the engine has no such role, or cannot use it (400)");
    const data = partOf(reply, "data");
    const { lease_id: id, lease_duration, renewable } = bodyOf(reply);
    const content = secretMapOf(data);
    if (typeof id === "string" && id !== "") {
      const endsAt = endOf(start, lease_duration);
      return leaseReading(this.api, { id, renewable: renewable === true, content, endsAt, token, tokenEndsAt });
    }
    // A static role has no lease, and says in `ttl` when its password is next changed.
    return { content, expiresAt: typeof data.ttl === "number" ? start + data.ttl * 1_000 : undefined };
  }
}

/** A KV v1 secret may have fields named `data` and `metadata`, but its reply has a lease duration. */
function isVersioned({ data, lease_duration }: JsonObject): boolean {
  return !lease_duration && isObject(data) && isObject(data.data) && isObject(data.metadata);
}

function versionedReading(reply: VaultReply, path: string): Reading {
  if (reply.status === 404) throw absence(reply, path);
  const { data, metadata } = partOf(reply, "data");
  if (reply.body?.lease_duration) {
    const hint = "If the mount is KV v1, say so under the provider's `mounts`.";
    throw new ProviderFailure("broken", "the reply is not that of KV v2", { hint });
  }
  if (!isObject(data)) throw garbled();
  const deletionTime = isObject(metadata) && typeof metadata.deletion_time === "string" ? metadata.deletion_time : "";
  return { content: secretMapOf(data), expiresAt: Date.parse(deletionTime) || undefined };
}

function absence({ body }: VaultReply, path: string): ProviderFailure {
  if (isObject(body?.data)) {
    return new ProviderFailure("absent", "the version is deleted or destroyed", {
      hint: "Name another with `?version=`.",
    });
  }
  const hint = path.includes("/data/") ? "Write the path as for `vault kv get`, without the API's `data/`." : undefined;
  return new ProviderFailure("absent", "there is no such secret", { hint });
}
