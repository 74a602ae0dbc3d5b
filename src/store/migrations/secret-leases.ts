import type { Migration } from "./migration.js";

export const secretLeaseTables: Migration = ({ bytes }) => [
  `CREATE TABLE secret_leases (
    id TEXT PRIMARY KEY,
    lookup TEXT NOT NULL,
    region TEXT NOT NULL,
    holder TEXT NOT NULL,
    state TEXT NOT NULL,
    execution_id TEXT,
    facts TEXT NOT NULL,
    payload ${bytes} NOT NULL,
    duration BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    checked_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    used_at BIGINT NOT NULL
  )`,
  "CREATE INDEX secret_leases_by_lookup ON secret_leases (lookup)",
  "CREATE INDEX secret_leases_by_due_at ON secret_leases (due_at)",
  "CREATE INDEX secret_leases_by_checked_at ON secret_leases (checked_at)",
  "CREATE INDEX secret_leases_by_execution ON secret_leases (execution_id)",
  "ALTER TABLE invalidations ADD COLUMN narrowed TEXT",
];
