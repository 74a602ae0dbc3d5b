import type { SecretMap } from "../../core/credential.js";
import { Secret } from "../../core/secret.js";
import type { Lease, Reading } from "../backend.js";
import { ProviderFailure, statusFailure } from "../failure.js";
import { type VaultApi, type VaultReply, bodyOf, endOf, isRefusal, errorsIn } from "./api.js";
import { renewToken } from "./token.js";

/** Vault's own longest lifetime, for a lease that states none. */
const LONGEST_LEASE_MS = 32 * 86_400_000;

export interface VaultLease {
  readonly id: string;
  readonly endpoint: string;
  readonly renewable: boolean;
  readonly endsAt: number;
  /** The token that the lease was issued to. Vault revokes the lease when that ends. */
  readonly token: Secret;
  readonly tokenEndsAt: number;
}

/** What `Lease.state` holds. JSON writes an end that never comes as null. */
interface State {
  readonly renewable: boolean;
  readonly endsAt: number | null;
  readonly token: string;
  readonly tokenEndsAt: number | null;
}

export function leaseReading(content: SecretMap, issued: VaultLease): Reading {
  const user = content.username ?? content.access_key ?? content.client_id ?? content.service_account_name;
  const lease = { ...leaseOf(issued), user: user?.revealText() };
  return { content, expiresAt: lease.expiresAt, lease };
}

/** A lease that cannot be extended is only looked up. Undefined when Vault no longer has it. */
export async function renewLease(api: VaultApi, lease: Lease, signal: AbortSignal): Promise<Lease | undefined> {
  const { id, token, renewable, ...before } = vaultLeaseOf(lease);
  const start = Date.now();
  const reply = await api({
    path: `sys/leases/${renewable ? "renew" : "lookup"}`,
    body: { lease_id: id },
    token,
    signal,
  });
  if (isRefusal(reply)) return undefined;
  const seconds = bodyOf(reply).lease_duration;
  // Here 0 is not "never": it is what remains of a lease at its maximum.
  const endsAt = renewable ? (seconds ? endOf(start, seconds) : start) : before.endsAt;
  const renewedToken = before.tokenEndsAt < endsAt ? await renewToken(api, token, signal) : undefined;
  return {
    ...lease,
    ...leaseOf({ ...before, id, token, renewable, endsAt, tokenEndsAt: renewedToken ?? before.tokenEndsAt }),
  };
}

export async function revokeLease(api: VaultApi, lease: Lease, signal: AbortSignal): Promise<void> {
  const { id, token } = vaultLeaseOf(lease);
  const reply = await api({ path: "sys/leases/revoke", body: { lease_id: id, sync: true }, token, signal });
  if (reply.status === 204 || reply.status === 200) return;
  if (reply.status !== 403) throw statusFailure(reply.status, reply.retryAfter);

  // Vault's default policy cannot revoke, but can renew, and a renewal may shorten a lease.
  const shortened = await api({ path: "sys/leases/renew", body: { lease_id: id, increment: 1 }, token, signal });
  if (shortened.status === 200 && Number(bodyOf(shortened).lease_duration) <= 1) return;
  if (saysGone(shortened)) return;
  const hint = "Give keyward's Vault policy `update` on `sys/leases/revoke`.";
  throw new ProviderFailure("denied", "access was denied (403)", { hint });
}

/** Vault revokes a token's leases with it. */
function saysGone({ body }: VaultReply): boolean {
  return /lease not found|lease expired|invalid token/.test(errorsIn(body));
}

function leaseOf({ id, endpoint, renewable, endsAt, token, tokenEndsAt }: VaultLease): Lease {
  const state: State = { renewable, endsAt, token: token.revealText(), tokenEndsAt };
  const expiresAt = Math.min(endsAt, tokenEndsAt);
  return {
    id,
    endpoint,
    expiresAt: expiresAt === Infinity ? Date.now() + LONGEST_LEASE_MS : expiresAt,
    state: new Secret(JSON.stringify(state)),
  };
}

function vaultLeaseOf({ id, endpoint, state }: Lease): VaultLease {
  const { renewable, endsAt, token, tokenEndsAt } = JSON.parse(state.revealText()) as State;
  return {
    id,
    endpoint,
    renewable,
    endsAt: endsAt ?? Infinity,
    token: new Secret(token),
    tokenEndsAt: tokenEndsAt ?? Infinity,
  };
}
