import { type AuditWriter, administrative } from "../../audit/record.js";
import type { Caller, Identity } from "../../core/caller.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { splitReference } from "../../core/glob.js";
import type { JsonObject } from "../../core/json.js";
import { didYouMean } from "../../core/suggest.js";
import type { PeerRevocation, PeerRevocationReply } from "../../residency/revocation-wire.js";
import type { Invalidation, Invalidations } from "../../store/invalidations.js";
import type { LeaseFacts, LeaseRow } from "../../store/secret-leases.js";
import { grantsName, grantsSubject } from "../access/grants.js";
import { checkPeer } from "../access/peers.js";
import { referencesOf } from "../entries/peer-entry.js";
import { checkName } from "../entries/references.js";
import { noSuchEntry } from "../fetch/fetcher.js";
import type { Leases } from "../fetch/leases.js";
import { belongsTo } from "../fetch/secret-cache.js";
import type { ConfigSnapshot } from "../snapshot.js";
import type { LeaseHolders } from "./brokered.js";
import { type Selection, coversLease, invalidationsOf, selectEntry } from "./selection.js";
import type { BrokerRevocation, Revocation, RevokeRequest, RevokedLease } from "./types.js";

const MAX_RECORDED_LEASES = 100;

const everything: Selection = { compiled: [], narrowed: false };

export interface RevokerOptions {
  readonly audit: AuditWriter;
  readonly leases: Leases | undefined;
  readonly holders: LeaseHolders | undefined;
  readonly invalidations: Pick<Invalidations, "publish"> | undefined;
  snapshot(): ConfigSnapshot;
  clientNames(): readonly string[];
  /** Drops values from this process's cache, and gives their number. */
  forget(invalidation: Invalidation): number;
}

type Action = PeerRevocation["action"];

/** Ends credentials before their time: in every cache of the store, at their issuer, and at their broker. */
export class Revoker {
  constructor(private readonly options: RevokerOptions) {}

  async revoke({ client, entry, workload = {} }: RevokeRequest, caller: Caller): Promise<Revocation> {
    if (entry === undefined && (client === undefined || Object.keys(workload).length > 0)) {
      throw new KeywardError(
        "invalid_request",
        "Nothing is named to revoke.",
        "Name a client or an entry. A workload needs an entry.",
      );
    }
    const selected =
      entry === undefined ? everything : selectEntry(this.options.snapshot().entryCache, checkName(entry), workload);
    const result = await this.#end("revoke", { ...selected, client });
    if (!foundAny(result)) await this.#requireKnown(entry, client);
    await this.#record(caller.name, entry, result, {
      ...(client !== undefined && { client }),
      ...(selected.narrowed && { refs: result.refs }),
    });
    const { refs: _, ...revocation } = result;
    return revocation;
  }

  /** Leases are no longer handed out or renewed, and go on working until they expire. */
  async invalidate(name: string | undefined, caller: Caller): Promise<number> {
    const selection =
      name === undefined
        ? everything
        : { ...selectEntry(this.options.snapshot().entryCache, checkName(name), {}), names: [name] };
    const result = await this.#end("invalidate", selection);
    if (!foundAny(result)) await this.#requireKnown(name, undefined);
    const invalidated = result.brokers.reduce((sum, { dropped = 0 }) => sum + dropped, result.dropped);
    await this.#recordInvalidation(caller.name, name, invalidated);
    const failure = result.brokers.find(({ error }) => error !== undefined)?.error;
    if (failure !== undefined)
      throw new KeywardError("broker_unavailable", `It is dropped here, but a broker may still serve it. ${failure}`);
    return invalidated;
  }

  /** The broker's side. A peer can drop cached values, and can end only the leases that were taken through it. */
  async serve(body: PeerRevocation, peer: Caller): Promise<PeerRevocationReply> {
    const snapshot = this.options.snapshot();
    const { action, client, execution_id: executionId, names, entries = [], expected_entry_region: region } = body;
    checkPeer(peer, region, snapshot);
    const compiled = entries.map((entry) =>
      snapshot.entryCache.compile({ origin: "peer", entry: { ...entry, name: "revoked", region } }, undefined, {}),
    );
    const selection = {
      client,
      executionId,
      names: names ?? (body.entries && []),
      compiled,
      narrowed: !names && !!body.entries,
    };
    const { dropped, leases } = await this.#endHere(action, selection, peer.name);
    const claimed = { recipient: client ?? null };
    if (action === "revoke") await this.#record(peer.name, names?.[0], { dropped, leases, brokers: [] }, { claimed });
    else await this.#recordInvalidation(peer.name, names?.[0], dropped);
    const pending = leases.filter(({ error }) => error !== undefined).length;
    return { dropped, revoked: leases.length - pending, pending };
  }

  /** Revokes the leases of this region whose client is gone or has lost its grant, here and at the brokers. */
  async revokeUngranted(callerOf: (identity: Identity) => Caller | undefined): Promise<void> {
    const { serverRegion = "" } = this.options.snapshot();
    const rows = ((await this.options.leases?.list()) ?? []).filter(({ region, state, facts }) => {
      if (region !== serverRegion || state === "revoking") return false;
      const allow = callerOf(facts.identity)?.allow;
      return !allow || !isStillGranted(allow, facts);
    });
    const [leases, brokers = []] = await Promise.all([
      this.#revokeLeases(rows),
      this.options.holders?.revokeUngranted(callerOf),
    ]);
    if (leases.length + brokers.length > 0)
      await this.#record("keyward", undefined, { dropped: 0, leases, brokers }, { reason: "no longer granted" });
  }

  async #end(action: Action, selection: Selection): Promise<Revocation & { refs: string[] }> {
    const [here, brokers] = await Promise.all([
      this.#endHere(action, selection, undefined),
      this.#askBrokers(action, selection),
    ]);
    const refs = invalidationsOf(selection).flatMap((invalidation) => invalidation.refs ?? []);
    return { complete: isComplete({ ...here, brokers }), ...here, brokers, refs };
  }

  async #endHere(
    action: Action,
    selection: Selection,
    peer: string | undefined,
  ): Promise<Pick<Revocation, "dropped" | "leases">> {
    const rows = ((await this.options.leases?.list()) ?? []).filter(({ facts, execution_id }) => {
      if (selection.executionId !== undefined && selection.executionId !== execution_id) return false;
      if (peer !== undefined) return facts.via === peer && coversLease(selection, facts);
      // Here, the client of a brokered lease is the peer.
      return coversLease(selection, { ...facts, client: facts.via ?? facts.client });
    });
    if (action === "invalidate") await this.options.leases?.retire(rows);
    const invalidations = invalidationsOf(selection);
    const dropped = invalidations.reduce((sum, invalidation) => sum + this.options.forget(invalidation), 0);
    const [leases] = await Promise.all([
      action === "revoke" ? this.#revokeLeases(rows) : [],
      ...invalidations.map(async (invalidation) => this.options.invalidations?.publish(invalidation)),
    ]);
    return { dropped, leases };
  }

  async #revokeLeases(rows: readonly LeaseRow[]): Promise<RevokedLease[]> {
    const errors = (await this.options.leases?.revoke(rows)) ?? [];
    if (rows.length > 0) this.options.forget({ leases: rows.map(({ facts }) => facts.lease_id) });
    return rows.map(({ facts: { lease_id, user, client, via, ref } }, index) => {
      const error = errors[index];
      return {
        lease_id,
        user,
        client: via === undefined ? client : `${via}/${client}`,
        ref,
        error: error && `${error.message} ${error.hint}`,
      };
    });
  }

  #askBrokers(action: Action, { client, names, compiled, narrowed }: Selection): Promise<BrokerRevocation[]> {
    const { brokering, brokers, brokerClient, serverRegion } = this.options.snapshot();
    const asked = (brokering ? brokers : []).flatMap((region) => {
      const homedThere = compiled.filter(({ policy }) => policy.mode === "strict" && policy.home === region);
      const there = homedThere.filter(({ form }) => form === "provider" || form === "stored");
      const isElsewhere = (narrowed || compiled.length > 0) && homedThere.length === 0;
      if (region === serverRegion || isElsewhere) return [];
      const entries = narrowed || there.length > 0 ? there.map(referencesOf) : undefined;
      const request = {
        action,
        expected_entry_region: region,
        client,
        names: narrowed ? undefined : names && [...names],
        entries,
      };
      return brokerClient.revoke(request).then(
        async (reply) => {
          if (reply.dropped + reply.revoked + reply.pending > 0) await this.#wakeWatches();
          return { region, ...reply };
        },
        (error: unknown) => ({ region, error: asKeywardError(error).message }),
      );
    });
    return Promise.all(asked);
  }

  /**
   * A watcher that was woken before the broker acted has read the old value again. All are woken, since a broker does
   * not say which entries here read what it dropped.
   */
  async #wakeWatches(): Promise<void> {
    this.options.forget({ atBroker: true });
    await this.options.invalidations?.publish({ atBroker: true });
  }

  /** A misspelt name must not look like a revocation that found nothing to do. */
  async #requireKnown(entry: string | undefined, client: string | undefined): Promise<void> {
    const { entryCache, dependencies } = this.options.snapshot();
    const isDeclared = entry === undefined || entryCache.find(entry, undefined).origin !== "stored";
    if (!isDeclared && !(await dependencies.credentials.describe(entry))) throw noSuchEntry(entry);
    const names = ["operator", ...this.options.clientNames()];
    if (client === undefined || names.some((name) => belongsTo(client, name))) return;
    const hint =
      didYouMean(client, names) ?? "Name a configured client, or one of its subjects as `<client>/<subject>`.";
    throw new KeywardError("not_found", `There is no client \`${client}\`, and no lease of one.`, hint);
  }

  #recordInvalidation(client: string, entry: string | undefined, invalidated: number): Promise<void> {
    const draft = administrative("cache_invalidate", { name: entry ?? "*", client, detail: { invalidated } });
    return this.options.audit.append(draft);
  }

  #record(
    client: string,
    entry: string | undefined,
    result: Omit<Revocation, "complete">,
    detail: JsonObject,
  ): Promise<void> {
    const { dropped, leases, brokers } = result;
    const facts = {
      ...detail,
      dropped,
      revoked: leases.filter(({ error }) => error === undefined).length,
      pending: leases.filter(({ error }) => error !== undefined).length,
      lease_ids: leases.slice(0, MAX_RECORDED_LEASES).map(({ lease_id }) => lease_id),
      unreached: brokers.filter(({ error }) => error !== undefined).map(({ region }) => region),
    };
    const draft = administrative("revoke", { client, name: entry ?? "*", detail: facts });
    return this.options.audit.append(isComplete(result) ? draft : { ...draft, outcome: "failed" });
  }
}

/** A playbook, a peer or a Vault client reads a lease by its reference, or through a configured entry. */
function isStillGranted(allow: readonly string[], { requested, names, ref }: LeaseFacts): boolean {
  const [type, canonical] = splitReference(ref);
  const subject = { type, names: [canonical] };
  return requested.some((name) =>
    name === null
      ? grantsSubject(allow, subject) || names.some((each) => grantsName(allow, each))
      : grantsName(allow, name),
  );
}

function isComplete({ leases, brokers }: Pick<Revocation, "leases" | "brokers">): boolean {
  return leases.every(({ error }) => error === undefined) && brokers.every(({ pending }) => pending === 0);
}

function foundAny({ dropped, leases, brokers }: Revocation): boolean {
  const foundThere = brokers.some(({ dropped = 0, revoked = 0, pending = 0 }) => dropped + revoked + pending > 0);
  return dropped + leases.length > 0 || foundThere;
}
