import type { Geography } from "../residency/geography.js";
import type { Database } from "../store/database.js";
import type { AuditFilter } from "./filter.js";
import { HAS_GEOGRAPHY, currentGeography } from "./geographies.js";
import { type ReadRecord, isRead } from "./record.js";
import { allRecords } from "./scan.js";
import { isoTime } from "./times.js";

/** How long replicas of release 0.1 may have gone on writing after the first newer one started. */
const UPGRADE_MS = 86_400_000;

/** Records of release 0.1 have no `crossing` and so are not indexed. Their allowed releases are read one by one. */
export async function* unmarkedCrossings(database: Database, filter: AuditFilter): AsyncGenerator<ReadRecord> {
  const rows = await database.query<{ digest: string }>(`SELECT digest FROM audit_policies WHERE NOT ${HAS_GEOGRAPHY}`);
  if (rows.length === 0) return;
  const digests = new Set(rows.map(({ digest }) => digest));
  const [upgrade] = await database.query<{ time: number | null }>(
    `SELECT min(adopted_at) AS time FROM audit_policies WHERE ${HAS_GEOGRAPHY}`,
  );
  const end = isoTime((upgrade?.time ?? Date.now()) + UPGRADE_MS);
  const until = filter.until !== undefined && filter.until < end ? filter.until : end;
  const geography = await currentGeography(database);
  for await (const records of allRecords(database, { ...filter, until, outcome: ["allowed"] })) {
    for (const record of records) {
      if (isRead(record) && digests.has(record.policy_digest) && leftCountry(record, geography)) yield record;
    }
  }
}

function leftCountry(record: ReadRecord, geography: Geography): boolean {
  const { home_region: home, server_region, client_region, rules, fixture, crossing } = record;
  if (home === null || fixture || crossing) return false;
  const isHomeNamed = rules.length > 0 || home !== server_region;
  return [server_region, client_region].some((region) =>
    region === null ? isHomeNamed : !geography.sameCountry(home).has(region),
  );
}
