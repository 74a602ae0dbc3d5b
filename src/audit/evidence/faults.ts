import type { Checkpoint } from "../checkpoint.js";
import type { Loss } from "../witness/statements.js";
import type { WitnessStatus } from "../witness/witnesses.js";

const MAX_FAULTS = 20;

/** Something in the evidence that is not as it was written. */
export interface EvidenceFault {
  readonly writer?: string | undefined;
  /** The first record that is affected. */
  readonly seq?: number | undefined;
  /** In `records.jsonl`. */
  readonly line?: number | undefined;
  readonly message: string;
}

/** The first faults found. One edit can spoil millions of records, and the first is the one to look at. */
export class EvidenceFaults {
  readonly list: EvidenceFault[] = [];

  add(fault: EvidenceFault): void {
    if (this.list.length < MAX_FAULTS) this.list.push(fault);
  }
}

export interface ChainSummary {
  readonly writer: string;
  readonly count: number;
  readonly first_seq: number;
  readonly last_seq: number;
  /** The newest record that a checkpoint from outside the store vouches for. */
  readonly vouched_seq: number | null;
  /** The last record that was deleted on purpose. */
  readonly pruned: Checkpoint | null;
  /** The regions whose countersignatures an export carries for this writer. */
  readonly witnessed_by?: readonly string[];
  /** Up to this record, a findings export has only its signer's word that no finding is missing. */
  readonly unproved_seq?: number | undefined;
}

export interface Verification {
  readonly ok: boolean;
  readonly public_key: string | null;
  readonly count: number;
  readonly chains: readonly ChainSummary[];
  readonly faults: readonly EvidenceFault[];
  /** How many records a partial check did not read. */
  readonly unchecked: number;
  /** What the witnesses said, if they were asked. */
  readonly witnesses: readonly WitnessStatus[];
  /** Records that are gone, as the operator acknowledged after a restore. */
  readonly losses: readonly Loss[];
}

export function verificationOf(
  publicKey: string | null,
  chains: readonly ChainSummary[],
  { list }: EvidenceFaults,
): Verification {
  const count = chains.reduce((sum, chain) => sum + chain.count, 0);
  return {
    ok: list.length === 0,
    public_key: publicKey,
    count,
    chains,
    faults: list,
    unchecked: 0,
    witnesses: [],
    losses: [],
  };
}
