import type { Database } from "../store/database.js";
import type { AuditFilter } from "./filter.js";
import { type ReadRecord, isRead } from "./record.js";
import { allRecords } from "./scan.js";
import { unmarkedPeriod } from "./unmarked-period.js";

/** Records of release 0.1 have no `crossing` and so are not indexed. Their allowed releases are read one by one. */
export async function* unmarkedCrossings(database: Database, filter: AuditFilter): AsyncGenerator<ReadRecord> {
  const period = await unmarkedPeriod(database);
  if (!period) return;
  const until = filter.until !== undefined && filter.until < period.end ? filter.until : period.end;
  for await (const records of allRecords(database, { ...filter, until, outcome: ["allowed"] })) {
    for (const record of records) if (isRead(record) && period.isCrossing(record)) yield record;
  }
}
