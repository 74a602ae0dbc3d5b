import { type JsonObject, isObject } from "../../core/json.js";
import type { Secret } from "../../core/secret.js";
import type { Mount } from "../backend.js";
import { ProviderFailure, garbled, isFailure } from "../failure.js";
import { secretMapOf } from "../field.js";
import type { Reading, Session, Target } from "../provider.js";
import { badReference } from "../reference.js";
import { type VaultApi, type VaultReply, bodyOf, endOf, isRefusal, partOf } from "./api.js";
import { leaseReading } from "./lease.js";
import { expiryOfCurrent, statedEnd } from "./lifetime.js";
import { type Mounts, describe } from "./mounts.js";
import type { VaultToken } from "./token.js";

export interface VaultTarget extends Target {
  readonly version: string | undefined;
}

export class VaultSession implements Session<VaultTarget> {
  constructor(
    private readonly api: VaultApi,
    private readonly token: VaultToken,
    private readonly mounts: Mounts,
    private readonly endpoint: string,
  ) {}

  async read(target: VaultTarget, signal: AbortSignal): Promise<Reading> {
    try {
      return await this.#read(target, await this.token.forRead(signal), signal);
    } catch (error) {
      // Vault answers 403 to a dead token too, and a new login may replace that. A failed check leaves the refusal.
      if (!isFailure(error, "denied") || !this.token.isReplaceable) throw error;
      const checked = await this.check(signal).catch((found: unknown) => found);
      throw isFailure(checked, "rejected") ? checked : error;
    }
  }

  mount({ canonical }: VaultTarget, signal: AbortSignal): Promise<Mount> {
    // With the slash, the path may be that of the mount itself.
    return this.mounts.find(`${canonical}/`, this.token.current(), signal);
  }

  async check(signal: AbortSignal): Promise<void> {
    const reply = await this.api({ path: "auth/token/lookup-self", token: await this.token.forRead(signal), signal });
    if (isRefusal(reply)) {
      this.token.discard();
      throw new ProviderFailure("rejected", `the token was refused (${reply.status})`);
    }
    partOf(reply, "data");
  }

  keepAlive(signal: AbortSignal): Promise<void> {
    return this.token.renewIfDue(signal);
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
    return unversionedReading(Date.now(), await this.api({ path, token, signal }));
  }

  async #readLeased(path: string, token: Secret, signal: AbortSignal): Promise<Reading> {
    // Asked first, so that a failure here leaves no lease behind.
    const tokenEndsAt = await this.token.expiresAt(signal);
    const start = Date.now();
    const reply = await this.api({ path, token, signal });
    if (reply.status === 400)
      throw new ProviderFailure("absent", "the engine has no such role, or cannot use it (400)");
    const data = partOf(reply, "data");
    const { lease_id: id, lease_duration, renewable } = bodyOf(reply);
    const content = secretMapOf(data);
    if (typeof id === "string" && id !== "") {
      // The fields of a renewable lease describe only its first term.
      const endsAt = Math.min(endOf(start, lease_duration), renewable === true ? Infinity : statedEnd(data, start));
      return leaseReading(content, {
        id,
        endpoint: this.endpoint,
        renewable: renewable === true,
        endsAt,
        token,
        tokenEndsAt,
      });
    }
    const expiresAt = expiryOfCurrent(Math.min(endOf(start, lease_duration), statedEnd(data, start)));
    return {
      content,
      expiresAt,
      version: typeof data.last_vault_rotation === "string" ? data.last_vault_rotation : undefined,
    };
  }
}

/** KV v1 reports the secret's `ttl` or `lease` field as its lease duration. Without one it reports a default. */
function unversionedReading(start: number, reply: VaultReply): Reading {
  const data = partOf(reply, "data");
  const end = (data.ttl ?? data.lease) === undefined ? Infinity : endOf(start, reply.body?.lease_duration);
  return { content: secretMapOf(data), expiresAt: expiryOfCurrent(end) };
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
  const { deletion_time, version } = isObject(metadata) ? metadata : {};
  return {
    content: secretMapOf(data),
    version: typeof version === "number" ? String(version) : undefined,
    expiresAt: (typeof deletion_time === "string" && Date.parse(deletion_time)) || undefined,
  };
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
