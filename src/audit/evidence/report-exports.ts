import { isObject, parseJson } from "../../core/json.js";
import { counted } from "../../core/text.js";
import { builtInGeography } from "../../residency/geography.js";
import { type Activity, ActivityCounts } from "../activity.js";
import { type AuditFilter, filterUnder, isWithin } from "../filter.js";
import { geographyOf } from "../geographies.js";
import { isRead, isRelease } from "../record.js";
import { type AuditReport, ReportCounts } from "../report.js";
import { leftCountry } from "../unmarked-period.js";
import { countUnvouched } from "./attest.js";
import {
  type ExpectedWriters,
  coverageGaps,
  jumpsIn,
  lossGaps,
  widestPeriod,
  writersIn,
  type EvidenceBasis,
} from "./coverage.js";
import { CrossingPairs, type RequestRecords, isCrossingEnd } from "./crossings.js";
import { ExportSet } from "./export-set.js";

export interface ExportsReport extends AuditReport, EvidenceBasis {
  /** Whether a roster said which keys may sign and which writers must be there. */
  readonly has_roster: boolean;
  readonly activity: Activity;
}

/** One report over verified exports. A request that went to a broker counts once, as the asking server recorded it. */
export async function reportExports(
  directories: readonly string[],
  filter: AuditFilter,
  { roster, checkpoints }: ExpectedWriters = {},
): Promise<ExportsReport> {
  const exports = await ExportSet.open(directories, { publicKeys: roster?.map((one) => one.public_key), checkpoints });
  const widest = widestPeriod(exports.whole);
  const period = { since: filter.since ?? widest.since, until: filter.until ?? widest.until };
  // With no end given, what a later export holds beyond the first one's end is counted too.
  const bounds = { since: period.since, until: filter.until ?? latestEnd(exports) };
  const findingsOnly = exports.whole.some(({ findings }) => findings);
  const [counts, activity, pairs] = [new ReportCounts(), new ActivityCounts(), new CrossingPairs()];
  const unmarked = new Set<string>();
  let geography = builtInGeography;
  let passes: ReturnType<typeof filterUnder> | undefined;

  function count(records: RequestRecords): void {
    // A value that the broker released has left, even if the asking server then failed.
    const first = records.find(({ outcome }) => isRelease(outcome)) ?? records[0];
    const isUnmarked =
      first.outcome === "allowed" && unmarked.has(first.policy_digest) && leftCountry(first, geography);
    const record = isUnmarked ? { ...first, crossing: true as const } : first;
    passes ??= filterUnder(geography, filter);
    if (!isWithin(record.time, bounds) || ![record, ...records].some(passes)) return;
    counts.add(record);
    if (!findingsOnly || record.outcome !== "allowed" || record.crossing) activity.add(record);
  }

  const { chains, faults } = await exports.read({
    policy(digest, text) {
      const policy = parseJson(text);
      if (isObject(policy) && policy.geography === undefined) unmarked.add(digest);
      else [geography, passes] = [geographyOf(policy), undefined];
    },
    record(record) {
      if (!isRead(record)) return;
      const records = isCrossingEnd(record) ? pairs.add(record) : ([record] as const);
      if (records) count(records);
    },
  });
  for (const record of pairs.unpaired()) count([record]);
  const expected = { roster, checkpoints: exports.liveCheckpoints };
  return {
    ...counts.report(filter),
    period,
    writers: writersIn(exports.whole),
    findings_only: findingsOnly,
    gaps: [...faults, ...coverageGaps(exports.whole, period, expected), ...lossGaps(exports.losses, period)],
    has_roster: roster !== undefined,
    unvouched: countUnvouched(chains),
    clock_jumps: jumpsIn(exports.clockJumps, period),
    activity: activity.activity(),
  };
}

export function describeUnvouched(count: number): string {
  return `No checkpoint from outside vouches for ${counted(count, "record")}, so the signer could have rewritten them.`;
}

export const NO_ROSTER = "No roster was given, so a missing region or a stranger's signature would not show.";

function latestEnd({ whole }: ExportSet): string | undefined {
  return whole
    .map(({ period }) => period.until)
    .sort()
    .at(-1);
}
