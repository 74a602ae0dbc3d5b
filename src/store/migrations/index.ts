import { KeywardError } from "../../core/errors.js";
import type { Database } from "../database.js";
import { retryConflicts } from "../statements.js";
import { auditTables } from "./audit.js";
import { catalogAuthors } from "./authors.js";
import { backfillTurns } from "./backfills.js";
import { crashCounts } from "./crashes.js";
import { engineTables } from "./engine.js";
import { evidenceTables } from "./evidence.js";
import { fileTables, pruningTables } from "./files.js";
import { jobTables } from "./jobs.js";
import type { ColumnTypes, Migration } from "./migration.js";
import { residencyTables } from "./residency.js";
import { retriesAndLogs } from "./retries.js";
import { scheduleTables } from "./schedules.js";
import { secretLeaseTables } from "./secret-leases.js";
import { teams } from "./teams.js";
import { temporalTables } from "./temporal.js";
import { walletTables } from "./wallet.js";

/** A store's version is the number of these that it has had. Add to the end only. */
const migrations: readonly Migration[] = [
  walletTables,
  auditTables,
  engineTables,
  temporalTables,
  jobTables,
  secretLeaseTables,
  catalogAuthors,
  residencyTables,
  teams,
  scheduleTables,
  retriesAndLogs,
  fileTables,
  pruningTables,
  crashCounts,
  evidenceTables,
  backfillTurns,
];

const columnTypes: Record<Database["dialect"], ColumnTypes> = {
  sqlite: { bytes: "BLOB" },
  postgres: { bytes: "BYTEA" },
};

const CREATE_VERSIONS =
  "CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY, applied_at TEXT NOT NULL)";

/** Of several processes that start together, one wins the version rows and the others find the work done. */
export function migrate(database: Database): Promise<void> {
  return retryConflicts(async () => {
    const version = await versionOf(database);
    if (version > migrations.length) throw tooNew(version);
    if (version === migrations.length) return;
    const statements = migrations.slice(version).flatMap((migration, index) => [
      {
        sql: "INSERT INTO schema_versions (version, applied_at) VALUES (?, ?)",
        params: [version + index + 1, new Date().toISOString()],
      },
      ...migration(columnTypes[database.dialect]).map((sql) => ({ sql })),
    ]);
    await database.commit([{ sql: CREATE_VERSIONS }, ...statements]);
  });
}

async function versionOf(database: Database): Promise<number> {
  if (!(await database.tables()).includes("schema_versions")) return 0;
  const [row] = await database.query<{ version: number | null }>("SELECT max(version) AS version FROM schema_versions");
  return row?.version ?? 0;
}

function tooNew(version: number): KeywardError {
  return new KeywardError(
    "store_unavailable",
    `A newer keyward wrote this store: its schema is version ${version}, and this one knows ${migrations.length}.`,
    "Upgrade keyward, or restore a backup from before the upgrade.",
  );
}
