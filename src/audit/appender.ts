import { setImmediate as nextTurn } from "node:timers/promises";
import { KeywardError, asKeywardError } from "../core/errors.js";
import { stringifyJson } from "../core/json.js";
import { retry } from "../core/retry.js";
import type { SqlValue } from "../store/database.js";
import type { Store } from "../store/index.js";
import { bulkInsert, isConflict } from "../store/statements.js";
import { GENESIS, type Link, MAX_RECORD_LENGTH, hashOf } from "./chain.js";
import { CLOCK_SLACK_MS, type ClockJump, saveClockJump, storedClockJumps } from "./clock-jumps.js";
import { SAMPLE_EVERY_MS, UNGROUPED, findingColumn, isUnplaced } from "./finding.js";
import { type LogIdentity, identityOf } from "./identity.js";
import { type AuditDraft, type ReadDraft, administrative } from "./record.js";
import { isoTime } from "./times.js";

const COLUMNS = ["writer", "seq", "time", "finding", "hash", "body"];
const insertRecords = bulkInsert("audit_records", COLUMNS);
// Inserts nothing when another store has taken this one's place.
const INSERT_INTO_OWN_LOG = `INSERT INTO audit_records (${COLUMNS.join(", ")})
  SELECT ?, ?, ?, ?, ?, ? FROM audit_identity WHERE name = ?`;

const TRIES_PER_CHAIN = 3;
const MOST_GATHERING_TURNS = 4;
const MAX_WAITING = 100_000;

/** The last record that this process knows to be in its chain. */
export interface ChainHead extends Link {
  readonly identity: LogIdentity;
  readonly writer: string;
  readonly time: number;
  /** The homes of which an unplaced release has been marked as a sample in the hour of `time`. */
  readonly sampled?: ReadonlySet<string | null> | undefined;
}

interface Batch {
  /** Each draft as the members of a JSON object, so that a retry serialises nothing again. */
  readonly members: string[];
  readonly drafts: AuditDraft[];
  readonly durable: Promise<void>;
  readonly settle: (failure?: KeywardError) => void;
}

type Records = Pick<Batch, "members" | "drafts">;

type Settled = (drafts: readonly AuditDraft[], failure: KeywardError | undefined) => void;

/**
 * Chains the drafts of one event-loop turn and commits them together.
 * The primary key stops two processes from forking a chain: the loser reads the head again, and
 * a process that keeps losing starts a chain of its own. So does one whose clock is behind its chain: searches rely
 * on time never falling along a chain, and records must still be dated by the clock.
 */
export class Appender {
  readonly #store: Store;
  readonly #settled: Settled;
  #chainNumber = 1;
  #head: ChainHead | undefined;
  readonly #left: ChainHead[] = [];
  #headInDoubt = true;
  #open: Batch | undefined;
  #writing: Promise<void> | undefined;

  constructor(store: Store, settled: Settled) {
    this.#store = store;
    this.#settled = settled;
  }

  /** The last record that this process wrote to each chain. */
  get heads(): readonly ChainHead[] {
    return this.#head ? [...this.#left, this.#head] : [];
  }

  append(draft: AuditDraft): Promise<void> {
    const members = membersOf(draft);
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
      const known = this.#headInDoubt ? undefined : this.#head;
      const { head, jumps } = known && !isAhead(known) ? { head: known, jumps: [] } : await this.#chooseChain();
      try {
        const extended = await this.#extend(head, jumps.length > 0 ? withJumps(batch, jumps) : batch, jumps);
        if (this.#head && this.#head.writer !== head.writer && this.#head.identity.name === head.identity.name) {
          this.#left.push(this.#head);
        }
        this.#head = extended;
        this.#chainNumber = numberOf(head);
        this.#headInDoubt = false;
      } catch (error) {
        // A failed commit may have been applied all the same.
        this.#headInDoubt = true;
        if (isConflict(error) && attempt % TRIES_PER_CHAIN === 0) this.#chainNumber = numberOf(head) + 1;
        throw error;
      }
    };
    return retry(append, { retryIf: isConflict });
  }

  async #extend(head: ChainHead, { members, drafts }: Records, jumps: readonly ClockJump[]): Promise<ChainHead> {
    const { identity, writer } = head;
    const time = Math.max(Date.now(), head.time);
    const opening = `{"writer":${JSON.stringify(writer)},"seq":`;
    const timing = `,"time":"${isoTime(time)}",`;
    const values: SqlValue[] = [];
    let { seq, hash } = head;
    let sampled =
      Math.floor(time / SAMPLE_EVERY_MS) === Math.floor(head.time / SAMPLE_EVERY_MS) ? head.sampled : undefined;
    drafts.forEach((draft, index) => {
      const finding = findingColumn(draft);
      const read = draft as ReadDraft;
      const isSample = finding === null && isUnplaced(read) && !sampled?.has(read.home_region);
      if (isSample) sampled = new Set(sampled).add(read.home_region);
      const mark = isSample ? ',"sample":true' : "";
      const body = `${opening}${++seq}${timing}${members[index] ?? ""}${mark},"previous":"${hash}"}`;
      hash = hashOf(body);
      values.push(writer, seq, time, isSample ? UNGROUPED : finding, hash, body);
    });
    const first = {
      sql: INSERT_INTO_OWN_LOG,
      params: [...values.splice(0, COLUMNS.length), identity.name],
      mustChange: true,
    };
    await this.#store.database.commit([first, ...insertRecords(values), ...jumps.map(saveClockJump)]);
    return { identity, writer, seq, time, hash, sampled };
  }

  /** Passes over the chains that are ahead of the clock, and gives those that nobody has recorded as such. */
  async #chooseChain(): Promise<{ head: ChainHead; jumps: ClockJump[] }> {
    const jumps: ClockJump[] = [];
    for (let number = this.#chainNumber; ; number++) {
      const head = await this.#readHead(number);
      if (!isAhead(head)) return { head, jumps };
      const { writer, seq, time } = head;
      number = numberOf(head);
      const recorded = await storedClockJumps(this.#store.database);
      if (recorded.some((jump) => jump.writer === writer && jump.seq === seq)) continue;
      jumps.push({ writer, seq, time: isoTime(time), clock: isoTime(Date.now()) });
    }
  }

  /** The head of the first chain from `number` on that no other process has reserved. */
  async #readHead(number: number): Promise<ChainHead> {
    const { database } = this.#store;
    const identity = await identityOf(this.#store);
    while (!(await database.reserve(`${identity.name}-${number}`))) number++;
    const writer = `${identity.name}-${number}`;
    const [last = { seq: 0, time: 0, hash: GENESIS }] = await database.query<Link & { time: number }>(
      "SELECT seq, time, hash FROM audit_records WHERE writer = ? ORDER BY seq DESC LIMIT 1",
      [writer],
    );
    // If acknowledged records have vanished, the gap is left for the verifier to find.
    const known = this.#head;
    return known?.writer === writer && known.seq > last.seq ? known : { identity, writer, ...last };
  }
}

function numberOf({ identity, writer }: ChainHead): number {
  return Number(writer.slice(identity.name.length + 1));
}

function isAhead({ time }: ChainHead): boolean {
  return time - Date.now() > CLOCK_SLACK_MS;
}

function withJumps({ members, drafts }: Records, jumps: readonly ClockJump[]): Records {
  const notes = jumps.map(({ writer, ...detail }) =>
    administrative("clock_jump", { client: "keyward", name: writer, detail }),
  );
  return { members: [...notes.map(membersOf), ...members], drafts: [...notes, ...drafts] };
}

function membersOf(draft: AuditDraft): string {
  return stringifyJson(draft).slice(1, -1);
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
