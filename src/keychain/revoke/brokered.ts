import { LRUCache } from "lru-cache";
import type { Caller, Identity } from "../../core/caller.js";
import { asKeywardError } from "../../core/errors.js";
import type { Log } from "../../core/log.js";
import type { BrokerClient } from "../../residency/broker-client.js";
import type { BrokeredLeases, BrokeredLeaseOwner } from "../../store/brokered-leases.js";
import { grantsName } from "../access/grants.js";
import { inBatches } from "../fetch/leases.js";
import { IDLE_MS } from "../fetch/secret-cache.js";
import type { BrokerRevocation } from "./types.js";

const RETRY_MS = 10_000;
const WRITE_EVERY_MS = 60_000;
const MAX_RECENT_HOLDERS = 10_000;

export interface LeaseHolderOptions {
  readonly table: BrokeredLeases;
  readonly region: string;
  readonly log: Log;
  brokerClient(): Pick<BrokerClient, "revoke">;
}

/** Tells a broker when a client that holds leases there loses its grant, or its execution ends, until the broker answers. */
export class LeaseHolders {
  /** The expiry last written for each holder, so that most reads write nothing. */
  readonly #recent = new LRUCache<string, number>({ max: MAX_RECENT_HOLDERS, ttl: WRITE_EVERY_MS });

  constructor(private readonly options: LeaseHolderOptions) {}

  async add(asker: Omit<BrokeredLeaseOwner, "region">, expiresAt: number): Promise<void> {
    const { table, region } = this.options;
    const key = keyOf(asker);
    if (expiresAt <= (this.#recent.get(key) ?? 0)) return;
    // The broker renews for `IDLE_MS` after the last request, and a lease is never handed out with under a tenth left.
    const forgetAt = Date.now() + 2 * IDLE_MS + 10 * Math.max(0, Math.round(expiresAt - Date.now()));
    await table.add({ ...asker, region }, forgetAt);
    this.#recent.set(key, expiresAt);
  }

  async revokeUngranted(callerOf: (identity: Identity) => Caller | undefined): Promise<BrokerRevocation[]> {
    const holders = await this.options.table.of(this.options.region);
    const granted = holders.filter(({ identity, requested }) => {
      const allow = callerOf(identity)?.allow;
      return allow && (requested === "" || grantsName(allow, requested));
    });
    // Several requested entries can lead to one lease, and any one grant keeps it.
    const leaseOf = (holder: BrokeredLeaseOwner): string => keyOf({ ...holder, requested: "" });
    const kept = new Set(granted.map(leaseOf));
    return this.#revoke(holders.filter((holder) => !kept.has(leaseOf(holder))));
  }

  async revokeDue(): Promise<void> {
    await this.#revoke(await this.options.table.due(this.options.region));
  }

  forgetOld(): Promise<void> {
    return this.options.table.forgetOld();
  }

  async #revoke(holders: readonly BrokeredLeaseOwner[]): Promise<BrokerRevocation[]> {
    return (await inBatches(holders, (holder) => this.#askBroker(holder))).filter((answer) => answer !== undefined);
  }

  async #askBroker(holder: BrokeredLeaseOwner): Promise<BrokerRevocation | undefined> {
    const { table, log } = this.options;
    const { broker: region, client, execution_id, entry } = holder;
    this.#recent.delete(keyOf(holder));
    if (!(await table.claim(holder, Date.now() + RETRY_MS))) return undefined;
    try {
      const request = {
        expected_entry_region: region,
        client,
        names: [entry],
        execution_id: execution_id || undefined,
      };
      const reply = await this.options.brokerClient().revoke({ action: "revoke", ...request });
      await table.remove(holder);
      return { region, ...reply };
    } catch (error) {
      const { code, message, hint } = asKeywardError(error);
      log.warn({ code, hint, client }, `The client's leases in ${region} are not revoked yet. ${message}`);
      return { region, error: message };
    }
  }
}

function keyOf({ broker, client, execution_id, entry, requested }: Omit<BrokeredLeaseOwner, "region">): string {
  return JSON.stringify([broker, client, execution_id, entry, requested]);
}
