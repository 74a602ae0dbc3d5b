import { setTimeout as sleep } from "node:timers/promises";
import { isoTime } from "../audit/times.js";
import type { Config } from "../config/index.js";
import type { Caller } from "../core/caller.js";
import { KeywardError } from "../core/errors.js";
import { newId } from "../core/ids.js";
import type { PeriodicJob } from "../core/periodic.js";
import { didYouMean, listed } from "../core/suggest.js";
import { workloadKeysOf } from "../keychain/entries/templates.js";
import type { ExceptionRequest, Exceptions, ListedException } from "../residency/exception-request.js";
import { ExceptionIndex } from "../residency/exceptions.js";
import { emptyLivePolicy } from "../residency/live-policy.js";
import { ExceptionTable, type ResidencyException } from "../store/exceptions.js";
import type { AuditStore } from "./audit-store.js";

const POLL_MS = 200;
/** Long enough for every process to have polled once. */
const PROPAGATION_MS = 2.5 * POLL_MS;
/** A process that has not reached the store for this long may have missed a revocation, and honours no exception. */
const MAX_AGE_MS = 5_000;

/** Grants and revokes exceptions, and keeps a copy of those in force, so that a resolve needs no query. */
export class StoredExceptions implements Exceptions, PeriodicJob {
  readonly name = "read the residency exceptions";
  readonly everyMs = POLL_MS;
  readonly #table: ExceptionTable;
  #index = emptyLivePolicy.exceptions;
  #version = 0;
  #checkedAt = -Infinity;

  constructor(
    private readonly auditStore: Pick<AuditStore, "store" | "audit">,
    private readonly config: () => Config,
    private readonly onChange: () => void,
  ) {
    this.#table = new ExceptionTable(auditStore.store.database);
  }

  get inForce(): ExceptionIndex {
    return performance.now() - this.#checkedAt < MAX_AGE_MS ? this.#index : emptyLivePolicy.exceptions;
  }

  async run(): Promise<void> {
    const startedAt = performance.now();
    const version = await this.#table.version();
    const [isFirst, hasChanged] = [this.#checkedAt === -Infinity, version !== this.#version];
    if (hasChanged) {
      const exceptions = await this.#table.inForce(isoTime(Date.now()));
      // A later poll has finished first.
      if (startedAt < this.#checkedAt) return;
      [this.#index, this.#version] = [new ExceptionIndex(exceptions), version];
    }
    this.#checkedAt = Math.max(this.#checkedAt, startedAt);
    if (hasChanged && !isFirst) this.onChange();
  }

  async grant({ for: length, ...request }: ExceptionRequest, by: Caller): Promise<ListedException> {
    await this.#check(request);
    const now = Date.now();
    const times = { granted_at: isoTime(now), expires_at: isoTime(now + length), revoked_at: null };
    const exception = { id: newId(), ...request, granted_by: by.name, ...times };
    // Recorded first, so that no exception is ever in force without its record.
    await this.#record("exception_grant", exception, by);
    await this.#table.add(exception);
    await this.#propagate();
    return withStatus(exception);
  }

  async revoke(id: string, by: Caller): Promise<ListedException> {
    const isChanged = await this.#table.revoke(id, isoTime(Date.now()));
    const exception = await this.#table.get(id);
    if (!exception) {
      throw new KeywardError("not_found", "There is no exception with that id.", "See `keyward exception list`.");
    }
    if (isChanged) await this.#record("exception_revoke", exception, by);
    await this.#propagate();
    return withStatus(exception);
  }

  async list(all = false): Promise<ListedException[]> {
    return (await (all ? this.#table.all() : this.#table.inForce(isoTime(Date.now())))).map(withStatus);
  }

  async #propagate(): Promise<void> {
    await Promise.all([this.run(), sleep(PROPAGATION_MS)]);
  }

  #record(operation: "exception_grant" | "exception_revoke", exception: ResidencyException, by: Caller): Promise<void> {
    const { id, entry, workload, client, owner, reason, expires_at } = exception;
    const detail = { id, client, workload: { ...workload }, owner, reason, expires_at };
    return this.auditStore.audit.note(operation, { client: by.name, name: entry, detail });
  }

  /** A misspelt name would make an exception that never applies, and a misspelt key one that limits nothing. */
  async #check({ entry, client, workload }: Omit<ExceptionRequest, "for">): Promise<void> {
    const { keychain, api } = this.config();
    const clients = ["operator", ...api.clients.map(({ name }) => name)];
    if (!clients.some((name) => client === name || client.startsWith(`${name}/`))) {
      const hint = didYouMean(client, clients) ?? `The clients are: ${listed(clients)}.`;
      throw new KeywardError("invalid_request", `There is no client \`${client}\`.`, hint);
    }
    const entries = new Map(keychain.map((each) => [each.name, each]));
    if (!entries.has(entry) && (await this.auditStore.store.credentials.describe(entry))?.name !== entry) {
      const hint = didYouMean(entry, entries.keys()) ?? "An exception cannot name an entry of a playbook.";
      throw new KeywardError(
        "invalid_request",
        `There is no configured entry or stored credential \`${entry}\`.`,
        hint,
      );
    }
    const keys = workloadKeysOf(entry, entries);
    const unread = Object.keys(workload).find((key) => !keys.has(key) && !keys.has(undefined));
    if (unread === undefined) return;
    const hint = keys.size > 0 ? `It reads: ${listed([...keys].map(String))}.` : "Leave it out.";
    throw new KeywardError("invalid_request", `\`${entry}\` does not read \`workload.${unread}\`.`, hint);
  }
}

function withStatus(exception: ResidencyException): ListedException {
  const hasExpired = Date.parse(exception.expires_at) <= Date.now();
  return { ...exception, status: exception.revoked_at ? "revoked" : hasExpired ? "expired" : "active" };
}
