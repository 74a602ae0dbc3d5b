import { distinct } from "../../core/collections.js";
import type { Checkpoint } from "../checkpoint.js";
import type { ClockJump } from "../clock-jumps.js";
import { type Loss, withoutLost } from "../witness/statements.js";
import type { ChainSummary } from "./faults.js";
import { type Manifest, readManifest } from "./manifest.js";
import { ExportMerger } from "./merge-exports.js";
import { type EvidenceVisitor, type Trust, verifyExport } from "./verify-export.js";

interface Member {
  readonly directory: string;
  readonly manifest: Manifest | undefined;
}

/** Exports that are read together. What one region has witnessed of another is held against that one's export. */
export class ExportSet {
  /** The manifests of the exports that leave nothing out, or no finding. */
  readonly whole: readonly Manifest[];
  readonly losses: readonly Loss[];
  readonly clockJumps: readonly ClockJump[];
  readonly trust: Trust & { readonly checkpoints: readonly Checkpoint[] };

  private constructor(
    private readonly members: readonly Member[],
    { publicKeys, checkpoints = [] }: Trust,
  ) {
    const manifests = members.flatMap(({ manifest }) => manifest ?? []);
    this.whole = manifests.filter(isWhole);
    this.losses = distinct(manifests.flatMap(({ losses = [] }) => losses));
    this.clockJumps = distinct(manifests.flatMap(({ clock_jumps = [] }) => clock_jumps));
    const witnessed = manifests.flatMap((manifest) => manifest.witnessed ?? []);
    this.trust = { publicKeys, checkpoints: [...checkpoints, ...witnessed], losses: this.losses };
  }

  static async open(directories: readonly string[], trust: Trust): Promise<ExportSet> {
    const members = directories.map(async (directory) => ({
      directory,
      manifest: (await readManifest(directory))?.manifest,
    }));
    return new ExportSet(await Promise.all(members), trust);
  }

  /** The checkpoints that show which writers were at work. */
  get liveCheckpoints(): Checkpoint[] {
    return withoutLost(this.trust.checkpoints, this.losses);
  }

  /** Verifies the exports, and shows each record once. Gives what is wrong with them. */
  async read(visit: EvidenceVisitor): Promise<{ chains: ChainSummary[]; faults: string[] }> {
    const merger = new ExportMerger(this.whole);
    const chains: ChainSummary[] = [];
    const faults: string[] = [];
    // Complete exports come first, since a findings export of the same records holds only some of them.
    const ordered = this.members.toSorted((a, b) => Number(!a.manifest?.complete) - Number(!b.manifest?.complete));
    for (const { directory, manifest } of ordered) {
      if (manifest && !isWhole(manifest)) {
        faults.push(`${directory} was filtered by more than time, so it cannot show that nothing else happened.`);
        continue;
      }
      const verification = await verifyExport(directory, this.trust, {
        policy: visit.policy,
        record(record) {
          if (merger.isNew(record)) visit.record(record);
        },
      });
      const [fault] = verification.faults;
      if (fault) faults.push(`${directory}: ${fault.message}`);
      else if (manifest) merger.counted(manifest);
      chains.push(...verification.chains);
    }
    return { chains, faults: [...faults, ...merger.finish()] };
  }
}

function isWhole({ complete, findings }: Manifest): boolean {
  return complete || findings === true;
}
