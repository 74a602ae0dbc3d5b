import { type KeywardError, asKeywardError } from "../core/errors.js";
import type { Log } from "../core/log.js";
import { increment } from "../store/counters.js";
import type { Store } from "../store/index.js";
import { Appender, unavailable } from "./appender.js";
import {
  type Checkpoint,
  commitmentIn,
  copyCheckpoint,
  isGenuine,
  lastCheckpoint,
  saveCheckpoint,
} from "./checkpoint.js";
import { type ChainPlace, checkpointAt } from "./commitment.js";
import { type FailedAuthentication, FailedAuthentications } from "./failed-authentications.js";
import { type LogIdentity, identityOf } from "./identity.js";
import { type AuditDraft, type AuditWriter, administrative } from "./record.js";
import { writersOf, newestRow } from "./scan.js";
import type { AuditSettings } from "./settings.js";
import { isoTime } from "./times.js";

export type AppendObserver = (drafts: readonly AuditDraft[], durable: boolean) => void;

/** Writes records and checkpoints, and tracks whether they can be written. */
export class Recorder implements AuditWriter {
  readonly #appender: Appender;
  readonly #observers: AppendObserver[] = [];
  readonly #failedAuthentications = new FailedAuthentications((draft) => {
    // The request was refused either way, and an outage is reported where it begins.
    this.append(draft).catch(() => undefined);
  });
  #outage: { readonly since: string; refused: number } | undefined;
  /** By writer, the hash of the record that was signed last. */
  readonly #signed = new Map<string, string>();
  #probe: Promise<void> | undefined;

  constructor(
    private readonly store: Store,
    private readonly settings: AuditSettings,
    private readonly log: Log,
  ) {
    this.#appender = new Appender(store, (drafts, failure) => this.#settled(drafts, failure));
  }

  append(draft: AuditDraft): Promise<void> {
    return this.#appender.append(draft);
  }

  noteFailedAuthentication(failure: FailedAuthentication): void {
    this.#failedAuthentications.note(failure);
  }

  observe(observer: AppendObserver): void {
    this.#observers.push(observer);
  }

  /** Callers at the same time share one write. */
  ready(): Promise<void> {
    return (this.#probe ??= this.#writeSomething().finally(() => (this.#probe = undefined)));
  }

  /** Signs this process's newest record, unless it is signed already. */
  async checkpoint(): Promise<void> {
    for (const head of this.#appender.heads.filter(({ writer, hash }) => this.#signed.get(writer) !== hash)) {
      await this.#sign(head.identity, head);
      this.#signed.set(head.writer, head.hash);
    }
  }

  /** A checkpoint of each chain's newest record, whichever process wrote it. */
  async checkpointAll(): Promise<Checkpoint[]> {
    const { database } = this.store;
    const identity = await identityOf(this.store);
    const checkpoints: Checkpoint[] = [];
    for (const writer of await writersOf(database)) {
      const last = await lastCheckpoint(database, writer, "head");
      const head = await newestRow(database, writer);
      if (!head) continue;
      const isCurrent = last?.hash === head.hash && commitmentIn(last) && isGenuine(last, identity.publicKey);
      checkpoints.push(isCurrent ? last : await this.#sign(identity, head));
    }
    return checkpoints;
  }

  async #sign(identity: LogIdentity, place: ChainPlace): Promise<Checkpoint> {
    const checkpoint = await checkpointAt(this.store.database, identity, place);
    await Promise.all([this.store.database.commit([saveCheckpoint(checkpoint)]), this.copyOutside(checkpoint)]);
    return checkpoint;
  }

  async copyOutside(checkpoint: Checkpoint): Promise<void> {
    const { copy_to } = this.settings.checkpoints;
    if (copy_to !== undefined) await copyCheckpoint(checkpoint, copy_to);
  }

  async close(): Promise<void> {
    this.#failedAuthentications.flush();
    await this.#appender.drained();
    await this.recoverAndCheckpoint().catch((error: unknown) => {
      const { code, message } = asKeywardError(error);
      this.log.error({ code }, `No checkpoint was written. ${message}`);
    });
  }

  /** Records an outage that has ended, and signs the newest record. */
  async recoverAndCheckpoint(): Promise<void> {
    if (this.#outage) await this.ready();
    await this.checkpoint();
  }

  /** After an outage, only a real record shows that records can be written again. */
  async #writeSomething(): Promise<void> {
    if (this.#outage) {
      const draft = administrative("outage", { client: "keyward", detail: { ...this.#outage } });
      await this.append({ ...draft, outcome: "failed", code: "audit_unavailable" });
      this.#outage = undefined;
      return;
    }
    try {
      await this.store.database.commit([increment("readiness_probes")]);
    } catch (error) {
      throw unavailable(error);
    }
  }

  #settled(drafts: readonly AuditDraft[], failure: KeywardError | undefined): void {
    if (failure) {
      if (!this.#outage) this.log.error({ code: failure.code }, failure.message);
      this.#outage ??= { since: isoTime(Date.now()), refused: 0 };
      this.#outage.refused += drafts.filter(({ operation }) => operation !== "outage").length;
    }
    for (const observer of this.#observers) observer(drafts, !failure);
  }
}
