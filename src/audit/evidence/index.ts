import { existsSync } from "node:fs";
import type { Store } from "../../store/index.js";
import type { Link } from "../chain.js";
import { type Checkpoint, lastCheckpoint, readCheckpoints } from "../checkpoint.js";
import type { AuditFilter } from "../filter.js";
import { identityOf } from "../identity.js";
import type { Recorder } from "../recorder.js";
import { nearest, writersOf } from "../scan.js";
import type { AuditSettings } from "../settings.js";
import { isoTime } from "../times.js";
import { type AttestRequest, type Attestation, attestStore } from "./attest.js";
import { type ExportWriter, writeExport } from "./export-files.js";
import { type ExportRequest, type OwnLog, exportEvidence } from "./export.js";
import type { Verification } from "./faults.js";
import type { Manifest } from "./manifest.js";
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
  readonly #store: Store;
  readonly #recorder: Recorder;
  readonly #settings: AuditSettings;

  constructor(store: Store, recorder: Recorder, settings: AuditSettings) {
    this.#store = store;
    this.#recorder = recorder;
    this.#settings = settings;
  }

  /** How far each chain has come. It reads a few rows and verifies nothing. */
  async chains(): Promise<ChainState[]> {
    const { database } = this.#store;
    const { name, publicKey } = await identityOf(this.#store);
    const writers = await writersOf(database);
    return Promise.all(
      (writers.length > 0 ? writers : [`${name}-1`]).map(async (writer) => {
        const head = await nearest(database, writer, Number.MAX_SAFE_INTEGER, "DESC");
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

  /** Reads every record of the period, and checks it against the configured copy of the checkpoints and any that are given. */
  async verify({ publicKeys, checkpoints = [] }: Trust = {}, period: AuditFilter = {}): Promise<Verification> {
    const log = await this.#ownLog();
    const verification = await verifyStore(log.database, { ...log, outside: log.outside.concat(checkpoints) }, period);
    if (!publicKeys || publicKeys.includes(log.publicKey)) return verification;
    const message = `The store signs with ${log.publicKey}, which is not a key that you gave.`;
    return { ...verification, ok: false, faults: [...verification.faults, { message }] };
  }

  /** A look that is quick on a log of any size: the last `count` records of each chain, and its newest checkpoint. */
  async verifyEnds(count: number): Promise<Verification> {
    return verifyEnds(this.#store.database, (await identityOf(this.#store)).publicKey, count);
  }

  export(request: ExportRequest & { readonly directory: string }): Promise<Manifest> {
    return writeExport(request.directory, (write) => this.exportTo(write, request));
  }

  async exportTo(write: ExportWriter, request: ExportRequest): Promise<Manifest> {
    return exportEvidence(await this.#ownLog(), request, write);
  }

  async attest(request: AttestRequest): Promise<Attestation> {
    return attestStore(await this.#ownLog(), request);
  }

  async prune(request: PruneRequest): Promise<Pruning> {
    const pruning = await prune(await this.#ownLog(), request);
    for (const marker of pruning.markers) await this.#recorder.copyOutside(marker);
    return pruning;
  }

  async #ownLog(): Promise<OwnLog> {
    const identity = await identityOf(this.#store);
    const { copy_to } = this.#settings.checkpoints;
    const outside = copy_to !== undefined && existsSync(copy_to) ? await readCheckpoints(copy_to) : [];
    return { database: this.#store.database, identity, publicKey: identity.publicKey, outside, writer: this.#recorder };
  }
}
