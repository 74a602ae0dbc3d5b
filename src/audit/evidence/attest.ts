import { KeywardError } from "../../core/errors.js";
import { storedPolicies } from "../policies.js";
import { type ExpectedWriters, type Coverage, type Period, coverageGaps, widestPeriod, writersIn } from "./coverage.js";
import type { OwnLog } from "./export.js";
import { type AttestedClaim, Exposure, type ExposureSummary } from "./exposure.js";
import { type ChainSummary, EvidenceFaults } from "./faults.js";
import { readManifest } from "./manifest.js";
import { ExportMerger } from "./merge-exports.js";
import { verifyExport } from "./verify-export.js";
import { walkStore } from "./walk.js";

/** The roster also gives the only keys that may sign. */
export type AttestRequest = AttestedClaim & ExpectedWriters;

export interface Attestation extends ExposureSummary {
  /** A release that breaks the claim settles it, whatever else is missing. */
  readonly verdict: "upheld" | "violated" | "incomplete";
  readonly period: Period;
  readonly writers: readonly string[];
  readonly gaps: readonly string[];
  /** How many of the records read no checkpoint from outside vouches for. The signer could have rewritten them. */
  readonly unvouched: number;
}

interface Findings {
  readonly exposure: Exposure;
  readonly coverages: readonly Coverage[];
  readonly chains: readonly ChainSummary[];
  readonly faults: readonly string[];
}

export async function attestExports(directories: readonly string[], request: AttestRequest): Promise<Attestation> {
  const { roster, checkpoints } = request;
  const exports = await Promise.all(
    directories.map(async (directory) => ({ directory, manifest: (await readManifest(directory))?.manifest })),
  );
  const complete = exports.flatMap(({ manifest }) => (manifest?.complete ? manifest : []));
  const period = periodOf(request, complete);
  const exposure = new Exposure(request);
  const merger = new ExportMerger(complete);
  const trust = { publicKeys: roster?.map(({ public_key }) => public_key), checkpoints };
  const chains: ChainSummary[] = [];
  const faults: string[] = [];
  for (const { directory, manifest } of exports) {
    if (manifest?.complete === false) {
      faults.push(`${directory} was filtered by more than time, so it cannot show that nothing else happened.`);
      continue;
    }
    const verification = await verifyExport(directory, trust, {
      policy: (digest, text) => exposure.addPolicy(digest, text),
      record(record) {
        if (merger.isNew(record)) exposure.add(record);
      },
    });
    const [fault] = verification.faults;
    if (fault) faults.push(`${directory}: ${fault.message}`);
    else if (manifest) merger.counted(manifest);
    chains.push(...verification.chains);
  }
  return conclude({ exposure, coverages: complete, chains, faults: [...faults, ...merger.gaps] }, period, request);
}

export async function attestStore(log: OwnLog, request: AttestRequest): Promise<Attestation> {
  const { since, checkpoints = [] } = request;
  const now = new Date().toISOString();
  const exposure = new Exposure(request);
  for (const { digest, policy } of await storedPolicies(log.database)) exposure.addPolicy(digest, policy);
  const faults = new EvidenceFaults();
  const anchors = { ...log, outside: log.outside.concat(checkpoints) };
  // To the head, since a record dated after the period may have been written in it, by its `clock`.
  const chains = await walkStore(log.database, anchors, { since }, faults, (rows) => {
    for (const { record } of rows) if (record) exposure.add(record);
  });
  const coverage = {
    log: log.identity.name,
    public_key: log.publicKey,
    period: { since: since ?? null, until: now },
    exported_at: now,
    chains,
  };
  const gaps = faults.list.slice(0, 1).map(({ message }) => message);
  return conclude({ exposure, coverages: [coverage], chains, faults: gaps }, periodOf(request, [coverage]), request);
}

function periodOf({ since, until }: AttestedClaim, coverages: readonly Coverage[]): Period {
  const widest = widestPeriod(coverages);
  const period = { since: since ?? widest.since, until: until ?? widest.until };
  if (period.since === null || period.since < period.until) return period;
  const message = `The period to attest is empty: it would run from ${period.since} to ${period.until}.`;
  throw new KeywardError("invalid_request", message, "Name a period that the evidence covers.");
}

function conclude(
  { exposure, coverages, chains, faults }: Findings,
  period: Period,
  expected: ExpectedWriters,
): Attestation {
  const summary = exposure.finish(period.since === null ? [] : [period.since]);
  const gaps = [...faults, ...coverageGaps(coverages, period, expected), ...summary.gaps];
  return {
    verdict: summary.violations.length > 0 ? "violated" : gaps.length > 0 ? "incomplete" : "upheld",
    period,
    writers: writersIn(coverages),
    ...summary,
    gaps,
    unvouched: countUnvouched(chains),
  };
}

function countUnvouched(chains: readonly ChainSummary[]): number {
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
