import { setImmediate as nextTurn } from "node:timers/promises";
import { KeywardError, asKeywardError } from "../core/errors.js";
import { stringifyJson } from "../core/json.js";
import { retry } from "../core/retry.js";
import type { SqlValue } from "../store/database.js";
import type { Store } from "../store/index.js";
import { bulkInsert, isConflict } from "../store/statements.js";
import { GENESIS, type Link, MAX_RECORD_LENGTH, hashOf } from "./chain.js";
import { findingColumn } from "./finding.js";
import { type LogIdentity, identityOf } from "./identity.js";
import type { AuditDraft } from "./record.js";
import { isoTime } from "./times.js";

const COLUMNS = ["writer", "seq", "time", "finding", "hash", "body"];
const insertRecords = bulkInsert("audit_records", COLUMNS);
// Inserts nothing when another store has taken this one's place.
const INSERT_INTO_OWN_LOG = `INSERT INTO audit_records (${COLUMNS.join(", ")})
  SELECT ?, ?, ?, ?, ?, ? FROM audit_identity WHERE name = ?`;

const TRIES_PER_CHAIN = 3;
const MOST_GATHERING_TURNS = 4;
const MAX_WAITING = 100_000;
const CLOCK_SLACK_MS = 60_000;

/** The last record that this process knows to be in its chain. */
export interface ChainHead extends Link {
  readonly identity: LogIdentity;
  readonly writer: string;
  readonly time: number;
}

interface Batch {
  /** Each draft as the members of a JSON object, so that a retry serialises nothing again. */
  readonly members: string[];
  readonly drafts: AuditDraft[];
  readonly durable: Promise<void>;
  readonly settle: (failure?: KeywardError) => void;
}

type Settled = (drafts: readonly AuditDraft[], failure: KeywardError | undefined) => void;

/**
 * Chains the drafts of one event-loop turn and commits them together.
 * The primary key stops two processes from forking a chain: the loser reads the head again, and
 * a process that keeps losing starts a chain of its own.
 */
export class Appender {
  readonly #store: Store;
  readonly #settled: Settled;
  #chainNumber = 1;
  #head: ChainHead | undefined;
  #headInDoubt = true;
  #open: Batch | undefined;
  #writing: Promise<void> | undefined;

  constructor(store: Store, settled: Settled) {
    this.#store = store;
    this.#settled = settled;
  }

  get head(): ChainHead | undefined {
    return this.#head;
  }

  append(draft: AuditDraft): Promise<void> {
    const members = stringifyJson(draft).slice(1, -1);
    if (members.length > MAX_RECORD_LENGTH) return this.#refuse(draft, "the record is larger than 1 MiB");
    const batch = (this.#open ??= newBatch());
    if (batch.drafts.length >= MAX_WAITING) return this.#refuse(draft, `${MAX_WAITING} records are waiting already`);
    batch.members.push(members);
    batch.drafts.push(draft);
    this.#writing ??= this.#writeBatches();
    return batch.durable;
  }

  async drained(): Promise<void> {
    await this.#writing;
  }

  #refuse(draft: AuditDraft, cause: string): Promise<void> {
    const failure = new KeywardError(
      "audit_unavailable",
      `The audit record was not written: ${cause}.`,
      "See docs/limits.md.",
    );
    this.#settled([draft], failure);
    return Promise.reject(failure);
  }

  async #writeBatches(): Promise<void> {
    while (this.#open) {
      const batch = this.#open;
      await gather(batch);
      this.#open = undefined;
      try {
        await this.#write(batch);
        this.#finish(batch, undefined);
      } catch (error) {
        const failure = unavailable(error);
        this.#finish(batch, failure);
        // Records that queued behind the failed write fail with it, rather than wait for a second timeout.
        this.#finish(this.#open, failure);
        this.#open = undefined;
      }
    }
    this.#writing = undefined;
  }

  #finish(batch: Batch | undefined, failure: KeywardError | undefined): void {
    if (!batch) return;
    batch.settle(failure);
    this.#settled(batch.drafts, failure);
  }

  #write(batch: Batch): Promise<void> {
    const append = async (attempt: number): Promise<void> => {
      const head = (this.#headInDoubt ? undefined : this.#head) ?? (await this.#readHead());
      try {
        this.#head = await this.#extend(head, batch);
        this.#headInDoubt = false;
      } catch (error) {
        // A failed commit may have been applied all the same.
        this.#headInDoubt = true;
        if (isConflict(error) && attempt % TRIES_PER_CHAIN === 0) this.#chainNumber++;
        throw error;
      }
    };
    return retry(append, { retryIf: isConflict });
  }

  async #extend(head: ChainHead, { members, drafts }: Batch): Promise<ChainHead> {
    const { identity, writer } = head;
    // Searches rely on time never falling along a chain, whatever the clock does.
    const now = Date.now();
    const time = Math.max(now, head.time);
    const clock = time - now > CLOCK_SLACK_MS ? `"clock":"${isoTime(now)}",` : "";
    const opening = `{"writer":${JSON.stringify(writer)},"seq":`;
    const timing = `,"time":"${isoTime(time)}",${clock}`;
    const values: SqlValue[] = [];
    let { seq, hash } = head;
    drafts.forEach((draft, index) => {
      const body = `${opening}${++seq}${timing}${members[index] ?? ""},"previous":"${hash}"}`;
      hash = hashOf(body);
      values.push(writer, seq, time, findingColumn(draft), hash, body);
    });
    const first = {
      sql: INSERT_INTO_OWN_LOG,
      params: [...values.splice(0, COLUMNS.length), identity.name],
      mustChange: true,
    };
    await this.#store.database.commit([first, ...insertRecords(values)]);
    return { identity, writer, seq, time, hash };
  }

  async #readHead(): Promise<ChainHead> {
    const { database } = this.#store;
    const identity = await identityOf(this.#store);
    while (!(await database.reserve(`${identity.name}-${this.#chainNumber}`))) this.#chainNumber++;
    const writer = `${identity.name}-${this.#chainNumber}`;
    const [last = { seq: 0, time: 0, hash: GENESIS }] = await database.query<Link & { time: number }>(
      "SELECT seq, time, hash FROM audit_records WHERE writer = ? ORDER BY seq DESC LIMIT 1",
      [writer],
    );
    // If acknowledged records have vanished, the gap is left for the verifier to find.
    const known = this.#head;
    return known?.writer === writer && known.seq > last.seq ? known : { identity, writer, ...last };
  }
}

/** A commit costs as much as a dozen records, so it waits a few turns for as long as each brings more of them. */
async function gather({ drafts }: Batch): Promise<void> {
  for (let turns = 0, seen = 0; turns < MOST_GATHERING_TURNS && drafts.length > seen; turns++) {
    seen = drafts.length;
    await nextTurn();
  }
}

export function unavailable(error: unknown): KeywardError {
  const { message, hint } = asKeywardError(error);
  return new KeywardError("audit_unavailable", `The audit log cannot be written. ${message}`, hint);
}

function newBatch(): Batch {
  let settle!: Batch["settle"];
  const durable = new Promise<void>((resolve, reject) => {
    settle = (failure) => (failure ? reject(failure) : resolve());
  });
  return { members: [], drafts: [], durable, settle };
}
