import { GENESIS } from "../chain.js";
import { type Checkpoint, commitmentIn, isGenuine } from "../checkpoint.js";
import { type Countersignature, type Loss, isCountersigned } from "../witness/statements.js";
import type { EvidenceFaults } from "./faults.js";
import type { FindingsProof } from "./findings-check.js";
import type { Manifest } from "./manifest.js";

/** The export's countersignatures that count: by a key that is trusted, and not by the log's own. */
export function countersignedIn(
  manifest: Manifest,
  losses: readonly Loss[],
  publicKeys: readonly string[] | undefined,
  faults: EvidenceFaults,
): Countersignature[] {
  return (manifest.countersignatures ?? []).filter((one) => {
    const { writer, seq } = one.checkpoint;
    if (!isCountersigned(one)) {
      faults.add({ writer, seq, message: `The countersignature of record ${seq} of ${writer} was altered.` });
      return false;
    }
    if (one.restores > losses.filter((loss) => loss.writer === writer).length) {
      faults.add({
        writer,
        message: `The witness in '${one.witness}' knows of a restore of ${writer} that the export leaves out.`,
      });
    }
    return one.public_key !== manifest.public_key && (publicKeys?.includes(one.public_key) ?? true);
  });
}

/** Checks that a chain's proof is signed, and is a proof of this range and period. */
export function checkProof(
  { public_key, period, findings, complete }: Manifest,
  { writer, first_seq, last_seq, last_hash, head, proof }: Manifest["chains"][number],
  faults: EvidenceFaults,
): void {
  if (!proof) return;
  const { start, end } = proof;
  const isSound = (one: Checkpoint): boolean =>
    one.writer === writer && commitmentIn(one)?.from === end.findings_from && isGenuine(one, public_key);
  const startSeq = start?.seq ?? 0;
  if (
    findings &&
    !complete &&
    commitmentIn(end) &&
    isSound(end) &&
    (start ? isSound(start) : end.findings_from === 0) &&
    (startSeq === end.findings_from
      ? (start?.findings_hash ?? GENESIS) === GENESIS
      : startSeq > (end.findings_from ?? 0)) &&
    (startSeq < end.seq || start?.findings_hash === end.findings_hash) &&
    first_seq <= startSeq + 1 &&
    end.seq === last_seq &&
    end.hash === last_hash &&
    (end.time >= period.until || end.seq === head.seq)
  ) {
    return;
  }
  faults.add({ writer, message: `The checkpoints that should prove the findings of ${writer} do not fit the export.` });
}

/**
 * The signer dates a proof's start, and could hide findings behind a false date. keyward starts a proof before the
 * period's first finding, or else where pruning ended.
 */
export function checkStart(
  { writer, proof, pruned }: Manifest["chains"][number],
  anchored: boolean,
  outside: readonly Checkpoint[],
  faults: EvidenceFaults,
): void {
  const start = proof?.start;
  if (!start) return;
  const isBackdated = outside.some((one) => one.writer === writer && one.seq <= start.seq && one.time > start.time);
  if (!isBackdated && (anchored || start.seq === pruned?.seq)) return;
  const message = `The proof of ${writer} starts too late: findings of the period up to record ${start.seq} may be missing.`;
  faults.add({ writer, seq: start.seq, message });
}

/**
 * Whether more than the signer's word shows that the proof starts before the period's first finding.
 * `firstTime` dates the first finding after its start.
 */
export function isAnchored(
  { start }: FindingsProof,
  firstTime: string | undefined,
  { since }: Manifest["period"],
  outside: readonly Checkpoint[],
): boolean {
  if (!start || start.seq === start.findings_from) return true;
  if (firstTime !== undefined && firstTime < (since ?? "")) return true;
  return outside.some(({ findings_signature }) => findings_signature === start.findings_signature);
}

/** In a findings export, the last record of a chain's range that its proof does not reach, if there is one. */
export function unprovedUpTo({ first_seq, last_seq, proof }: Manifest["chains"][number]): number | undefined {
  const seq = proof ? (proof.start?.seq ?? 0) : last_seq;
  return seq >= first_seq ? seq : undefined;
}
