import type { SecretMap } from "../../core/credential.js";
import type { Secret } from "../../core/secret.js";
import type { Reading } from "../provider.js";
import { type VaultApi, bodyOf, endOf, isRefusal } from "./api.js";
import { renewToken } from "./token.js";

export interface VaultLease {
  readonly id: string;
  readonly renewable: boolean;
  readonly content: SecretMap;
  readonly endsAt: number;
  /** The token that the lease was issued to. Vault revokes the lease when that ends. */
  readonly token: Secret;
  readonly tokenEndsAt: number;
}

export function leaseReading(api: VaultApi, lease: VaultLease): Reading {
  const expiresAt = expiryOf(lease);
  if (expiresAt === Infinity) return { content: lease.content };
  return { content: lease.content, expiresAt, renew: (signal) => renew(api, lease, signal) };
}

async function renew(api: VaultApi, lease: VaultLease, signal: AbortSignal): Promise<Reading | undefined> {
  const { id, token } = lease;
  const renewed = { ...lease };
  if (lease.renewable) {
    const start = Date.now();
    const reply = await api({ path: "sys/leases/renew", body: { lease_id: id }, token, signal });
    if (isRefusal(reply)) return undefined;
    const { lease_duration } = bodyOf(reply);
    // Here 0 is not "never": it is what remains of a lease at its maximum.
    renewed.endsAt = lease_duration ? endOf(start, lease_duration) : start;
  }
  if (lease.tokenEndsAt < renewed.endsAt) {
    renewed.tokenEndsAt = (await renewToken(api, token, signal)) ?? lease.tokenEndsAt;
  }
  return expiryOf(renewed) > expiryOf(lease) ? leaseReading(api, renewed) : undefined;
}

function expiryOf({ endsAt, tokenEndsAt }: VaultLease): number {
  return Math.min(endsAt, tokenEndsAt);
}
