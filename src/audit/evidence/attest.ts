import { KeywardError } from "../../core/errors.js";
import { type ClockJump, storedClockJumps } from "../clock-jumps.js";
import { storedPolicies } from "../policies.js";
import { type Loss, withoutLost } from "../witness/statements.js";
import {
  type ExpectedWriters,
  type Coverage,
  type Period,
  coverageGaps,
  jumpGaps,
  jumpsIn,
  lossGaps,
  widestPeriod,
  writersIn,
  type EvidenceBasis,
} from "./coverage.js";
import { ExportSet } from "./export-set.js";
import { type AttestedClaim, Exposure, type ExposureSummary } from "./exposure.js";
import { type ChainSummary, EvidenceFaults } from "./faults.js";
import type { OwnLog } from "./own-log.js";
import { walkStore } from "./walk.js";

/** Sorts after every time. */
const OPEN_END = "9999";

/** The roster also gives the only keys that may sign. */
export type AttestRequest = AttestedClaim & ExpectedWriters;

export interface Attestation extends ExposureSummary, EvidenceBasis {
  /** A release that breaks the claim settles it, whatever else is missing. */
  readonly verdict: "upheld" | "violated" | "incomplete";
}

interface Examined {
  readonly exposure: Exposure;
  readonly coverages: readonly Coverage[];
  readonly chains: readonly ChainSummary[];
  readonly faults: readonly string[];
  readonly losses: readonly Loss[];
  readonly jumps: readonly ClockJump[];
}

export async function attestExports(directories: readonly string[], request: AttestRequest): Promise<Attestation> {
  const { roster, checkpoints } = request;
  const exports = await ExportSet.open(directories, { publicKeys: roster?.map((one) => one.public_key), checkpoints });
  const { whole: coverages, losses, clockJumps: jumps } = exports;
  const period = periodOf(request, coverages);
  const findingsOnly = coverages.some(({ findings }) => findings);
  // A findings export reaches a little beyond its period on both sides.
  const ends = coverages.map((one) => (one.period.until === one.exported_at ? OPEN_END : one.period.until)).sort();
  const bounds = findingsOnly && { since: period.since ?? undefined, until: request.until ?? ends.at(-1) };
  const exposure = new Exposure({ ...request, ...bounds }, { jumps, findingsOnly });
  const { chains, faults } = await exports.read({
    policy: (digest, text) => exposure.addPolicy(digest, text),
    record: (record) => exposure.add(record),
  });
  const expected = { ...request, checkpoints: exports.liveCheckpoints };
  return conclude({ exposure, coverages, chains, faults, losses, jumps }, period, expected);
}

export async function attestStore(log: OwnLog, request: AttestRequest): Promise<Attestation> {
  const { since } = request;
  const { losses } = log;
  const checkpoints = withoutLost(request.checkpoints ?? [], losses);
  const now = new Date().toISOString();
  const jumps = await storedClockJumps(log.database);
  const exposure = new Exposure(request, { jumps, findingsOnly: false });
  for (const { digest, policy } of await storedPolicies(log.database)) exposure.addPolicy(digest, policy);
  const found = new EvidenceFaults();
  const anchors = { ...log, outside: log.outside.concat(checkpoints) };
  // To the head, since a record that is dated after the period may have been written in it.
  const chains = await walkStore(log.database, anchors, { since }, found, (rows) => {
    for (const { record } of rows) if (record) exposure.add(record);
  });
  const coverages = [
    {
      log: log.identity.name,
      public_key: log.publicKey,
      period: { since: since ?? null, until: now },
      exported_at: now,
      chains,
    },
  ];
  const faults = found.list.slice(0, 1).map(({ message }) => message);
  const examined = { exposure, coverages, chains, faults, losses, jumps };
  return conclude(examined, periodOf(request, coverages), { ...request, checkpoints });
}

function periodOf({ since, until }: AttestedClaim, coverages: readonly Coverage[]): Period {
  const widest = widestPeriod(coverages);
  const period = { since: since ?? widest.since, until: until ?? widest.until };
  if (period.since === null || period.since < period.until) return period;
  const message = `The period to attest is empty: it would run from ${period.since} to ${period.until}.`;
  throw new KeywardError("invalid_request", message, "Name a period that the evidence covers.");
}

function conclude(
  { exposure, coverages, chains, faults, losses, jumps }: Examined,
  period: Period,
  request: AttestRequest,
): Attestation {
  const isOpenEnded = coverages.some((one) => one.exported_at === period.until);
  const summary = exposure.finish({ since: period.since, until: isOpenEnded ? null : period.until });
  const gaps = [
    ...faults,
    ...coverageGaps(coverages, period, request),
    ...lossGaps(losses, period),
    ...jumpGaps(jumps, coverages, period),
    ...summary.gaps,
  ];
  return {
    verdict: summary.violation_count > 0 ? "violated" : gaps.length > 0 ? "incomplete" : "upheld",
    period,
    writers: writersIn(coverages),
    ...summary,
    gaps,
    unvouched: countUnvouched(chains),
    findings_only: coverages.some(({ findings }) => findings),
    clock_jumps: jumpsIn(jumps, period),
  };
}

export function countUnvouched(chains: readonly ChainSummary[]): number {
  const vouched = new Map<string, number>();
  for (const { writer, vouched_seq } of chains)
    vouched.set(writer, Math.max(vouched.get(writer) ?? 0, vouched_seq ?? 0));
  let count = 0;
  for (const { writer, first_seq, last_seq } of chains.toSorted((a, b) => a.first_seq - b.first_seq)) {
    const passed = Math.max(vouched.get(writer) ?? 0, first_seq - 1);
    count += Math.max(last_seq - passed, 0);
    // So that an overlap counts once.
    vouched.set(writer, Math.max(passed, last_seq));
  }
  return count;
}
