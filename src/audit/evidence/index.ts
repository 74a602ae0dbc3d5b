import { existsSync } from "node:fs";
import { KeywardError } from "../../core/errors.js";
import type { Store } from "../../store/index.js";
import type { Link } from "../chain.js";
import { type Checkpoint, lastCheckpoint, readCheckpoints } from "../checkpoint.js";
import { CLOCK_SLACK_MS, type ClockJump, storedClockJumps } from "../clock-jumps.js";
import type { AuditFilter } from "../filter.js";
import { identityOf } from "../identity.js";
import type { Recorder } from "../recorder.js";
import { writersOf, newestRow } from "../scan.js";
import type { AuditSettings } from "../settings.js";
import { isoTime } from "../times.js";
import { type AcknowledgeRequest, type RestoreAcknowledgement, acknowledgeRestore } from "../witness/acknowledge.js";
import { CheckpointKeeper } from "../witness/keeper.js";
import { isAcknowledged, storedLosses, withoutLost } from "../witness/statements.js";
import { type WitnessLink, type WitnessStatus, Witnesses } from "../witness/witnesses.js";
import { type AttestRequest, type Attestation, attestStore } from "./attest.js";
import { jumpsIn } from "./coverage.js";
import { type ExportWriter, writeExport } from "./export-files.js";
import { type ExportRequest, exportEvidence } from "./export.js";
import type { Verification } from "./faults.js";
import type { Manifest } from "./manifest.js";
import type { OwnLog } from "./own-log.js";
import { type PruneRequest, type Pruning, prune } from "./prune.js";
import type { RosterEntry } from "./roster.js";
import type { Trust } from "./verify-export.js";
import { verifyEnds, verifyStore } from "./walk.js";

export interface ChainState extends RosterEntry {
  /** Null until the writer has written. */
  readonly head: (Link & { readonly time: string }) | null;
  readonly checkpoint: Checkpoint | null;
  readonly pruned: Checkpoint | null;
}

export function lastPruned(chains: readonly ChainState[], { since = "" }: AuditFilter): string | undefined {
  return chains
    .flatMap(({ pruned }) => (pruned && pruned.time >= since ? [pruned.time] : []))
    .sort()
    .at(-1);
}

/** What can be proved from a store's own log. Exports are checked without one, by `verifyExport` and `attestExports`. */
export class Evidence {
  readonly witnesses: Witnesses;
  /** This store as the witness of other regions. */
  readonly keeper: CheckpointKeeper;

  constructor(
    private readonly store: Store,
    private readonly recorder: Recorder,
    private readonly settings: AuditSettings,
    link: WitnessLink,
  ) {
    this.witnesses = new Witnesses(store, link);
    this.keeper = new CheckpointKeeper(store, recorder);
  }

  /** How far each chain has come. It reads a few rows and verifies nothing. */
  async chains(): Promise<ChainState[]> {
    const { database } = this.store;
    const { name, publicKey } = await identityOf(this.store);
    const writers = await writersOf(database);
    return Promise.all(
      (writers.length > 0 ? writers : [`${name}-1`]).map(async (writer) => {
        const head = await newestRow(database, writer);
        return {
          writer,
          public_key: publicKey,
          head: head ? { seq: head.seq, hash: head.hash, time: isoTime(head.time) } : null,
          checkpoint: (await lastCheckpoint(database, writer, "head")) ?? null,
          pruned: (await lastCheckpoint(database, writer, "pruned")) ?? null,
        };
      }),
    );
  }

  /** The time of the last record that was pruned from the period, if any was. */
  async prunedUntil(filter: AuditFilter): Promise<string | undefined> {
    return lastPruned(await this.chains(), filter);
  }

  /** The jumps of the clock that bear on a period, with one that no record has noted yet. */
  async clockJumps(period: AuditFilter = {}): Promise<ClockJump[]> {
    const jumps = await storedClockJumps(this.store.database);
    const now = Date.now();
    for (const { writer, head } of await this.chains()) {
      if (!head || Date.parse(head.time) - now <= CLOCK_SLACK_MS) continue;
      if (jumps.some((jump) => jump.writer === writer && jump.seq === head.seq)) continue;
      jumps.push({ writer, seq: head.seq, time: head.time, clock: isoTime(now) });
    }
    return jumpsIn(jumps, period);
  }

  /** Reads every record of the period, and checks it against the witnesses and the checkpoints outside the store. */
  async verify({ publicKeys, checkpoints = [] }: Trust = {}, period: AuditFilter = {}): Promise<Verification> {
    const witnesses = await this.witnesses.ask();
    const log = await this.#ownLog(witnesses, checkpoints);
    const verification = withWitnesses(await verifyStore(log.database, log, period), witnesses, log);
    if (!publicKeys || publicKeys.includes(log.publicKey)) return verification;
    const message = `The store signs with ${log.publicKey}, which is not a key that you gave.`;
    return { ...verification, ok: false, faults: [...verification.faults, { message }] };
  }

  /**
   * A look that is quick on a log of any size: each chain's start, its last `count` records and its newest checkpoint.
   * `askWitnesses` also reads the copy of the checkpoints.
   */
  async verifyEnds(count: number, { askWitnesses = false } = {}): Promise<Verification> {
    const witnesses = askWitnesses ? await this.witnesses.ask() : [];
    const log = await this.#ownLog(witnesses, [], askWitnesses);
    return withWitnesses(await verifyEnds(log.database, log, count), witnesses, log);
  }

  /** Has the witnesses countersign each chain's newest record, and throws if one does not. */
  async sendToWitnesses(): Promise<void> {
    const statuses = await this.witnesses.send(await this.recorder.checkpointAll());
    const messages = statuses.flatMap(({ state, message }) => (state === "agrees" ? [] : message));
    if (messages.length > 0) throw new KeywardError("broker_unavailable", messages.join(" "));
  }

  async acknowledge(request: AcknowledgeRequest): Promise<RestoreAcknowledgement> {
    const log = await this.#ownLog();
    const acknowledgement = await acknowledgeRestore(log, this.witnesses, request);
    await log.seal();
    return acknowledgement;
  }

  export(request: ExportRequest & { readonly directory: string }): Promise<Manifest> {
    return writeExport(request.directory, (write) => this.exportTo(write, request));
  }

  async exportTo(write: ExportWriter, request: ExportRequest): Promise<Manifest> {
    return exportEvidence(await this.#ownLog(await this.witnesses.ask()), request, write);
  }

  async attest(request: AttestRequest): Promise<Attestation> {
    return attestStore(await this.#ownLog(await this.witnesses.ask()), request);
  }

  async prune(request: PruneRequest): Promise<Pruning> {
    const pruning = await prune(await this.#ownLog(), request);
    for (const marker of pruning.markers) await this.recorder.copyOutside(marker);
    return pruning;
  }

  async #ownLog(
    witnesses: readonly WitnessStatus[] = [],
    given: readonly Checkpoint[] = [],
    readCopy = true,
  ): Promise<OwnLog> {
    const { database } = this.store;
    const identity = await identityOf(this.store);
    const { publicKey } = identity;
    const { copy_to } = this.settings.checkpoints;
    const copied = readCopy && copy_to !== undefined && existsSync(copy_to) ? await readCheckpoints(copy_to) : [];
    const losses = (await storedLosses(database)).filter((loss) => isAcknowledged(loss, publicKey));
    const outside = [...withoutLost([...copied, ...given], losses), ...witnesses.flatMap((one) => one.checkpoints)];
    const seal = async (): Promise<Checkpoint[]> => {
      const heads = await this.recorder.checkpointAll();
      await this.witnesses.send(heads);
      return heads;
    };
    return { database, identity, publicKey, outside, losses, seal, writer: this.recorder };
  }
}

function withWitnesses(
  verification: Verification,
  witnesses: readonly WitnessStatus[],
  { losses }: OwnLog,
): Verification {
  const disputes = witnesses.flatMap(({ state, message }) => (state === "disagrees" ? { message } : []));
  const faults = [...verification.faults, ...disputes];
  return { ...verification, ok: faults.length === 0, faults, witnesses, losses };
}
