import { GENESIS } from "../chain.js";
import { type Checkpoint, type Commitment, commitmentIn } from "../checkpoint.js";
import { withFinding } from "../commitment.js";
import { isFinding } from "../finding.js";
import type { AuditRecord } from "../record.js";

/** The checkpoints between which a findings export holds every finding. No `start` means the chain's beginning. */
export interface FindingsProof {
  readonly start: Checkpoint | null;
  readonly end: Checkpoint;
}

interface Milestone extends Commitment {
  readonly seq: number;
}

/** Follows one writer's records in order, and compares their findings with what the checkpoints commit to. */
export class FindingsCheck {
  /** Newest first. */
  readonly #ahead: Milestone[];
  readonly #isProof: boolean;
  #state: Milestone | undefined;

  /** Without a proof, it starts at the first checkpoint from record `after` on, and follows a new commitment. */
  constructor(
    checkpoints: readonly Checkpoint[],
    after: number,
    proof: FindingsProof | undefined,
    private readonly fault: (seq: number, what: string) => void,
  ) {
    const origins = new Set(checkpoints.flatMap(({ findings_from }) => findings_from ?? []));
    const origin = (from: number): Milestone => ({ seq: from, from, hash: GENESIS });
    this.#isProof = proof !== undefined;
    if (proof) this.#state = proof.start ? milestonesOf([proof.start])[0] : origin(0);
    const milestones = proof
      ? milestonesOf([...checkpoints, proof.end]).filter(({ seq }) => seq > (proof.start?.seq ?? 0))
      : [...[...origins].map(origin), ...milestonesOf(checkpoints)].filter(({ seq }) => seq >= after);
    this.#ahead = milestones.sort((a, b) => b.seq - a.seq || b.from - a.from);
  }

  add(record: AuditRecord): void {
    this.passed(record.seq - 1);
    const state = this.#state;
    // Under a proof every line counts, since nothing else would show an invented routine read.
    if (!state || record.seq <= state.seq || !(this.#isProof || isFinding(record))) return;
    this.#state = { ...state, hash: withFinding(state.hash, record.hash) };
  }

  /** Call it when no finding up to `seq` is still to come. */
  passed(seq: number): void {
    for (let next = this.#ahead.at(-1); next && next.seq <= seq; next = this.#ahead.at(-1)) {
      this.#ahead.pop();
      const state = this.#state;
      if (state && (state.from === next.from ? state.hash !== next.hash : this.#isProof)) {
        const what = `or one up to record ${next.seq} is a finding that is missing or changed: a checkpoint commits to others`;
        this.fault(Math.min(state.seq + 1, next.seq), what);
      }
      this.#state = next;
    }
  }
}

function milestonesOf(checkpoints: readonly Checkpoint[]): Milestone[] {
  return checkpoints.flatMap((checkpoint) => {
    const commitment = commitmentIn(checkpoint);
    return commitment ? { ...commitment, seq: checkpoint.seq } : [];
  });
}
