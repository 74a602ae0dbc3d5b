import type { Geography } from "../residency/geography.js";
import type { Database } from "../store/database.js";
import { HAS_GEOGRAPHY, currentGeography } from "./geographies.js";
import type { ReadRecord } from "./record.js";
import { isoTime } from "./times.js";

/** How long replicas of release 0.1 may have gone on writing after the first newer one started. */
const UPGRADE_MS = 86_400_000;

/** The time in which release 0.1 wrote records, which have no `crossing`. */
export interface UnmarkedPeriod {
  readonly end: string;
  /** Whether an allowed release would have been marked. */
  isCrossing(record: ReadRecord): boolean;
}

/** Undefined for a store that release 0.1 never wrote to. */
export async function unmarkedPeriod(database: Database): Promise<UnmarkedPeriod | undefined> {
  const rows = await database.query<{ digest: string }>(`SELECT digest FROM audit_policies WHERE NOT ${HAS_GEOGRAPHY}`);
  if (rows.length === 0) return undefined;
  const digests = new Set(rows.map(({ digest }) => digest));
  const [upgrade] = await database.query<{ time: number | null }>(
    `SELECT min(adopted_at) AS time FROM audit_policies WHERE ${HAS_GEOGRAPHY}`,
  );
  const end = isoTime((upgrade?.time ?? Date.now()) + UPGRADE_MS);
  const geography = await currentGeography(database);
  return {
    end,
    isCrossing: (record) => record.time < end && digests.has(record.policy_digest) && leftCountry(record, geography),
  };
}

export function leftCountry(record: ReadRecord, geography: Geography): boolean {
  const { home_region: home, server_region, client_region, rules, fixture, crossing } = record;
  if (home === null || fixture || crossing) return false;
  const isHomeNamed = rules.length > 0 || home !== server_region;
  return [server_region, client_region].some((region) =>
    region === null ? isHomeNamed : !geography.sameCountry(home).has(region),
  );
}
