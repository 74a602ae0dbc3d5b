import { hash } from "node:crypto";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { mapValues } from "../../core/json.js";
import type { Log } from "../../core/log.js";
import { Secret } from "../../core/secret.js";
import type { Backend, Backends, Lease, Reading } from "../../providers/backend.js";
import type { LeaseFacts, LeaseRow, LeaseTimes, SecretLeases } from "../../store/secret-leases.js";
import { IDLE_MS } from "./secret-cache.js";

/** A lease that its issuer confirmed this recently is handed out without asking again. */
const JUST_CHECKED_MS = 1_000;
/** A lease that cannot be extended is replaced when this share of its lifetime is left. */
const REPLACE_AT = 1 / 3;
const LONGEST_RETRY_MS = 10_000;
const SHORTEST_RETRY_MS = 500;
const CALLS_AT_ONCE = 16;

/** A lease as one owner asks for it. */
export interface LeaseRequest {
  /** The same for two requests exactly when one lease serves both. */
  readonly key: string;
  readonly facts: Omit<LeaseFacts, "lease_id" | "user">;
  /** The execution that it ends with. */
  readonly executionId: string | undefined;
  /** It is of a strict secret. */
  readonly confined: boolean;
}

export interface LeaseOptions {
  readonly table: SecretLeases;
  readonly region: string;
  /** The store serves other regions too, so no strict secret may be readable from it. */
  readonly storeIsShared: boolean;
  readonly log: Log;
  backends(): Backends;
}

type LeasedReading = Reading & { readonly lease: Lease };

/** Renews and revokes leases. They are tracked in the store, so any process of the region takes over from another. */
export class Leases {
  constructor(private readonly options: LeaseOptions) {}

  /** The owner's lease if its issuer confirms it, and otherwise whatever `read` gives, tracked if it is a lease. */
  async acquire(request: LeaseRequest, read: () => Promise<Reading>): Promise<Reading> {
    const { table, region, storeIsShared } = this.options;
    const lookup = hash("sha256", request.key);
    const row = await table.find(lookup, region);
    const known = row && (await this.#reuse(row, request));
    if (known) return known;

    const reading = await read();
    if (!reading.lease) return reading;
    const { id: lease_id, user, expiresAt } = reading.lease;
    const now = Date.now();
    const isFirst = await table.add(
      {
        ...timesOf(expiresAt),
        lookup,
        region,
        execution_id: request.executionId ?? null,
        facts: { ...request.facts, lease_id, user },
        duration: Math.round(expiresAt - now),
        used_at: now,
      },
      pack({ ...reading, lease: reading.lease }),
      storeIsShared && request.confined,
    );
    if (isFirst) return reading;
    // Another entry or server took one meanwhile. With two, a user name could be paired with the other's password.
    // Nobody has seen this one, so it may be left to expire if its issuer does not take the revocation.
    await this.#issuerOf(request)
      .revokeLease(reading.lease)
      .catch(() => undefined);
    return this.acquire(request, read);
  }

  /** Renews, revokes or forgets each lease whose turn has come. */
  async maintain(): Promise<void> {
    const { table, region } = this.options;
    await this.revokeOfEndedExecutions();
    await inBatches(await table.due(region), async (row) => {
      if (row.expires_at <= Date.now()) return table.remove(row);
      if (!(await table.claim(row, retryTime(row)))) return;
      if (row.state === "revoking") return this.#revokeAtIssuer(row).catch((error: unknown) => this.#warn(row, error));
      // The end of another engine's execution is never seen here, so its lease lapses like any other.
      const isInUse = Date.now() - row.used_at < IDLE_MS || (await table.isOfRunningExecution(row));
      if (row.state === "retired" || !isInUse) return table.retire([row]);
      return this.#renew(row).catch((error: unknown) => this.#warn(row, error));
    });
  }

  list(): Promise<LeaseRow[]> {
    return this.options.table.all();
  }

  retire(rows: readonly LeaseRow[]): Promise<void> {
    return this.options.table.retire(rows);
  }

  async revokeOfEndedExecutions(): Promise<void> {
    await this.revoke(await this.options.table.ofEndedExecutions());
  }

  /** Gives, for each, the reason that it is not revoked yet. `maintain` goes on trying those until they expire. */
  async revoke(rows: readonly LeaseRow[]): Promise<(KeywardError | undefined)[]> {
    const { table, region } = this.options;
    const own = rows.filter((row) => table.canOpen(row, region));
    const others = rows.filter((row) => !table.canOpen(row, region));
    if (own.length > 0) await table.markForRevocation(own, Date.now() + LONGEST_RETRY_MS);
    if (others.length > 0) await table.markForRevocation(others, Date.now());
    return inBatches(rows, async (row) => {
      if (!table.canOpen(row, region)) return heldElsewhere(row);
      return this.#revokeAtIssuer(row).then(() => undefined, asKeywardError);
    });
  }

  async #reuse(row: LeaseRow, { facts }: LeaseRequest): Promise<Reading | undefined> {
    const age = Date.now() - row.checked_at;
    const reading = await (age >= 0 && age < JUST_CHECKED_MS ? this.#open(row) : this.#renew(row));
    const names = [...new Set([...row.facts.names, ...facts.names])];
    const requested = [...new Set([...row.facts.requested, ...facts.requested])];
    return reading && (await this.options.table.used(row, { ...row.facts, names, requested })) ? reading : undefined;
  }

  /** Undefined when the lease is gone, or too near an end that cannot be put off. */
  async #renew(row: LeaseRow): Promise<Reading | undefined> {
    const { table } = this.options;
    const reading = await this.#open(row);
    const lease = reading && (await this.#issuerOf(row).renewLease(reading.lease));
    if (lease && (await table.isRevoked(row))) {
      // A revocation may only have shortened the lease, and this renewal has undone that.
      await this.#issuerOf(row).revokeLease(lease);
      return undefined;
    }
    if (lease) {
      const renewed = { ...reading, lease, expiresAt: lease.expiresAt };
      const isActive = await table.renewed(row, timesOf(lease.expiresAt), pack(renewed));
      if (isActive && lease.expiresAt - Date.now() > row.duration * REPLACE_AT) return renewed;
    }
    await table.retire([row]);
    await table.uncache([row]);
    return undefined;
  }

  async #revokeAtIssuer(row: LeaseRow): Promise<void> {
    const reading = await this.#open(row);
    if (reading) await this.#issuerOf(row).revokeLease(reading.lease);
    await this.options.table.remove(row);
  }

  #issuerOf({ facts }: Pick<LeaseRequest, "facts">): Backend {
    return this.options.backends().get(facts.provider);
  }

  async #open(row: LeaseRow): Promise<LeasedReading | undefined> {
    const payload = await this.options.table.payloadOf(row);
    return payload && unpack(payload);
  }

  #warn({ facts }: LeaseRow, error: unknown): void {
    const { code, message, hint } = asKeywardError(error);
    this.options.log.warn({ code, hint, client: facts.client, lease_id: facts.lease_id }, message);
  }
}

/** Renewing at half of what is left leaves time for retries, and for a clock that was set back. */
function timesOf(expiresAt: number): LeaseTimes {
  const now = Date.now();
  return { expires_at: Math.round(expiresAt), checked_at: now, due_at: Math.round((now + expiresAt) / 2) };
}

function retryTime({ expires_at }: LeaseRow): number {
  const now = Date.now();
  return now + Math.round(Math.max(SHORTEST_RETRY_MS, Math.min(LONGEST_RETRY_MS, (expires_at - now) / 4)));
}

function heldElsewhere({ region, holder }: LeaseRow): KeywardError {
  const who = holder === "" ? `a server in ${region || "no region"}` : "the process that took it";
  return new KeywardError(
    "provider_unavailable",
    `Only ${who} can revoke it.`,
    "It does so within a second if it is up.",
  );
}

export async function inBatches<T, R>(items: readonly T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (let start = 0; start < items.length; start += CALLS_AT_ONCE) {
    results.push(...(await Promise.all(items.slice(start, start + CALLS_AT_ONCE).map(work))));
  }
  return results;
}

type StoredSecret = [base64: string, structured: boolean];

/** A reading as the store keeps it. */
interface Payload {
  readonly content: StoredSecret | Record<string, StoredSecret>;
  readonly type?: string | undefined;
  readonly lease: Omit<Lease, "state"> & { readonly state: string };
}

function pack({ content, type, lease }: LeasedReading): Secret {
  const stored = (secret: Secret): StoredSecret => [secret.reveal().toString("base64"), secret.structured];
  const payload: Payload = {
    content: content instanceof Secret ? stored(content) : mapValues(content, stored),
    type,
    lease: { ...lease, state: lease.state.revealText() },
  };
  return new Secret(JSON.stringify(payload));
}

function unpack(payload: Secret): LeasedReading {
  const { content, type, lease } = JSON.parse(payload.revealText()) as Payload;
  const secret = ([base64, structured]: StoredSecret): Secret => new Secret(Buffer.from(base64, "base64"), structured);
  return {
    content: Array.isArray(content) ? secret(content) : mapValues(content, secret),
    type,
    expiresAt: lease.expiresAt,
    lease: { ...lease, state: new Secret(lease.state) },
  };
}
